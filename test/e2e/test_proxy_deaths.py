# SPDX-License-Identifier: BSD-3-Clause
"""Killed clients leave weir-proxyd as it was, and its own end reaches every client."""

import mmap
import random
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest

from lab import TIMEOUT, meminfo, until
from proxylab import FOREVER, HOLDINGS, LIGHT, URI, Daemon
from test_tcp import Network

KILLS = 100
AT_ONCE = 4
CHANNELS = 4
# What malloc keeps of the clients that were there at once: up to half of this, however many die.
RESIDENT_MARGIN_KIB = 3500
RESERVED_MARGIN_KIB = 8000
KEEPALIVE_S = 5
MAP_HUGETLB = 0x40000

WORK = {
    "short messages": ("--size", 64),
    "long messages": ("--size", "300K"),
    "stream": ("--stream", "--size", "64K"),
    "writes": ("--op", "write", "--size", "300K"),
    "reads": ("--op", "read", "--size", "300K"),
}


class Death(NamedTuple):
    """Comes at a system call if one is named, or else a delay after the traffic has begun."""

    role: str
    work: str
    call: str
    nth: int
    delay: float


def plan_deaths(seed):
    draw = random.Random(seed)
    roles = (["connector"] * 6 + ["listener"] * 3 + ["unanswered"]) * (KILLS // 10)
    draw.shuffle(roles)
    # strace counts by thread. A control thread makes at least two calls for each channel.
    return [Death(role, draw.choice(list(WORK)),
                  "" if role == "unanswered" else draw.choice(["", "", "", "sendmsg", "recvmsg"]),
                  draw.randint(2, 2 * CHANNELS), draw.uniform(0, 0.02)) for role in roles]


class Scene:
    """A daemon, and the far ends, which use its driver directly."""

    def __init__(self, lab, dev, options):
        self.lab = lab
        self.dev = dev
        self.starting = threading.Lock()
        self.enter, self.user = (), {}
        if dev == "tcp":
            network = Network(lab)
            self.enter, self.user = network.enter, network.user
        self.daemon = Daemon(lab, "-o", options, dev=dev, wrapper=self.enter, **self.user)
        self.servers = [self.perf("--listen", self.uri(dev, place), "-o", "memory=16M", *flags)
                        for place, flags in enumerate([(), ("--stream",)])]
        for server in self.servers:
            server.says("listening at")

    def uri(self, scheme, place):
        return f"{scheme}://" + (f"127.0.0.1:{7000 + place}" if self.dev == "tcp" else str(place))

    def perf(self, *args, wrapper=()):
        with self.starting:
            return self.lab.perf(*LIGHT, "-o", "connect_timeout=60s", *args,
                                 wrapper=(*self.enter, *wrapper), **self.user)

    def kill(self, death, place):
        """The place is an address that nothing else uses."""
        work = (*WORK[death.work], "--channels", CHANNELS, *FOREVER)
        stream = death.work == "stream"
        tracer = ("strace", "-Dfqq", "-o", "/dev/null", "-e", f"trace={death.call}", "-e",
                  f"inject={death.call}:signal=KILL:when={death.nth}") if death.call else ()
        if death.role == "listener":
            victim = self.perf("--listen", self.uri("proxy", place), *["--stream"][:stream],
                               wrapper=tracer)
            peer = self.perf("--connect", self.uri(self.dev, place), *work)
        else:
            target = int(stream) if death.role == "connector" else place
            victim = self.perf("--connect", self.uri("proxy", target), *work, wrapper=tracer)
        if not death.call:
            until(lambda: self.is_under_way(victim, death), death)
            time.sleep(death.delay)
            assert self.daemon.client(victim)["qps"] == CHANNELS or death.role == "unanswered"
            victim.send(signal.SIGKILL)
        victim.exits(-signal.SIGKILL)
        if death.role == "listener":
            # One that has not connected yet would wait for another listener.
            if death.call:
                peer.send(signal.SIGKILL).popen.wait(TIMEOUT)
            else:
                peer.exits(1).says("without a clean close")

    def is_under_way(self, victim, death):
        assert victim.running, victim
        held = self.daemon.client(victim)
        if death.role == "unanswered" or not held:
            return held.get("qps")
        if death.role == "listener" and death.work != "reads":
            return "started" in victim.err
        if death.role == "listener":
            return held["exports"] == CHANNELS
        return held["tx_bytes"] + held["read_bytes"] > 64 << 10

    def footprint(self, bystander):
        """All but the bystander's staging, which may grow at any time."""
        def measure():
            own = self.daemon.client(bystander)
            held = self.daemon.holdings()
            staging = own["staging_bytes"]
            footprint = {**held, "memory_bytes": held["memory_bytes"] - staging,
                         "staging_bytes": held["staging_bytes"] - staging,
                         "mappings": held["mappings"] - own["mappings"],
                         "shared_bytes": self.daemon.shared_bytes() - staging,
                         "descriptors": self.daemon.descriptors()}
            return self.daemon.client(bystander)["staging_bytes"] == staging and footprint

        return until(measure, "the bystander's staging to stand still")


def settles_at(expected, measure):
    try:
        until(lambda: measure() == expected, "the baseline")
    except AssertionError:
        assert measure() == expected


@pytest.mark.parametrize("dev, options, seed", [
    ("shm", "", 1),
    pytest.param("shm", "eager_completion=on,staging_scope=private", 2, marks=pytest.mark.full),
    pytest.param("shm", "pollers=2,staging=256K", 3, marks=pytest.mark.full),
    pytest.param("tcp", "eager_completion=on", 4, marks=pytest.mark.full),
])
def test_killed_clients_leave_nothing_and_spare_a_bystander(lab, dev, options, seed):
    scene = Scene(lab, dev, options)
    daemon = scene.daemon
    bystander = scene.perf("--connect", scene.uri("proxy", 0), "--test", "lat", "--size", 20_000,
                           "--verify", "--json", *FOREVER)
    until(lambda: daemon.client(bystander).get("rx_bytes", 0) > 1 << 20, "the bystander")
    before = scene.footprint(bystander)
    resident, reserved = daemon.kib("RssAnon"), daemon.kib("VmData")

    def kill_and_see_traffic(death, place):
        scene.kill(death, place)
        so_far = daemon.client(bystander)["rx_bytes"]
        until(lambda: daemon.client(bystander)["rx_bytes"] > so_far + 20_000, "the bystander")

    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(kill_and_see_traffic, plan_deaths(seed), range(2, 2 + KILLS)))

    settles_at(before, lambda: scene.footprint(bystander))
    info = daemon.ask("info")
    assert (info["admitted"], info["refused"], info["dropped"]) == (1 + KILLS, 0, 0)
    assert daemon.kib("RssAnon") - resident <= RESIDENT_MARGIN_KIB
    assert daemon.kib("VmData") - reserved <= RESERVED_MARGIN_KIB
    messages = bystander.send(signal.SIGINT).result()["messages"]
    scene.servers[0].says(f"client 1: .* messages {messages}, errors 0")
    settles_at(dict.fromkeys(("clients", *HOLDINGS), 0), daemon.holdings)
    daemon.stop()


def start_clients(lab, daemon, *args):
    """Both ends of busy and idle channels and streams, and those that wait for a peer."""
    def perf(*words):
        return lab.perf(*words, *LIGHT, *args)

    def cat(*words):
        return lab.app("cat", *words, *args, stdin=subprocess.PIPE, bufsize=0)

    ping = ("--test", "lat", *FOREVER)
    server, stream_server = perf("--listen", URI), perf("--listen", f"{URI}-stream", "--stream")
    reader, writer = cat("--listen", f"{URI}-cat"), cat("--connect", f"{URI}-cat")
    listeners = [perf("--listen", f"{URI}-idle"), cat("--listen", f"{URI}-idle-cat")]
    unanswered = perf("--connect", f"{URI}-absent", "-o", "connect_timeout=3600s")
    connectors = [perf("--connect", URI, *ping), perf("--connect", URI, "--op", "write", *ping),
                  perf("--connect", f"{URI}-stream", "--stream", *ping)]
    writer.popen.stdin.write(b"so far")
    reader.says("so far")
    server.says("client 1 started").says("client 2 started")
    stream_server.says("started")
    for listener in listeners:
        listener.says("listening at")
    until(lambda: daemon.client(unanswered).get("qps"), "a connector to wait")
    return [server, stream_server, reader, writer, *listeners, unanswered, *connectors]


def assert_all_fail(clients, reason, timeout):
    until(lambda: not any(client.running for client in clients), "every client to end", timeout)
    assert [str(client) for client in clients if reason not in client.exits(1).err] == []


def assert_serves(lab):
    """At an address that a client had before."""
    lab.perf("--listen", URI, *LIGHT)
    assert lab.perf("--connect", URI, "--count", 10, "--verify", "--json",
                    *LIGHT).result()["messages"] == 10


@pytest.mark.parametrize("number, status, reason", [
    pytest.param(signal.SIGKILL, -signal.SIGKILL, "weir-proxyd has died", id="killed"),
    pytest.param(signal.SIGTERM, 0, "weir-proxyd was stopped", id="stopped",
                 marks=pytest.mark.full)])
def test_every_client_hears_of_the_daemons_end_and_a_new_one_serves(lab, number, status, reason):
    daemon = Daemon(lab)
    clients = start_clients(lab, daemon)
    daemon.process.send(number)
    assert_all_fail(clients, reason, KEEPALIVE_S)
    daemon.process.exits(status)
    assert ("proxyd.proxy" in lab.sockets()) == (number == signal.SIGKILL)
    Daemon(lab)
    assert_serves(lab)


@pytest.mark.parametrize("dev", ["proxy,timeout=2s", pytest.param("proxy", marks=pytest.mark.full)])
def test_clients_give_up_on_a_frozen_daemon_which_then_recovers(lab, dev):
    """A channel that reached its keepalive timeout first would blame its peer."""
    daemon = Daemon(lab)
    empty = daemon.holdings(), daemon.shared_bytes()
    clients = start_clients(lab, daemon, "--dev", dev)
    daemon.process.freeze()
    assert_all_fail(clients, "weir-proxyd stood still", TIMEOUT)
    daemon.process.send(signal.SIGCONT)
    settles_at(empty, lambda: (daemon.holdings(), daemon.shared_bytes()))
    assert_serves(lab)


@pytest.mark.full
def test_a_newcomer_gives_up_on_a_frozen_daemon(lab):
    Daemon(lab).process.freeze()
    lab.perf("--connect", URI, *LIGHT).exits(1).says("weir-proxyd did not answer")


def punch_regions(process):
    regions = [link for link in Path(f"/proc/{process.pid}/fd").iterdir()
               if "weir-region" in str(link.readlink())]
    assert regions
    for link in regions:
        subprocess.run(["fallocate", "--punch-hole", "--length", str(link.stat().st_size), link],
                       check=True, timeout=TIMEOUT)


@pytest.mark.root
def test_a_hole_that_no_hugepage_can_fill_ends_that_client_alone(hugepage_kib, lab):
    daemon = Daemon(lab)
    owner = lab.perf("--listen", URI, *LIGHT).says("listening at")
    lab.perf("--connect", URI.replace("proxy", "shm"), "--op", "write", "--size", "4M", *FOREVER,
             *LIGHT)
    owner.says("started")
    until(lambda: daemon.client(owner)["exports"], "the export")
    daemon.process.freeze()
    punch_regions(owner)
    # It reads what is written there, and would fall into its own hole.
    owner.freeze()
    spare = meminfo("HugePages_Free") - meminfo("HugePages_Rsvd")
    with mmap.mmap(-1, spare * hugepage_kib << 10, mmap.MAP_PRIVATE | MAP_HUGETLB):
        daemon.process.send(signal.SIGCONT)
        daemon.process.says("an export with a hole in it")
    owner.send(signal.SIGCONT)
    owner.exits(1).says("an export with a hole in it")
    assert daemon.ask("info")["dropped"] == 1
    assert_serves(lab)
