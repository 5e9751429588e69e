# SPDX-License-Identifier: BSD-3-Clause
"""Text that a user or a peer chose, made fit to show."""

import unicodedata
from urllib.parse import unquote_to_bytes


def decode(value: str) -> str:
    """Undo telemetry's percent-encoding. A byte that is not UTF-8 becomes \\xNN."""
    raw = unquote_to_bytes(value.encode(errors="backslashreplace"))
    return raw.decode(errors="backslashreplace")


def plain(text: str, encoding: str = "utf-8") -> str:
    """Spell out what would act on a terminal, or hide in it, or is not in its encoding."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def width(text: str) -> int:
    """The terminal columns that plain text takes."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1
               for char in text if unicodedata.category(char) not in ("Mn", "Me"))


def clip(text: str, columns: int, mark: str) -> str:
    if width(text) <= columns:
        return text
    while text and width(text + mark) > columns:
        text = text[:-1]
    return text + mark if columns > 0 else ""


def count(number: int, noun: str) -> str:
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number} {noun}{ending}"
