# SPDX-License-Identifier: BSD-3-Clause
"""weir-top names the right cause in real programs."""

import os
import re
import signal
import socket
import subprocess
from contextlib import ExitStack

import pytest

from lab import TIMEOUT, URI, until
from watch import host_fixture  # noqa: F401

# A receiver that keeps up with a sender going flat out may have few cycles to spare.
KEEPS_UP = "(none|saturated)"
# It outlasts shm's ring, so a receiver that waits for its CPU causes no lack of credit.
WIDE_WINDOW = ("-o", "window_min=512,window_max=512,memory=64M")


def verdicts(host, *args):
    """Each process's verdict on its one channel, between spaces."""
    return " ".join(channel["bottleneck"]
                    for process in host.top_json(*args) for channel in process["channels"])


def settles_on(host, expected, *args):
    """A window takes a moment to fill, and a pool to empty. After that the verdict holds."""
    seen = []

    def twice():
        seen.append(verdicts(host, *args))
        print(seen[-1])
        return len(seen) > 1 and all(re.fullmatch(expected, each) for each in seen[-2:])

    until(twice, expected, timeout=15)


def reports(host, pattern):
    """An lcore that gets no CPU for one whole interval is rightly called unpolled in it."""
    until(lambda: re.search(pattern, host.top().out, re.M), repr(pattern), timeout=15)


def test_a_slow_reader(host):
    receiver = host.receiver("--rate", 1000)
    sender = host.sender()
    settles_on(host, "reader peer_reader")
    settles_on(host, "credit", "--pid", sender.pid)
    both_ends = (rf"^own reader, \d+% of the time: weir-testpmd PID {receiver.pid}, "
                 r"channel 1\n.*\n.*weir_rx_burst(?s:.*)"
                 rf"^ *{sender.pid} +1 shm://.*% peer's reader")
    reports(host, both_ends)
    host.terminal().shows(r"\A(?=(?s:.*█ +\d+% .*reader){2})(?s:.*)" + both_ends)


def test_a_stream_whose_output_is_blocked(host):
    host.app("cat", "--listen", URI, stdout=subprocess.PIPE).says("listening at")
    with open("/dev/zero", "rb") as zeroes:
        host.app("cat", "--connect", URI, stdin=zeroes)
    settles_on(host, "reader peer_reader")
    text = host.terminal(columns=140).shows("own reader.*(?s:.*)read the stream")
    assert re.search(r"1.05MB/1.05MB", text), text
    assert re.search(r"0B/1.05MB +0B", text), text


@pytest.mark.parametrize("receiving, sending, expected", [
    pytest.param(WIDE_WINDOW, ("--txpkts", "4K", "-o", "send_queue=4"),
                 f"{KEEPS_UP} send_queue", id="tiny-send-queue"),
    # Each message takes the whole pool, so the next cannot be made until it has left.
    pytest.param(WIDE_WINDOW, ("--txpkts", "64K", "-o", "send_memory=64K"),
                 f"{KEEPS_UP} send_pool", id="empty-send-pool"),
    pytest.param((), ("--txpkts", "4K", "--rate", 20000, "-o", "send_memory=64K"),
                 "none none", id="send-pool-that-suffices", marks=pytest.mark.full),
    pytest.param((), ("--txpkts", 256, "--burst", 512, "-o", "bounce_memory=64K"),
                 r"\w+ bounce_pool", id="empty-bounce-pool"),
    pytest.param(("--hold", 100000, "-o", "memory=1M"), ("--txpkts", "4K"),
                 "receive_pool peer_buffers", id="empty-receive-pool"),
    pytest.param(("--hold", 100000, "-o", "unpack_buffers=64"), (),
                 "receive_pool peer_buffers", id="empty-unpack-pool", marks=pytest.mark.full),
    # Two frames fill this window even while its reader keeps up.
    pytest.param(("-o", "window_max=2"), ("--txpkts", "4K"),
                 f"({KEEPS_UP}|reader) peer_window", id="tiny-window", marks=pytest.mark.full),
    pytest.param((), ("--rate", 200), "none none", id="healthy"),
])
def test_a_cause_shows_at_both_ends(host, receiving, sending, expected):
    host.receiver(*receiving)
    host.sender(*sending)
    settles_on(host, expected)


@pytest.mark.full
def test_a_receiver_that_shares_its_cpu(host):
    first, second = sorted(os.sched_getaffinity(0))[:2]
    host.receiver("-o", "idle=poll", eal=("--lcores", f"0@{first}"))
    host.sender("--txpkts", "4K", eal=("--lcores", f"0@{second}"))
    host.lab.start("taskset", "-c", first, "sh", "-c", "while :; do :; done")
    settles_on(host, r"\w+ peer_cpu")


def test_an_lcore_that_is_blocked_in_a_write(host):
    pipe = host.lab.folder / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)):
        host.testpmd("--listen", URI, "-o", "keepalive_timeout=off",
                     eal=("--vdev", f"net_pcap0,tx_pcap={pipe}")).says("listening at")
        host.sender()
        settles_on(host, "unpolled peer_unpolled")


def test_an_idle_channel_is_not_blamed_for_past_stalls(host):
    host.receiver("--rate", 2000)
    host.shell_sender(500, "--txpkts", "4K")
    settles_on(host, "idle idle")
    assert host.ask(1, "/weir/chan/stats,1")[0]["tx_stall_credit_ns"] > 0
    reports(host, r"No bottleneck\.")


def test_a_frozen_process_is_named_and_read_again_when_it_thaws(host):
    receiver = host.receiver("-o", "keepalive_timeout=off")
    sender = host.sender("--rate", 1000)
    terminal = host.terminal()
    terminal.shows("2 channels")
    receiver.freeze()
    top = host.app("top", "--once", "--interval", "200ms")
    for text in (terminal.shows(r"(?s)does not answer.*peer's credit"), top.exits(0).out):
        assert f"PID {receiver.pid} does not answer" in text
        assert f"of the time: weir-testpmd PID {sender.pid}" in text
    receiver.send(signal.SIGCONT)
    terminal.shows("2 channels.*\n\nNo bottleneck")
    receiver.send(signal.SIGKILL).exits(-signal.SIGKILL)
    terminal.shows("1 process,|0 processes,")


def test_an_eleventh_client_is_told_why(host):
    host.receiver()
    with ExitStack() as stack:
        for _ in range(10):
            client = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            client.connect(str(host.runtime / "dpdk/rte/dpdk_telemetry.v2"))
            client.settimeout(TIMEOUT)
            assert client.recv(1024)
        assert "only 10 telemetry clients" in host.top(status=1).out


@pytest.mark.full
def test_a_dpdk_program_without_weir_is_passed_over(host):
    host.lab.start(*host.wrapper, "dpdk-testpmd", "--no-huge", "--no-shconf", "--no-pci", "-m", 64,
                   "--", "--total-num-mbufs", 1025, "--stats-period", 1)
    until((host.runtime / "dpdk/rte/dpdk_telemetry.v2").exists, "its socket")
    receiver = host.receiver()
    assert [(each["pid"], each["instance"]) for each in host.top_json()] == [(receiver.pid, 1)]
    assert "does not use Weir" in host.top("-i", 0, status=1).err
