# SPDX-License-Identifier: BSD-3-Clause
"""weir-testpmd's forward modes, counters and ways of ending."""

import signal
import time

import pytest

import pcap
from lab import URI

FROM_FILE = "net_pcap0,rx_pcap=in.pcap"
TO_FILE = "net_pcap0,tx_pcap=out.pcap"
BOTH_FILES = "net_pcap0,rx_pcap=in.pcap,tx_pcap=out.pcap"
STATS = ("--stats-period", "20ms")


def mode(name):
    return ("--forward-mode", name)


@pytest.mark.parametrize("size, burst, stop", [
    (0, 32, signal.SIGINT), (64, 1, signal.SIGTERM), (9018, 512, signal.SIGINT),
    (64 << 20, 32, signal.SIGTERM)])
def test_rxonly_counts_all_that_txonly_sent(lab, size, burst, stop):
    receiver = lab.testpmd_server("--once", *mode("rxonly"), *STATS)
    sender = lab.testpmd_client(*mode("txonly"), "--txpkts", size, "--burst", burst)
    receiver.says("stats: rx_messages=[1-9].* rx_msgs_per_s=[1-9]")
    sent, received = sender.send(stop).exits(0).counts(), receiver.exits(0).counts()
    assert sent["tx_messages"] == received["rx_messages"] > 0
    assert sent["tx_bytes"] == received["rx_bytes"] == size * sent["tx_messages"]


def test_stopping_the_receiver_closes_cleanly(lab):
    receiver = lab.testpmd_server(*mode("rxonly"), *STATS)
    senders = [lab.testpmd_client(*mode("txonly")).says("connected") for _ in range(2)]
    receiver.says("stats: rx_messages=[1-9]").send(signal.SIGTERM).exits(0)
    sent = sum(sender.exits(0).counts()["tx_messages"] for sender in senders)
    assert receiver.counts()["rx_messages"] == sent
    assert lab.sockets() == []


def test_echo_returns_every_frame(lab):
    frames = pcap.write(lab.folder / "in.pcap", pcap.mixed(20_000))
    echo = lab.testpmd_server("--once", *mode("echo"))
    lab.testpmd_client("--exit-idle", "1", vdev=BOTH_FILES).exits(0)
    counts = echo.exits(0).counts()
    assert counts["rx_messages"] == counts["tx_messages"] == 20_000
    pcap.assert_same(frames, lab.folder / "out.pcap")


def test_io_carries_both_directions_at_once(lab):
    here = pcap.write(lab.folder / "in.pcap", pcap.mixed(20_000))
    there = pcap.write(lab.folder / "there.pcap", pcap.numbered([9018] * 5000))
    server = lab.testpmd_server("--once", vdev="net_pcap0,rx_pcap=there.pcap,tx_pcap=copy.pcap")
    lab.testpmd_client("--exit-idle", "1s", vdev=BOTH_FILES).exits(0)
    server.exits(0)
    pcap.assert_same(here, lab.folder / "copy.pcap")
    pcap.assert_same(there, lab.folder / "out.pcap")


def test_a_long_queue_does_not_empty_the_ports_pool(lab):
    frames = pcap.write(lab.folder / "in.pcap", pcap.numbered([9018] * 6000))
    receiver = lab.testpmd_server("--once", "-o", "window_max=2", vdev=TO_FILE)
    lab.testpmd_client("--exit-idle", "100ms", "-o", "tx_queue=4096", vdev=FROM_FILE).exits(0)
    receiver.exits(0)
    pcap.assert_same(frames, lab.folder / "out.pcap")


def test_waiting_for_the_listener_is_not_a_quiet_port(lab):
    frames = pcap.write(lab.folder / "in.pcap", pcap.mixed(100))
    sender = lab.testpmd_client("--exit-idle", "50ms", "-o", "connect_timeout=60s", *STATS,
                                vdev=FROM_FILE).says("stats:")
    time.sleep(0.3)
    lab.testpmd_server("--once", vdev=TO_FILE).exits(0)
    sender.exits(0)
    pcap.assert_same(frames, lab.folder / "out.pcap")


def test_io_serves_peers_one_at_a_time(lab):
    frames = list(pcap.mixed(100))
    pcap.write(lab.folder / "in.pcap", frames)
    server = lab.testpmd_server(vdev=TO_FILE)
    first = lab.testpmd_client(*STATS, vdev=FROM_FILE).says("tx_messages=100 ")
    lab.testpmd_client(vdev=FROM_FILE).exits(1).says("already has its peer")
    first.send(signal.SIGINT).exits(0)
    server.says("closed cleanly")
    lab.testpmd_client("--exit-idle", "50ms", vdev=FROM_FILE).exits(0)
    server.send(signal.SIGINT).exits(0)
    assert list(pcap.read(lab.folder / "out.pcap")) == frames * 2


def test_a_listener_exits_when_idle(lab):
    server = lab.testpmd_server(*mode("rxonly"), "--exit-idle", "100ms")
    lab.testpmd_client(*mode("rxonly")).exits(0)
    server.exits(0)


def test_a_message_too_long_for_the_port_is_an_error(lab):
    frames = list(pcap.numbered([60, 16384, 16385, 60]))
    pcap.write(lab.folder / "in.pcap", frames)
    receiver = lab.testpmd_server("--once", vdev=TO_FILE)
    lab.testpmd_client(vdev=FROM_FILE).exits(1)
    receiver.exits(1).says("cannot send a message of 16385 bytes: it takes 0 to 16384")
    assert receiver.counts()["lost"] >= 1
    assert list(pcap.read(lab.folder / "out.pcap")) == frames[:2]


@pytest.mark.parametrize("args, status", [((), 1), (("--max-pkt-len", 9022), 0)])
def test_an_ethernet_port_takes_jumbo_frames_only_when_told(lab, args, status):
    pcap.write(lab.folder / "in.pcap", pcap.numbered([9018]))
    receiver = lab.testpmd_server("--once", *args, vdev="net_null0,no-rx=1")
    lab.testpmd_client("--exit-idle", "500ms", vdev=FROM_FILE)
    receiver.exits(status)
    assert ("it takes 14 to 1514; raise --max-pkt-len" in receiver.err) == (status == 1)


def test_a_frame_too_long_for_the_peer_is_an_error(lab):
    pcap.write(lab.folder / "in.pcap", pcap.numbered([1001]))
    receiver = lab.testpmd_server("--once", *mode("rxonly"), "-o", "max_message=1000")
    sender = lab.testpmd_client(vdev=FROM_FILE).exits(1).says("1001.*1000")
    assert sender.counts()["lost"] == 1
    receiver.exits(1)


def test_frames_left_when_the_peer_closes_count_as_lost(lab):
    # The port never takes a frame, so the channel stays full.
    stuck = f"net_memif0,role=server,socket={lab.folder}/memif,socket-abstract=no"
    receiver = lab.testpmd_server("--once", vdev=stuck)
    sender = lab.testpmd_client(vdev="net_null0")
    receiver.says("has taken nothing").send(signal.SIGINT).exits(1)
    assert sender.exits(1).counts()["lost"] > 0


@pytest.mark.parametrize("eal", [(), ("--vdev", "net_null0", "--vdev", "net_null1")])
def test_io_needs_one_port(lab, eal):
    lab.testpmd("--listen", URI, eal=eal).exits(2).says(f"one port, and EAL has {len(eal) // 2}")
