# SPDX-License-Identifier: BSD-3-Clause
"""What happened between two readings: rates, and shares of the time."""

from dataclasses import dataclass, field

from .sample import Record, Sample
from .watcher import Address, Reading

# Each rate takes in the one-sided transfers that go the same way.
RATES = {"rx_messages": "tx_reads", "rx_bytes": "tx_read_bytes",
         "tx_messages": "tx_writes", "tx_bytes": "tx_write_bytes"}
STALLS = {"tx_credit": "tx_stall_credit_ns", "tx_sendq": "tx_stall_sendq_ns",
          "tx_buffers": "tx_stall_buffers_ns", "rx_buffers": "rx_stall_buffers_ns",
          "rx_reader": "rx_stall_reader_ns"}


@dataclass
class Change:
    before: Record
    now: Record

    def growth(self, key: str) -> int:
        """A counter that fell has started again, as when an lcore gets a new poller."""
        before, now = self.before.number(key), self.now.number(key)
        return now - before if now >= before else now

    def rate(self, key: str) -> float:
        one_sided = self.growth(RATES[key]) if key in RATES else 0
        return (self.growth(key) + one_sided) / (self.now.time - self.before.time)

    def share(self, key: str) -> float:
        """Of the time, for a counter of nanoseconds."""
        return min(self.rate(key) / 1e9, 1.0)

    @property
    def messages_per_s(self) -> float:
        return self.rate("rx_messages") + self.rate("tx_messages")

    @property
    def bytes_per_s(self) -> float:
        return self.rate("rx_bytes") + self.rate("tx_bytes")

    @property
    def moved_data(self) -> bool:
        return any(map(self.growth, ("rx_frames", "tx_frames", "tx_segments", *RATES)))


@dataclass(eq=False)
class Process:
    address: Address
    pid: int | None
    program: str = ""
    error: str = ""
    lcores: dict[int, "Lcore"] = field(default_factory=dict)
    channels: list["Channel"] = field(default_factory=list)


@dataclass(eq=False)
class Lcore:
    process: Process
    number: int
    change: Change

    @property
    def cycles(self) -> int:
        return self.change.growth("busy_cycles") + self.change.growth("idle_cycles")

    def share_of_cycles(self, key: str) -> float:
        return min(self.change.growth(key) / self.cycles, 1.0) if self.cycles else 0.0

    @property
    def busy(self) -> float:
        return self.share_of_cycles("busy_cycles")

    @property
    def pool_empty(self) -> float:
        return self.change.share("alloc_stall_ns")

    @property
    def cpu_wait(self) -> float:
        return self.change.share("cpu_wait_ns")


@dataclass(eq=False)
class Channel:
    process: Process
    number: int
    change: Change
    far_end: "Channel | None" = None

    def stall(self, name: str) -> float:
        return self.change.share(STALLS[name])

    def stalled(self, direction: str) -> float:
        return min(sum(self.stall(name) for name in STALLS if name.startswith(direction)), 1.0)

    @property
    def unpacked(self) -> float:
        """The share of its frames that lacked a buffer to pack messages into."""
        frames = self.change.growth("tx_frames")
        return min(self.change.growth("tx_no_pack_buffer") / frames, 1.0) if frames else 0.0

    def lcore(self, direction: str) -> Lcore | None:
        return self.process.lcores.get(self.change.now.number(f"{direction}_lcore"))


def changes(before: Sample, now: Sample, scope: str) -> dict[int, Change]:
    """What is new has counted from zero, since the earlier sample at the most."""
    return {number: Change(before.scopes[scope].get(number, Record(before.info.time)), record)
            for number, record in now.scopes[scope].items()}


def process_of(reading: Reading, earlier: Reading | None) -> Process:
    """With no earlier sample to go by, it has no lcores or channels yet."""
    process = Process(reading.address, reading.pid, error=reading.error)
    if reading.sample is None:
        return process
    process.program = reading.sample.info.text("program")
    if earlier is not None and earlier.sample is not None:
        for number, change in changes(earlier.sample, reading.sample, "lcore").items():
            process.lcores[number] = Lcore(process, number, change)
        for number, change in changes(earlier.sample, reading.sample, "chan").items():
            process.channels.append(Channel(process, number, change))
    return process


def pair_ends(channels: list[Channel]) -> None:
    ends: dict[str, list[Channel]] = {}
    for channel in channels:
        ends.setdefault(channel.change.now.text("id"), []).append(channel)
    for connection, pair in ends.items():
        if len(pair) == 2 and connection.strip("0"):
            pair[0].far_end, pair[1].far_end = pair[1], pair[0]


def compare(before: list[Reading], now: list[Reading]) -> list[Process]:
    earlier = {(reading.address, reading.pid): reading for reading in before}
    processes = [process_of(reading, earlier.get((reading.address, reading.pid)))
                 for reading in now]
    pair_ends([channel for process in processes for channel in process.channels])
    return processes
