# SPDX-License-Identifier: BSD-3-Clause
"""What weir-perf is compared with on shm and tcp: the work, the peers and the target."""

from dataclasses import dataclass, replace

from fabric import FabricPeer
from host import Host
from method import Peer, Row, Unit
from peers import VETH_RUN_S, Iperf, Memif, Sockperf
from section import Section
from ucx import UcxPeers
from units import BANDWIDTH, KIB, LATENCY, MIB, RATE
from veth import Veth
from weir_perf import Tuning, WeirPerf

WEIR_LARGE_FRAMES = ("-o", "frame_size=32K,window_max=16")
TESTPMD_SMALL_MBUFS = ("--mbuf-size=320", "--mbcache=512")
# Below this, a message's own instructions outweigh its cache lines.
FLOOR_COUNTS_FROM_NS = 70
# What two processes take with default options.
WEIR_HUGEPAGES = 280


@dataclass(frozen=True)
class Floor:
    host: Host
    name: str = "probe"

    def measure(self) -> float:
        return self.host.probe()


def _memif(host: Host) -> Peer:
    return Peer("memif", Memif(host, 64, 32),
                Memif(host, 64, 32, ("bsize=64", "rsize=13"), TESTPMD_SMALL_MBUFS),
                Memif(host, 64, 32, ("bsize=128", "rsize=12"), TESTPMD_SMALL_MBUFS))


def shared_memory_rows(host: Host, tuning: Tuning, ucx: UcxPeers, fabric: FabricPeer) -> list[Row]:
    bursts = WeirPerf(host, tuning, "rate", 64, burst=32)
    latency = WeirPerf(host, tuning, "lat", 64)
    medium = WeirPerf(host, tuning, "rate", 4 * KIB)
    medium_peers = [*ucx.throughput(4 * KIB), fabric.throughput(4 * KIB)]
    large = WeirPerf(host, tuning, "bw", MIB)
    large_peers = [*ucx.throughput(MIB), fabric.throughput(MIB)]
    return [
        Row("burst", "64 B, bursts of 32", RATE, bursts, ucx.throughput(64), 3.5),
        Row("memif", "64 B, bursts of 32", RATE, bursts, [_memif(host)], 2),
        Row("single", "64 B, one at a time", RATE, replace(bursts, burst=1),
            ucx.throughput(64), 1.1),
        Row("latency", "64 B one way, median", LATENCY, latency,
            [*ucx.latency(64), fabric.latency(64)], 0.95),
        Row("floor", "64 B one way, median", LATENCY, latency, [Peer("a cache line", Floor(host))],
            2, from_probe=FLOOR_COUNTS_FROM_NS),
        Row("mean", "64 B one way, mean", LATENCY, replace(latency, mean=True),
            [fabric.latency(64)]),
        Row("4k", "4 KiB", RATE, medium, medium_peers, 1.3),
        Row("4k-mappable", "4 KiB, `send_mappable`", RATE,
            replace(medium, tuning=tuning.mappable(4 * KIB)), medium_peers, 1.3),
        Row("1m", "1 MiB", BANDWIDTH, large, large_peers, 1.3),
        Row("1m-mappable", "1 MiB, `send_mappable`, 32 KiB frames", BANDWIDTH,
            replace(large, tuning=tuning.mappable(MIB)), large_peers, 1.3),
        Row("1m-32k", "1 MiB, 32 KiB frames", BANDWIDTH,
            replace(large, tuning=tuning.ahead(*WEIR_LARGE_FRAMES)), large_peers, 1),
        Row("1m-stock", "1 MiB, both untuned", BANDWIDTH, large, ucx.untuned(MIB), 1),
    ]


def transfer_rows(host: Host, tuning: Tuning, ucx: UcxPeers) -> list[Row]:
    def row(key: str, title: str, target: float | None, op: str, *flags: str) -> Row:
        weir = WeirPerf(host, tuning.one_sided(op, *flags), "bw", MIB)
        return Row(key, title, BANDWIDTH, weir, ucx.throughput(MIB), target)

    return [
        row("write-1m", "1 MiB writes", 1.2, "write"),
        row("read-1m", "1 MiB reads", 1.2, "read"),
        row("write-1m-private", "1 MiB writes, region not mappable", None, "write", "--private"),
        row("read-1m-private", "1 MiB reads, region not mappable", None, "read", "--private"),
    ]


def stream_rows(host: Host, tuning: Tuning, ucx: UcxPeers) -> list[Row]:
    """A borrow does the work of "-r recv_data", and a read that of "-r recv"."""
    def weir(test: str, size: int, copy: str) -> WeirPerf:
        return WeirPerf(host, tuning.on_stream(copy), test, size)

    return [
        Row("stream-64k", "64 KiB, borrowed", BANDWIDTH, weir("bw", 64 * KIB, "write"),
            ucx.stream_bandwidth("recv_data", "recv"), 1.2),
        Row("stream-latency", "64 B one way, borrowed", LATENCY, weir("lat", 64, "write"),
            ucx.stream_latency("recv_data", "recv"), 1),
        Row("stream-64k-read", "64 KiB, both read", BANDWIDTH, weir("bw", 64 * KIB, "both"),
            ucx.stream_bandwidth("recv")),
        Row("stream-latency-read", "64 B one way, both read", LATENCY, weir("lat", 64, "both"),
            ucx.stream_latency("recv")),
    ]


def hugepage_rows(host: Host, tuning: Tuning) -> list[Row]:
    def row(key: str, title: str, unit: Unit, test: str, size: int) -> Row:
        weir = WeirPerf(host, tuning, test, size)
        without = replace(weir, tuning=tuning.without_hugepages())
        return Row(f"huge-{key}", title, unit, weir, [Peer("no hugepages", without)])

    return [row("burst", "64 B, bursts of 32", RATE, "rate", 64),
            row("latency", "64 B one way, median", LATENCY, "lat", 64),
            row("4k", "4 KiB", RATE, "rate", 4 * KIB),
            row("1m", "1 MiB", BANDWIDTH, "bw", MIB)]


def tcp_rows(host: Host, tuning: Tuning, veth: Veth) -> list[Row]:
    def weir(test: str, size: int, burst: int | None = None) -> WeirPerf:
        return WeirPerf(host, tuning, test, size, burst, veth, VETH_RUN_S)

    def sockperf(test: str) -> list[Peer]:
        return [Peer("sockperf", *(Sockperf(host, veth, test, 64, mode)
                                   for mode in ((), ("--nonblocked",))))]

    iperf = Peer("iperf3", *(Iperf(host, veth, mode)
                             for mode in ((), ("-l", "1M"), ("-l", "1M", "-Z"))))
    return [
        Row("tcp-burst", "64 B, bursts of 32", RATE, weir("rate", 64, burst=32), sockperf("tp"), 5),
        Row("tcp-latency", "64 B one way, median", LATENCY, weir("lat", 64), sockperf("pp"), 1.2),
        Row("tcp-1m", "1 MiB", BANDWIDTH, weir("bw", MIB), [iperf], 0.9),
    ]


def sections(host: Host, tuning: Tuning, ucx: UcxPeers, fabric: FabricPeer) -> list[Section]:
    veth = Veth()
    return [
        Section("shm", "shm, between two processes", shared_memory_rows(host, tuning, ucx, fabric)),
        Section("transfer", "one-sided on shm, between two processes",
                transfer_rows(host, tuning, ucx)),
        Section("stream", "streams on shm, between two processes", stream_rows(host, tuning, ucx)),
        Section("hugepages", "shm with hugepages, beside none", hugepage_rows(host, tuning),
                hugepages=WEIR_HUGEPAGES),
        # The machine changes speed within most runs this long, so probes would drop them all.
        Section("tcp", "tcp, over a veth pair", tcp_rows(host, tuning, veth), veth.joined,
                probed=False),
    ]
