# SPDX-License-Identifier: BSD-3-Clause
"""A client of DPDK's telemetry socket, all of whose waits are bounded."""

import json
import socket
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

TIMEOUT = 2.0
# For a process that has already kept us waiting once.
SHORT_TIMEOUT = 0.1
REPLY_MAX = 1 << 16
# Commands sent ahead of their replies. DPDK's thread may share a CPU with a poller, and each
# wait for it can then cost a time slice.
BATCH = 64
# Figures date from somewhere between a command and its reply. This is a tenth of weir-top's
# shortest interval.
PROMPT = 0.02
REPEATS_MAX = 10


class Absent(Exception):
    """No Weir process that this user may read is behind the socket."""


class Unreadable(Exception):
    """A process is there, but its figures cannot be had now."""


class HungUp(Unreadable):
    """The process has exited, or has no room for another client."""


@dataclass(frozen=True)
class Reply:
    value: object
    time: float
    wait: float


class Client:
    """Keeps its connection, even to a process that is silent.

    A stopped process accepts nothing. New connections would fill its backlog, and a DPDK
    program that starts meanwhile would then hang as it probes that socket.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.pid: int | None = None
        self._socket: socket.socket | None = None
        self._owed = 0

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
        self._socket = None

    def open(self) -> None:
        """Connect if need be, which gives the PID."""
        if self._socket is None:
            with self._translating_errors():
                self._connect()

    def ask(self, commands: Sequence[str]) -> list[Reply]:
        replies = []
        with self._translating_errors():
            link = self._ready()
            for start in range(0, len(commands), BATCH):
                batch = commands[start:start + BATCH]
                sent = time.monotonic()
                for command in batch:
                    link.send(command.encode(), socket.MSG_NOSIGNAL)
                    self._owed += 1
                replies += [self._parse(command, self._receive(link), sent) for command in batch]
        return replies

    def ask_promptly(self, commands: Sequence[str]) -> list[Reply]:
        """Asks again for replies that came too late to tell when their figures were read."""
        replies = self.ask(commands)
        for _ in range(REPEATS_MAX):
            late = [index for index, reply in enumerate(replies) if reply.wait > PROMPT]
            if not late:
                break
            for index, reply in zip(late, self.ask([commands[index] for index in late])):
                replies[index] = reply
        return replies

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (TimeoutError, BlockingIOError):
            if self._socket is not None:
                self._socket.settimeout(SHORT_TIMEOUT)
            raise Unreadable("does not answer; it may be stopped, or in a debugger") from None
        except ConnectionError:
            self.close()
            raise HungUp("hung up; DPDK serves only 10 telemetry clients at a time") from None
        except OSError as error:
            self.close()
            raise Unreadable(f"cannot be read: {error}") from None

    def _ready(self) -> socket.socket:
        """The connection, with the greeting and any late replies out of the way."""
        link = self._socket or self._connect()
        while self._owed > 0:
            self._receive(link)
        link.settimeout(TIMEOUT)
        return link

    def _connect(self) -> socket.socket:
        link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        link.settimeout(TIMEOUT)
        self.pid = None
        try:
            link.connect(str(self.path))
        except OSError as error:
            link.close()
            if isinstance(error, BlockingIOError):
                raise
            raise Absent(error.strerror or str(error)) from None
        # The kernel knows the PID of a process that is silent, but not of one in a
        # namespace that we cannot see into.
        credentials = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        self.pid = struct.unpack("3i", credentials)[0] or None
        self._socket = link
        self._owed = 1
        return link

    def _receive(self, link: socket.socket) -> bytes:
        data = link.recv(REPLY_MAX)
        if not data:
            raise ConnectionResetError
        self._owed -= 1
        return data

    @staticmethod
    def _parse(command: str, data: bytes, sent: float) -> Reply:
        now = time.monotonic()
        try:
            return Reply(json.loads(data)[command.partition(",")[0]], now, now - sent)
        except (ValueError, KeyError, TypeError, RecursionError):
            raise bad_reply(command) from None


def bad_reply(command: str) -> Unreadable:
    return Unreadable(f"gave a malformed reply to {command}")
