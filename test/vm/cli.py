# SPDX-License-Identifier: BSD-3-Clause
"""Runs a command as root in a guest that has the RDMA devices rxe0 and siw0.

Their addresses are in $RXE_ADDR, $SIW_ADDR, $RXE_ADDR6 and $SIW_ADDR6. The guest sees the
host's files, and can write to the working directory. The status is the command's, or 124 if
the time ran out, or 125 if the rig or the guest failed. doc/vm.md says more.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from guest import Guest, Job
from image import RigError
from machine import Machine

TIMED_OUT = 124
RIG_FAILED = 125
INTERRUPT_GRACE_S = 10
GUESTS_OWN = ("/", "/run", "/dev", "/proc", "/sys")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(RIG_FAILED, f"{self.prog}: {message} (see --help)\n")


def number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not a number from {least} to {most}")
        return int(text)

    return parse


def share(text: str) -> Path:
    path = Path(text).resolve()
    if not path.is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    if str(path) in GUESTS_OWN:
        raise argparse.ArgumentTypeError(f"the guest needs its own {path}: share a folder in it")
    return path


def parse_arguments() -> argparse.Namespace:
    parser = Parser(prog="test/vm/run", usage="%(prog)s [OPTION...] COMMAND...",
                    description=__doc__, allow_abbrev=False,
                    formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--timeout", type=number(0, 10**6), metavar="SECONDS",
                        default=os.environ.get("WEIR_VM_TIMEOUT") or "900",
                        help="for boot and command together; 0 for none (%(default)s)")
    parser.add_argument("--cpus", type=number(1, 64), default=Machine.cpus, metavar="N",
                        help="virtual CPUs (%(default)s)")
    parser.add_argument("--memory", type=number(256, 1 << 20), default=Machine.memory_mib,
                        metavar="MIB", help="memory besides the hugepages (%(default)s)")
    parser.add_argument("--hugepages", type=number(0, 1 << 19), default=0, metavar="N",
                        help="hugepages of 2 MiB (%(default)s)")
    parser.add_argument("--share", type=share, action="append", default=[], metavar="FOLDER",
                        help="another folder that the guest can write to; may be repeated")
    parser.add_argument("--tty", action="store_true", help="give the command a terminal")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.command[:1] == ["--"]:
        del args.command[0]
    if not args.command:
        parser.error("give a command to run")
    if args.tty and not os.isatty(0):
        parser.error("--tty needs a terminal as standard input")
    return args


@contextlib.contextmanager
def raw_terminal() -> Iterator[None]:
    saved = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSANOW, saved)


def finish(job: Job, timeout: float | None) -> int:
    try:
        status = job.wait(timeout)
    except KeyboardInterrupt:
        job.send_signal(signal.SIGINT)
        try:
            status = job.wait(INTERRUPT_GRACE_S)
        except subprocess.TimeoutExpired:
            status = -signal.SIGINT
    return status if status >= 0 else 128 - status


def run_in(guest: Guest, args: argparse.Namespace) -> int:
    deadline = time.monotonic() + args.timeout
    guest.wait_for_boot(args.timeout or None)
    # A terminal is read only on request: a job in the background would be stopped for it.
    stdin = 0 if args.tty or not os.isatty(0) else None
    with raw_terminal() if args.tty else contextlib.nullcontext():
        job = guest.start(args.command, os.getcwd(), stdout=1, stderr=2, stdin=stdin,
                          terminal=os.get_terminal_size(0) if args.tty else None)
        return finish(job, deadline - time.monotonic() if args.timeout else None)


def main() -> int:
    args = parse_arguments()
    shares = set(args.share) | ({Path.cwd()} - set(map(Path, GUESTS_OWN)))
    with Guest(Machine(args.cpus, args.memory, args.hugepages, tuple(shares))) as guest:
        try:
            return run_in(guest, args)
        except subprocess.TimeoutExpired:
            what = f"the guest was stopped after {args.timeout} s; --timeout allows more"
            print(f"test/vm/run: {guest.failure(what)}", file=sys.stderr)
            return TIMED_OUT


if __name__ == "__main__":
    # Unwinding puts the terminal back.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(main())
    except (RigError, OSError) as error:
        print(f"test/vm/run: {error}", file=sys.stderr)
        sys.exit(RIG_FAILED)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
