# SPDX-License-Identifier: BSD-3-Clause
"""Sizes, the units of figures, and how much work makes a short run."""

from method import Unit

KIB = 1024
MIB = 1024 * KIB

RATE = Unit("M/s", 1e6)
BANDWIDTH = Unit("GB/s", 1e9)
LATENCY = Unit("ns", 1, lower_is_better=True)


def size_text(size: int) -> str:
    scale, name = (MIB, "MiB") if size >= MIB else (KIB, "KiB") if size >= KIB else (1, "B")
    return f"{size / scale:g} {name}"


def counts_bytes(size: int) -> bool:
    """Whether the throughput of such messages is given in bytes a second, and not in messages."""
    return size > 4 * KIB


def messages_in_a_run(size: int) -> int:
    """For tools that take a count: a tenth of a second or more, on shared memory."""
    return min(1_500_000, 2000 * MIB // size)


def round_trips_in_a_run(size: int) -> int:
    return min(200_000, 400 * MIB // size)
