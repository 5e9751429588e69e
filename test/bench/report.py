# SPDX-License-Identifier: BSD-3-Clause
"""The results as Markdown tables, fit for a terminal and for doc/performance.md."""

import math
from collections.abc import Iterator, Sequence

from method import MIN_PAIRS, Comparison, Row, Speed, Unit, summarize

VERDICTS = {True: "", False: ": **missed**", None: f": undecided, under {MIN_PAIRS} pairs"}
QUIET_SHARE = 0.05
LEGEND = "Figures are medians. A ratio is Weir over the peer, pair by pair."


def number(value: float) -> str:
    """Give three digits, or all those before the point."""
    decimals = 2 - math.floor(math.log10(float(f"{value:.3g}"))) if value > 0 else 0
    return f"{value:,.{max(decimals, 0)}f}"


def _figure(value: float, unit: Unit) -> str:
    return f"{number(value / unit.scale)} {unit.name}"


def table(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(headings, *lines)]
    for line in (headings, ["-" * width for width in widths], *lines):
        yield "| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths)) + " |"


def _target(comparison: Comparison, row: Row) -> str:
    if row.target is None:
        return "none"
    side = "less" if row.unit.lower_is_better else "more"
    condition = f", from {row.from_probe:g} ns" if row.from_probe else ""
    return f"{row.target:.3g} or {side}{condition}{VERDICTS[comparison.verdict(row)]}"


def _judged_cells(comparison: Comparison, row: Row, speed: Speed) -> list[str]:
    pairs = comparison.pairs(row, speed)
    if not pairs:
        return [" or ".join(peer.name for peer in row.peers), "-", "-", "-"]
    summary = summarize(pairs)
    count = "" if len(pairs) == comparison.wanted else f", {len(pairs)} pairs"
    return [" or ".join(summary.peers), _figure(summary.weir, row.unit),
            _figure(summary.peer, row.unit),
            f"{summary.ratio:.2f} ({summary.lowest:.2f}-{summary.highest:.2f}{count})"]


def _other_cell(comparison: Comparison, row: Row, speed: Speed) -> str:
    pairs = comparison.pairs(row, speed)
    return f"{summarize(pairs).ratio:.2f} ({len(pairs)})" if pairs else "-"


def _results(comparison: Comparison, probed: bool) -> Iterator[str]:
    judged, *others = comparison.speeds()
    others = [speed for speed in others
              if any(comparison.pairs(row, speed) for row in comparison.rows)]
    figures = [f"{who} at {judged.typical:.0f} ns" for who in ("Weir", "Peer")]
    return table(
        ["Work", "Peer", *(figures if probed else ["Weir", "Peer's figure"]),
         f"Ratio (range of {comparison.wanted} pairs)",
         *(f"Ratio at {speed.typical:.0f} ns (pairs)" for speed in others), "Target"],
        [[row.title, *_judged_cells(comparison, row, judged),
          *(_other_cell(comparison, row, speed) for speed in others), _target(comparison, row)]
         for row in comparison.rows])


def _best_modes(comparison: Comparison) -> Iterator[str]:
    """What each peer reached while its modes were tried, the best peer first."""
    lines = []
    told = []
    for row in comparison.rows:
        if len(row.modes) > 1 and row.modes not in told:
            told.append(row.modes)
            lines += [[row.title, best.peer, _figure(best.figure, row.unit), f"`{best.mode.name}`"]
                      for best in comparison.ranking(row, comparison.speeds()[0])]
    if lines:
        yield from table(["Work", "Peer", "Reached in trials", "Its best mode"], lines)
        yield ""


def speeds_seen(speeds: Sequence[Speed]) -> str:
    seen = ", ".join(f"{speed.probes[0]:.0f}-{speed.probes[-1]:.0f} ns ({len(speed.probes)})"
                     for speed in speeds)
    return f"Probes of a cache line: {seen}."


def interference(share: float) -> str:
    """Probes take a median, and so do not notice a busy neighbour."""
    warning = "" if share <= QUIET_SHARE else " THESE FIGURES ARE UNRELIABLE: stop it, and rerun."
    return f"Other work took {max(share, 0):.0%} of the two CPUs.{warning}"


def render(comparison: Comparison, probed: bool = True) -> Iterator[str]:
    yield from _results(comparison, probed)
    yield ""
    yield from _best_modes(comparison)
    yield LEGEND
    if probed:
        yield f"{speeds_seen(comparison.speeds())} Targets are judged at the first."
        yield f"Pairs dropped because the speed changed under them: {comparison.dropped}."
