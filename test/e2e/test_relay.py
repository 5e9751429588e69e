# SPDX-License-Identifier: BSD-3-Clause
"""weir-testpmd's relay, from shm to tcp: data, back-pressure and each kind of ending."""

import signal
import socket

import pytest

import pcap
from lab import URI, until
from shell import LIGHT, Shell, lcores

LAYOUTS = pytest.mark.parametrize("layout", [(), ("--nb-cores", 2, "--split-stages")],
                                  ids=["one lcore", "four lcores"])


def mode(name):
    return ("--forward-mode", name, *LIGHT)


@pytest.fixture
def onward():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def start_relay(lab, onward, *args):
    return lab.testpmd_server("--connect", onward, *mode("relay"), *args, eal=lcores(4))


def start_sink(lab, onward, *args):
    return lab.testpmd("--listen", onward, "--once", *args).says("listening at")


def start_flow(lab, onward, *layout):
    """A sender that a slow reader holds back, with every queue between them full."""
    sink = start_sink(lab, onward, *mode("rxonly"), "--rate", 1000, "--stats-period", "10ms")
    relay = start_relay(lab, onward, "--once", *layout)
    sender = lab.testpmd_client(*mode("txonly"), "--txpkts", "4K")
    sink.says(r"rx_messages=\d{3}")
    return sender, relay, sink


@LAYOUTS
def test_frames_cross_both_ways_unchanged(lab, onward, layout):
    frames = pcap.write(lab.folder / "in.pcap", pcap.mixed(5000))
    echo = start_sink(lab, onward, *mode("echo"))
    relay = start_relay(lab, onward, "--once", *layout)
    client = Shell(lab, "--connect", URI, "--auto-start",
                   vdev="net_pcap0,rx_pcap=in.pcap,tx_pcap=out.pcap")
    client.reaches(rx_messages=5000).quit()
    assert relay.exits(0).counts()["tx_messages"] == 10_000
    echo.exits(0)
    pcap.assert_same(frames, lab.folder / "out.pcap")


@LAYOUTS
def test_a_clean_close_follows_all_the_data_to_a_slow_reader(lab, onward, layout):
    sink = lab.testpmd("--listen", onward, *mode("rxonly"), "--rate", 4000).says("listening at")
    relay = start_relay(lab, onward, *layout)
    lab.testpmd_client(*mode("txonly"), "--count", 1000, "--txpkts", "9K", "--channels", 4).exits(0)
    until(lambda: sink.err.count("closed cleanly") == 4, "the closes to arrive")
    assert sink.send(signal.SIGINT).exits(0).counts()["rx_bytes"] == 4000 * 9216
    relay.send(signal.SIGINT).exits(0)


def test_a_stopped_reader_stops_the_sender(lab, onward):
    sink = Shell(lab, "--listen", onward)
    relay = Shell(lab).do("set fwd relay", f"listen {URI}")
    lab.testpmd_client(*mode("txonly")).exits(1).says("no onward address")
    relay.do(f"connect {onward} name=on", "start")
    sender = Shell(lab, "--connect", URI, "--forward-mode", "txonly", "--txpkts", "4K", "-a")
    until(lambda: sender.stall(1, "peer's credit") > 90, "the sender to stall")

    accepted, dialled = relay.show("chan info all").values()
    assert (accepted["driver"], dialled["driver"], dialled["name"]) == ("shm", "tcp", "on")
    assert accepted["relayed_to"] == dialled["number"]
    # Each channel has a window and a queue of 64, and the relay holds a burst.
    assert sender.forwarded()["tx_messages"] <= 4 * 64 + 32

    relay.run("set fwd rxonly")
    sink.run("start")
    until(lambda: sink.forwarded()["rx_messages"] > 1000, "traffic to go on")
    sender.run("close all")
    until(lambda: sender.show("chan info all") == {}, "the close")
    sink.reaches(rx_messages=sender.forwarded()["tx_messages"])
    for shell in (sender, relay, sink):
        shell.quit()


def test_the_request_is_refused_if_the_onward_side_cannot_be_reached(lab, onward):
    # The relay waits for half of this, and has the other half to answer in.
    patience = ("-o", "connect_timeout=3s")
    relay = start_relay(lab, onward, *patience)
    sender = lab.testpmd_client(*mode("txonly"), "--count", 1, *patience).exits(1)
    assert "the relay cannot reach its onward address" in sender.err
    assert sender.counts()["tx_messages"] == 0
    relay.send(signal.SIGINT).exits(1)


@LAYOUTS
@pytest.mark.parametrize("dying", [0, 2], ids=["sender", "sink"])
def test_a_death_is_a_failure_at_the_other_end(lab, onward, layout, dying):
    chain = start_flow(lab, onward, *layout)
    chain[dying].send(signal.SIGKILL)
    chain[1].exits(1).says(r"aborted, because channel \d failed")
    assert "closed cleanly" not in chain[2 - dying].exits(1).err


def test_a_reader_that_closes_early_is_a_failure_for_the_sender(lab, onward):
    sender, relay, sink = start_flow(lab, onward)
    sink.send(signal.SIGTERM).exits(0)
    assert relay.exits(1).says("closed before it had taken all").counts()["lost"] > 0
    assert "closed cleanly" not in sender.exits(1).err


def test_stopping_the_relay_loses_nothing(lab, onward):
    sink = start_sink(lab, onward, *mode("rxonly"), "--stats-period", "10ms")
    relay = start_relay(lab, onward, "--rate", 1000)
    sender = lab.testpmd_client(*mode("txonly"))
    sink.says(r"rx_messages=\d{3}")
    relay.send(signal.SIGTERM).exits(0)
    assert sink.exits(0).counts()["rx_messages"] == sender.exits(0).counts()["tx_messages"]


def test_quitting_a_stopped_relay_passes_on_what_the_onward_side_sent(lab, onward):
    source = start_sink(lab, onward, *mode("txonly"))
    relay = Shell(lab, "--listen", URI, "--connect", onward, "--forward-mode", "relay")
    sink = lab.testpmd_client(*mode("rxonly")).says("connected")
    until(lambda: any(chan["rx_held"] for chan in relay.show("chan credits all").values()), "data")
    relay.quit()
    assert sink.exits(0).counts()["rx_messages"] == source.exits(0).counts()["tx_messages"] > 0
