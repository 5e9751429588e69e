# SPDX-License-Identifier: BSD-3-Clause
"""The peers from DPDK and on TCP, each run through its makers' own tool."""

import json
import re
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from host import Host, free_hugepages
from process import Process, pinned
from veth import SERVER_ADDRESS, Veth

MEMIF_SOCKET = "bench-memif"  # Abstract, and so private to the network namespace.
MEMIF_RUN_S = 0.3
TESTPMD_MEMORY_MB = 256
SOCKPERF_PORT = 11111
IPERF_PORT = 5201
VETH_RUN_S = 1  # The least that sockperf and iperf3 take.


def read_rx_rates(output: str) -> list[int]:
    """Read the packets a second of each "show port stats" that testpmd has answered."""
    return [int(rate) for rate in re.findall(r"Rx-pps:\s+(\d+)\s", output)]


def _rx_rate_since_last_asked(testpmd: Process) -> int:
    answers = len(read_rx_rates(testpmd.output()))
    testpmd.tell("show port stats 0")
    testpmd.wait_until(lambda: len(read_rx_rates(testpmd.output())) > answers, "it answered")
    return read_rx_rates(testpmd.output())[-1]


def _memif_listening() -> bool:
    return MEMIF_SOCKET in Path("/proc/net/unix").read_text()


@dataclass(frozen=True)
class Memif:
    """Packets a second from one dpdk-testpmd to another, counted where they arrive."""

    host: Host
    size: int
    burst: int
    devargs: tuple[str, ...] = ()
    options: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " ".join(["dpdk-testpmd", "--vdev", self._vdev(), "--", *self._work()])

    def measure(self) -> float:
        with Process(self._command(self.host.server_cpu, "server", "rxonly")) as receiver:
            receiver.wait_until(_memif_listening, "it listened")
            with Process(self._command(self.host.client_cpu, "client", "txonly")) as sender:
                sender.wait_until(lambda: _rx_rate_since_last_asked(receiver) > 0, "it sent")
                time.sleep(MEMIF_RUN_S)
                rate = _rx_rate_since_last_asked(receiver)
                sender.tell("quit")
                sender.finish()
                return rate

    def _vdev(self, *devargs: str) -> str:
        return ",".join(["net_memif0", *devargs, *self.devargs])

    def _work(self) -> list[str]:
        return [f"--txpkts={self.size}", f"--burst={self.burst}", *self.options]

    def _command(self, cpu: int, role: str, mode: str) -> list[str]:
        has_hugepages = 2 * free_hugepages() >= TESTPMD_MEMORY_MB
        memory = ["--in-memory"] if has_hugepages else [
            "--no-huge", "--no-shconf", "-m", str(TESTPMD_MEMORY_MB)]
        # testpmd needs an lcore for its prompt, which sleeps and so can share the CPU.
        return ["stdbuf", "-oL", "dpdk-testpmd", "--lcores", f"0@{cpu},1@{cpu}", *memory,
                "--no-pci", "--no-telemetry",
                "--vdev", self._vdev(f"role={role}", f"socket={MEMIF_SOCKET}"), "--",
                "-i", "--auto-start", "--disable-link-check", "--total-num-mbufs=8192",
                f"--forward-mode={mode}", *self._work()]


def read_sockperf_figure(output: str, test: str) -> float:
    """Read the median nanoseconds one way of "pp", or the messages a second of "tp"."""
    pattern, scale = {"pp": (r"percentile 50\.000 = +([\d.]+)", 1000),
                      "tp": (r"Message Rate is (\d+) ", 1)}[test]
    found = re.search(pattern, output)
    if found is None:
        raise ValueError("it has no summary")
    return scale * float(found[1])


@dataclass(frozen=True)
class Sockperf:
    """A sockperf client and its server, on TCP over veth."""

    host: Host
    veth: Veth
    test: str
    size: int
    options: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " ".join(["sockperf", *self._work(), "--tcp", *self.options])

    def measure(self) -> float:
        both = ["--tcp", "-i", SERVER_ADDRESS, "-p", str(SOCKPERF_PORT), *self.options]
        serve = pinned(self.host.server_cpu, "sockperf", "sr", *both)
        connect = pinned(self.host.client_cpu, "sockperf", *self._work(), *both)
        with Process([*self.veth.server_side(), *serve]) as server:
            self.veth.await_listener(server, SOCKPERF_PORT)
            with Process(connect) as client:
                return client.result(lambda output: read_sockperf_figure(output, self.test))

    def _work(self) -> list[str]:
        return [self.test, "-m", str(self.size), "-t", str(VETH_RUN_S)]


def read_iperf_bandwidth(output: str) -> float:
    """Read the bytes a second that arrived, from "iperf3 --json"."""
    return float(json.loads(output)["end"]["sum_received"]["bits_per_second"]) / 8


@dataclass(frozen=True)
class Iperf:
    """One stream from an iperf3 client to its server, over veth."""

    host: Host
    veth: Veth
    options: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " ".join(["iperf3", *self._work()])

    def measure(self) -> float:
        port = ["-p", str(IPERF_PORT)]
        serve = pinned(self.host.server_cpu, "iperf3", "-s", "-1", "-B", SERVER_ADDRESS, *port)
        connect = pinned(self.host.client_cpu, "iperf3", "-c", SERVER_ADDRESS, *port, "--json",
                         *self._work())
        with Process([*self.veth.server_side(), *serve]) as server:
            self.veth.await_listener(server, IPERF_PORT)
            with Process(connect) as client:
                return client.result(read_iperf_bandwidth)

    def _work(self) -> list[str]:
        return ["-t", str(VETH_RUN_S), *self.options]


@dataclass(frozen=True)
class DevicePeer(ABC):
    """A client and its server on one RDMA device."""

    host: Host
    address: str
    test: str
    size: int
    count: int
    options: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " ".join(self._work())

    @abstractmethod
    def _work(self) -> list[str]:
        """The command, as far as both ends share it."""
