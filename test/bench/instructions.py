# SPDX-License-Identifier: BSD-3-Clause
"""The instructions section: what mlx5 and verbs execute for a message, on the modelled adapter."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from host import Host
from method import Peer, Row, Unit
from process import BenchError, Process
from section import Section

MESSAGES = 8192
PREFIXES = {"mlx5": "dv", "verbs": "generic"}
ENTRY_POINTS = ("post_send", "post_recv", "poll")

COUNT = Unit("instr.", 1, lower_is_better=True)


def read_total(profile: str, functions: list[str]) -> int:
    """Read what callgrind counted within the functions, which must all have run."""
    for function in functions:
        if not re.search(rf"(?m)^c?fn=\(\d+\) {function}$", profile):
            raise BenchError(f"callgrind counted nothing in {function}()")
    return int(re.findall(r"(?m)^totals: (\d+)", profile)[0])


@dataclass(frozen=True)
class Count:
    host: Host
    driver: str
    burst: int
    payload: str

    @property
    def name(self) -> str:
        return self.driver

    def measure(self) -> float:
        functions = [f"{PREFIXES[self.driver]}_{name}" for name in ENTRY_POINTS]
        # Binding at the start keeps the dynamic linker out of the count.
        env = {"LD_BIND_NOW": "1"}
        with tempfile.TemporaryDirectory() as folder:
            profile = Path(folder, "profile")
            command = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={profile}",
                       *(f"--toggle-collect={function}" for function in functions),
                       self.host.build / "test/count", self.driver, self.burst, self.payload,
                       MESSAGES, folder]
            with Process(list(map(str, command)), env) as process:
                process.finish()
            return read_total(profile.read_text(), functions) / MESSAGES


def section(host: Host) -> Section:
    def row(key: str, title: str, burst: int, payload: str) -> Row:
        return Row(f"instructions-{key}", title, COUNT, Count(host, "mlx5", burst, payload),
                   [Peer("verbs", Count(host, "verbs", burst, payload))], 0.5)

    return Section("instructions", "mlx5 beside verbs, MODELLED: post and poll of a 64 B message", [
        row("burst", "Inline, bursts of 32", 32, "inline"),
        row("single", "Inline, one at a time", 1, "inline"),
        row("burst-pointer", "By pointer, bursts of 32", 32, "pointer"),
        row("single-pointer", "By pointer, one at a time", 1, "pointer"),
    ], probed=False)
