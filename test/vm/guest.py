# SPDX-License-Identifier: BSD-3-Clause
"""A running guest, and the commands that run in it."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Sequence

import image
import wire
from image import RigError
from machine import Machine

CONSOLE_LINES = 60
PASSED_ON = ("TERM", "LANG", "LC_ALL", "ASAN_OPTIONS", "UBSAN_OPTIONS", "GCOV_PREFIX")


class Job:
    """A command in a guest, with the methods of subprocess.Popen."""

    def __init__(self, guest: "Guest", number: int, stdout: int, stderr: int) -> None:
        self.guest = guest
        self.number = number
        self.outputs = {wire.STDOUT: os.dup(stdout), wire.STDERR: os.dup(stderr)}
        self.returncode: int | None = None
        self.over = threading.Event()
        self.taken = threading.Semaphore(0)

    def poll(self) -> int | None:
        return self.wait(0) if self.over.is_set() else None

    def wait(self, timeout: float | None) -> int:
        if not self.over.wait(timeout):
            raise subprocess.TimeoutExpired("the guest's command", timeout or 0)
        if self.returncode is None:
            raise self.guest.failure("the guest stopped before its command ended")
        return self.returncode

    def send_signal(self, number: int) -> None:
        self.guest.send(wire.SIGNAL, self.number, b"%d" % number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def feed(self, fd: int | None) -> None:
        """Copies fd to the command's input, as fast as the command reads."""
        try:
            while fd is not None and (data := os.read(fd, wire.CHUNK)):
                self.guest.send(wire.INPUT, self.number, data)
                self.taken.acquire()
        except OSError:  # as good as the end of the input
            pass
        self.guest.send(wire.INPUT, self.number)

    def receive(self, kind: int, data: bytes) -> None:
        if kind == wire.TAKEN:
            self.taken.release()
        elif kind == wire.EXIT:
            self.end(int(data))
        else:
            try:
                wire.write_all(self.outputs[kind], data)
            except BrokenPipeError:
                self.send_signal(signal.SIGPIPE)

    def end(self, status: int | None) -> None:
        if not self.over.is_set():
            self.returncode = status
            for fd in self.outputs.values():
                os.close(fd)
            self.over.set()


class Guest:
    """Starts to boot when made. QEMU dies with the thread that made it, however that ends."""

    def __init__(self, machine: Machine) -> None:
        kernel, initramfs = image.prepare()
        self.machine = machine
        self.jobs: list[Job] = []
        self.booted = threading.Event()
        self.stopped: str | None = None
        self.log = tempfile.TemporaryFile()
        self.socket, theirs = socket.socketpair()
        self.agent = wire.Wire(self.socket.fileno())
        with theirs:
            self.qemu = subprocess.Popen(
                machine.command(kernel, initramfs, theirs.fileno()), pass_fds=[theirs.fileno()],
                env=dict(os.environ, PATH=image.SYSTEM_PATH), stdin=subprocess.DEVNULL,
                stdout=self.log, stderr=self.log, start_new_session=True)
        threading.Thread(target=self.listen, daemon=True).start()

    def __enter__(self) -> "Guest":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        """As a power cut: no peer is told."""
        self.qemu.kill()
        self.qemu.wait()

    def wait_for_boot(self, timeout: float | None) -> None:
        if not self.booted.wait(timeout):
            raise subprocess.TimeoutExpired("the guest's boot", timeout or 0)
        if self.stopped is not None:
            raise self.failure("the guest did not boot")

    def start(self, argv: Sequence[str], cwd: str, stdout: int, stderr: int,
              stdin: int | None = None, terminal: os.terminal_size | None = None,
              env: dict[str, str] | None = None) -> Job:
        job = Job(self, len(self.jobs), stdout, stderr)
        self.jobs.append(job)
        if self.stopped is not None:
            job.end(None)
        request = {"argv": argv, "env": self.environment() | (env or {}), "cwd": cwd,
                   "terminal": terminal}
        self.send(wire.START, job.number, json.dumps(request).encode())
        threading.Thread(target=job.feed, args=[stdin], daemon=True).start()
        return job

    def environment(self) -> dict[str, str]:
        passed = {name: value for name, value in os.environ.items()
                  if name.startswith("WEIR_") or name in PASSED_ON}
        path = ":".join(filter(None, [os.environ.get("PATH"), image.SYSTEM_PATH]))
        return {**passed, **self.machine.environment(), "PATH": path, "HOME": "/run"}

    def console(self) -> str:
        size = os.fstat(self.log.fileno()).st_size
        return os.pread(self.log.fileno(), size, 0).decode(errors="replace")

    def failure(self, what: str) -> RigError:
        tail = self.console().splitlines()[-CONSOLE_LINES:] or ["(nothing)"]
        return RigError("\n".join([f"{what}{self.stopped or ''}. Its console ends with:", *tail]))

    def send(self, kind: int, job: int, data: bytes = b"") -> None:
        try:
            self.agent.send(kind, job, data)
        except ConnectionError:  # listen() finds out too, and tells those who wait
            pass

    def listen(self) -> None:
        reason = ""
        try:
            for kind, number, data in self.agent.messages():
                if kind == wire.HELLO:
                    self.send(wire.SETUP, 0, json.dumps(self.machine.setup_script()).encode())
                elif kind == wire.READY:
                    self.booted.set()
                else:
                    self.jobs[number].receive(kind, data)
        except OSError as error:
            reason = f" ({error.strerror})"
        self.kill()
        self.stopped = reason
        self.booted.set()
        for job in self.jobs:
            job.end(None)
