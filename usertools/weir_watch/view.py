# SPDX-License-Identifier: BSD-3-Clause
"""weir-top's report as lines of text: the bottlenecks, the lcores and the channels."""

import math
import textwrap
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Generic, TypeVar

from .causes import (LCORE_CAUSES, SATURATED, STALLED, Cause, Finding, channel_findings,
                     lcore_findings)
from .rates import Channel, Lcore, Process
from .table import Cell, Column, Line, Page, Style, table
from .text import count

Subject = TypeVar("Subject", bound=Lcore | Channel)

LABEL = max(len(cause.label) for cause in Cause)
INDENT = "  "
BLANK: Line = []
# Numbers that a bottleneck's line lists on a terminal.
LISTED = 2


@dataclass
class Judged(Generic[Subject]):
    subject: Subject
    findings: list[Finding]

    def urgency(self) -> tuple[float, float, float]:
        """Sorts the worst first, and then the busiest. Small changes of share move no row."""
        change = self.subject.change
        return -round(self.findings[0].share, 1), -change.bytes_per_s, -change.messages_per_s


def short(value: float) -> str:
    """Three digits and a decimal prefix."""
    for prefix in ("", "k", "M", "G", "T", "P"):
        if value < 999.5:
            break
        value /= 1000
    if not prefix:
        return f"{value:.1f}" if 0 < value < 9.95 else f"{value:.0f}"
    return f"{value:#.3g}".rstrip(".") + prefix


def rate_cell(value: float) -> Cell:
    return Cell(short(value), Style.PLAIN if value else Style.FAINT)


def share_cell(share: float, limit: float = math.inf, bar: str = "") -> Cell:
    style = Style.WARNING if share >= limit else Style.PLAIN if share >= 0.005 else Style.FAINT
    return Cell(f"{bar}{share:{5 if bar else 0}.0%}", style)


def style_of(cause: Cause) -> Style:
    return {Cause.NONE: Style.GOOD, Cause.IDLE: Style.FAINT,
            Cause.SATURATED: Style.WARNING}.get(cause, Style.BAD)


def pid_of(process: Process) -> str:
    return str(process.pid or "?")


def rate_column(title: str, key: str, rank: int) -> Column[Judged[Subject]]:
    return Column(title, lambda row: rate_cell(row.subject.change.rate(key)), rank, least=5)


def traffic_column(page: Page, rows: Sequence[Judged[Subject]],
                   rank: int) -> Column[Judged[Subject]]:
    """Bytes both ways, with a bar that the busiest row fills."""
    most = max((row.subject.change.bytes_per_s for row in rows), default=0) or 1

    def cell(row: Judged[Subject]) -> Cell:
        rate = row.subject.change.bytes_per_s
        return Cell(f"{page.bar(rate / most)} {short(rate):>5}", rate_cell(rate).style)

    return Column("BYTES/s", cell, rank, left=True)


def verdict_cell(row: Judged[Subject]) -> Cell:
    return Cell(row.findings[0].cause.label, style_of(row.findings[0].cause))


def lcore_columns(page: Page, rows: Sequence[Judged[Lcore]]) -> list[Column[Judged[Lcore]]]:
    def of(cell: Callable[[Lcore], Cell]) -> Callable[[Judged[Lcore]], Cell]:
        return lambda row: cell(row.subject)

    return [
        Column("PID", of(lambda lcore: Cell(pid_of(lcore.process))), 1),
        Column("LCORE", of(lambda lcore: Cell(str(lcore.number))), 0),
        Column("PROGRAM", of(lambda lcore: Cell(lcore.process.program)), 4,
               left=True, least=7, elastic=True),
        Column("CHANS", of(lambda lcore: Cell(str(lcore.change.now.number("channels")))), 6),
        rate_column("RX/s", "rx_messages", 3),
        rate_column("TX/s", "tx_messages", 3),
        traffic_column(page, rows, 5),
        rate_column("RXB/s", "rx_bytes", 9),
        rate_column("TXB/s", "tx_bytes", 9),
        Column("SLEEP", of(lambda lcore: share_cell(lcore.share_of_cycles("sleep_cycles"))), 8),
        Column("NOCPU", of(lambda lcore: share_cell(lcore.cpu_wait, STALLED)), 7),
        Column("NOMBUF", of(lambda lcore: share_cell(lcore.pool_empty, STALLED)), 7),
        Column("BUSY", of(lambda lcore: share_cell(lcore.busy, SATURATED, page.bar(lcore.busy))),
               2, left=True),
        Column("BOTTLENECK", verdict_cell, 0, left=True, least=LABEL),
    ]


def channel_columns(page: Page, rows: Sequence[Judged[Channel]]) -> list[Column[Judged[Channel]]]:
    def of(cell: Callable[[Channel], Cell]) -> Callable[[Judged[Channel]], Cell]:
        return lambda row: cell(row.subject)

    def text(key: str) -> Callable[[Judged[Channel]], Cell]:
        return of(lambda channel: Cell(channel.change.now.text(key) or "-"))

    def gauges(*keys: str) -> Callable[[Judged[Channel]], Cell]:
        return of(lambda channel: Cell("/".join(str(channel.change.now.number(key))
                                                for key in keys)))

    def window(frames: tuple[str, ...], ring: tuple[str, ...]) -> Callable[[Judged[Channel]], Cell]:
        def cell(row: Judged[Channel]) -> Cell:
            now = row.subject.change.now
            if now.text("kind") != "stream":
                return gauges(*frames)(row)
            return Cell("/".join(f"{short(now.number(key))}B" for key in ring))

        return cell

    def stall(*names: str) -> Callable[[Judged[Channel]], Cell]:
        return of(lambda channel: share_cell(max(map(channel.stall, names)), STALLED))

    def lcores(channel: Channel) -> Cell:
        numbers = (channel.change.now.number(key) for key in ("rx_lcore", "tx_lcore"))
        return Cell("/".join(map(str, dict.fromkeys(numbers))))

    def stalled(channel: Channel) -> Cell:
        share = max(channel.stalled("rx"), channel.stalled("tx"))
        return share_cell(share, STALLED, page.bar(share))

    return [
        Column("PID", of(lambda channel: Cell(pid_of(channel.process))), 1),
        Column("CHAN", of(lambda channel: Cell(str(channel.number))), 0),
        Column("NAME", text("name"), 3, left=True, least=6, elastic=True),
        Column("LCORE", of(lcores), 9),
        rate_column("RX/s", "rx_messages", 4),
        rate_column("TX/s", "tx_messages", 4),
        traffic_column(page, rows, 5),
        rate_column("RXB/s", "rx_bytes", 10),
        rate_column("TXB/s", "tx_bytes", 10),
        Column("RXWIN", window(("rx_held", "rx_window"), ("rx_unread_bytes", "rx_memory")), 6),
        Column("TXWIN", window(("tx_credit",), ("tx_credit_bytes",)), 6),
        Column("TXQ", gauges("tx_sendq_used", "tx_sendq_size"), 8, least=7),
        Column("CREDIT", stall("tx_credit"), 7),
        Column("SENDQ", stall("tx_sendq"), 7),
        Column("BUFS", stall("tx_buffers", "rx_buffers"), 7),
        Column("READER", stall("rx_reader"), 7),
        Column("STALLED", of(stalled), 2, left=True),
        Column("BOTTLENECK", verdict_cell, 0, left=True, least=LABEL),
        Column("STATE", text("state"), 11, left=True, least=6),
        Column("ID", text("id"), 13, left=True),
        Column("PEER", text("peer"), 12, left=True, least=12, elastic=True),
    ]


def paragraph(page: Page, text: str, style: Style = Style.PLAIN, indent: str = "") -> list[Line]:
    text = page.cell(text).text
    lines = [indent + text] if page.columns is None else textwrap.wrap(
        text, max(page.columns, 2 * len(INDENT)), initial_indent=indent, subsequent_indent=INDENT,
        break_on_hyphens=False)
    return [[Cell(line, style)] for line in lines]


def listing(page: Page, noun: str, numbers: list[int]) -> str:
    """Three or more in a row are given as a range."""
    runs = [[number for _, number in run]
            for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])]
    items = [item for run in runs for item in ([run] if len(run) > 2 else [[n] for n in run])]
    shown = items[:None if page.rows is None else LISTED]
    words = [f"{item[0]}-{item[-1]}" if len(item) > 1 else str(item[0]) for item in shown]
    left = len(numbers) - sum(map(len, shown))
    return f"{noun}{'s' * (len(numbers) > 1)} {', '.join(words)}" + f" and {left} more" * (left > 0)


def name_of(process: Process) -> str:
    if process.program:
        return f"{process.program} PID {pid_of(process)}"
    return f"process {process.address}" + (f" with PID {process.pid}" if process.pid else "")


@dataclass
class Bottleneck:
    """One cause in one process, and the lcores and channels that have it."""
    process: Process
    cause: Cause
    share: float = 0.0
    numbers: dict[str, list[int]] = field(default_factory=dict)

    def urgency(self) -> tuple[bool, bool, float]:
        """What blames a peer comes after the peer's own cause."""
        return (self.cause.name.startswith("PEER_"), self.cause is Cause.SATURATED,
                -round(self.share, 1))

    def lines(self, page: Page) -> list[Line]:
        where = ", ".join(listing(page, noun, numbers) for noun, numbers in self.numbers.items())
        headline = f"{self.cause.label}, {self.share:.0%} of the time: {name_of(self.process)}"
        return [[page.cell(f"{headline}, {where}", style_of(self.cause))],
                *paragraph(page, self.cause.meaning, indent=INDENT),
                *paragraph(page, self.cause.remedy, indent=INDENT)]


def bottlenecks(lcores: list[Judged[Lcore]], channels: list[Judged[Channel]]) -> list[Bottleneck]:
    found: dict[tuple[Process, Cause], Bottleneck] = {}

    def add(noun: str, row: Judged[Subject], causes: Container[Cause]) -> None:
        for finding in row.findings:
            if finding.share > 0 and finding.cause in causes:
                key = row.subject.process, finding.cause
                bottleneck = found.setdefault(key, Bottleneck(*key))
                bottleneck.share = max(bottleneck.share, finding.share)
                bottleneck.numbers.setdefault(noun, []).append(row.subject.number)

    for lcore in lcores:
        add("lcore", lcore, LCORE_CAUSES)
    for channel in channels:
        add("channel", channel, Cause)
    return sorted(found.values(), key=Bottleneck.urgency)


def left_out(page: Page, number: int, noun: str) -> Line:
    return [page.cell(f"{count(number, noun)} not shown", Style.FAINT)]


def some_paragraphs(page: Page, paragraphs: list[list[Line]], room: int) -> list[Line]:
    """Whole ones while they fit, and then headlines alone."""
    lines: list[Line] = []
    for index, whole in enumerate(paragraphs):
        later = len(paragraphs) - index - 1
        if len(lines) + len(whole) + min(later, 1) <= room:
            lines += whole
        elif len(lines) + 1 + min(later, 1) <= room:
            lines += whole[:1]
        else:
            return [*lines, left_out(page, later + 1, "bottleneck")][:room]
    return lines


def table_height(rows: int) -> int:
    """With its heading, and the blank line above that."""
    return rows + 2 if rows else 0


def some_rows(page: Page, noun: str, columns: list[Column[Judged[Subject]]],
              rows: list[Judged[Subject]], room: int) -> list[Line]:
    if not rows:
        return []
    if table_height(len(rows)) <= room:
        return [BLANK, *table(page, columns, rows)]
    shown = sorted(rows, key=Judged.urgency)[:max(room - table_height(1), 0)]
    lines = [BLANK, *table(page, columns, shown)] if shown else []
    return [*lines, left_out(page, len(rows) - len(shown), noun)]


def share_rows(wanted: list[int], room: int) -> list[int]:
    """Equally, but what one part does not need goes to the others."""
    given = [0] * len(wanted)
    order = sorted(range(len(wanted)), key=lambda index: wanted[index])
    for done, index in enumerate(order):
        given[index] = min(wanted[index], max(room, 0) // (len(wanted) - done))
        room -= given[index]
    return given


def report(page: Page, processes: list[Process], title: str, why_none: str) -> list[Line]:
    lcores = [Judged(lcore, lcore_findings(lcore))
              for process in processes for lcore in process.lcores.values()]
    channels = sorted((Judged(channel, channel_findings(channel))
                       for process in processes for channel in process.channels),
                      key=Judged.urgency)
    totals = ", ".join((count(len(processes), "process"), count(len(lcores), "lcore"),
                        count(len(channels), "channel")))
    heading = [Cell("weir-top  ", Style.TITLE), Cell(f"{totals}  "), Cell(title, Style.FAINT)]
    lines = [heading, BLANK]
    if not processes:
        return lines + paragraph(page, f"Waiting: {why_none}.")

    paragraphs = [paragraph(page, f"{name_of(process)} {process.error}", Style.BAD)
                  for process in processes if process.error]
    paragraphs += [bottleneck.lines(page) for bottleneck in bottlenecks(lcores, channels)]
    if not paragraphs:
        paragraphs = [paragraph(page, "No bottleneck.", Style.GOOD) if lcores else
                      paragraph(page, "No poller has been measured yet.")]
    rooms = [sum(map(len, paragraphs)), table_height(len(lcores)), table_height(len(channels))]
    if page.rows is not None:
        rooms = share_rows(rooms, page.rows - len(lines))
    lines += some_paragraphs(page, paragraphs, rooms[0])
    lines += some_rows(page, "lcore", lcore_columns(page, lcores), lcores, rooms[1])
    room = rooms[2] if page.rows is None else page.rows - len(lines)
    return lines + some_rows(page, "channel", channel_columns(page, channels), channels, room)
