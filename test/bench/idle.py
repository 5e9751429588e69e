# SPDX-License-Identifier: BSD-3-Clause
"""The idle section: what idle=sleep saves, and what it adds to the first message."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from host import Host
from method import Peer, Row, Unit
from process import Process
from section import Section

URI = "shm://idle"
CHANNELS = 256
PROBES = 200
QUIET_S = 1.5  # Over one round of keepalives.

CPU_TIME = Unit("ms/s", 1, lower_is_better=True)
DELAY = Unit("us", 1e3, lower_is_better=True)


def cpu_seconds(pid: int) -> float:
    """Add up the time that a process's threads have run, which is finer than its ticks."""
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


@dataclass(frozen=True)
class IdleServer:
    host: Host
    policy: str

    @property
    def name(self) -> str:
        return f"weir-testpmd --forward-mode echo -o idle={self.policy}"

    @contextlib.contextmanager
    def serving(self, probes: int) -> Iterator[tuple[Process, Process]]:
        serve = [str(self.host.build / "bin/weir-testpmd"), "-l", str(self.host.server_cpu), "--",
                 "--listen", URI, *self.name.split()[1:]]
        ask = [self.host.build / "test/wake", self.host.client_cpu, URI, CHANNELS, probes]
        with Process(serve) as server, Process(list(map(str, ask))) as client:
            client.wait_until(lambda: "open" in client.output(), "its channels were open")
            yield server, client


class CpuTime(IdleServer):
    def measure(self) -> float:
        with self.serving(probes=0) as (server, client):
            start, used = time.monotonic(), cpu_seconds(server.pid)
            client.wait_until(lambda: time.monotonic() > start + QUIET_S, "the quiet was over")
            return 1e3 * (cpu_seconds(server.pid) - used) / (time.monotonic() - start)


class WakeUp(IdleServer):
    def measure(self) -> float:
        with self.serving(PROBES) as (_, client):
            return float(client.finish().split()[-1])


def section(host: Host) -> Section:
    return Section("idle", f"idle=sleep, in an echo server with {CHANNELS} idle channels", [
        Row("idle-cpu", "CPU time", CPU_TIME, CpuTime(host, "sleep"),
            [Peer("idle=poll", CpuTime(host, "poll"))], 0.05),
        Row("idle-wake", "Round trip after a pause, p99", DELAY, WakeUp(host, "sleep"),
            [Peer("idle=poll", WakeUp(host, "poll"))]),
    ], probed=False)
