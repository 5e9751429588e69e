# SPDX-License-Identifier: BSD-3-Clause
"""A part of a run."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from method import Row


@dataclass(frozen=True)
class Section:
    """Rows that are measured together, while what they need is set up."""

    key: str
    title: str
    rows: list[Row]
    setting: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
    probed: bool = True  # Whether pairs are sorted by the speed of a cache line.
    pairs_factor: int = 1  # For runs so short that it takes this many times the pairs.
    on_verbs: bool = False  # Whether it needs an RDMA device.
    hugepages: int = 0  # How many must be free for its figures to mean anything.

    @property
    def keys(self) -> list[str]:
        return [row.key for row in self.rows]
