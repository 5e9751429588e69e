# SPDX-License-Identifier: BSD-3-Clause
"""What is compared: the work, the target, and the peer's modes that may be its best.

Channels meet UCX at its message interfaces, tags and active messages, and streams meet its streams.
UCT is the layer of Weir's drivers, and is left out.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from host import Host
from method import Row, Unit
from peers import VETH_RUN_S, Iperf, Memif, Sockperf, Ucx
from veth import Veth
from weir_perf import Tuning, WeirPerf

KIB = 1024
MIB = 1024 * KIB

RATE = Unit("M/s", 1e6)
BANDWIDTH = Unit("GB/s", 1e9)
LATENCY = Unit("ns", 1, lower_is_better=True)

UCX_DEEP_FIFO = ("UCX_MM_FIFO_SIZE=256", "UCX_MM_FIFO_HUGETLB=try")
UCX_EAGER = ("UCX_RNDV_THRESH=inf",)
UCX_LARGE_SEGMENTS = ("UCX_MM_SEG_SIZE=65000", "UCX_MM_FIFO_SIZE=16")
UCX_FEW_SEGMENTS = ("UCX_MM_SEG_SIZE=65000", "UCX_MM_FIFO_SIZE=4")
WEIR_LARGE_FRAMES = ("-o", "frame_size=32K,window_max=16")
TESTPMD_SMALL_MBUFS = ("--mbuf-size=320", "--mbcache=512")


@dataclass(frozen=True)
class Section:
    """Rows that are measured together, while what they need is set up."""

    key: str
    title: str
    rows: list[Row]
    setting: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
    probed: bool = True  # Whether pairs are sorted by the speed of a cache line.
    pairs_factor: int = 1  # For runs so short that it takes this many times the pairs.
    on_verbs: bool = False  # Whether it needs an RDMA device.


def _ucx_latency(host: Host) -> tuple[Ucx, ...]:
    return tuple(Ucx(host, test, 64, 200_000) for test in ("ucp_am_lat", "tag_lat"))


def _ucx_rate(host: Host, size: int, count: int) -> tuple[Ucx, ...]:
    return tuple(Ucx(host, test, size, count, settings)
                 for test in ("tag_bw", "ucp_am_bw") for settings in ((), UCX_DEEP_FIFO))


def _ucx_bandwidth(host: Host) -> tuple[Ucx, ...]:
    # Left alone, UCX has the kernel copy large messages, which two copies of its own can beat.
    return tuple(Ucx(host, "tag_bw", MIB, 1500, settings, in_bytes=True)
                 for settings in ((), UCX_EAGER, UCX_EAGER + UCX_LARGE_SEGMENTS))


def _memif_rate(host: Host) -> tuple[Memif, ...]:
    return (Memif(host, 64, 32),
            Memif(host, 64, 32, ("bsize=64", "rsize=13"), TESTPMD_SMALL_MBUFS),
            Memif(host, 64, 32, ("bsize=128", "rsize=12"), TESTPMD_SMALL_MBUFS))


def shared_memory_rows(host: Host, tuning: Tuning) -> list[Row]:
    bursts = WeirPerf(host, tuning, "rate", 64, burst=32)
    ucx_small = _ucx_rate(host, 64, 1_500_000)
    ucx_large = _ucx_bandwidth(host)
    large_frames = Tuning(WEIR_LARGE_FRAMES + tuning.both, tuning.client)
    return [
        Row("burst", "64 B, bursts of 32", RATE, bursts, "UCX", ucx_small, 3),
        Row("memif", "64 B, bursts of 32", RATE, bursts, "memif", _memif_rate(host), 1.5),
        Row("single", "64 B, one at a time", RATE, WeirPerf(host, tuning, "rate", 64, burst=1),
            "UCX", ucx_small, 1),
        Row("latency", "64 B one way, median", LATENCY, WeirPerf(host, tuning, "lat", 64),
            "UCX", _ucx_latency(host), 1),
        Row("4k", "4 KiB", RATE, WeirPerf(host, tuning, "rate", 4 * KIB),
            "UCX", _ucx_rate(host, 4 * KIB, 400_000), 1),
        Row("1m", "1 MiB, 32 KiB frames", BANDWIDTH, WeirPerf(host, large_frames, "bw", MIB),
            "UCX", ucx_large, 1),
        Row("1m-stock", "1 MiB, both untuned", BANDWIDTH, WeirPerf(host, tuning, "bw", MIB),
            "UCX", ucx_large[:1], 1),
        Row("1m-8k", "1 MiB, Weir untuned", BANDWIDTH, WeirPerf(host, tuning, "bw", MIB),
            "UCX", ucx_large, None),
    ]


def transfer_rows(host: Host, tuning: Tuning) -> list[Row]:
    def row(key: str, title: str, target: float | None, op: str, *flags: str) -> Row:
        weir = WeirPerf(host, tuning.one_sided(op, *flags), "bw", MIB)
        return Row(key, title, BANDWIDTH, weir, "UCX", _ucx_bandwidth(host), target)

    return [
        row("write-1m", "1 MiB writes", 1.2, "write"),
        row("read-1m", "1 MiB reads", 1.2, "read"),
        row("write-1m-private", "1 MiB writes, private", None, "write", "--private"),
        row("read-1m-private", "1 MiB reads, private", None, "read", "--private"),
    ]


def stream_rows(host: Host, tuning: Tuning) -> list[Row]:
    """A borrow does the work of "-r recv_data", and a read that of "-r recv"."""
    def weir(test: str, size: int, copy: str) -> WeirPerf:
        return WeirPerf(host, tuning.on_stream(copy), test, size)

    def bandwidth(*receives: str) -> tuple[Ucx, ...]:
        return tuple(Ucx(host, "stream_bw", 64 * KIB, 40_000, settings, True, ("-r", receive))
                     for receive in receives
                     for settings in ((), UCX_LARGE_SEGMENTS, UCX_FEW_SEGMENTS))

    def latency(*receives: str) -> tuple[Ucx, ...]:
        return tuple(Ucx(host, "stream_lat", 64, 200_000, options=("-r", receive))
                     for receive in receives)

    return [
        Row("stream-64k", "64 KiB, borrowed", BANDWIDTH, weir("bw", 64 * KIB, "write"),
            "UCX", bandwidth("recv_data", "recv"), 1.2),
        Row("stream-latency", "64 B one way, borrowed", LATENCY, weir("lat", 64, "write"),
            "UCX", latency("recv_data", "recv"), 1),
        Row("stream-64k-read", "64 KiB, read", BANDWIDTH, weir("bw", 64 * KIB, "both"),
            "UCX -r recv", bandwidth("recv"), None),
        Row("stream-latency-read", "64 B one way, read", LATENCY, weir("lat", 64, "both"),
            "UCX -r recv", latency("recv"), None),
    ]


def tcp_rows(host: Host, tuning: Tuning, veth: Veth) -> list[Row]:
    def weir(test: str, size: int, burst: int | None = None) -> WeirPerf:
        return WeirPerf(host, tuning, test, size, burst, veth, VETH_RUN_S)

    def sockperf(test: str) -> tuple[Sockperf, ...]:
        return tuple(Sockperf(host, veth, test, 64, mode) for mode in ((), ("--nonblocked",)))

    iperf = tuple(Iperf(host, veth, mode) for mode in ((), ("-l", "1M"), ("-l", "1M", "-Z")))
    return [
        Row("tcp-burst", "64 B, bursts of 32", RATE, weir("rate", 64, burst=32),
            "sockperf", sockperf("tp"), 5),
        Row("tcp-latency", "64 B one way, median", LATENCY, weir("lat", 64),
            "sockperf", sockperf("pp"), 1.2),
        Row("tcp-1m", "1 MiB", BANDWIDTH, weir("bw", MIB), "iperf3", iperf, 0.9),
    ]


def sections(host: Host, tuning: Tuning) -> list[Section]:
    veth = Veth()
    return [
        Section("shm", "shm, between two processes", shared_memory_rows(host, tuning)),
        Section("transfer", "one-sided on shm, between two processes", transfer_rows(host, tuning)),
        Section("stream", "streams on shm, between two processes", stream_rows(host, tuning)),
        # The machine changes speed within most runs this long, so probes would drop them all.
        Section("tcp", "tcp, over a veth pair", tcp_rows(host, tuning, veth), veth.joined,
                probed=False),
    ]
