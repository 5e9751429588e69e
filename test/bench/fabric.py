# SPDX-License-Identifier: BSD-3-Clause
"""libfabric's shm provider, through fi_pingpong.

That is the only benchmark of its makers' that Debian has. It keeps one message under way, and
divides the whole run's time by its messages. So its latency is a mean, and its throughput is less
than a flood might reach.
"""

import re
from dataclasses import dataclass

from host import Host
from method import Peer
from process import BenchError, Process, pinned, run
from units import counts_bytes, round_trips_in_a_run
from veth import tcp_listening

PORT = 47592
TWO_COPIES = ("FI_SHM_DISABLE_CMA=1",)


def find_name() -> str:
    try:
        version = re.search(r"libfabric: (\d+\.\d+)", run(["fi_info", "--version"]))
    except BenchError:
        version = None  # Only the rows that run it need it, and they will say so.
    return f"libfabric {version[1]}" if version else "libfabric"


def read_bytes_per_s(output: str) -> float:
    """Both ways count. No other column has as many digits."""
    names, values = (line.split() for line in output.splitlines()[-2:])
    result = dict(zip(names, values, strict=True))
    if result["#ack"] != "=" + result["#sent"] or float(result["MB/sec"]) == 0:
        raise ValueError("{#sent} sent, {#ack} answered, at {MB/sec} MB/s".format_map(result))
    return 1e6 * float(result["MB/sec"])


@dataclass(frozen=True)
class Pingpong:
    """The figure is nanoseconds one way if "latency", and otherwise messages or bytes a second."""

    host: Host
    size: int
    latency: bool
    transmit: str
    settings: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " ".join([*self.settings, *self._work()])

    def measure(self) -> float:
        both = ["env", *self.settings, *self._work()]
        with Process(pinned(self.host.server_cpu, *both, "-B", str(PORT))) as server:
            server.wait_until(lambda: tcp_listening(PORT), "it listened")
            connect = pinned(self.host.client_cpu, *both, "-P", str(PORT), "127.0.0.1")
            with Process(connect) as client:
                bytes_per_s = client.result(read_bytes_per_s)
                server.finish()
        return self.figure(bytes_per_s)

    def figure(self, bytes_per_s: float) -> float:
        if self.latency:
            return 1e9 * self.size / bytes_per_s
        return bytes_per_s if counts_bytes(self.size) else bytes_per_s / self.size

    def _work(self) -> list[str]:
        return ["fi_pingpong", "-p", "shm", "-e", "rdm", "-m", self.transmit, "-S", str(self.size),
                "-I", str(round_trips_in_a_run(self.size))]


@dataclass(frozen=True)
class FabricPeer:
    host: Host
    name: str

    def latency(self, size: int) -> Peer:
        return Peer(f"{self.name}, mean", *self._modes(size, latency=True))

    def throughput(self, size: int) -> Peer:
        return Peer(f"{self.name}, ping-pong", *self._modes(size, latency=False))

    def _modes(self, size: int, latency: bool) -> list[Pingpong]:
        other = ("msg", TWO_COPIES) if counts_bytes(size) else ("tagged", ())
        return [Pingpong(self.host, size, latency, "msg"),
                Pingpong(self.host, size, latency, *other)]
