# SPDX-License-Identifier: BSD-3-Clause
"""Lays out styled text in columns, leaving out those that a narrow terminal has no room for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic, TypeVar

from .text import clip, plain, width

Row = TypeVar("Row")

GAP = 1
BAR = 8
# Narrower terminals get shorter bars.
WIDE = 160
EIGHTHS = " ▏▎▍▌▋▊▉█"


class Style(Enum):
    PLAIN = auto()
    FAINT = auto()
    TITLE = auto()
    HEADING = auto()
    GOOD = auto()
    WARNING = auto()
    BAD = auto()


@dataclass(frozen=True)
class Cell:
    text: str
    style: Style = Style.PLAIN


Line = list[Cell]


@dataclass(frozen=True)
class Page:
    """What is written on. With no size, nothing is cut or left out."""
    encoding: str
    columns: int | None = None
    rows: int | None = None

    @property
    def is_unicode(self) -> bool:
        return self.encoding.lower().replace("-", "") == "utf8"

    def cell(self, text: str, style: Style = Style.PLAIN) -> Cell:
        return Cell(plain(text, self.encoding), style)

    def clip(self, text: str, columns: int) -> str:
        return clip(text, columns, "…" if self.is_unicode else "~")

    def bar(self, share: float) -> str:
        columns = BAR // 2 if self.columns is not None and self.columns < WIDE else BAR
        if not self.is_unicode:
            return ("#" * round(share * columns)).ljust(columns, ".")
        whole, part = divmod(round(share * columns * 8), 8)
        return (EIGHTHS[-1] * whole + EIGHTHS[part].strip()).ljust(columns, "·")


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    cell: Callable[[Row], Cell]
    # Room goes to the lowest ranks first.
    rank: int
    left: bool = False
    # The width that it keeps as its figures change.
    least: int = 0
    # Free text, which is clipped to its least width before any other column is left out.
    elastic: bool = False


def fit(columns: Sequence[Column[Row]], wanted: list[int], room: int) -> dict[int, int]:
    """The width of each column that is shown, by its index."""
    widths: dict[int, int] = {}
    room += GAP
    for rank in sorted({column.rank for column in columns}):
        group = {index: column.least if column.elastic else wanted[index]
                 for index, column in enumerate(columns) if column.rank == rank}
        needed = sum(group.values()) + GAP * len(group)
        if needed > room and widths:
            break
        widths |= group
        room -= needed
    for index in sorted(widths):
        extra = max(min(wanted[index] - widths[index], room), 0)
        widths[index] += extra
        room -= extra
    return dict(sorted(widths.items()))


def table(page: Page, columns: Sequence[Column[Row]], rows: Sequence[Row]) -> list[Line]:
    """A heading, and a line for each row."""
    grid = [[Cell(column.title, Style.HEADING) for column in columns]]
    for row in rows:
        cells = [column.cell(row) for column in columns]
        grid.append([page.cell(cell.text, cell.style) for cell in cells])
    wanted = [max(column.least, *(width(line[index].text) for line in grid))
              for index, column in enumerate(columns)]
    widths = dict(enumerate(wanted)) if page.columns is None else fit(columns, wanted, page.columns)

    def padded(cell: Cell, index: int) -> Cell:
        text = page.clip(cell.text, widths[index])
        padding = " " * (widths[index] - width(text))
        return Cell((text + padding if columns[index].left else padding + text) + " " * GAP,
                    cell.style)

    return [[padded(line[index], index) for index in widths] for line in grid]


def as_text(lines: list[Line]) -> str:
    return "\n".join("".join(cell.text for cell in line).rstrip() for line in lines)
