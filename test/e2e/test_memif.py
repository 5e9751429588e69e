# SPDX-License-Identifier: BSD-3-Clause
"""Stock dpdk-testpmd exchanges packets with weir-testpmd over net_memif."""

import os
import signal
import subprocess
import time

import pytest

import pcap
from lab import until

# dpdk-testpmd drops what its memif ring has no room for, so its input must fit the ring.
RING_ORDER = 10
FRAMES = 1000


def memif(lab, role, bsize):
    return (f"net_memif0,role={role},socket={lab.folder}/memif,socket-abstract=no,"
            f"bsize={bsize},rsize={RING_ORDER}")


def start_stock(lab, port, *args):
    """Forwards stock-in.pcap to the memif port, and that port to stock-out.pcap."""
    cpus = sorted(os.sched_getaffinity(0))
    stock = lab.start(
        "stdbuf", "-oL", "dpdk-testpmd", "--no-huge", "-m", 256, "--no-pci", "--no-shconf",
        "--lcores", f"0@{cpus[0]},1@{cpus[-1]}", "--vdev", port,
        "--vdev", "net_pcap0,rx_pcap=stock-in.pcap,tx_pcap=stock-out.pcap", "--",
        "-i", "--no-flush-rx", "--no-mlockall", "--mbuf-size", 16512, "--total-num-mbufs", 4096,
        *args, stdin=subprocess.PIPE)
    return stock.says("testpmd>")


def tell(stock, command):
    stock.popen.stdin.write(f"{command}\n".encode())
    stock.popen.stdin.flush()


def start_forwarding(stock):
    def link_is_up():
        tell(stock, "show port info 0")
        time.sleep(0.05)
        return "Link status: up" in stock.out

    until(link_is_up, "the memif link")
    tell(stock, "start")


def await_copy(original, copy):
    until(lambda: copy.stat().st_size >= original.stat().st_size, f"{copy.name} to fill")


@pytest.mark.parametrize("weir_role, bsize, longest", [
    ("server", 16384, 9018), ("client", 2048, 1518),
    pytest.param("server", 2048, 1518, marks=pytest.mark.full),
    pytest.param("client", 16384, 9018, marks=pytest.mark.full)])
def test_both_ways(lab, weir_role, bsize, longest):
    folder = lab.folder
    stock_in = pcap.write(folder / "stock-in.pcap", pcap.mixed(FRAMES, longest))
    weir_in = pcap.write(folder / "weir-in.pcap", pcap.mixed(20 * FRAMES, longest))
    if weir_role == "client":
        stock = start_stock(lab, memif(lab, "server", bsize))
    bridge = lab.testpmd_server("--once", vdev=memif(lab, weir_role, bsize))
    far_end = lab.testpmd_client(vdev="net_pcap0,rx_pcap=weir-in.pcap,tx_pcap=weir-out.pcap")
    bridge.says("connected")
    if weir_role == "server":
        stock = start_stock(lab, memif(lab, "client", bsize))
    start_forwarding(stock)

    await_copy(stock_in, folder / "weir-out.pcap")
    await_copy(weir_in, folder / "stock-out.pcap")
    far_end.send(signal.SIGINT).exits(0)
    bridge.exits(0)
    tell(stock, "quit")
    stock.exits(0)
    pcap.assert_same(stock_in, folder / "weir-out.pcap")
    pcap.assert_same(weir_in, folder / "stock-out.pcap")


def test_a_link_that_has_not_come_up_is_not_a_quiet_port(lab):
    stock_in = pcap.write(lab.folder / "stock-in.pcap", pcap.mixed(FRAMES, 1518))
    receiver = lab.testpmd_server("--once", vdev="net_pcap0,tx_pcap=out.pcap")
    bridge = lab.testpmd_client("--exit-idle", "2s", vdev=memif(lab, "server", 2048))
    bridge.says("connected")
    time.sleep(2.5)
    assert bridge.running
    start_forwarding(start_stock(lab, memif(lab, "client", 2048)))
    bridge.exits(0)
    receiver.exits(0)
    pcap.assert_same(stock_in, lab.folder / "out.pcap")


def test_messages_wait_for_the_port_after_the_channel_has_closed(lab):
    frames = pcap.write(lab.folder / "in.pcap", pcap.numbered([100] * 20))
    pcap.write(lab.folder / "stock-in.pcap", [])
    bridge = lab.testpmd_server("--once", vdev=memif(lab, "server", 2048))
    lab.testpmd_client("--exit-idle", "100ms", vdev="net_pcap0,rx_pcap=in.pcap").exits(0)
    bridge.says("has taken nothing .* link is down")
    start_stock(lab, memif(lab, "client", 2048), "--auto-start", "--disable-link-check")
    bridge.exits(0)
    await_copy(frames, lab.folder / "stock-out.pcap")
    pcap.assert_same(frames, lab.folder / "stock-out.pcap")


@pytest.mark.full
def test_a_signal_gives_up_on_a_port_that_takes_nothing(lab):
    pcap.write(lab.folder / "in.pcap", pcap.numbered([100] * 20))
    bridge = lab.testpmd_server("--once", vdev=memif(lab, "server", 2048))
    lab.testpmd_client("--exit-idle", "100ms", vdev="net_pcap0,rx_pcap=in.pcap").exits(0)
    bridge.send(signal.SIGTERM).exits(1)
    assert bridge.counts()["lost"] == 20


def test_a_frame_over_bsize_is_an_error(lab):
    pcap.write(lab.folder / "in.pcap", pcap.numbered([2049]))
    bridge = lab.testpmd_server("--once", vdev=memif(lab, "server", 2048))
    lab.testpmd_client(vdev="net_pcap0,rx_pcap=in.pcap").exits(1)
    bridge.exits(1).says("2049 bytes: it takes 1 to 2048; .*bsize=16384")
