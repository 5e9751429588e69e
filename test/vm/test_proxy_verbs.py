# SPDX-License-Identifier: BSD-3-Clause
"""weir-proxyd on both devices, for clients that cannot open them."""

import contextlib
import json
import signal
import tempfile
from pathlib import Path

import pytest

import image
from conftest import BOOT_TIMEOUT, GuestLab
from guest import Guest
from lab import BUILD, NOBODY, until
from machine import LINKS, RXE, SIW, Machine
from test_rsocket import (KIB, LONG_TIMEOUT, MIB, OPTIONS, SPOILED, STOCK_CREDITS, Case,
                          passed_tests, ports, start_pair)

UID = NOBODY["user"]
CLIENTS = (BUILD / "test" / "rsocket", BUILD / "bin" / "weir-perf")
AS_CLIENT = ("setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups", "env", "-C", "/",
             "WEIR_RUN_DIR=/run/weir", "RUNTIME_DIRECTORY=/run/client", "WEIR_CONFIG=/dev/null")


class ProxyLab(GuestLab):
    """Runs Weir's clients as a user with no way to the devices, and all else as root."""

    def start(self, program, *args):
        if program in CLIENTS:
            return super().start(*AS_CLIENT, f"/run/client/{program.name}", *args)
        return super().start(program, *args)

    def daemon(self, link, options=""):
        return self.app("proxyd", "--dev", f"verbs,device={link.kind}0",
                        "-o", f"allow_user={UID},idle=sleep,{options}",
                        wrapper=("env", "WEIR_RUN_DIR=/run/weir")).says("serving")

    def resources(self, *words):
        return json.loads(self.start("rdma", "-j", "resource", "show", *words).exits(0).out)


@pytest.fixture(scope="module")
def guest():
    with (tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as folder,
          Guest(Machine(shares=(Path(folder),))) as guest):
        guest.wait_for_boot(BOOT_TIMEOUT)
        with contextlib.closing(GuestLab(Path(folder), guest)) as lab:
            lab.start(image.HERE / "hide-drivers").exits(0)
            # The build may be out of another user's reach.
            lab.start("sh", "-ec", f"""
                chmod 700 /dev/infiniband
                install -d /run/weir
                install -d -o {UID} /run/client
                install "$@" /run/client""", "sh", *CLIENTS).exits(0)
        yield guest


@pytest.fixture
def lab(guest):
    with contextlib.closing(ProxyLab(Path(tempfile.mkdtemp(dir=guest.machine.shares[0])),
                                     guest)) as lab:
        yield lab


@pytest.fixture(params=["folder", "nodes"])
def closed_off(lab, request):
    """rdma-core lists no device behind a closed folder, but does list one that it cannot open."""
    if request.param == "nodes":
        lab.start("sh", "-ec", "cd /dev/infiniband; chmod 600 uverbs*; chmod 666 rdma_cm; "
                  "chmod 755 .").exits(0)
    yield ["uverbs0", "uverbs1"] + ["rdma_cm"] * (request.param == "folder")
    lab.start("chmod", "700", "/dev/infiniband").exits(0)


def test_a_client_cannot_open_a_device_itself(lab, closed_off):
    for node in closed_off:
        lab.start(*AS_CLIENT, "head", "-c0", f"/dev/infiniband/{node}").exits(1).says("denied")
    direct = lab.start(CLIENTS[0], "rstream", *Case(RXE, False).weir_args(next(ports)),
                       "-o", OPTIONS)
    assert "give this user access to /dev/infiniband" in direct.exits(1).err


# Rounds, count and size.
BURSTS_PAST_THE_RINGS = (2, 200, 3 * KIB + 1)
TURNS = (3 * STOCK_CREDITS, 1, 61)
LONG_TRANSFERS = (2, 2, MIB + 4099)


@pytest.mark.parametrize("shape", [
    pytest.param(BURSTS_PAST_THE_RINGS, id="bursts"),
    pytest.param(TURNS, id="turns", marks=pytest.mark.full),
    pytest.param(LONG_TRANSFERS, id="long", marks=pytest.mark.full)])
@pytest.mark.parametrize("eager", ["off", pytest.param("on", marks=pytest.mark.full)])
@pytest.mark.parametrize("link", LINKS, ids=lambda link: link.kind)
def test_rstream_passes_in_both_roles(lab, link, eager, shape):
    rounds, count, size = shape
    daemon = lab.daemon(link, f"eager_completion={eager}")
    for weir_connects in (True, False):
        weir, stock = start_pair(lab, Case(link, weir_connects, "proxy"), "rstream", shape,
                                 options="idle=sleep")
        found = json.loads(weir.exits(0, LONG_TIMEOUT).out)
        assert passed_tests(stock) == ["custom"]
        assert found["rx_bytes"] == found["tx_bytes"] == 16 + rounds * count * size
        assert found["peer_is_weir"] == found["rnr"] == 0
    daemon.send(signal.SIGTERM).exits(0)


@pytest.mark.full
def test_rstream_notices_a_wrong_byte(lab):
    lab.daemon(RXE)
    weir, stock = start_pair(lab, Case(RXE, True, "proxy"), "rstream", (3, 1, 1000),
                             ["--spoil", SPOILED])
    stock.says(f"data verification failed byte {SPOILED}\n")
    weir.exits(1)


@pytest.mark.parametrize("link", [RXE, pytest.param(SIW, marks=pytest.mark.full)],
                         ids=["rxe", "siw"])
def test_each_client_has_its_own_domain_and_leaves_nothing_when_killed(lab, link):
    def start_both(*work):
        uri = f"proxy://{link.address(Machine.host)}:{next(ports)}"
        shared = ("-o", f"{OPTIONS},memory=2M,send_memory=1M,idle=sleep,keepalive_timeout=40s",
                  *{"--stream"}.intersection(work))
        return (lab.perf("--listen", uri, *shared),
                lab.perf("--connect", uri, "--test", "lat", "--size", "20K", "--channels", 2,
                         "--seconds", 3600, "--verify", *work, *shared))

    daemon = lab.daemon(link)
    before = lab.resources()
    (stream_server, stream_client), (server, writer) = pairs = [
        start_both("--stream"), start_both("--op", "write")]
    for listener, connector in pairs:
        until(lambda: "started" in listener.err or not connector.running, "the traffic")
        assert connector.running
    domains = [qp["pdn"] for qp in lab.resources("qp") if qp["type"] == "RC"]
    assert [domains.count(domain) for domain in set(domains)] == [2] * 4

    for victim in (stream_server, writer):
        victim.send(signal.SIGKILL).exits(-signal.SIGKILL)
    stream_client.exits(1)
    server.says("client 1 failed").send(signal.SIGKILL).exits(-signal.SIGKILL)
    until(lambda: lab.resources() == before, "the kernel's counts to fall back")
    daemon.send(signal.SIGTERM).exits(0)
