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
# After one trial, and after two, a mode is given up if the best leads it by this factor.
MARGINS = (1.6, 1.2)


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

    def merit(self, figure: float) -> float:
        """More is better."""
        return 1 / figure if self.lower_is_better else figure


class Peer:
    """A program that Weir is set beside, and the ways to run it that may be its best."""

    def __init__(self, name: str, *modes: Program) -> None:
        self.name = name
        self.modes = modes


@dataclass(frozen=True)
class Row:
    """A target for Weir's figure over that of the best peer, in the best of its modes."""

    key: str
    title: str
    unit: Unit
    weir: Program
    peers: Sequence[Peer]
    target: float | None = None  # None for a row that only informs.
    from_probe: float = 0  # The target holds where a cache line takes this long or longer.

    @property
    def modes(self) -> list[Program]:
        return [mode for peer in self.peers for mode in peer.modes]

    def meets(self, ratio: float, probe: float) -> bool:
        if self.target is None or probe < self.from_probe:
            return True
        return ratio <= self.target if self.unit.lower_is_better else ratio >= self.target


@dataclass(frozen=True)
class Speed:
    """Probes, in ascending order, that all agree."""

    probes: tuple[float, ...]

    def __contains__(self, probe: float) -> bool:
        return self.probes[0] <= probe <= self.probes[-1]

    @property
    def typical(self) -> float:
        return statistics.median(self.probes)


@dataclass(frozen=True)
class Trial:
    figure: float
    probe: float


@dataclass(frozen=True)
class Best:
    """A peer's best mode, and the median of its trials."""

    peer: str
    mode: Program
    figure: float


@dataclass(frozen=True)
class Pair:
    weir: float
    peer: float
    peer_name: str
    probe: float

    @property
    def ratio(self) -> float:
        return self.weir / self.peer


@dataclass(frozen=True)
class Summary:
    """Medians over pairs, and the range of their ratios."""

    weir: float
    peer: float
    ratio: float
    lowest: float
    highest: float
    peers: tuple[str, ...]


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
        weir=statistics.median(pair.weir for pair in pairs),
        peer=statistics.median(pair.peer for pair in pairs),
        ratio=statistics.median(ratios),
        lowest=min(ratios),
        highest=max(ratios),
        peers=tuple(dict.fromkeys(pair.peer_name for pair in pairs)),
    )


class Trials:
    """Runs programs between probes, and finds each peer's best mode at each speed.

    Which that is depends on the machine, and on its speed. Trials are kept for a whole run, so
    rows and sections that share a mode try it only once.
    """

    def __init__(self, probe: Callable[[], float]) -> None:
        self.probes: list[float] = []
        self._probe = probe
        self._trials: dict[Program, list[Trial]] = defaultdict(list)

    def start(self) -> None:
        """Each section has its own most common speed."""
        self.probes = [self._probe()]

    def speeds(self) -> list[Speed]:
        return find_speeds(self.probes)

    def present_speed(self) -> Speed:
        return next(speed for speed in self.speeds() if self.probes[-1] in speed)

    def wait(self, pause: Callable[[], None]) -> None:
        pause()
        self.probes.append(self._probe())

    def measure(self, program: Program) -> float:
        """The probe after one run is also the probe before the next."""
        figure = program.measure()
        self.probes.append(self._probe())
        return figure

    def untried(self, peers: Sequence[Peer], unit: Unit, speed: Speed,
                margins: Sequence[float] = MARGINS) -> list[Program]:
        """Give the modes that need another trial.

        Noise only slows a run, so a mode's best trial is set against the leader's median.
        """
        ranking = self.ranking(peers, unit, speed)

        def needs_trial(figures: list[float]) -> bool:
            return not figures or len(figures) < TRIALS_PER_MODE and (
                margins[len(figures) - 1] * max(map(unit.merit, figures))
                >= unit.merit(ranking[0].figure))

        return [mode for peer in peers for mode in peer.modes
                if needs_trial(self._figures(mode, speed))]

    def try_least_tried(self, modes: Sequence[Program], speed: Speed) -> None:
        mode = min(modes, key=lambda mode: len(self._figures(mode, speed)))
        figure = self.measure(mode)
        if agree(self.probes[-2:]):
            self._trials[mode].append(Trial(figure, self.probes[-2]))

    def ranking(self, peers: Sequence[Peer], unit: Unit, speed: Speed) -> list[Best]:
        """Give each peer that has been tried, the best first."""
        def merit(best: Best) -> float:
            return unit.merit(best.figure)

        tried = [[Best(peer.name, mode, statistics.median(figures))
                  for mode in peer.modes if (figures := self._figures(mode, speed))]
                 for peer in peers]
        return sorted((max(modes, key=merit) for modes in tried if modes), key=merit, reverse=True)

    def _figures(self, mode: Program, speed: Speed) -> list[float]:
        # A trial from an earlier section may lie just outside this one's probes.
        typical = speed.typical
        return [trial.figure for trial in self._trials[mode]
                if trial.probe in speed or agree((trial.probe, typical))]


class Comparison:
    """Gathers pairs for every row, at whatever speed the machine has at the moment."""

    def __init__(self, rows: Sequence[Row], wanted: int, trials: Trials) -> None:
        self.rows = rows
        self.wanted = wanted
        self.dropped = 0
        self._trials = trials
        self._pairs: dict[str, list[Pair]] = defaultdict(list)
        trials.start()

    def speeds(self) -> list[Speed]:
        return self._trials.speeds()

    def pairs(self, row: Row, speed: Speed) -> list[Pair]:
        return [pair for pair in self._pairs[row.key] if pair.probe in speed]

    def ranking(self, row: Row, speed: Speed) -> list[Best]:
        return self._trials.ranking(row.peers, row.unit, speed)

    def missing(self) -> int:
        """Count the pairs still wanted at the most common speed."""
        speed = self.speeds()[0]
        return sum(max(0, self.wanted - len(self.pairs(row, speed))) for row in self.rows)

    def verdict(self, row: Row) -> bool | None:
        """Judge a row at the most common speed, unless it has too few pairs there."""
        speed = self.speeds()[0]
        pairs = self.pairs(row, speed)
        return row.meets(summarize(pairs).ratio, speed.typical) if len(pairs) >= MIN_PAIRS else None

    def step(self, pause: Callable[[], None]) -> None:
        """Run what the present speed lacks most, or pause if it lacks nothing."""
        speed = self._trials.present_speed()
        row = min(self.rows, key=lambda row: len(self.pairs(row, speed)))
        if len(self.pairs(row, speed)) >= self.wanted:
            self._trials.wait(pause)
        elif len(row.modes) == 1:
            self._run_pair(row, row.peers[0].name, row.modes[0])
        elif untried := self._trials.untried(row.peers, row.unit, speed):
            self._trials.try_least_tried(untried, speed)
        else:
            best = self.ranking(row, speed)[0]
            self._run_pair(row, best.peer, best.mode)

    def _run_pair(self, row: Row, peer: str, mode: Program) -> None:
        order = (mode, row.weir) if len(self._pairs[row.key]) % 2 else (row.weir, mode)
        figures = {program: self._trials.measure(program) for program in order}
        probes = self._trials.probes[-3:]
        if not agree(probes):
            self.dropped += 1
            return
        self._pairs[row.key].append(
            Pair(figures[row.weir], figures[mode], peer, statistics.median(probes)))
