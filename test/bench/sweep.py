# SPDX-License-Identifier: BSD-3-Clause
"""The plot's figures: throughput and latency against message size, at one speed of the machine."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import chart
import report
from fabric import FabricPeer
from host import Host
from method import TRIALS_PER_MODE, Peer, Program, Speed, Trials, Unit
from peers import Memif
from process import BenchError
from ucx import UcxPeers
from units import BANDWIDTH, KIB, LATENCY, MIB, RATE, counts_bytes, size_text
from weir_perf import Tuning, WeirPerf

KEY = "plot"
TITLE = "shm against message size"
SIZES = (8, 64, 512, 4 * KIB, 64 * KIB, MIB)
MEMIF_SIZES = (64, 512)  # From the shortest Ethernet frame to what fits its default buffers.
MAPPABLE_FROM = 2 * KIB  # The option leaves shorter frames alone.
# To try every mode at every size would take three times as long.
LIKELIEST_MODES = 2
MARGINS = (1.15, 1)
RUN_S = 0.15


@dataclass(frozen=True)
class Point:
    peer: Peer
    size: int
    unit: Unit

    @property
    def curve(self) -> str:
        """The peer's name, without what it says of the figure."""
        return self.peer.name.partition(",")[0]


def points(host: Host, tuning: Tuning, ucx: UcxPeers, fabric: FabricPeer) -> list[Point]:
    def weir(test: str, size: int) -> Iterator[Peer]:
        yield Peer("Weir", WeirPerf(host, tuning, test, size, seconds=RUN_S))
        if size >= MAPPABLE_FROM:
            yield Peer("Weir send_mappable",
                       WeirPerf(host, tuning.mappable(size), test, size, seconds=RUN_S))

    def at(size: int) -> Iterator[Point]:
        test, unit = ("bw", BANDWIDTH) if counts_bytes(size) else ("rate", RATE)
        floods = [*weir(test, size), *ucx.throughput(size)]
        if size in MEMIF_SIZES:
            floods.append(Peer("memif", Memif(host, size, 32)))
        rallies = [*weir("lat", size), *ucx.latency(size)]
        for peers, their_unit in ((floods, unit), (rallies, LATENCY)):
            for peer in peers:
                yield Point(Peer(peer.name, *peer.modes[:LIKELIEST_MODES]), size, their_unit)
        # It is slow to start, and its modes differ little.
        pingpong = fabric.latency(size)
        yield Point(Peer(pingpong.name, pingpong.modes[0]), size, LATENCY)

    return [point for size in SIZES for point in at(size)]


class Sweep:
    """Tries every point in turn, so that one cut short still has the whole range."""

    def __init__(self, wanted: Sequence[Point], trials: Trials) -> None:
        self._points = wanted
        self._trials = trials
        trials.start()

    @property
    def speed(self) -> Speed:
        return self._trials.speeds()[0]

    def missing(self) -> int:
        """Count the points unfinished at the most common speed."""
        speed = self.speed
        return sum(bool(self._untried(point, speed)) for point in self._points)

    def step(self, pause: Callable[[], None]) -> None:
        speed = self._trials.present_speed()
        modes = [mode for point in self._points for mode in self._untried(point, speed)]
        if modes:
            self._trials.try_least_tried(modes, speed)
        else:
            self._trials.wait(pause)

    def _untried(self, point: Point, speed: Speed) -> list[Program]:
        return self._trials.untried([point.peer], point.unit, speed, MARGINS)

    def _curves(self, latency: bool, scale: Callable[[float, int], float]) -> chart.Curves:
        curves: chart.Curves = {}
        speed = self.speed
        for point in self._points:
            if (point.unit == LATENCY) == latency:
                for best in self._trials.ranking([point.peer], point.unit, speed):
                    if best.figure <= 0:
                        raise BenchError(f"{best.mode.name}: nothing arrived")
                    figure = best.figure / (point.size if point.unit == BANDWIDTH else 1)
                    curves.setdefault(point.curve, {})[point.size] = scale(figure, point.size)
        return dict(sorted(curves.items(), key=lambda curve: not curve[0].startswith("Weir")))

    def panels(self) -> list[chart.Panel]:
        return [
            chart.Panel("Rate, million messages/s", self._curves(False, lambda y, _: y / 1e6)),
            chart.Panel("Bandwidth, GB/s", self._curves(False, lambda y, size: y * size / 1e9),
                        logarithmic=False),
            chart.Panel("Latency one way, µs", self._curves(True, lambda y, _: y / 1e3))]

    def notes(self, machine: str) -> list[str]:
        missing = self.missing()
        short = f", but {missing} of {len(self._points)} have fewer" if missing else ""
        return [f"Shared memory between two processes, on {machine}.",
                f"A cache line took {self.speed.typical:.0f} ns between the CPUs. "
                f"Each point is the median of {TRIALS_PER_MODE} runs{short}.",
                "Weir and memif send bursts of 32. Above 8 KiB, send_mappable has 32 KiB frames. "
                "Latency is a median; libfabric's is a mean."]

    def render(self) -> Iterator[str]:
        sizes = sorted({point.size for point in self._points})
        yield from report.table(["Figure", "Of", *map(size_text, sizes)], [
            [panel.title, name, *(report.number(curve[size]) if size in curve else "-"
                                  for size in sizes)]
            for panel in self.panels() for name, curve in panel.curves.items()])
        yield ""
        yield f"{report.speeds_seen(self._trials.speeds())} The plot is of the first."
