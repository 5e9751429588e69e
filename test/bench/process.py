# SPDX-License-Identifier: BSD-3-Clause
"""Child processes that are never waited for without limit, and never left behind."""

import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from typing import IO

TIMEOUT_S = 30


class BenchError(Exception):
    """Something that keeps the benchmark from giving a true figure."""


def _contents(file: IO[bytes]) -> str:
    # The child shares the file's offset, so reading must not move it.
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), size, 0).decode(errors="replace")


class Process:
    """A running command, killed at the end of its "with" block."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        self._command = shlex.join(command)
        self._stdout = tempfile.TemporaryFile()
        self._stderr = tempfile.TemporaryFile()
        try:
            self._child = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=self._stdout,
                stderr=self._stderr, env={**os.environ, **(env or {})})
        except OSError as error:
            raise BenchError(f"cannot start {command[0]}: {error.strerror}") from error

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()
        self._child.communicate()
        self._stdout.close()
        self._stderr.close()

    @property
    def pid(self) -> int:
        return self._child.pid

    def output(self) -> str:
        return _contents(self._stdout)

    def errors(self) -> str:
        return _contents(self._stderr)

    def failure(self, what: str) -> BenchError:
        lines = self.output().splitlines()[-10:] + self.errors().splitlines()[-10:]
        return BenchError("\n  ".join([f"{self._command}: {what}", *lines]))

    def tell(self, line: str) -> None:
        assert self._child.stdin is not None
        try:
            self._child.stdin.write(f"{line}\n".encode())
        except BrokenPipeError:
            raise self.failure(f"ended before it was told '{line}'") from None

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            # It may have met the condition just before it ended.
            if self._child.poll() is not None and not condition():
                raise self.failure(f"ended with status {self._child.returncode} before {what}")
            if time.monotonic() > deadline:
                raise self.failure(f"{TIMEOUT_S} s passed before {what}")
            time.sleep(0.01)

    def finish(self) -> str:
        """Wait for a successful exit, and return the output."""
        try:
            status = self._child.wait(TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise self.failure(f"still running after {TIMEOUT_S} s") from None
        if status != 0:
            raise self.failure(f"ended with status {status}")
        return self.output()

    def result(self, read: Callable[[str], float]) -> float:
        """Finish, and read a figure from the output. ValueError or KeyError says it has none."""
        try:
            return read(self.finish())
        except (ValueError, KeyError) as error:
            raise self.failure(f"bad result: {error}") from error

    def stop(self) -> None:
        """Ask it to end, and wait for a successful exit."""
        self._child.terminate()
        self.finish()


def pinned(cpu: int, *command: str) -> list[str]:
    return ["taskset", "-c", str(cpu), *command]


def run(command: Sequence[str]) -> str:
    with Process(command) as process:
        return process.finish()
