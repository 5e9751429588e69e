# SPDX-License-Identifier: BSD-3-Clause
"""The apps between two guests, and between a guest and a host that has no RDMA."""

import itertools
import re
import time

import pytest

import pcap
from lab import until
from machine import RXE, SIW

PACKETS = 5000
# Filling large pools is most of a program's start under emulation.
SMALL = ("-o", "memory=4M,send_memory=4M,bounce_memory=1M,unpack_buffers=1024,max_channels=8,"
               "max_message=1M,heap=96M")
# A lost rdma_cm packet is sent again only after about 4 s.
PATIENT = ("-o", "connect_timeout=40s,keepalive_timeout=20s")
RXONLY = ("--forward-mode", "rxonly")
TXONLY = ("--forward-mode", "txonly")
# Interface MTUs, by the RDMA MTU that they give.
INTERFACE_MTU = {1024: 1500, 4096: 4200}
KEEPALIVE_S = 4
# For an emulated program, sharing one CPU with two others, to get its message out.
REPORT_S = 2

ports = itertools.count(7000)


@pytest.fixture(scope="module")
def capture(site):
    return pcap.write(site.folder / "in.pcap", pcap.mixed(PACKETS))


def uri_of(lab, scheme="verbs", link=RXE):
    return f"{scheme}://{link.address(lab.host)}:{next(ports)}"


def forward(capture, source, sink, uri):
    receiver = sink.testpmd("--listen", uri, "--once", *SMALL, *PATIENT,
                            vdev="net_pcap0,tx_pcap=out.pcap").says("listening at")
    sender = source.testpmd("--connect", uri, "--exit-idle", "1s", *SMALL, *PATIENT,
                            vdev=f"net_pcap0,rx_pcap={capture}")
    sent, received = sender.exits(0).counts(), receiver.exits(0).counts()
    assert sent["tx_messages"] == received["rx_messages"] == PACKETS
    assert sent["lost"] == received["lost"] == 0
    pcap.assert_same(capture, sink.folder / "out.pcap")
    return sender


def rxe_packets(guest):
    return guest.counter("infiniband/rxe0/ports/1/hw_counters/rcvd_pkts")


def forward_on_rxe(capture, source, sink, scheme):
    before = rxe_packets(sink)
    sender = forward(capture, source, sink, uri_of(sink, scheme))
    payload = sum(map(len, pcap.read(capture)))
    assert rxe_packets(sink) - before >= payload / 1024
    return sender


def test_a_capture_crosses_rxe(guests, capture):
    forward_on_rxe(capture, *guests, "verbs")


def test_a_capture_crosses_siw(guests, capture):
    source, sink = guests
    received = f"net/{SIW.interface}/statistics/rx_bytes"
    before = sink.counter(received)
    forward(capture, source, sink, uri_of(sink, link=SIW))
    assert sink.counter(received) - before >= sum(map(len, pcap.read(capture)))


def test_a_capture_crosses_rxe_that_loses_packets(guests, capture):
    for guest in guests:
        guest.lose("1%")
    forward_on_rxe(capture, *guests, "verbs")
    assert guests[0].lost() > 0


def test_rdma_picks_verbs_between_guests(guests, capture):
    forward_on_rxe(capture, *guests, "rdma").says("connected by verbs")


@pytest.fixture(params=["guest connects", "host connects"])
def guest_and_host(request, guests, host):
    """The end that connects, and the one that listens."""
    return (guests[0], host) if request.param == "guest connects" else (host, guests[0])


def test_rdma_picks_tcp_where_one_end_has_no_rdma(guest_and_host, capture):
    source, sink = guest_and_host
    forward(capture, source, sink, uri_of(sink, "rdma")).says("connected by tcp")


def test_the_fallback_can_be_forbidden(guest_and_host):
    connector, listener = guest_and_host
    uri = uri_of(listener, "rdma")
    server = listener.testpmd("--listen", uri, *RXONLY, *SMALL).says("listening at")
    client = connector.testpmd("--connect", uri, *RXONLY, *SMALL,
                               "-o", "fallback=off,connect_timeout=3s")
    assert "RDMA" in client.exits(1).err
    assert "connected" not in client.err + server.err


def set_rdma_mtu(guest, mtu, path=None):
    guest.set_mtu(INTERFACE_MTU[mtu], path or INTERFACE_MTU[mtu])
    assert re.search(r"active_mtu:\s+(\d+)", guest.shell("ibv_devinfo -d rxe0"))[1] == str(mtu)


def serve(guest, link=RXE):
    uri = uri_of(guest, link=link)
    guest.perf("--listen", uri, *SMALL, *PATIENT).says("listening at")
    return uri


def send(guest, uri, size, *flags):
    return guest.perf("--connect", uri, "--json", "--verify", "--size", size, "--count", 20,
                      *flags, *SMALL, *PATIENT)


@pytest.mark.parametrize("link", [RXE, pytest.param(SIW, marks=pytest.mark.full)],
                         ids=["rxe", "siw"])
def test_every_byte_of_writes_and_reads_crosses(guests, link):
    connector, listener = guests
    uri = serve(listener, link)
    size = 131_073  # Just over a segment.
    for op in ("write", "read"):
        result = send(connector, uri, size, "--op", op).result()
        assert (result["op"], result["bytes"]) == (op, 20 * size)


@pytest.mark.parametrize("connector_mtu, listener_mtu",
                         [(4096, 1024), pytest.param(1024, 4096, marks=pytest.mark.full)])
def test_ends_with_different_mtus(guests, connector_mtu, listener_mtu):
    connector, listener = guests
    set_rdma_mtu(connector, connector_mtu)
    set_rdma_mtu(listener, listener_mtu)
    uri = serve(listener)
    for size in (1024, 1025, 65536):
        result = send(connector, uri, size).result()
        assert (result["messages"], result["bytes"]) == (20, 20 * size)


def test_a_path_that_drops_long_packets_is_blamed_on_its_mtu(guests):
    connector, listener = guests
    for guest in guests:
        set_rdma_mtu(guest, 4096, path=1500)
    uri = serve(listener)
    assert "MTU" in send(connector, uri, 65536).exits(1).err


@pytest.mark.full
def test_a_killed_guest_is_a_lost_peer(guests):
    survivor, victim = guests
    options = (*SMALL, "-o", f"keepalive_timeout={KEEPALIVE_S}s,connect_timeout=40s")
    cases = [(uri_of(victim, link=link), mode)
             for link, mode in [(RXE, RXONLY), (RXE, TXONLY), (SIW, RXONLY)]]
    for server in [victim.testpmd("--listen", uri, *RXONLY, *options) for uri, _ in cases]:
        server.says("listening at")
    clients = [survivor.testpmd("--connect", uri, *mode, *options) for uri, mode in cases]
    for client in clients:
        client.says("connected")
    # A peer that lives is not taken for lost.
    time.sleep(KEEPALIVE_S + 1)
    assert all(client.running for client in clients)

    victim.guest.kill()
    until(lambda: all(re.search("the peer is (gone|lost)", client.err)
                      for client in clients), "the peer to be missed", KEEPALIVE_S + REPORT_S)
    for client in clients:
        client.exits(1)


def test_a_listener_that_cannot_lock_its_rings_takes_the_stream_by_tcp(guests):
    source, sink = guests
    uri = uri_of(sink, "rdma")
    limited = ("prlimit", f"--memlock={16 << 20}", "setpriv", "--bounding-set=-ipc_lock")
    listener = sink.app("cat", "--listen", uri, "-o", "rx_ring=32M", *PATIENT, wrapper=limited)
    listener.says("listening at")
    source.app("cat", "--connect", uri, *PATIENT).exits(0).says("connected by tcp, since .*no room")
    listener.exits(0).says("memlock limit.*rx_ring")
