# SPDX-License-Identifier: BSD-3-Clause
"""Measure Weir beside its peers, and say which targets it meets."""

import argparse
import contextlib
import dataclasses
import os
import shlex
import signal
import sys
import tempfile
import time
from pathlib import Path

import block
import idle
import instructions
import proxy
import report
import scale
import verbs
import watched
from host import (Host, cpu_model, default_cpus, enter_namespace, free_hugepages,
                  reserved_hugepages)
from method import MIN_PAIRS, Comparison
from process import BenchError
from rows import Section, sections
from weir_perf import RUN_S, Tuning

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def two_cpus(text: str) -> tuple[int, int]:
    allowed = [str(cpu) for cpu in sorted(os.sched_getaffinity(0))]
    first, _, second = text.partition(",")
    if first == second or first not in allowed or second not in allowed:
        raise argparse.ArgumentTypeError(f"'{text}' is not two of {','.join(allowed)}")
    return int(first), int(second)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"), metavar="FOLDER",
        help="where bin/ and test/probe are (default: build)")
    add("--only", metavar="NAME,...", help="measure these sections or rows alone")
    add("--list", action="store_true",
        help="name the sections, rows and commands, and exit")
    add("--pairs", type=positive, default=7, metavar="N",
        help=f"pairs of runs for each row (default: 7; a verdict takes {MIN_PAIRS})")
    add("--time-limit", type=positive, default=300, metavar="SECONDS",
        help="start no run of a section after this long (default: 300)")
    add("--cpus", type=two_cpus, metavar="A,B", help="the receiver's CPU and the sender's")
    add("--no-reserve", action="store_true", help="reserve no hugepages, even as root")
    add("--weir-args", type=shlex.split, default=[], metavar="ARGS",
        help="more for both weir-perf processes, as in --weir-args='-o frame_size=16K'")
    add("--client-args", type=shlex.split, default=[], metavar="ARGS",
        help="more for the connecting weir-perf, as in --client-args=--verify")
    add("--check", action="store_true", help="exit with 1 unless every target is met")
    verbs.add_arguments(parser)
    return parser


def chosen(offered: list[Section], only: str | None,
           parser: argparse.ArgumentParser) -> list[Section]:
    keys = [key for section in offered for key in (section.key, *(r.key for r in section.rows))]
    wanted = set(keys if only is None else only.split(","))
    for key in sorted(wanted.difference(keys)):
        parser.error(f"no section or row '{key}'; there are {', '.join(keys)}")
    narrowed = [dataclasses.replace(
        section, rows=[row for row in section.rows if wanted & {section.key, row.key}])
        for section in offered]
    return [section for section in narrowed if section.rows]


def list_section(section: Section) -> None:
    print(f"{section.key}: {section.title}")
    for row in section.rows:
        print(f"  {row.key}: {row.title}")
        for program in (row.weir, *row.modes):
            print(f"    {program.name}")


def unwind(number: int, _frame: object) -> None:
    """Leave by an exception, which no later signal interrupts, so that all is put back."""
    for ending in ENDING_SIGNALS:
        signal.signal(ending, signal.SIG_IGN)
    sys.exit(128 + number)


def describe(host: Host, free_before: int) -> str:
    free = free_hugepages()
    origin = "reserved for this run" if free > free_before else "found free"
    pages = f"{free} hugepages {origin}, for Weir and peers alike" if free else "no hugepages"
    return f"{cpu_model()}, CPUs {host.server_cpu} and {host.client_cpu}; {pages}"


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def compare(host: Host, section: Section, pairs: int, time_limit: int) -> Comparison:
    deadline = time.monotonic() + time_limit
    comparison = Comparison(section.rows, pairs * section.pairs_factor,
                            host.probe if section.probed else lambda: 1)
    try:
        while comparison.missing() and (left := deadline - time.monotonic()) > 0:
            show_progress(f"{comparison.missing()} pairs to go, {left:.0f} s at most")
            comparison.step(pause=lambda: time.sleep(RUN_S))
    finally:
        show_progress("")
    return comparison


def measure_section(host: Host, section: Section, args: argparse.Namespace) -> bool:
    print(f"\n{section.title}", flush=True)
    start, foreign = time.monotonic(), host.foreign_seconds()
    with section.setting():
        comparison = compare(host, section, args.pairs, args.time_limit)
    # A child's time counts as ours only once it has ended.
    share = (host.foreign_seconds() - foreign) / (2 * (time.monotonic() - start))
    lines = report.render(comparison) if section.probed else report.render_unprobed(comparison)
    print(*lines, *([] if args.in_guest else [report.interference(share)]), sep="\n", flush=True)
    return all(map(comparison.verdict, section.rows))


def benchmark(host: Host, wanted: list[Section], args: argparse.Namespace) -> bool:
    """Print the report, and return whether every target was met."""
    for ending in ENDING_SIGNALS:
        signal.signal(ending, unwind)
    os.sched_setaffinity(0, {host.server_cpu, host.client_cpu})
    free_before = free_hugepages()
    hugepages = contextlib.nullcontext() if args.no_reserve else reserved_hugepages()
    with tempfile.TemporaryDirectory(prefix="weir-bench-") as scratch, hugepages:
        os.environ.update(WEIR_RUN_DIR=scratch, RUNTIME_DIRECTORY=scratch, WEIR_CONFIG=os.devnull)
        print(describe(host, free_before))
        verdicts = [measure_section(host, section, args) for section in wanted]
    return all(verdicts)


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    if args.mlx5 and args.verbs_address is None:
        parser.error("--mlx5 needs --verbs-address: no time is taken on the model")
    host = Host(args.build, *(args.cpus or default_cpus()))
    tuning = Tuning(tuple(args.weir_args), tuple(args.client_args))
    offered = [*sections(host, tuning), block.section(host), *proxy.sections(host),
               scale.section(host, tuning),
               watched.section(host), idle.section(host), instructions.section(host),
               *verbs.sections(host, tuning, args)]
    wanted = chosen(offered, args.only, parser)
    if args.list:
        for section in wanted:
            list_section(section)
        return 0
    if not wanted[-1].on_verbs:
        enter_namespace()
    elif not verbs.is_at_hand(wanted, args):
        return 0 if verbs.delegate(host, wanted, args) else 1
    met = benchmark(host, wanted, args)
    return 1 if args.check and not met else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as failure:
        sys.exit(f"bench: {failure}")
