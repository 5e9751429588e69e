# SPDX-License-Identifier: BSD-3-Clause
"""UCX over shared memory, through ucx_perftest: its releases, and the modes that may be its best.

Channels meet UCX at its message interfaces, tags and active messages, and streams meet its streams.
UCT is the layer of Weir's drivers, and is left out.
"""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from host import Host
from method import Peer
from process import BenchError, Process, run
from units import KIB, counts_bytes, messages_in_a_run, round_trips_in_a_run
from veth import tcp_listening

PORT = 13337

DEEP_FIFO = ("UCX_MM_FIFO_SIZE=256", "UCX_MM_FIFO_HUGETLB=try")
DEEPER_FIFO = ("UCX_MM_FIFO_SIZE=1024", "UCX_MM_FIFO_HUGETLB=try")
EAGER = ("UCX_RNDV_THRESH=inf",)
LARGE_SEGMENTS = ("UCX_MM_SEG_SIZE=65000", "UCX_MM_FIFO_SIZE=16")
FEW_SEGMENTS = ("UCX_MM_SEG_SIZE=65000", "UCX_MM_FIFO_SIZE=4")
# Recent releases have other protocols and a deeper queue by default, and can copy past the cache.
OLD_PROTOCOLS = ("UCX_PROTO_ENABLE=n",)
SHALLOW_FIFO = ("UCX_MM_FIFO_SIZE=64", "UCX_MM_FIFO_HUGETLB=try")
NON_TEMPORAL = ("UCX_NT_BUFFER_TRANSFER_MIN=0",)
SENDER_COPIES = ("UCX_RNDV_SCHEME=put_zcopy",)
# They also wait for other threads after patching each memory call, for 0.4 s before any test.
QUICK_START = "UCX_MEM_BISTRO_GRACE_DURATION=0"

Settings = tuple[str, ...]


@dataclass(frozen=True)
class Release:
    """One installed UCX."""

    name: str = "UCX"
    perftest: str = "ucx_perftest"
    defaults: frozenset[str] = frozenset()  # Each of its settings, as NAME=VALUE.

    def offers(self, *candidates: Settings) -> list[Settings]:
        """Leave out those whose first setting this release lacks, or has by default."""
        names = {setting.partition("=")[0] for setting in self.defaults}
        # UCX_MM_ stands for both kinds of shared memory, and is not listed itself.
        firsts = {settings: settings[0].replace("UCX_MM_", "UCX_SYSV_") for settings in candidates}
        return [settings for settings, first in firsts.items()
                if first.partition("=")[0] in names and first not in self.defaults]


def _ask_release(folder: str) -> Release:
    info = os.path.join(folder, "ucx_info")
    output = run([info, "-v", "-c"])
    version = re.search(r"(?im)^# (?:library )?version:? (\d+\.\d+)", output)
    if version is None:
        raise BenchError(f"{info} -v names no version")
    return Release(f"UCX {version[1]}", os.path.join(folder, "ucx_perftest"),
                   frozenset(re.findall(r"(?m)^UCX_\w+=.*", output)))


def find_releases(prefix: Path | None) -> list[Release]:
    """Give the system's UCX, and the one under the prefix."""
    try:
        releases = [_ask_release("")]
    except BenchError:
        releases = [Release()]  # Only the rows that run it need it, and they will say so.
    if prefix is None:
        return releases
    folder = prefix.expanduser().absolute() / "bin"
    for program in ("ucx_perftest", "ucx_info"):
        if not os.access(folder / program, os.X_OK):
            raise BenchError(f"no UCX is installed in '{prefix}': it has no program bin/{program}")
    return [*releases, _ask_release(str(folder))]


def read_result(output: str) -> dict[str, float]:
    """Read the CSV that "ucx_perftest -f -v" ends with."""
    names, values = (line.split(",") for line in output.splitlines()[-2:])
    return dict(zip(names, map(float, values), strict=True))


@dataclass(frozen=True)
class Ucx:
    """Two ucx_perftest processes.

    The figure is nanoseconds one way for a latency test, and otherwise messages or bytes a second.
    """

    host: Host
    release: Release
    test: str
    size: int
    settings: Settings = ()
    options: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " ".join([*self.settings, "ucx_perftest", *self._work()])

    def measure(self) -> float:
        with Process(self._command(self.host.server_cpu)) as server:
            server.wait_until(lambda: tcp_listening(PORT), "it listened")
            connect = self._command(self.host.client_cpu, "127.0.0.1", "-f", "-v", *self._work())
            with Process(connect) as client:
                figure = client.result(lambda output: self._figure(read_result(output)))
                server.finish()
                return figure

    def _figure(self, result: dict[str, float]) -> float:
        if self.test.endswith("_lat"):
            return 1000 * result["50.0_percentile_lat"]
        return result["overall_mr"] * (self.size if counts_bytes(self.size) else 1)

    def _work(self) -> list[str]:
        in_a_run = round_trips_in_a_run if self.test.endswith("_lat") else messages_in_a_run
        count = in_a_run(self.size)
        return ["-t", self.test, "-s", str(self.size), "-n", str(count), "-w", str(count // 10),
                *self.options]

    def _command(self, cpu: int, *arguments: str) -> list[str]:
        start = [QUICK_START] if self.release.offers((QUICK_START,)) else []
        return ["env", "UCX_TLS=sm,self", *start, *self.settings,
                self.release.perftest, "-c", str(cpu), "-p", str(PORT), *arguments]


@dataclass(frozen=True)
class UcxPeers:
    """Each release as a peer, for each kind of work. The likeliest modes come first."""

    host: Host
    releases: Sequence[Release]

    def latency(self, size: int) -> list[Peer]:
        if counts_bytes(size):
            return self._large("tag_lat", size)
        return self._peers(size, ("ucp_am_lat", "tag_lat"),
                           lambda release: [(), *release.offers(OLD_PROTOCOLS)])

    def throughput(self, size: int) -> list[Peer]:
        if counts_bytes(size):
            return self._large("tag_bw", size)
        return self._peers(size, ("tag_bw", "ucp_am_bw"), lambda release: [
            DEEP_FIFO, (), DEEPER_FIFO, *release.offers(SHALLOW_FIFO, OLD_PROTOCOLS)])

    def untuned(self, size: int) -> list[Peer]:
        return self._peers(size, ("tag_bw",), lambda release: [()])

    def stream_bandwidth(self, *receives: str) -> list[Peer]:
        return self._peers(64 * KIB, ("stream_bw",), lambda release: [
            (), LARGE_SEGMENTS, FEW_SEGMENTS, *release.offers(OLD_PROTOCOLS + FEW_SEGMENTS)],
            receives)

    def stream_latency(self, *receives: str) -> list[Peer]:
        return self._peers(64, ("stream_lat",),
                           lambda release: [(), *release.offers(OLD_PROTOCOLS)], receives)

    def _large(self, test: str, size: int) -> list[Peer]:
        # Left alone, UCX has the kernel copy large messages, which two copies of its own can beat.
        two_copies = EAGER + LARGE_SEGMENTS
        return self._peers(size, (test,), lambda release: [
            (), two_copies, EAGER,
            *release.offers(SENDER_COPIES, OLD_PROTOCOLS, NON_TEMPORAL + two_copies)])

    def _peers(self, size: int, tests: Sequence[str], tunings: Callable[[Release], list[Settings]],
               receives: Sequence[str] = ()) -> list[Peer]:
        options: list[tuple[str, ...]] = [("-r", receive) for receive in receives]
        return [Peer(release.name, *(Ucx(self.host, release, test, size, settings, option)
                                     for settings in tunings(release)
                                     for test in tests for option in options or [()]))
                for release in self.releases]
