# SPDX-License-Identifier: BSD-3-Clause
"""Curves against message size, as SVG. It has no background, and its tones suit light and dark."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from units import size_text

PANEL_WIDTH = 300
LEFT, RIGHT, TOP, BOTTOM = 44, 278, 62, 262
NOTES_TOP = 324
LINE_HEIGHT = 17
INK = "#78818b"
# Dashes tell the curves apart where colours do not.
STYLES = (("#2f81f7", 2.6, "none"), ("#12b0c4", 2.6, "10 3"), ("#c98a00", 1.6, "2 3"),
          ("#e5534b", 1.6, "7 3"), ("#2da44e", 1.6, "9 3 2 3"), ("#a371f7", 1.6, "4 4"))

Curves = dict[str, dict[int, float]]


@dataclass(frozen=True)
class Panel:
    title: str
    curves: Curves
    logarithmic: bool = True

    def ticks(self) -> list[float]:
        """Round figures that enclose the curves."""
        figures = [y for curve in self.curves.values() for y in curve.values()] or [1]
        if self.logarithmic:
            lowest = math.floor(math.log10(min(figures)))
            highest = max(math.ceil(math.log10(max(figures))), lowest + 1)
            return [10.0 ** power for power in range(lowest, highest + 1)]
        decade = 10.0 ** math.floor(math.log10(max(figures) / 5))
        step = next(decade * n for n in (1, 2, 5, 10) if 5 * decade * n >= max(figures))
        return [step * index for index in range(math.ceil(max(figures) / step) + 1)]

    def y(self, figure: float) -> float:
        ticks = self.ticks()
        low, high, at = (math.log(value) if self.logarithmic else value
                         for value in (ticks[0], ticks[-1], figure))
        return BOTTOM - (BOTTOM - TOP) * (at - low) / (high - low)


def _text(x: float, y: float, words: str, anchor: str = "start", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{more}>{escape(words)}</text>'


def _rule(path: str) -> str:
    return f'<path d="{path}" stroke="{INK}" stroke-opacity=".25"/>'


def _curve(places: Sequence[tuple[float, float]], index: int, dots: bool = True) -> Iterator[str]:
    colour, width, dashes = STYLES[index % len(STYLES)]
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
    yield (f'<polyline points="{line}" fill="none" stroke="{colour}" '
           f'stroke-width="{width}" stroke-dasharray="{dashes}"/>')
    if dots:
        yield "".join(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.6" fill="{colour}"/>'
                      for x, y in places)


def _panel(panel: Panel, sizes: Sequence[int], names: Sequence[str]) -> Iterator[str]:
    def x(size: int) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(size / sizes[0]) / math.log(sizes[-1] / sizes[0])

    yield _text(LEFT, TOP - 14, panel.title, more=' font-size="13" font-weight="bold"')
    for tick in panel.ticks():
        yield _rule(f"M{LEFT} {panel.y(tick):.1f}H{RIGHT}")
        yield _text(LEFT - 7, panel.y(tick) + 4, f"{tick:g}", "end")
    for size in sizes:
        yield _rule(f"M{x(size):.1f} {TOP}V{BOTTOM}")
        yield _text(x(size), BOTTOM + 17, size_text(size), "middle", ' font-size="11"')
    yield _text((LEFT + RIGHT) / 2, BOTTOM + 35, "Message size", "middle")
    for name, curve in reversed(panel.curves.items()):
        yield from _curve([(x(size), panel.y(figure)) for size, figure in sorted(curve.items())],
                          names.index(name))


def draw(panels: Sequence[Panel], sizes: Sequence[int], notes: Sequence[str]) -> str:
    names = list(dict.fromkeys(name for panel in panels for name in panel.curves))
    width, height = PANEL_WIDTH * len(panels), NOTES_TOP + LINE_HEIGHT * len(notes) - 6
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
             f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" '
             f'font-size="12" fill="{INK}">',
             "<!-- SPDX-License-Identifier: BSD-3-Clause -->",
             f"<title>{escape('; '.join(panel.title for panel in panels))}</title>"]
    left = LEFT
    for index, name in enumerate(names):
        lines += [*_curve([(left, 14), (left + 30, 14)], index, dots=False),
                  _text(left + 37, 18, name, more=' font-size="13"')]
        left += 58 + 8 * len(name)
    for index, panel in enumerate(panels):
        lines += [f'<g transform="translate({PANEL_WIDTH * index})">',
                  *_panel(panel, sizes, names), "</g>"]
    lines += [_text(LEFT, NOTES_TOP + LINE_HEIGHT * index, note)
              for index, note in enumerate(notes)]
    return "\n".join([*lines, "</svg>", ""])
