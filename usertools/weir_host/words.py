# SPDX-License-Identifier: BSD-3-Clause
"""Sizes, CPU lists and names, as people and shells read and write them."""

import argparse
import itertools
import os
import re
import shlex
from collections.abc import Iterable
from fractions import Fraction

UNITS = {"G": 1 << 30, "M": 1 << 20, "K": 1 << 10, "": 1}


def size(text: str) -> int:
    """Parse an argument as the apps parse a size."""
    match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]{1,20})?)([KMGkmg]?)", text)
    value = Fraction(match[1]) * UNITS[match[2].upper()] if match else Fraction(0)
    if value == 0 or value.denominator != 1:
        raise argparse.ArgumentTypeError(
            f"cannot be '{plain(text)}': it takes a size (K, M, G) above 0, such as 512M")
    return int(value)


def size_text(value: int) -> str:
    unit = next(unit for unit, scale in UNITS.items() if value % scale == 0)
    return f"{value // UNITS[unit]}{unit}" if value else "0"


def cpu_set(text: str) -> set[int]:
    """Parse the kernel's "0-3,8". It writes "(null)" for some empty lists."""
    return {cpu for first, last in re.findall(r"([0-9]+)(?:-([0-9]+))?", text)
            for cpu in range(int(first), int(last or first) + 1)}


def cpu_text(cpus: Iterable[int]) -> str:
    runs = ([cpu for _, cpu in run] for _, run in
            itertools.groupby(enumerate(sorted(cpus)), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def plain(text: str) -> str:
    """Spell out each byte outside printable ASCII, so that no terminal acts on it."""
    return "".join(chr(byte) if 0x20 <= byte < 0x7f else f"\\x{byte:02x}"
                   for byte in os.fsencode(text))


def quote(text: str) -> str:
    """One word for bash, in printable ASCII."""
    if plain(text) == text:
        return shlex.quote(text)
    return "$'" + plain(re.sub(r"(['\\])", r"\\\1", text)) + "'"
