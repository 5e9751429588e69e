# SPDX-License-Identifier: BSD-3-Clause
"""The tcp driver between processes, in a network namespace that has only loopback."""

import os
import signal

import pytest

from lab import NOBODY, status_field

V4 = "tcp://127.0.0.1:7471"
V6 = "tcp://[::1]:7471"
FOREVER = ("--seconds", 3600)
BRIEF = ("--count", 10, "-o", "connect_timeout=300ms")


class Network:
    """Its programs have no capability, and do not run as the host's root."""

    def __init__(self, lab):
        self.lab = lab
        self.user = {}
        if os.geteuid() == 0:
            lab.hand_to_nobody()
            self.user = NOBODY
        holder = lab.start("unshare", "-Urn", "sh", "-c", "echo ready; exec sleep 3600",
                           **self.user).says("ready")
        self.enter = ("nsenter", "-t", holder.pid, "-U", "-n", "--preserve-credentials")
        self.ip("link set lo up")

    def ip(self, words):
        self.lab.start(*self.enter, "sh", "-c", f"PATH=$PATH:/sbin; ip {words}",
                       **self.user).exits(0)

    def perf(self, *args):
        powerless = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
        return self.lab.perf(*args, wrapper=(*self.enter, *powerless), **self.user)

    def server(self, uri, *args):
        return self.perf("--listen", uri, *args).says("listening at")

    def client(self, uri, *args):
        return self.perf("--connect", uri, "--json", *args)


@pytest.fixture
def net(lab):
    return Network(lab)


@pytest.mark.parametrize("uri, count, work", [
    (V4, 200_000, ("--test", "rate", "--size", 64)),
    (V4, 20_000, ("--test", "rate", "--size", 3000, "--channels", 50)),
    (V4, 200, ("--test", "lat", "--size", 20_000)),
    (V4, 30, ("--test", "bw", "--size", "4M")),
    (V6, 100, ("--test", "bw", "--size", "1M")),
    (V4, 20, ("--test", "bw", "--op", "write")),
    (V4, 20, ("--test", "bw", "--op", "read")),
])
def test_every_byte_arrives_with_no_privilege(net, uri, count, work):
    server = net.server(uri, "--once")
    assert int(status_field(server.pid, "CapEff"), 16) == 0
    assert net.client(uri, *work, "--count", count, "--verify").result()["messages"] == count
    noun = work[-1] if "--op" in work else "message"
    server.exits(0).says(f"{noun}s {count}, errors 0")


def test_a_killed_client_does_not_harm_another(net):
    server = net.server(V4)
    bystander = net.client(V4, *FOREVER, "--verify")
    server.says("client 1 started")
    victim = net.client(V4, *FOREVER, "--test", "bw")
    server.says("client 2 started")
    victim.send(signal.SIGKILL)
    server.says("client 2 failed: .*the peer is gone")
    messages = bystander.send(signal.SIGINT).result()["messages"]
    server.says(f"client 1: .* messages {messages}, errors 0")


def test_a_killed_server_is_reported_and_its_port_is_free_at_once(net):
    server = net.server(V4)
    client = net.client(V4, *FOREVER, "-o", "keepalive_timeout=off")
    server.says("started").send(signal.SIGKILL).exits(-signal.SIGKILL)
    client.exits(1).says("the peer is gone")
    net.server(V4)
    assert net.client(V4, "--count", 10).result()["messages"] == 10


@pytest.mark.parametrize("host", ["10.9.0.1", "[fd09::1]"])
def test_no_route_says_what_to_do(net, host):
    net.client(f"tcp://{host}:7471", "--count", 10).exits(1).says("no route.*ip route")


def test_an_unreachable_host_says_what_to_do(net):
    net.ip("route add unreachable 10.9.0.0/24")
    net.client("tcp://10.9.0.1:7471", "--count", 10).exits(1).says("that the host is up")


@pytest.mark.parametrize("bound, reached, others", [
    ("127.0.0.1", "127.0.0.1", ["127.0.0.2", "[::1]"]),
    ("0.0.0.0", "127.0.0.2", ["[::1]"]),
    ("[::]", "[::1]", ["127.0.0.1"]),
])
def test_a_listener_binds_only_the_address_given(net, bound, reached, others):
    net.server(f"tcp://{bound}:7471")
    for other in others:
        net.client(f"tcp://{other}:7471", *BRIEF).exits(1).says("nobody listens")
    assert net.client(f"tcp://{reached}:7471", "--count", 10).result()["messages"] == 10


@pytest.mark.parametrize("uri, remedy", [
    (V4, "another port"),
    ("tcp://10.9.0.1:7471", "one of this host's addresses"),
    ("tcp://127.0.0.1:80", "above 1023"),
])
def test_an_address_that_cannot_be_bound_says_what_to_do(net, uri, remedy):
    net.server(V4)
    net.perf("--listen", uri).exits(1).says(remedy)
