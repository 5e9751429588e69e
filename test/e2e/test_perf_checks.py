# SPDX-License-Identifier: BSD-3-Clause
"""weir-perf notices wrong messages. Its peer here is a weir-testpmd that replays a script."""

import json
import signal
import struct

import pytest

import pcap

MAGIC = int.from_bytes(b"weirprf1", "little")
REQUEST, READY, BUSY, FINISH, RESULT, CHECKED, NO_MEMORY = range(1, 8)
LAT, RATE = 0, 1
FIELDS = ("magic", "type", "client_id", "channels", "channel_index", "kind", "size", "verify",
          "copy", "op", "depth", "private", "messages", "errors", "rnr", "token")
LAYOUT = struct.Struct(f"<{len(FIELDS) - 1}Q32s")
PORT = "net_pcap0,rx_pcap=script.pcap,tx_pcap=heard.pcap"


def control(**fields):
    fields = {"magic": MAGIC, "token": b"", **fields}
    return LAYOUT.pack(*(fields.get(name, 0) for name in FIELDS))


def request(**fields):
    return control(**{"type": REQUEST, "channels": 1, "kind": RATE, "size": 64, **fields})


def data(sequence, size, flipped=None):
    step = (2 * sequence + 1) * 0x9E3779B97F4A7C15
    words = (struct.pack("<Q", (sequence + i * step) % 2**64) for i in range(size // 8 + 1))
    message = bytearray(b"".join(words)[:size])
    if flipped is not None:
        message[flipped] ^= 1
    return bytes(message)


def replay_to_server(lab, script, *args):
    pcap.write(lab.folder / "script.pcap", script)
    return lab.testpmd_client(*args, vdev=PORT)


def heard(lab):
    return [dict(zip(FIELDS, LAYOUT.unpack(frame)))
            for frame in pcap.read(lab.folder / "heard.pcap")]


@pytest.mark.parametrize("size, verify, messages, claimed, errors", [
    pytest.param(9001, 1, [(0,), (1,), (2,)], 3, 0, id="all well"),
    pytest.param(64, 0, [(0,), (2,), (1,)], 3, 2, id="out of order"),
    pytest.param(3, 0, [(0,), (1, 2)], 2, 1, id="short sequence number"),
    pytest.param(64, 0, [(0,), (1,)], 5, 3, id="missing"),
    pytest.param(9001, 1, [(0, 8), (1, 8500), (2, 9000), (3,)], 4, 3, id="payload"),
    pytest.param(9001, 0, [(0, 8), (1, 7)], 2, 1, id="payload without verify"),
])
def test_the_server_counts_errors(lab, size, verify, messages, claimed, errors):
    server = lab.perf_server("--once")
    script = [request(size=size, verify=verify),
              *(data(sequence, size, *flipped) for sequence, *flipped in messages),
              control(type=FINISH, messages=claimed)]
    client = replay_to_server(lab, script, "--stats-period", "20ms")
    client.says("rx_messages=2 ").send(signal.SIGINT).exits(0)
    server.exits(1 if errors else 0)
    ready, result = heard(lab)
    assert (ready["type"], result["type"]) == (READY, RESULT)
    assert (result["messages"], result["errors"]) == (len(messages), errors)


@pytest.mark.parametrize("echo, confirmed, errors, rnr, total", [
    (data(0, 64), 1, 0, 0, 0), (data(0, 64, 63), 1, 0, 0, 1), (data(0, 63), 1, 0, 0, 1),
    (data(0, 64), 0, 1, 0, 1), (data(0, 64), 1, 0, 5, 0)],
    ids=["all well", "wrong byte", "wrong length", "not confirmed", "rnr"])
def test_the_client_reports_both_ends_findings(lab, echo, confirmed, errors, rnr, total):
    script = [control(type=READY), echo,
              control(type=RESULT, messages=confirmed, errors=errors, rnr=rnr)]
    pcap.write(lab.folder / "script.pcap", script)
    lab.testpmd_server("--once", vdev=PORT)
    client = lab.perf_client("--test", "lat", "--count", 1, "--verify")
    result = json.loads(client.exits(1 if total or rnr else 0).out)
    assert (result["messages"], result["errors"], result["rnr"]) == (confirmed, total, rnr)


def test_bad_clients_end_alone(lab):
    server = lab.perf_server()
    bystander = lab.perf_client("--seconds", 3600, "--verify")
    server.says("client 1 started")
    for script, fault in [
        ([b"hello"], "not a weir-perf request"),
        ([request(magic=1)], "not a weir-perf request"),
        ([request(size=2**32 + 64)], "out of range"),
        ([request(kind=3)], "out of range"),
        ([request(channels=0)], "out of range"),
        ([request(), data(0, 65)], "wrong size"),
        ([request(), control(type=FINISH), data(0, 64)], "out of turn"),
    ]:
        count = server.err.count(fault) + 1
        replay_to_server(lab, script).exits(1)
        server.says(f"(?s)({fault}.*){{{count}}}")
    assert bystander.send(signal.SIGINT).result()["messages"] > 0


def test_once_admits_a_single_client(lab):
    server = lab.perf_server("--once")
    replay_to_server(lab, [request(channels=2)], "--stats-period", "20ms").says("rx_messages=1 ")
    lab.perf_client("--count", 1).exits(1).says("--once and has its client")
    assert server.running


def test_a_listener_that_is_no_perf_server(lab):
    lab.testpmd_server("--forward-mode", "echo")
    lab.perf_client().exits(1).says("not that of a weir-perf server")


@pytest.mark.full
def test_a_listener_that_never_answers(lab):
    lab.testpmd_server("--forward-mode", "rxonly")
    lab.perf_client().exits(1).says("no answer in 10 s")
