# SPDX-License-Identifier: BSD-3-Clause
"""The telemetry section: what a reader costs a channel that runs flat out.

The effect is far smaller than the difference between two runs. So one pair of processes runs
throughout, and is read, or left alone, in many short slices.
"""

import contextlib
import json
import os
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from host import Host
from method import Peer, Row
from process import TIMEOUT_S, BenchError, Process
from section import Section
from units import RATE

URI = "shm://watched"
READINGS_PER_S = 100
READINGS_PER_SLICE = 5
PAIRS_FACTOR = 50
REPLY_MAX = 16384


class Telemetry:
    """A client of the process that was started with this file prefix."""

    def __init__(self, process: Process, prefix: str, lcore: int) -> None:
        path = Path(os.environ["RUNTIME_DIRECTORY"], "dpdk", prefix, "dpdk_telemetry.v2")
        self._lcore = lcore
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.settimeout(TIMEOUT_S)
        process.wait_until(lambda: self._socket.connect_ex(str(path)) == 0, "it had telemetry")
        self._socket.recv(REPLY_MAX)
        process.wait_until(lambda: bool(self._ask("/weir/chan/list")["list"]), "it had a channel")
        self._chan = self._ask("/weir/chan/list")["list"][0]

    def close(self) -> None:
        self._socket.close()

    def _ask(self, command: str) -> Any:
        try:
            self._socket.send(command.encode())
            (reply,) = json.loads(self._socket.recv(REPLY_MAX)).values()
        except (OSError, ValueError) as error:
            raise BenchError(f"{command}: {error}") from error
        if "error" in reply:
            raise BenchError(f"{command}: {reply['error']}")
        return reply

    def progress(self) -> tuple[int, int]:
        """The messages received, and the lcore's own clock at that moment."""
        stats = self._ask(f"/weir/lcore/stats,{self._lcore}")
        return stats["rx_messages"], stats["busy_cycles"] + stats["idle_cycles"]

    def cycles_per_s(self) -> int:
        return int(self._ask("/weir/info")["cycles_per_s"])

    def read(self) -> None:
        self.progress()
        self._ask(f"/weir/chan/stats,{self._chan}")


class Flood:
    """A sender and a receiver of 64 B messages."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._ends: list[Telemetry] = []
        self._cycles_per_s = 0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        ends = ((self._host.server_cpu, "--listen", "rxonly"),
                (self._host.client_cpu, "--connect", "txonly"))
        with contextlib.ExitStack() as stack:
            processes = [stack.enter_context(Process(
                [str(self._host.build / "bin/weir-testpmd"), "-l", str(cpu), "--file-prefix", mode,
                 "--", role, URI, "--forward-mode", mode])) for cpu, role, mode in ends]
            self._ends = [stack.enter_context(contextlib.closing(Telemetry(process, mode, cpu)))
                          for process, (cpu, _, mode) in zip(processes, ends)]
            self._cycles_per_s = self._ends[0].cycles_per_s()
            yield

    def slice(self, watched: bool) -> tuple[float, float]:
        """Give the message rate, and the share of a CPU that the reader took."""
        messages_before, cycles_before = self._ends[0].progress()
        start, reading_s = time.monotonic(), 0.0
        for tick in range(READINGS_PER_SLICE if watched else 0):
            cpu_before = time.thread_time()
            time.sleep(max(0, start + (tick + 0.5) / READINGS_PER_S - time.monotonic()))
            for end in self._ends:
                end.read()
            reading_s += time.thread_time() - cpu_before
        time.sleep(max(0, start + READINGS_PER_SLICE / READINGS_PER_S - time.monotonic()))
        messages, cycles = self._ends[0].progress()
        if messages == messages_before:
            raise BenchError("no message arrived for a whole slice; is other work running?")
        seconds = (cycles - cycles_before) / self._cycles_per_s
        return (messages - messages_before) / seconds, reading_s / seconds


@dataclass(frozen=True)
class Slice:
    flood: Flood
    name: str
    watched: bool = False
    less_reader: bool = False  # Count only the time that the reader's process left to the pollers.

    def measure(self) -> float:
        rate, share = self.flood.slice(self.watched)
        return rate / (1 - share) if self.less_reader else rate


def section(host: Host) -> Section:
    flood = Flood(host)
    unread = [Peer("unread", Slice(flood, "the same channel, with no reader"))]
    return Section("telemetry", f"telemetry, both ends read {READINGS_PER_S} times a second", [
        Row("watched", "Less the reader's CPU time", RATE, Slice(flood, "read", True, True),
            unread, 0.97),
        Row("watched-all", "With the reader's CPU time", RATE, Slice(flood, "read", True), unread),
        Row("watched-not", "Control: not read", RATE, Slice(flood, "not read"), unread),
    ], flood.running, probed=False, pairs_factor=PAIRS_FACTOR)
