# SPDX-License-Identifier: BSD-3-Clause
"""The kernel's files. Any of them may be missing or closed to us, and then reads as empty."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from weir_host.words import cpu_set

CPUS = "/sys/devices/system/cpu"
NODES = "/sys/devices/system/node"


@dataclass(frozen=True)
class Host:
    root: Path = Path("/")

    def path(self, name: str) -> Path:
        return self.root / name.lstrip("/")

    def has(self, name: str) -> bool:
        return os.path.exists(self.path(name))

    def text(self, name: str) -> str:
        try:
            return os.fsdecode(self.path(name).read_bytes()).removesuffix("\n")
        except OSError:
            return ""

    def number(self, name: str, default: int = 0) -> int:
        try:
            return int(self.text(name), 0)
        except ValueError:
            return default

    def field(self, name: str, label: str) -> list[str]:
        """The words after the label, on the line that it starts."""
        match = re.search(rf"^{re.escape(label)}(.*)", self.text(name), re.MULTILINE)
        return match[1].split() if match else []

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(self.path(folder)))
        except OSError:
            return []

    def numbers(self, folder: str, pattern: str = "([0-9]+)") -> list[int]:
        """The numbers in those of a folder's names that fit the pattern."""
        return sorted(int(match[1]) for name in self.names(folder)
                      if (match := re.fullmatch(pattern, name)))

    def meminfo(self, key: str) -> int:
        """In bytes."""
        words = self.field("/proc/meminfo", f"{key}:")
        return int(words[0]) << 10 if words else 0

    def cpus(self, kind: str) -> set[int]:
        return cpu_set(self.text(f"{CPUS}/{kind}"))

    def nodes(self) -> list[int]:
        return self.numbers(NODES, "node([0-9]+)")

    def node_cpus(self, node: int) -> set[int]:
        return cpu_set(self.text(f"{NODES}/node{node}/cpulist"))
