# SPDX-License-Identifier: BSD-3-Clause
"""How two programs are compared on a machine that changes speed.

Under a hypervisor the time a cache line takes between two CPUs can change severalfold from one
second to the next, and every shared-memory figure with it. So each short run stands between two
probes of that time, and figures are compared only when their probes agree.
"""

import bisect
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

AGREEMENT = 1.25
MIN_PAIRS = 5
TRIALS_PER_MODE = 3


class Program(Protocol):
    """One way to run one program."""

    @property
    def name(self) -> str:
        """What the report calls it."""

    def measure(self) -> float:
        """Make one short run and return its figure."""


@dataclass(frozen=True)
class Unit:
    name: str
    scale: float
    lower_is_better: bool = False


@dataclass(frozen=True)
class Row:
    """A target for Weir's figure over that of the peer in the best of its modes."""

    key: str
    title: str
    unit: Unit
    weir: Program
    peer: str
    modes: tuple[Program, ...]
    target: float | None  # None for a row that only informs.

    def meets(self, ratio: float) -> bool:
        if self.target is None:
            return True
        return ratio <= self.target if self.unit.lower_is_better else ratio >= self.target


@dataclass(frozen=True)
class Speed:
    """Probes, in ascending order, that all agree."""

    probes: tuple[float, ...]

    def __contains__(self, probe: float) -> bool:
        return self.probes[0] <= probe <= self.probes[-1]


@dataclass(frozen=True)
class Trial:
    figure: float
    probe: float


@dataclass(frozen=True)
class Pair:
    weir: float
    peer: float
    mode: str
    probe: float

    @property
    def ratio(self) -> float:
        return self.weir / self.peer


@dataclass(frozen=True)
class Summary:
    """Medians over pairs, and the range of their ratios."""

    pairs: int
    weir: float
    peer: float
    ratio: float
    lowest: float
    highest: float
    probe: float
    modes: tuple[str, ...]


def agree(probes: Sequence[float]) -> bool:
    return max(probes) <= AGREEMENT * min(probes)


def find_speeds(probes: Sequence[float]) -> list[Speed]:
    """Split probes into speeds, the most common first."""
    left = sorted(probes)
    speeds = []
    while left:
        ends = [bisect.bisect_right(left, AGREEMENT * probe) for probe in left]
        start = max(range(len(left)), key=lambda index: ends[index] - index)
        speeds.append(Speed(tuple(left[start:ends[start]])))
        del left[start:ends[start]]
    return speeds


def summarize(pairs: Sequence[Pair]) -> Summary:
    ratios = [pair.ratio for pair in pairs]
    return Summary(
        pairs=len(pairs),
        weir=statistics.median(pair.weir for pair in pairs),
        peer=statistics.median(pair.peer for pair in pairs),
        ratio=statistics.median(ratios),
        lowest=min(ratios),
        highest=max(ratios),
        probe=statistics.median(pair.probe for pair in pairs),
        modes=tuple(dict.fromkeys(pair.mode for pair in pairs)),
    )


class Comparison:
    """Gathers pairs for every row, at whatever speed the machine has at the moment."""

    def __init__(self, rows: Sequence[Row], wanted: int, probe: Callable[[], float]) -> None:
        self.rows = rows
        self.wanted = wanted
        self.dropped = 0
        self._probe = probe
        self._probes = [probe()]
        self._trials: dict[Program, list[Trial]] = defaultdict(list)
        self._pairs: dict[str, list[Pair]] = defaultdict(list)

    def speeds(self) -> list[Speed]:
        return find_speeds(self._probes)

    def pairs(self, row: Row, speed: Speed) -> list[Pair]:
        return [pair for pair in self._pairs[row.key] if pair.probe in speed]

    def missing(self) -> int:
        """Count the pairs still wanted at the most common speed."""
        speed = self.speeds()[0]
        return sum(max(0, self.wanted - len(self.pairs(row, speed))) for row in self.rows)

    def verdict(self, row: Row) -> bool | None:
        """Judge a row at the most common speed, unless it has too few pairs there."""
        pairs = self.pairs(row, self.speeds()[0])
        return row.meets(summarize(pairs).ratio) if len(pairs) >= MIN_PAIRS else None

    def step(self, pause: Callable[[], None]) -> None:
        """Run what the present speed lacks most, or pause if it lacks nothing."""
        speed = next(speed for speed in self.speeds() if self._probes[-1] in speed)
        row = min(self.rows, key=lambda row: len(self.pairs(row, speed)))
        if len(self.pairs(row, speed)) >= self.wanted:
            pause()
            self._probes.append(self._probe())
            return
        # Which of a peer's modes is best depends on the machine, and on its speed.
        figures = {mode: self._trial_figures(mode, speed) for mode in row.modes}
        least_tried = min(row.modes, key=lambda mode: len(figures[mode]))
        if len(figures[least_tried]) < TRIALS_PER_MODE:
            self._run_trial(least_tried)
            return
        best = min if row.unit.lower_is_better else max
        self._run_pair(row, best(row.modes, key=lambda mode: statistics.median(figures[mode])))

    def _trial_figures(self, mode: Program, speed: Speed) -> list[float]:
        return [trial.figure for trial in self._trials[mode] if trial.probe in speed]

    def _measure(self, program: Program) -> float:
        """The probe after one run is also the probe before the next."""
        figure = program.measure()
        self._probes.append(self._probe())
        return figure

    def _run_trial(self, mode: Program) -> None:
        figure = self._measure(mode)
        if agree(self._probes[-2:]):
            self._trials[mode].append(Trial(figure, self._probes[-2]))

    def _run_pair(self, row: Row, mode: Program) -> None:
        order = (mode, row.weir) if len(self._pairs[row.key]) % 2 else (row.weir, mode)
        figures = {program: self._measure(program) for program in order}
        probes = self._probes[-3:]
        if not agree(probes):
            self.dropped += 1
            return
        self._pairs[row.key].append(
            Pair(figures[row.weir], figures[mode], mode.name, statistics.median(probes)))
