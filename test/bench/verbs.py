# SPDX-License-Identifier: BSD-3-Clause
"""The sections on verbs: on a device of this host, or on rxe in a guest."""

import argparse
import ipaddress
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import report
from host import Host
from method import Peer, Row, Unit
from perftest import Perftest
from rstream import Rstream
from section import Section
from units import KIB, MIB
from weir_perf import Tuning, WeirPerf

RIG = Path(__file__).resolve().parent.parent / "vm/run"
RUN_S = 1
# Beyond the time limit, for the boot and the last pair.
GUEST_SPARE_S = 180

RATE = Unit("k/s", 1e3)
BANDWIDTH = Unit("MB/s", 1e6)
LATENCY = Unit("us", 1e3, lower_is_better=True)

# Under emulation, filling the default pools would take longer than the run.
SMALL_POOLS = ("-o", "memory=16M,send_memory=8M")
SLOW_START = ("-o", "connect_timeout=20s")
INLINE = ("-I", "64")
POST_LISTS = ("-l", "32", "-Q", "32", "--recv_post_list", "32")

STREAM_RUN_S = 0.5
# Busy polling is rstream's default, with rings of 1 MiB: twice what -B says.
# -T a only adds an rpoll() to each call, and gives up if the close overtakes the last read.
RSTREAM_MODES = ((), ("-T", "b"))
RSTREAM_RINGS = (("-B", str(64 * KIB)), ("-B", str(2 * MIB)))
# For about STREAM_RUN_S, on rxe and on a card.
RSTREAM_COUNTS = {
    ("lat", 64): (6000, 150_000), ("lat", 4 * KIB): (2000, 60_000), ("lat", MIB): (12, 1500),
    ("bw", 64): (8000, 1_000_000), ("bw", 4 * KIB): (2500, 300_000), ("bw", MIB): (12, 1500)}


def ipv4_address(text: str) -> str:
    try:
        return str(ipaddress.IPv4Address(text))
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not an IPv4 address") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--verbs-address", type=ipv4_address, metavar="ADDRESS",
                        help="measure verbs on this host's RDMA device with this address, and not "
                             "in a guest; perftest listens on every RDMA device meanwhile")
    parser.add_argument("--mlx5", action="store_true",
                        help="have Weir use mlx5:// there, and add the section mlx5")
    parser.add_argument("--in-guest", action="store_true", help=argparse.SUPPRESS)


def _channel_rows(host: Host, tuning: Tuning, address: str, emulated: bool) -> list[Row]:
    if emulated:
        tuning = tuning.ahead(*SMALL_POOLS)

    def weir(test: str, size: int, burst: int | None = None) -> WeirPerf:
        return WeirPerf(host, tuning, test, size, burst, seconds=RUN_S, verbs_address=address)

    def modes(test: str, size: int, counts: tuple[int, int],
              *options: tuple[str, ...]) -> list[Peer]:
        """The counts are for about RUN_S, on rxe and on a card."""
        count = counts[0] if emulated else counts[1]
        return [Peer("ib_send_lat" if test == "lat" else "ib_send_bw",
                     *(Perftest(host, address, test, size, count, mode) for mode in options))]

    return [
        Row("verbs-burst", "64 B, bursts of 32", RATE, weir("rate", 64, burst=32),
            modes("rate", 64, (32_000, 3_200_000), INLINE, POST_LISTS, POST_LISTS + INLINE), 5),
        Row("verbs-latency", "64 B one way, median", LATENCY, weir("lat", 64),
            modes("lat", 64, (20_000, 300_000), ("-I", "0"), INLINE), 1.15),
        Row("verbs-1m", "1 MiB", BANDWIDTH, weir("bw", MIB),
            modes("bw", MIB, (32, 5000), (), ("-t", "4")), 0.9),
        Row("verbs-1m-frames", "1 MiB, beside sends of a frame's size", BANDWIDTH, weir("bw", MIB),
            modes("bw", 8 * KIB, (4096, 640_000), (), POST_LISTS)),
    ]


def _transfer_rows(host: Host, tuning: Tuning, address: str, emulated: bool) -> list[Row]:
    if emulated:
        tuning = tuning.ahead(*SMALL_POOLS)

    def row(op: str) -> Row:
        weir = WeirPerf(host, tuning.one_sided(op), "bw", MIB, seconds=RUN_S, verbs_address=address)
        modes = tuple(Perftest(host, address, "bw", MIB, 32 if emulated else 5000, mode, op)
                      for mode in ((), ("-t", "4"), ("-t", "1")))
        return Row(f"verbs-{op}", f"1 MiB {op}s", BANDWIDTH, weir, [Peer(f"ib_{op}_bw", *modes)],
                   0.9)

    return [row("write"), row("read")]


def _stream_rows(host: Host, tuning: Tuning, address: str, emulated: bool, test: str) -> list[Row]:
    """Both copy on both sides, and give the mean over a whole run."""
    def row(size: int, key: str, title: str) -> Row:
        weir = WeirPerf(host, tuning.on_stream("both"), test, size, seconds=STREAM_RUN_S,
                        verbs_address=address, mean=True)
        count = RSTREAM_COUNTS[test, size][0 if emulated else 1]
        modes = RSTREAM_MODES + (RSTREAM_RINGS if test == "bw" or size == MIB else ())
        peers = tuple(Rstream(host, address, test, size, count, mode) for mode in modes)
        title, unit = (f"{title} one way, mean", LATENCY) if test == "lat" else (title, BANDWIDTH)
        return Row(f"rstream-{test}-{key}", title, unit, weir, [Peer("rstream", *peers)], 1)

    return [row(64, "64", "64 B"), row(4 * KIB, "4k", "4 KiB"), row(MIB, "1m", "1 MiB")]


def _direct_rows(host: Host, tuning: Tuning, address: str) -> list[Row]:
    def row(key: str, title: str, unit: Unit, test: str, burst: int | None = None) -> Row:
        direct, generic = (WeirPerf(host, replace(tuning, rdma_driver=driver), test, 64, burst,
                                    seconds=RUN_S, verbs_address=address)
                           for driver in ("mlx5", "verbs"))
        return Row(f"mlx5-{key}", title, unit, direct, [Peer("verbs", generic)])

    return [row("burst", "64 B, bursts of 32", RATE, "rate", 32),
            row("single", "64 B, one at a time", RATE, "rate", 1),
            row("latency", "64 B one way, median", LATENCY, "lat")]


def sections(host: Host, tuning: Tuning, args: argparse.Namespace) -> list[Section]:
    emulated = args.verbs_address is None
    address = args.verbs_address or (os.environ["RXE_ADDR"] if args.in_guest else "")
    if emulated:
        tuning = tuning.ahead(*SLOW_START)
    where = "EMULATED: on rxe in a guest" if emulated else f"through the device at {address}"
    direct = []
    if args.mlx5:
        direct = [("mlx5", "mlx5 beside verbs", _direct_rows(host, tuning, address))]
        tuning = replace(tuning, rdma_driver="mlx5")
        where += ", with Weir on mlx5://"
    setup = (host, tuning, address, emulated)
    return [Section(key, f"{title}, {where}", rows, probed=False, on_verbs=True)
            for key, title, rows in (
                ("verbs", "verbs", _channel_rows(*setup)),
                ("verbs-transfer", "one-sided on verbs", _transfer_rows(*setup)),
                ("rstream-lat", "stream latency", _stream_rows(*setup, "lat")),
                ("rstream-bw", "stream bandwidth", _stream_rows(*setup, "bw")),
                *direct)]


def _rerun(wrapper: list[str], keys: list[str], *more: str) -> bool:
    """Run this program again for these rows alone, and return whether that went well."""
    sys.stdout.flush()
    command = [*wrapper, sys.executable, "-B", *sys.argv, "--only", ",".join(keys), *more]
    return subprocess.run(["setpriv", "--pdeathsig", "TERM", *command],
                          stdin=subprocess.DEVNULL).returncode == 0


def _measure_in_guest(host: Host, verbs: Section, time_limit: int) -> bool:
    """Only from outside can it be seen who else used the CPUs."""
    os.sched_setaffinity(0, {host.server_cpu, host.client_cpu})
    foreign_share = host.watch_others()
    good = _rerun([str(RIG), "--timeout", str(time_limit + GUEST_SPARE_S)], verbs.keys,
                  "--in-guest", "--cpus", "0,1", "--no-reserve")
    print(report.interference(foreign_share()))
    return good


def delegate(host: Host, wanted: list[Section], more_keys: list[str],
             args: argparse.Namespace) -> bool:
    """Give each section on verbs a process: its device is not in the others' network namespace."""
    others = [key for section in wanted if not section.on_verbs for key in section.keys] + more_keys
    good = not others or _rerun([], others)
    for section in (section for section in wanted if section.on_verbs):
        if others or section is not wanted[0]:
            print()
        if args.verbs_address is not None:
            good &= _rerun([], section.keys)
        else:
            good &= _measure_in_guest(host, section, args.time_limit)
    return good


def is_at_hand(wanted: list[Section], args: argparse.Namespace) -> bool:
    """Whether one section on verbs is all there is to measure, and its device is here."""
    return len(wanted) == 1 and (args.in_guest or args.verbs_address is not None)
