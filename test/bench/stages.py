# SPDX-License-Identifier: BSD-3-Clause
"""The stages section: a poller split over two lcores, beside one that is not.

Two split ends would need four CPUs. So one weir-testpmd has both ends of a channel, and each end
floods the other. Split, one CPU runs both RX stages and the other both TX stages.
"""

import re
import statistics
from dataclasses import dataclass

from host import Host
from method import Peer, Row
from process import Process
from section import Section
from units import BANDWIDTH, KIB, RATE, counts_bytes
from weir_perf import RUN_S, SHM_URI

PERIOD_MS = 100


def read_rate(output: str) -> float:
    """Take the median of the periods that had traffic from start to end."""
    running = output.partition("Forwarding stopped")[0]
    rates = [int(rate) for rate in re.findall(r"(?m)^stats: .* rx_msgs_per_s=(\d+)", running)]
    whole = [rate for before, rate in zip(rates, rates[1:]) if before > 0]
    if not any(whole):
        raise ValueError("no period had traffic throughout")
    return statistics.median(whole)


@dataclass(frozen=True)
class Loop:
    """The figure is what arrives in a second, at both ends together."""

    host: Host
    size: int
    burst: int
    layout: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " ".join(["weir-testpmd", *self._work()])

    def measure(self) -> float:
        with Process([str(self.host.build / "bin/weir-testpmd"),
                      "-l", f"{self.host.server_cpu},{self.host.client_cpu}", "--",
                      "-i", "--stats-period", f"{PERIOD_MS}ms", *self._work()]) as testpmd:
            for line in (f"listen {SHM_URI}", f"connect {SHM_URI}", "start",
                         f"sleep {RUN_S * 1000 + PERIOD_MS:.0f}ms", "stop", "quit"):
                testpmd.tell(line)
            return testpmd.result(read_rate) * (self.size if counts_bytes(self.size) else 1)

    def _work(self) -> list[str]:
        return ["--forward-mode", "txonly", "--txpkts", str(self.size), "--burst", str(self.burst),
                *self.layout]


def section(host: Host) -> Section:
    def rows(key: str, title: str, size: int, burst: int) -> list[Row]:
        split = Loop(host, size, burst, ("--split-stages",))
        unit = BANDWIDTH if counts_bytes(size) else RATE
        return [Row(f"split-{key}", f"{title}, split", unit, split,
                    [Peer("one lcore", Loop(host, size, burst))]),
                Row(f"split-{key}-ends", f"{title}, split", unit, split,
                    [Peer("an lcore for each end", Loop(host, size, burst, ("--nb-cores", "2")))])]

    return Section("stages", "split stages on shm, both ends in one process, both ways at once", [
        *rows("burst", "64 B, bursts of 32", 64, 32), *rows("64k", "64 KiB", 64 * KIB, 1)])
