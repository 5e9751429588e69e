# SPDX-License-Identifier: BSD-3-Clause
"""Runs in the guest: sets up its folders and devices, then runs the commands that the host sends.

Whatever fails here ends the guest, and the host shows the console.
"""

import fcntl
import json
import os
import queue
import select
import struct
import subprocess
import sys
import termios
import threading

import wire

# Enough to empty the largest pipe. A child that goes on writing is not waited for.
LAST_READS = 256


def open_port() -> int:
    ports = "/sys/class/virtio-ports"
    for port in os.listdir(ports):
        with open(f"{ports}/{port}/name") as name:
            if name.read().strip() == wire.PORT_NAME:
                return os.open(f"/dev/{port}", os.O_RDWR)
    sys.exit(f"no serial port is named {wire.PORT_NAME}")


def read_or_end(fd: int) -> bytes:
    try:
        return os.read(fd, wire.CHUNK)
    except OSError:  # a terminal that nobody holds any more, or nothing left to read
        return b""


class Job:
    def __init__(self, host: wire.Wire, number: int, request: bytes) -> None:
        self.host = host
        self.number = number
        self.pending: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.process: subprocess.Popen[bytes] | None = None
        try:
            self.spawn(**json.loads(request))
        except OSError as error:
            host.send(wire.STDERR, number, os.fsencode(f"{error.filename}: {error.strerror}\n"))
            host.send(wire.EXIT, number, b"127" if isinstance(error, FileNotFoundError) else b"126")
            return
        threading.Thread(target=self.feed, daemon=True).start()
        threading.Thread(target=self.follow, daemon=True).start()

    def spawn(self, argv: list[str], env: dict[str, str], cwd: str,
              terminal: list[int] | None) -> None:
        ends = self.open_terminal(*terminal) if terminal else self.open_pipes()
        if terminal:
            argv = ["setsid", "--ctty", *argv]
        try:
            self.process = subprocess.Popen(argv, env=env, cwd=cwd, stdin=ends[0], stdout=ends[1],
                                            stderr=ends[2], start_new_session=not terminal)
        finally:
            for end in set(ends):
                os.close(end)

    def open_pipes(self) -> list[int]:
        (stdin, self.input), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
        self.outputs = {out: wire.STDOUT, err: wire.STDERR}
        return [stdin, stdout, stderr]

    def open_terminal(self, columns: int, rows: int) -> list[int]:
        self.input, end = os.openpty()
        fcntl.ioctl(end, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self.outputs = {os.dup(self.input): wire.STDOUT}
        return [end] * 3

    def feed(self) -> None:
        try:
            while data := self.pending.get():
                wire.write_all(self.input, data)
                self.host.send(wire.TAKEN, self.number)
        except OSError:  # the command wants no more
            pass
        os.close(self.input)

    def follow(self) -> None:
        """Sends the output and then the status. Children that live on do not hold it up."""
        assert self.process
        exited = os.pidfd_open(self.process.pid)
        watched = [exited, *self.outputs]
        while exited not in (ready := select.select(watched, [], [])[0]):
            for fd in ready:
                if not self.forward(fd):
                    watched.remove(fd)
        for fd in self.outputs:
            os.set_blocking(fd, False)
            for _ in range(LAST_READS):
                if not self.forward(fd):
                    break
            os.close(fd)
        os.close(exited)
        os.sync()
        self.host.send(wire.EXIT, self.number, b"%d" % self.process.wait())

    def forward(self, fd: int) -> bool:
        if data := read_or_end(fd):
            self.host.send(self.outputs[fd], self.number, data)
        return bool(data)

    def signal(self, number: int) -> None:
        """As a terminal does, to the command and its children."""
        try:
            if self.process and self.process.returncode is None:
                os.killpg(self.process.pid, number)
        except ProcessLookupError:
            pass


def main() -> None:
    host = wire.Wire(open_port())
    jobs: dict[int, Job] = {}
    # A read gives nothing until the host's end is seen to be open, but a write waits for that.
    host.send(wire.HELLO)
    for kind, number, data in host.messages():
        if kind == wire.SETUP:
            subprocess.run(["/run/vm/busybox", "sh", "-euc", json.loads(data)], check=True)
            host.send(wire.READY)
        elif kind == wire.START:
            jobs[number] = Job(host, number, data)
        elif kind == wire.INPUT:
            jobs[number].pending.put(data)
        elif kind == wire.SIGNAL:
            jobs[number].signal(int(data))


if __name__ == "__main__":
    main()
