# SPDX-License-Identifier: BSD-3-Clause
"""Hugepage pools and mounts, as the kernel reports them."""

import re
from dataclasses import dataclass

from weir_host.host import NODES, Host
from weir_host.words import size

POOLS = "/sys/kernel/mm/hugepages"


@dataclass(frozen=True)
class Pool:
    """The pages of one size, on the host or on a node. Only the host counts the last two."""

    folder: str
    page_size: int
    total: int
    free: int
    surplus: int  # Part of the total that goes back to the kernel once it is free.
    promised: int  # Free, but owed to a mapping.
    overcommit: int  # Surplus pages that the kernel may add on demand.

    @property
    def reserved(self) -> int:
        return self.total - self.surplus

    @property
    def available(self) -> int:
        return self.free - self.promised

    @property
    def in_use(self) -> int:
        return self.total - self.available


@dataclass(frozen=True)
class Mount:
    path: str
    page_size: int


def page_sizes(host: Host) -> list[int]:
    return [kib << 10 for kib in host.numbers(POOLS, "hugepages-([0-9]+)kB")]


def default_page_size(host: Host) -> int:
    """The size that Weir asks for, or 0 if the kernel has no hugepages."""
    return host.meminfo("Hugepagesize")


def read_pool(host: Host, page_size: int, node: int | None = None) -> Pool:
    parent = POOLS if node is None else f"{NODES}/node{node}/hugepages"
    folder = f"{parent}/hugepages-{page_size >> 10}kB"
    return Pool(folder, page_size, *(host.number(f"{folder}/{name}_hugepages") for name in
                                     ("nr", "free", "surplus", "resv", "nr_overcommit")))


def read_mounts(host: Host) -> list[Mount]:
    found = re.findall(r"^[^ \n]+ ([^ \n]+) hugetlbfs (?:\S*pagesize=(\w+))?",
                       host.text("/proc/self/mounts"), re.MULTILINE)
    return [Mount(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path),
                  size(page_size) if page_size else default_page_size(host))
            for path, page_size in found]
