# SPDX-License-Identifier: BSD-3-Clause
"""The results as text: one table for each speed that the machine had."""

from collections.abc import Iterator, Sequence

from method import MIN_PAIRS, Comparison, Row, Speed, Summary, Unit, summarize

HEADINGS = ("Work", "Weir", "Peer", "", "Ratio", "Spread", "Pairs", "Probe", "Target", "")
VERDICTS = {True: "met", False: "MISSED", None: f"undecided: under {MIN_PAIRS} pairs"}
QUIET_SHARE = 0.05
LEGEND = "Figures are medians. Ratio is Weir over the peer, pair by pair; spread is its range."


def _figure(value: float, unit: Unit) -> str:
    return f"{value / unit.scale:.{2 if unit.scale > 1 else 0}f} {unit.name}"


def _cells(row: Row, summary: Summary | None, verdict: str) -> Sequence[str]:
    if row.target is None:
        target, verdict = "none", ""
    else:
        target = f"{'<=' if row.unit.lower_is_better else '>='} {row.target:.3g}"
    if summary is None:
        return (row.title, "-", row.peer, "-", "-", "-", "0", "-", target, verdict)
    return (row.title, _figure(summary.weir, row.unit), row.peer, _figure(summary.peer, row.unit),
            f"{summary.ratio:.2f}", f"{summary.lowest:.2f}-{summary.highest:.2f}",
            str(summary.pairs), f"{summary.probe:.0f} ns", target, verdict)


def _table(lines: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        yield "  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip()


def _results(comparison: Comparison, speed: Speed, judged: bool,
             without: str | None = None) -> Iterator[str]:
    lines: list[Sequence[str]] = [HEADINGS]
    modes = []
    for row in comparison.rows:
        pairs = comparison.pairs(row, speed)
        summary = summarize(pairs) if pairs else None
        lines.append(_cells(row, summary, VERDICTS[comparison.verdict(row)] if judged else ""))
        if summary is not None:
            tuned = [row.weir.name] if " -o " in row.weir.name else []
            modes += [f"  {row.key}: {mode}" for mode in (*tuned, *summary.modes)]
    yield from _table([[cell for cell, heading in zip(line, HEADINGS) if heading != without]
                       for line in lines])
    if modes:
        yield "Weir's options, where any are given, and the peers' best modes:"
        yield from modes


def interference(share: float) -> str:
    """Probes take a median, and so do not notice a busy neighbour."""
    warning = "" if share <= QUIET_SHARE else " THESE FIGURES ARE UNRELIABLE: stop it, and rerun."
    return f"Other work took {max(share, 0):.0%} of the two CPUs.{warning}"


def render_unprobed(comparison: Comparison) -> Iterator[str]:
    yield from _results(comparison, comparison.speeds()[0], judged=True, without="Probe")
    yield LEGEND


def render(comparison: Comparison) -> Iterator[str]:
    speeds = comparison.speeds()
    probes = sum(len(speed.probes) for speed in speeds)
    for speed in speeds:
        judged = speed is speeds[0]
        measured = judged or any(comparison.pairs(row, speed) for row in comparison.rows)
        note = "; targets are judged here" if judged else "" if measured else "; no pairs"
        yield (f"Cache line in {speed.probes[0]:.0f} to {speed.probes[-1]:.0f} ns"
               f" ({len(speed.probes)} of {probes} probes{note})")
        if measured:
            yield from _results(comparison, speed, judged)
            yield ""
    yield LEGEND
    yield f"Pairs dropped because the speed changed under them: {comparison.dropped}."
