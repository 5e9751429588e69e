# SPDX-License-Identifier: BSD-3-Clause
"""The full-screen terminal."""

import curses
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from .table import Line, Page, Style
from .text import width

COLOURS = {Style.GOOD: curses.COLOR_GREEN, Style.WARNING: curses.COLOR_YELLOW,
           Style.BAD: curses.COLOR_RED}
ATTRIBUTES = {Style.FAINT: curses.A_DIM, Style.TITLE: curses.A_BOLD,
              Style.HEADING: curses.A_REVERSE, Style.BAD: curses.A_BOLD}
QUIT_KEYS = (ord("q"), ord("Q"))
REDRAW_KEY = ord("L") & 0x1f
# Python handles a signal that comes just before a wait only after it.
WAIT_MAX_MS = 1000


def is_available() -> bool:
    if not (os.isatty(0) and os.isatty(1)):
        return False
    try:
        curses.setupterm(fd=sys.stdout.fileno())
    except curses.error:
        return False
    return curses.tigetstr("cup") is not None


class Screen:
    def __init__(self, window: "curses.window", encoding: str) -> None:
        self._window = window
        self._encoding = encoding
        self._attributes = dict(ATTRIBUTES)
        # A terminal may lack either; it then does without.
        with suppress(curses.error):
            curses.curs_set(0)
        with suppress(curses.error):
            self._add_colours()

    def _add_colours(self) -> None:
        if os.environ.get("NO_COLOR"):
            return
        curses.start_color()
        curses.use_default_colors()
        for pair, (style, colour) in enumerate(COLOURS.items(), 1):
            curses.init_pair(pair, colour, -1)
            self._attributes[style] = ATTRIBUTES.get(style, 0) | curses.color_pair(pair)

    def show(self, lay_out: Callable[[Page], list[Line]], until: float) -> bool:
        """Draw, and again after each resize, until that time. False means quit."""
        while True:
            self._draw(lay_out)
            left_ms = round((until - time.monotonic()) * 1000)
            self._window.timeout(min(max(left_ms, 0), WAIT_MAX_MS))
            key = self._window.getch()
            if key in QUIT_KEYS or not os.isatty(0):
                return False
            if key == REDRAW_KEY:
                self._window.clear()
            if time.monotonic() >= until:
                return True

    def _draw(self, lay_out: Callable[[Page], list[Line]]) -> None:
        rows, columns = self._window.getmaxyx()
        page = Page(self._encoding, columns, rows)
        self._window.erase()
        for y, line in enumerate(lay_out(page)[:rows]):
            x = 0
            for cell in line:
                text = cell.text.rstrip() if x + width(cell.text) > columns else cell.text
                # curses calls it an error to fill the last cell of the screen, but does so.
                with suppress(curses.error):
                    self._window.addstr(y, x, page.clip(text, columns - x),
                                        self._attributes.get(cell.style, curses.A_NORMAL))
                x += width(cell.text)
        self._window.refresh()


@contextmanager
def full_screen(encoding: str) -> Iterator[Screen]:
    window = curses.initscr()
    try:
        curses.noecho()
        curses.cbreak()
        yield Screen(window, encoding)
    finally:
        # The terminal may be gone.
        with suppress(curses.error):
            curses.endwin()
