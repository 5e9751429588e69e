# SPDX-License-Identifier: BSD-3-Clause
"""Finds Weir's processes among DPDK's sockets, and reads them."""

import argparse
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .client import Absent, Client, HungUp, Unreadable
from .sample import Sample, read_sample

SOCKET = "dpdk_telemetry.v2"
SOCKET_NAME = re.compile(re.escape(SOCKET) + r"(?::([0-9]+))?")
DEFAULT_PREFIX = "rte"
# Several silent processes then cost one timeout between them.
THREADS = 32


def whole_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "processes", f"By default, every Weir process that has a socket under {runtime_folder()}. "
        "RUNTIME_DIRECTORY moves that folder.")
    group.add_argument("-f", "--file-prefix", metavar="PREFIX",
                       help="only those with this EAL file prefix")
    group.add_argument("-i", "--instance", type=whole_number,
                       help=f"only this instance of the prefix, which is {DEFAULT_PREFIX} unless "
                       "-f is given; the first is 0")
    group.add_argument("-p", "--pid", type=whole_number, action="append", default=[],
                       help="only this process; may be repeated")


def runtime_folder() -> Path:
    """As EAL chooses it."""
    fallback = "/var/run" if os.getuid() == 0 else os.environ.get("XDG_RUNTIME_DIR") or "/tmp"
    return Path(os.environ.get("RUNTIME_DIRECTORY") or fallback, "dpdk")


def entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


@dataclass(frozen=True, order=True)
class Address:
    prefix: str
    instance: int

    def __str__(self) -> str:
        return f"{self.prefix}:{self.instance}"


@dataclass
class Reading:
    """A process's sample, or else why there is none."""
    address: Address
    pid: int | None
    sample: Sample | None = None
    error: str = ""


class Watcher:
    def __init__(self, args: argparse.Namespace, scopes: tuple[str, ...]) -> None:
        self._folder = runtime_folder()
        self._prefix: str | None = args.file_prefix
        self._instance: int | None = args.instance
        self._pids: list[int] = args.pid
        self._scopes = scopes
        self._clients: dict[Address, Client] = {}
        self._passed_over: dict[Address, str] = {}
        if self._instance is not None and self._prefix is None:
            self._prefix = DEFAULT_PREFIX

    def read(self) -> list[Reading]:
        self._find_sockets()
        self._passed_over.clear()
        with ThreadPoolExecutor(THREADS) as pool:
            return [reading for reading in pool.map(self._read_one, sorted(self._clients))
                    if reading is not None]

    def why_none(self) -> str:
        """For when read() gives nothing."""
        which = "".join(f" with {what} {value}" for what, value in (
            ("PID", " or ".join(map(str, self._pids))),
            ("instance", "" if self._instance is None else str(self._instance))) if value)
        folder = self._folder / (self._prefix or "")
        reasons = "".join(f"; {address}: {why}"
                          for address, why in sorted(self._passed_over.items()))
        return (f"no Weir process{which} has a telemetry socket under {folder}{reasons}. "
                "Run as the process's user, and with its RUNTIME_DIRECTORY if it has one")

    def _find_sockets(self) -> None:
        folders = entries(self._folder) if self._prefix is None else [self._folder / self._prefix]
        paths = {Address(folder.name, int(match[1] or 0)): path
                 for folder in folders for path in entries(folder)
                 if (match := SOCKET_NAME.fullmatch(path.name))}
        for address in self._clients.keys() - paths.keys():
            self._clients.pop(address).close()
        for address in paths.keys() - self._clients.keys():
            if self._instance in (None, address.instance):
                self._clients[address] = Client(paths[address])

    def _read_one(self, address: Address) -> Reading | None:
        client = self._clients[address]
        try:
            sample = self._sample(client)
        except Absent as why:
            self._passed_over[address] = str(why)
            client.close()
            return None
        except Unreadable as error:
            if self._wants(client):
                return Reading(address, client.pid, error=str(error))
            self._passed_over[address] = str(error)
            return None
        if sample is None:
            client.close()
            return None
        return Reading(address, client.pid or sample.info.number("pid"), sample)

    def _sample(self, client: Client) -> Sample | None:
        try:
            return self._sample_if_wanted(client)
        except HungUp:
            # If it has exited, its socket now refuses us, or is another's.
            return self._sample_if_wanted(client)

    def _sample_if_wanted(self, client: Client) -> Sample | None:
        client.open()
        return read_sample(client, self._scopes) if self._wants(client) else None

    def _wants(self, client: Client) -> bool:
        return not self._pids or client.pid in self._pids
