# SPDX-License-Identifier: BSD-3-Clause
"""Thousands of channels on one lcore at each end, beside one channel."""

from dataclasses import dataclass

from host import Host
from method import Peer, Row, Unit
from process import run
from section import Section
from units import LATENCY, RATE
from weir_perf import SHM_URI, Tuning, WeirPerf

MANY = 10_000
BUSY = 1000
RUN_MS = 400
IDLE_RUN_MS = 1300  # A whole round of keepalives.

TIME = Unit("ms", 1, lower_is_better=True)
TIME_EACH = Unit("us", 1e-3, lower_is_better=True)
MEMORY = Unit("KiB", 1024, lower_is_better=True)
SHARE = Unit("%", 1)


@dataclass(frozen=True)
class Crowd:
    """One run of test/scale."""

    host: Host
    channels: int
    work: str
    amount: int
    figure: str
    each: bool = False  # Divide it by the channels, and make a page cost the same for any number.

    @property
    def name(self) -> str:
        return f"crowd {self.channels} {self.work} {self.amount}"

    def measure(self) -> float:
        """The options are the defaults, with room for that many channels."""
        room = f"max_channels={max(self.channels, 1024)},memory={128 * 1024 + 40 * self.channels}K"
        output = run([str(word) for word in (
            "env", *(["CROWD_WARM=1"] if self.each else []),
            self.host.build / "test/crowd", self.host.server_cpu, self.host.client_cpu, SHM_URI,
            self.channels, self.work, self.amount, room)])
        figures = dict(line.split() for line in output.splitlines())
        return float(figures[self.figure]) / (self.channels if self.each else 1)


@dataclass(frozen=True)
class Bound:
    """In place of a peer, where a target is a fixed figure."""

    name: str
    figure: float

    def measure(self) -> float:
        return self.figure


def _rows(host: Host, tuning: Tuning) -> list[Row]:
    def idle(channels: int, figure: str, each: bool = False) -> Crowd:
        return Crowd(host, channels, "echo", 0, figure, each)

    def latency(channels: int) -> Crowd:
        return Crowd(host, channels, "latency", IDLE_RUN_MS, "client.p50_ns")

    def flood(channels: int, figure: str = "per_second") -> Crowd:
        return Crowd(host, channels, "flood", RUN_MS, f"server.{figure}")

    one = Peer("on one", flood(1), WeirPerf(host, tuning, "rate", 64, burst=32))
    return [
        Row("scale-latency", "64 B one way beside 10,000 idle, median", LATENCY,
            latency(MANY + 1), [Peer("none idle", latency(1))], 1.2),
        Row("scale-rate", "64 B in bursts of 32, on 1,000", RATE, flood(BUSY), [one], 0.5),
        Row("scale-share", "The slowest of 1,000 busy", SHARE, flood(BUSY, "least_share_percent"),
            [Peer("its share", Bound("an equal share", 100))], 0.5),
        Row("scale-set-up", "Setting up 10,000", TIME, idle(MANY, "client.set_up_ms"),
            [Peer("the limit", Bound("5 s", 5000))], 1),
        Row("scale-time", "Setting up each of 10,000", TIME_EACH,
            idle(MANY, "client.set_up_ms", True),
            [Peer("of 1,000", idle(BUSY, "client.set_up_ms", True))], 1.5),
        Row("scale-memory", "Memory for each of 10,000", MEMORY, idle(MANY, "client.bytes_each"),
            [Peer("of 1,000", idle(BUSY, "client.bytes_each"))], 1.01),
    ]


def section(host: Host, tuning: Tuning) -> Section:
    # The machine changes speed while most of these runs start, so probes would drop them all.
    return Section("scale", "many channels on shm", _rows(host, tuning), probed=False)
