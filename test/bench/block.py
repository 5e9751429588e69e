# SPDX-License-Identifier: BSD-3-Clause
"""Random reads from one file in tmpfs: weir-blk, and nbdkit's file plugin under fio."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from host import Host
from method import Peer, Row, Unit
from process import Process, pinned, run
from section import Section
from units import KIB, MIB
from weir_perf import RUN_S, SHM_URI

BLOCK_SIZE = 4 * KIB
DEPTH = 32
# Larger than the caches, as a disk would be.
FILE_MIB = 256
RATE = Unit("k/s", 1e3)


class Disk:
    """A file with no holes, in a tmpfs that only the run's mount namespace has."""

    def __init__(self) -> None:
        self.folder = Path()

    @property
    def file(self) -> Path:
        return self.folder / "disk"

    @contextlib.contextmanager
    def filled(self) -> Iterator[None]:
        with tempfile.TemporaryDirectory(prefix="weir-disk-") as folder:
            run(["mount", "-t", "tmpfs", "-o", f"size={FILE_MIB + 1}M", "tmpfs", folder])
            try:
                self.folder = Path(folder)
                with self.file.open("wb") as file:
                    file.writelines(os.urandom(MIB) for _ in range(FILE_MIB))
                yield
            finally:
                # A program that was just killed may not have let go of the file yet.
                run(["umount", "--lazy", folder])


def read_weir_rate(output: str) -> float:
    """Raise ValueError or KeyError unless the output is that of a flawless run."""
    result = json.loads(output)
    if result["errors"] != 0 or result["requests"] == 0:
        raise ValueError("{requests} requests, {errors} errors".format_map(result))
    return float(result["iops"])


def read_fio_rate(output: str) -> float:
    """Likewise, for one group of jobs. The nbd engine prints lines of its own first."""
    group, = json.loads("{" + output.partition("{")[2])["jobs"]
    reads = group["read"]
    if group["error"] != 0 or reads["short_ios"] != 0 or reads["total_ios"] == 0:
        raise ValueError(f"error {group['error']}, and {reads['short_ios']} of "
                         f"{reads['total_ios']} reads were short")
    return float(reads["iops"])


@dataclass(frozen=True)
class WeirBlk:
    """A target and its native client, on shm."""

    host: Host
    disk: Disk

    @property
    def name(self) -> str:
        return " ".join(["weir-blk", *self._work()])

    def measure(self) -> float:
        serve = self._command(self.host.server_cpu, "--listen", SHM_URI,
                              "--file", str(self.disk.file), "--read-only")
        connect = self._command(self.host.client_cpu, "--connect", SHM_URI, "--json", *self._work())
        with Process(serve) as target, Process(connect) as client:
            rate = client.result(read_weir_rate)
            target.stop()
            return rate

    def _work(self) -> list[str]:
        return ["--bench", "--pattern", "randread", "--block-size", str(BLOCK_SIZE),
                "--depth", str(DEPTH), "--seconds", str(RUN_S)]

    def _command(self, cpu: int, *arguments: str) -> list[str]:
        return [str(self.host.build / "bin/weir-blk"), "-l", str(cpu), "--", *arguments]


@dataclass(frozen=True)
class Nbdkit:
    """nbdkit and fio, on a Unix socket. Their connections share the depth."""

    host: Host
    disk: Disk
    options: tuple[str, ...] = ()
    connections: int = 1
    apart: bool = False  # Each program has one of the CPUs, and not both.

    @property
    def name(self) -> str:
        return " ".join(["nbdkit", *self.options, "file; fio", *self._work(),
                         *(["(a CPU each)"] if self.apart else [])])

    def measure(self) -> float:
        socket, ready = self.disk.folder / "socket", self.disk.folder / "pid"
        for path in (socket, ready):
            path.unlink(missing_ok=True)
        serve = ["nbdkit", "--foreground", "--readonly", "--unix", str(socket),
                 "--pidfile", str(ready), *self.options, "file", str(self.disk.file)]
        # The last three spare fio bookkeeping that the figure does not need.
        connect = ["fio", "--name=bench", "--ioengine=nbd", f"--uri=nbd+unix:///?socket={socket}",
                   *self._work(), "--time_based", f"--runtime={RUN_S * 1000:.0f}ms",
                   "--group_reporting", "--output-format=json",
                   "--thread", "--norandommap", "--gtod_reduce=1"]
        with Process([*self._pin(self.host.server_cpu), *serve]) as server:
            server.wait_until(ready.exists, "it listened")
            with Process([*self._pin(self.host.client_cpu), *connect]) as client:
                return client.result(read_fio_rate)

    def _work(self) -> list[str]:
        return ["--rw=randread", f"--bs={BLOCK_SIZE}", f"--iodepth={DEPTH // self.connections}",
                f"--numjobs={self.connections}"]

    def _pin(self, cpu: int) -> list[str]:
        return pinned(cpu) if self.apart else []


def _nbdkit_modes(host: Host, disk: Disk) -> tuple[Nbdkit, ...]:
    """Its 16 threads for a connection crowd two CPUs, and a structured reply takes more calls."""
    def lean(threads: int) -> tuple[str, ...]:
        return ("--no-sr", "--threads", str(threads))

    return (Nbdkit(host, disk),
            *(Nbdkit(host, disk, lean(threads), apart=True) for threads in (1, 2)),
            *(Nbdkit(host, disk, lean(threads), connections)
              for threads, connections in ((2, 1), (1, 2), (1, 4), (2, 4))))


def section(host: Host) -> Section:
    disk = Disk()
    row = Row("block-4k", f"4 KiB random reads, depth {DEPTH}", RATE, WeirBlk(host, disk),
              [Peer("nbdkit", *_nbdkit_modes(host, disk))], 3)
    return Section("block", f"weir-blk on shm, from {FILE_MIB} MiB in tmpfs", [row], disk.filled)
