# SPDX-License-Identifier: BSD-3-Clause
"""The messages between the host and a guest's agent, over one virtio serial port."""

import os
import struct
import threading
from collections.abc import Iterator

PORT_NAME = "weir.agent"
CHUNK = 32768

# To the guest. SETUP and START carry JSON, SIGNAL a number. An empty INPUT ends the input.
SETUP, START, INPUT, SIGNAL = range(4)
# To the host. TAKEN asks for more input. EXIT carries a status as subprocess gives it.
HELLO, READY, TAKEN, STDOUT, STDERR, EXIT = range(4, 10)

HEADER = struct.Struct("<BII")  # kind, job, length


def write_all(fd: int, data: bytes) -> None:
    while data:
        data = data[os.write(fd, data):]


class Wire:
    """Any thread may send; one receives."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.lock = threading.Lock()

    def send(self, kind: int, job: int = 0, data: bytes = b"") -> None:
        with self.lock:
            write_all(self.fd, HEADER.pack(kind, job, len(data)) + data)

    def messages(self) -> Iterator[tuple[int, int, bytes]]:
        """Each message's kind, job and data, until the other end is gone."""
        with open(self.fd, "rb", closefd=False) as stream:
            while len(header := stream.read(HEADER.size)) == HEADER.size:
                kind, job, length = HEADER.unpack(header)
                data = stream.read(length)
                if len(data) < length:
                    return
                yield kind, job, data
