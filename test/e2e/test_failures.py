# SPDX-License-Identifier: BSD-3-Clause
"""Absent, dead and frozen peers end in a clear error, for their own channels alone."""

import os
import signal
import time

import pytest

from lab import NAME, URI, ring_page_sizes, until

FOREVER = ("--seconds", 3600)
IMPATIENT = ("-o", "keepalive_timeout=2s")
RXONLY = ("--forward-mode", "rxonly")
DIED = "the peer is gone"
SILENT = "silent for keepalive_timeout"
APPS = [("perf", ()), ("testpmd", RXONLY)]


@pytest.mark.parametrize("app, args", APPS)
def test_no_listener(lab, app, args):
    client = lab.app(app, "--connect", URI, "-o", "connect_timeout=500ms", *args).exits(1)
    client.says(f"nobody listens at {URI}")


def test_a_client_may_start_before_its_server(lab):
    client = lab.perf_client("--count", 10, "-o", "connect_timeout=60s")
    time.sleep(0.7)
    lab.perf_server("--once").exits(0)
    assert client.result()["messages"] == 10


def test_a_signal_ends_the_wait_for_a_listener(lab):
    client = lab.testpmd_client(*RXONLY, "-o", "connect_timeout=3600s", "--stats-period", "10ms")
    client.says("stats:").send(signal.SIGINT).exits(0)


@pytest.mark.parametrize("app, args", APPS)
def test_a_name_in_use(lab, app, args):
    lab.perf_server()
    lab.app(app, "--listen", URI, *args).exits(1).says(f"{NAME}.*(in use|already)")
    assert lab.perf_client("--count", 10).result()["messages"] == 10


def test_a_killed_listeners_name_can_be_used_again(lab):
    lab.perf_server().send(signal.SIGKILL).exits(-signal.SIGKILL)
    assert lab.sockets() == [f"{NAME}.sock"]
    lab.perf_client("-o", "connect_timeout=100ms").exits(1)
    lab.perf_server()
    assert lab.perf_client("--count", 10).result()["messages"] == 10


@pytest.mark.parametrize("test", ["bw", pytest.param("lat", marks=pytest.mark.full)])
@pytest.mark.parametrize("number, reason", [(signal.SIGKILL, DIED), (signal.SIGSTOP, SILENT)])
def test_a_lost_client_does_not_harm_another(lab, test, number, reason):
    server = lab.perf_server(*IMPATIENT)
    bystander = lab.perf_client(*FOREVER, "--verify")
    server.says("client 1 started")
    victim = lab.perf_client(*FOREVER, *IMPATIENT, "--test", test, "--channels", 3)
    server.says("client 2 started")
    victim.send(number)
    server.says(f"client 2 failed: .*({reason})")
    messages = bystander.send(signal.SIGINT).result()["messages"]
    server.says(f"client 1: .* messages {messages}, errors 0")
    victim.send(signal.SIGCONT).exits(1 if number == signal.SIGSTOP else -number)
    server.send(signal.SIGTERM).exits(0)


@pytest.mark.parametrize("number, reason", [(signal.SIGKILL, DIED), (signal.SIGSTOP, SILENT)])
def test_a_lost_server(lab, number, reason):
    server = lab.perf_server(*IMPATIENT)
    client = lab.perf_client(*FOREVER, *IMPATIENT)
    server.says("started").send(number)
    assert client.exits(1).says(reason).out == ""


@pytest.mark.parametrize("number, reason", [(signal.SIGKILL, DIED), (signal.SIGSTOP, SILENT)])
def test_testpmd_fails_when_its_peer_is_lost(lab, number, reason):
    receiver = lab.testpmd_server("--once", *RXONLY, *IMPATIENT)
    sender = lab.testpmd_client("--forward-mode", "txonly", *IMPATIENT).says("connected")
    receiver.says("connected").send(number)
    sender.exits(1).says(reason)


def test_a_second_signal_ends_a_close_that_cannot_finish(lab):
    server = lab.perf_server()
    client = lab.perf_client(*FOREVER, "-o", "keepalive_timeout=off")
    server.says("started").freeze()
    until(lambda: not client.send(signal.SIGINT).running, "the client to give way")
    client.exits(-signal.SIGINT)


def test_killed_clients_leak_nothing(lab):
    # Each dies in the middle of a message, and the server has room for very few of those.
    server = lab.perf_server("-o", "memory=12M,max_message=4M")

    def holdings():
        return len(os.listdir(f"/proc/{server.pid}/fd")), len(ring_page_sizes(server.pid))

    before = holdings()
    for number in range(1, 7):
        victim = lab.perf_client(*FOREVER, "--size", "4M")
        server.says(f"client {number} started")
        time.sleep(0.05)
        victim.send(signal.SIGKILL)
        server.says(f"client {number} failed")
    until(lambda: holdings() == before, "descriptors and rings to be released")
    assert lab.perf_client("--size", "4M", "--count", 10, "--verify").result()["messages"] == 10
