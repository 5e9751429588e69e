# SPDX-License-Identifier: BSD-3-Clause
"""Through weir-proxyd beside direct, and what the daemon's options buy.

Both ends are in one process on one CPU, and the daemon has the other to itself.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from host import Host
from method import Peer, Row
from process import Process, run
from section import Section
from units import BANDWIDTH, KIB, MIB, RATE, counts_bytes
from weir_perf import RUN_S

DIRECT = "shm://bench"
PROXIED = "proxy://bench"


@dataclass(frozen=True)
class Both:
    """One run of test/bench/both.c."""

    host: Host
    work: str
    size: int
    batch: int
    options: str = ""
    connect: str = PROXIED
    listen: str = PROXIED
    daemon: str = ""  # Its options.

    @property
    def name(self) -> str:
        words = [self.work, str(self.size), f"x{self.batch}", self.connect, "to", self.listen]
        if self.options:
            words += ["-o", self.options]
        if self.daemon:
            words += ["(weir-proxyd", "-o", f"{self.daemon})"]
        return " ".join(words)

    def direct(self) -> "Both":
        return replace(self, connect=DIRECT, listen=DIRECT, daemon="")

    def measure(self) -> float:
        with self._daemon():
            rate = float(run([str(self.host.build / "test/both"), str(self.host.client_cpu),
                              self.listen, self.connect, self.work, str(self.size),
                              str(self.batch), f"{RUN_S * 1000:.0f}", self.options]))
        return rate * self.size if counts_bytes(self.size) else rate

    @contextlib.contextmanager
    def _daemon(self) -> Iterator[None]:
        if PROXIED not in (self.connect, self.listen):
            yield
            return
        with Process([str(self.host.build / "bin/weir-proxyd"), "-l", str(self.host.server_cpu),
                      "--", "--dev", "shm", "-o", self.daemon]) as daemon:
            daemon.wait_until(lambda: "serving" in daemon.errors(), "it served")
            yield
            daemon.stop()


def _row(key: str, title: str, weir: Both, peer: str, other: Both,
         target: float | None = None) -> Row:
    unit = BANDWIDTH if counts_bytes(weir.size) else RATE
    return Row(key, title, unit, weir, [Peer(peer, other)], target)


def _beside_direct(host: Host) -> list[Row]:
    def row(key: str, title: str, weir: Both, target: float | None = None) -> Row:
        return _row(key, title, weir, "direct", weir.direct(), target)

    large = Both(host, "send", MIB, 1)
    small = Both(host, "send", 64, 32)
    return [
        row("proxy-1m", "1 MiB messages", large, 1 / 2),
        row("proxy-write", "1 MiB writes", Both(host, "write", MIB, 2), 1 / 2),
        row("proxy-burst", "64 B, bursts of 32", small, 1 / 3),
        row("proxy-single", "64 B, one at a time", replace(small, batch=1), 1 / 3),
    ]


def _options(host: Host) -> list[Row]:
    """The writer waits for each write, and hands it to the proxy whole."""
    def row(key: str, title: str, base: Both, change: str, peer: str) -> Row:
        return _row(key, title, replace(base, daemon=change), peer, base)

    write = Both(host, "write", MIB, 1, "segment_size=1M")
    short_write = Both(host, "write", 16 * KIB, 1)
    # The channel's own signals would hide the daemon's.
    small = Both(host, "send", 64, 32, "pack_max=0,signal_interval=64")
    return [
        row("segment-16k", "1 MiB writes, 16 KiB segments", write, "segment_size=16K", "128 KiB"),
        row("segment-1m", "1 MiB writes, 1 MiB segments", write, "segment_size=1M", "128 KiB"),
        row("signal-1", "64 B unpacked, signal_rate=1", small, "signal_rate=1", "20"),
        row("signal-64", "64 B unpacked, signal_rate=64", small, "signal_rate=64", "20"),
        row("eager-1m", "1 MiB writes, eager", write, "eager_completion=on", "not eager"),
        row("eager-16k", "16 KiB writes, eager", short_write, "eager_completion=on", "not eager"),
    ]


def sections(host: Host) -> list[Section]:
    return [Section("proxy", "through weir-proxyd on shm, both ends on one CPU",
                    _beside_direct(host)),
            Section("proxy-options", "what weir-proxyd's options buy", _options(host))]
