# SPDX-License-Identifier: BSD-3-Clause
"""weir-perf --stream notices wrong bytes. Its peer here is a weir-cat that plays a script."""

import json

import pytest

from lab import URI
from test_perf_checks import FIELDS, LAYOUT, READY, RESULT, control, data, request
from test_perf_stream import COPIES, client


def play(lab, role, *script):
    path = lab.folder / f"script{len(lab.processes)}"
    path.write_bytes(b"".join(script))
    with path.open("rb") as stdin:
        return lab.app("cat", role, URI, stdin=stdin)


@pytest.mark.parametrize("copy", ["none", "both"])
def test_the_server_counts_errors(lab, copy):
    server = lab.perf_server("--stream")
    for size, verify, payload, errors in [
        (64, 0, [data(0, 64), data(2, 64), data(1, 64), data(3, 64, 8), data(4, 64, 7)], 3),
        (9001, 1, [data(0, 9001, 8), data(1, 9001, 9000), data(2, 9001)], 2),
    ]:
        peer = play(lab, "--connect", request(size=size, verify=verify, copy=COPIES.index(copy)),
                    *payload)
        ready, result = (dict(zip(FIELDS, words))
                         for words in LAYOUT.iter_unpack(peer.exits(0).out_path.read_bytes()))
        assert (ready["type"], result["type"]) == (READY, RESULT)
        assert (result["messages"], result["errors"]) == (len(payload), errors)
        server.says(f"size {size}, streams 1, messages {len(payload)}, errors {errors}")


def test_bad_clients_end_alone(lab):
    server = lab.perf_server("--stream")
    for script, fault in [
        (b"hello", "not a weir-perf request"),
        (request(size=0), "out of range"),
        (request(copy=4), "out of range"),
        (request() + data(0, 63), "ended within a message"),
    ]:
        count = server.err.count(fault) + 1
        play(lab, "--connect", script).exits(1)
        server.says(f"(?s)({fault}.*){{{count}}}")
    assert client(lab, "--count", 1).result()["messages"] == 1


@pytest.mark.parametrize("echo, confirmed", [(data(0, 64, 63), 1), (data(0, 64), 0)],
                         ids=["wrong byte", "not confirmed"])
def test_the_client_counts_errors(lab, echo, confirmed):
    play(lab, "--listen", control(type=READY), echo, control(type=RESULT, messages=confirmed))
    result = json.loads(client(lab, "--test", "lat", "--count", 1, "--verify").exits(1).out)
    assert (result["messages"], result["errors"]) == (confirmed, 1)


def test_a_listener_that_is_no_perf_server(lab):
    play(lab, "--listen", b"220 ready\r\n")
    client(lab).exits(1).says("not that of a weir-perf server")
