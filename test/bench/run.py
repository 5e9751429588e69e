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
import chart
import fabric
import idle
import instructions
import proxy
import report
import rows
import scale
import stages
import sweep
import ucx
import verbs
import watched
from host import (Host, cpu_model, default_cpus, enter_namespace, free_hugepages,
                  reserved_hugepages)
from method import MIN_PAIRS, Comparison, Trials
from process import BenchError
from section import Section
from weir_perf import RUN_S, Tuning

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
TIME_LIMIT_S = 280
PLOT_TIME_LIMIT_S = 115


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
    add("--time-limit", type=positive, default=TIME_LIMIT_S, metavar="SECONDS",
        help=f"start no run of a section after this long (default: {TIME_LIMIT_S})")
    add("--ucx", type=Path, metavar="PREFIX",
        help="also measure the UCX installed there, beside the system's")
    add("--plot", type=Path, metavar="FILE",
        help="where the section plot draws (default: performance.svg in the build folder)")
    add("--plot-time-limit", type=positive, default=PLOT_TIME_LIMIT_S, metavar="SECONDS",
        help=f"draw what there is after this long (default: {PLOT_TIME_LIMIT_S})")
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
    keys = [key for section in offered for key in (section.key, *section.keys)] + [sweep.KEY]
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
        print(f"    {row.weir.name}")
        for peer in row.peers:
            print(*(f"    {peer.name}: {mode.name}" for mode in peer.modes), sep="\n")


def list_plot(points: list[sweep.Point]) -> None:
    print(f"{sweep.KEY}: {sweep.TITLE}")
    for point in points:
        print(*(f"    {point.peer.name}: {mode.name}" for mode in point.peer.modes), sep="\n")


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


def gather(work: Comparison | sweep.Sweep, time_limit: int) -> None:
    deadline = time.monotonic() + time_limit
    try:
        while (missing := work.missing()) and (left := deadline - time.monotonic()) > 0:
            show_progress(f"{missing} to go, {left:.0f} s at most")
            work.step(pause=lambda: time.sleep(RUN_S))
    finally:
        show_progress("")


def measure_section(host: Host, section: Section, trials: Trials, args: argparse.Namespace) -> bool:
    print(f"\n{section.title}\n", flush=True)
    if free_hugepages() < section.hugepages:
        print(f"Not measured: it needs {section.hugepages} free hugepages of 2 MiB, "
              f"and there are {free_hugepages()}.")
        return all(row.target is None for row in section.rows)
    foreign_share = host.watch_others()
    with section.setting():
        comparison = Comparison(section.rows, args.pairs * section.pairs_factor,
                                trials if section.probed else Trials(lambda: 1))
        gather(comparison, args.time_limit)
    print(*report.render(comparison, section.probed), sep="\n", flush=True)
    if not args.in_guest:
        print(report.interference(foreign_share()), flush=True)
    return all(map(comparison.verdict, section.rows))


def draw_plot(host: Host, points: list[sweep.Point], trials: Trials,
              args: argparse.Namespace) -> None:
    print(f"\n{sweep.TITLE}\n", flush=True)
    foreign_share = host.watch_others()
    figures = sweep.Sweep(points, trials)
    gather(figures, args.plot_time_limit)
    print(*figures.render(), report.interference(foreign_share()), sep="\n")
    try:
        args.plot.write_text(chart.draw(figures.panels(), sweep.SIZES, figures.notes(cpu_model())),
                             encoding="utf-8")
    except OSError as error:
        raise BenchError(f"cannot write {args.plot}: {error.strerror}") from error
    print(f"Drawn in {args.plot}, with {figures.missing()} points unfinished.", flush=True)


def benchmark(host: Host, wanted: list[Section], points: list[sweep.Point],
              args: argparse.Namespace) -> bool:
    """Print the report, and return whether every target was met."""
    for ending in ENDING_SIGNALS:
        signal.signal(ending, unwind)
    os.sched_setaffinity(0, {host.server_cpu, host.client_cpu})
    free_before = free_hugepages()
    hugepages = contextlib.nullcontext() if args.no_reserve else reserved_hugepages()
    trials = Trials(host.probe)
    with tempfile.TemporaryDirectory(prefix="weir-bench-") as scratch, hugepages:
        os.environ.update(WEIR_RUN_DIR=scratch, RUNTIME_DIRECTORY=scratch, WEIR_CONFIG=os.devnull)
        print(describe(host, free_before))
        verdicts = [measure_section(host, section, trials, args) for section in wanted]
        if points:
            draw_plot(host, points, trials, args)
    return all(verdicts)


def plan(host: Host, args: argparse.Namespace,
         parser: argparse.ArgumentParser) -> tuple[list[Section], list[sweep.Point]]:
    """Give the sections that were asked for, and the plot's points if it was."""
    tuning = Tuning(tuple(args.weir_args), tuple(args.client_args))
    # A guest measures verbs alone, and is slow to start programs.
    releases = [] if args.in_guest else ucx.find_releases(args.ucx)
    peers = (ucx.UcxPeers(host, releases),
             fabric.FabricPeer(host, "" if args.in_guest else fabric.find_name()))
    offered = [*rows.sections(host, tuning, *peers), stages.section(host), block.section(host),
               *proxy.sections(host), scale.section(host, tuning), watched.section(host),
               idle.section(host), instructions.section(host), *verbs.sections(host, tuning, args)]
    plots = args.only is None or sweep.KEY in args.only.split(",")
    return chosen(offered, args.only, parser), sweep.points(host, tuning, *peers) if plots else []


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    if args.mlx5 and args.verbs_address is None:
        parser.error("--mlx5 needs --verbs-address: no time is taken on the model")
    if args.plot is not None and (args.plot.is_dir() or not args.plot.parent.is_dir()):
        parser.error(f"--plot needs a file in a folder that exists, and '{args.plot}' is not one")
    args.plot = args.plot or args.build / "performance.svg"
    host = Host(args.build, *(args.cpus or default_cpus()))
    wanted, points = plan(host, args, parser)
    if args.list:
        for section in wanted:
            list_section(section)
        if points:
            list_plot(points)
        return 0
    if not any(section.on_verbs for section in wanted):
        enter_namespace()
    elif points or not verbs.is_at_hand(wanted, args):
        return 0 if verbs.delegate(host, wanted, [sweep.KEY] if points else [], args) else 1
    met = benchmark(host, wanted, points, args)
    return 1 if args.check and not met else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as failure:
        sys.exit(f"bench: {failure}")
