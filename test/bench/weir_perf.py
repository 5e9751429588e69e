# SPDX-License-Identifier: BSD-3-Clause
"""Weir's side of a pair: two weir-perf processes."""

import json
from dataclasses import dataclass, replace

from host import Host
from process import Process
from units import KIB
from veth import SERVER_ADDRESS, Veth

SHM_URI = "shm://bench"
PORT = 7471
RUN_S = 0.3
FIGURES = {"lat": "p50_ns", "rate": "msgs_per_s", "bw": "bytes_per_s"}


def read_figure(output: str, test: str, mean: bool = False) -> float:
    """Raise ValueError or KeyError unless the output is that of a flawless run."""
    result = json.loads(output)
    if result["errors"] != 0 or result["rnr"] != 0 or result["messages"] == 0:
        raise ValueError("{messages} messages, {errors} errors, {rnr} rnr".format_map(result))
    if mean and test == "lat":
        return 1e9 / (2 * float(result["msgs_per_s"]))
    return float(result[FIGURES[test]])


@dataclass(frozen=True)
class Tuning:
    """Further arguments for weir-perf."""

    both: tuple[str, ...] = ()
    client: tuple[str, ...] = ()
    rdma_driver: str = "verbs"
    eal: tuple[str, ...] = ()

    def ahead(self, *both: str) -> "Tuning":
        return replace(self, both=(*both, *self.both))

    def mappable(self, size: int) -> "Tuning":
        """The receiver copies out of the sender's pool, in larger frames if messages fill them."""
        return self.ahead("-o", "send_mappable=on" + (",frame_size=32K" if size > 8 * KIB else ""))

    def without_hugepages(self) -> "Tuning":
        """EAL has the pools, and the driver its rings."""
        return replace(self.ahead("--dev", "shm,hugepages=off"), eal=("--no-huge",))

    def on_stream(self, copy: str) -> "Tuning":
        return replace(self.ahead("--stream"), client=("--copy", copy, *self.client))

    def one_sided(self, op: str, *flags: str) -> "Tuning":
        """The peers move one buffer again and again, and so does a depth of 1."""
        return replace(self, client=("--op", op, "--depth", "1", *flags, *self.client))


@dataclass(frozen=True)
class WeirPerf:
    host: Host
    tuning: Tuning
    test: str
    size: int
    burst: int | None = None
    veth: Veth | None = None  # By tcp over this, and not by shm.
    seconds: float = RUN_S
    verbs_address: str | None = None  # By RDMA, through the device that has it.
    mean: bool = False  # Latency over the whole run, warm-up included, and not the median.

    @property
    def name(self) -> str:
        way = [] if self.verbs_address is None else [f"by {self.tuning.rdma_driver}://"]
        eal = [*self.tuning.eal, "--"] if self.tuning.eal else []
        return " ".join(["weir-perf", *eal, *self._work(), *self.tuning.both, *way])

    def measure(self) -> float:
        uri = self._uri()
        enter = [] if self.veth is None else self.veth.server_side()
        listen = self._command(self.host.server_cpu, "--listen", uri, "--once")
        connect = self._command(self.host.client_cpu, "--connect", uri, "--json", *self._work())
        with Process([*enter, *listen]) as server, Process(connect) as client:
            figure = client.result(lambda output: read_figure(output, self.test, self.mean))
            server.finish()
            return figure

    def _uri(self) -> str:
        if self.verbs_address is not None:
            return f"{self.tuning.rdma_driver}://{self.verbs_address}:{PORT}"
        return SHM_URI if self.veth is None else f"tcp://{SERVER_ADDRESS}:{PORT}"

    def _work(self) -> list[str]:
        burst = [] if self.burst is None else ["--burst", str(self.burst)]
        return ["--test", self.test, "--size", str(self.size), *burst,
                "--seconds", str(self.seconds), *self.tuning.client]

    def _command(self, cpu: int, *arguments: str) -> list[str]:
        program = self.host.build / "bin/weir-perf"
        return [str(program), "-l", str(cpu), *self.tuning.eal, "--", *arguments, *self.tuning.both]
