# SPDX-License-Identifier: BSD-3-Clause
"""weir-perf --op: one-sided writes and reads, and what it notices of a peer that plays a script."""

import json
import re
import signal
import sys
from pathlib import Path

import pytest

from lab import URI
from test_perf_checks import CHECKED, FINISH, READY, RESULT, control, data, request

OPS = ["write", "read"]
WRITE = 1
RIGHT_READ, RIGHT_WRITE = 1, 2
FOREVER = ("--seconds", 3600)
# Transfers need next to no buffers, and filling the pools is most of a start.
SMALL = ("-o", "memory=8M,send_memory=1M,max_message=1M")


def server(lab, *args):
    return lab.perf_server(*SMALL, *args)


def client(lab, op, *args):
    return lab.perf_client("--op", op, *SMALL, *args)


def play(lab, role, *script):
    path = lab.folder / f"script{len(lab.processes)}"
    path.write_text(repr(script))
    return lab.start(sys.executable, Path(__file__).resolve().with_name("transfer_peer.py"),
                     lab.build / "lib" / "libweir.so", URI, role, path)


@pytest.mark.parametrize("op, test, size, burst, depth", [
    ("write", "bw", 1 << 20, 1, 2), ("read", "rate", 64, 32, 64)])
def test_self_started(lab, op, test, size, burst, depth):
    result = lab.perf("--op", op, "--test", test, "--count", 100, "--json").result()
    assert (result["op"], result["size"], result["burst"], result["depth"], result["private"]) == (
        op, size, burst, depth, False)
    assert (result["messages"], result["bytes"]) == (100, 100 * size)
    assert lab.sockets() == []


# Around the two words that are checked without --verify, a segment, and the largest.
SIZES = [(0, 70), (131_073, 9, "--verify", "--private"), (1_000_003, 5, "--verify")]
MORE_SIZES = [(size, 300, *flags) for size in (1, 15, 16, 17, 4096, 131_072)
              for flags in ((), ("--verify",))] + [(64 << 20, 3, "--verify")]


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("cases", [SIZES, pytest.param(MORE_SIZES, marks=pytest.mark.full)],
                         ids=["some", "more"])
def test_sizes(lab, op, cases):
    listener = server(lab)
    for size, count, *flags in cases:
        result = client(lab, op, "--size", size, "--count", count, *flags).result()
        assert (result["messages"], result["bytes"]) == (count, count * size)
        assert result["private"] == ("--private" in flags)
        listener.says(f"rate, size {size}, channels 1, {op}s {count}, errors 0")


@pytest.mark.parametrize("op", OPS)
def test_channels_with_more_slots_than_their_queues_take(lab, op):
    listener = server(lab, "--once")
    result = client(lab, op, "--channels", 3, "--burst", 7, "--depth", 100, "--count", 1001,
                    "--verify", "-o", "transfer_queue=5").result()
    assert (result["burst"], result["depth"], result["messages"]) == (7, 100, 1001)
    listener.exits(0).says(f"channels 3, {op}s 1001, errors 0")


def test_latency_as_json_and_as_text(lab):
    server(lab)
    result = client(lab, "write", "--test", "lat", "--count", 1).result()
    assert (result["samples"], result["depth"]) == (1, 1)
    assert 0 < result["p50_ns"] <= 1.01e9 * result["seconds"]
    text = lab.perf("--connect", URI, "--op", "read", "--test", "lat", "--channels", 2,
                    "--count", 20, *SMALL).exits(0).out
    assert re.search(r"^lat: 64 B reads .*\n +reads +20 .*\n.*op/s.*\n +each +p50 \d+ ns", text)


def test_either_end_may_stop(lab):
    listener = server(lab)
    writer = client(lab, "write", "--verify", *FOREVER)
    listener.says("started rate with 64 B writes")
    reader = client(lab, "read", "--test", "bw", *FOREVER)
    listener.says("started bw with 1048576 B reads")
    listener.says(f"writes {writer.send(signal.SIGINT).result()['messages']}, errors 0")
    listener.send(signal.SIGINT).exits(0)
    assert reader.exits(1).says("closed the channel before the test ended").out == ""


def test_the_server_counts_wrong_writes(lab):
    listener = server(lab)
    for verify, writes, claimed, errors in [
        (0, [(0, data(0, 64, 7)), (64, data(1, 64, 8)), (128, data(2, 64, 56))], 3, 2),
        # The last goes to a slot that is not its own, whose bytes then never come.
        (1, [(0, data(0, 64, 30)), (64, data(1, 64)), (192, data(2, 64))], 5, 4),
    ]:
        play(lab, "connect", ("send", request(op=WRITE, depth=4, verify=verify)),
             ("receive_token",), *(("write", *write) for write in writes[:-1]),
             ("write", *writes[-1], 3), ("receive",),
             ("send", control(type=FINISH, messages=claimed)), ("receive",), ("close",)).exits(0)
        listener.says(f"writes 3, errors {errors}")


def test_bad_clients_end_alone(lab):
    listener = server(lab)
    good = request(op=WRITE, depth=2)
    for script, fault in [
        ([("send", request(op=WRITE, depth=0))], "out of range"),
        ([("send", request(op=WRITE, depth=17, size=64 << 20))], "out of range"),
        ([("send", good), ("receive_token",), ("write", 0, data(0, 64), 3)], "does not fit"),
    ]:
        count = listener.err.count(fault) + 1
        play(lab, "connect", *script).exits(1)
        listener.says(f"(?s)({fault}.*){{{count}}}")
    assert client(lab, "write", "--count", 1).result()["messages"] == 1


@pytest.mark.parametrize("flags, errors", [((), 2), (("--verify",), 3)])
def test_the_client_counts_wrong_reads(lab, flags, errors):
    slots = data(0, 64, 0) + data(1, 64, 30) + data(2, 64, 63) + data(3, 64)
    play(lab, "listen", ("receive",), ("send_token", control(type=READY), slots, RIGHT_READ),
         ("receive",), ("receive",), ("send", control(type=RESULT, messages=4))).says("started")
    reader = client(lab, "read", "--depth", 4, "--count", 4, *flags)
    assert json.loads(reader.exits(1).says("reads were wrong").out)["errors"] == errors


@pytest.mark.parametrize("rights, complaint", [
    (RIGHT_WRITE, "answer does not fit the writes"), (RIGHT_READ, "token")])
def test_a_server_that_breaks_the_protocol(lab, rights, complaint):
    play(lab, "listen", ("receive",), ("send_token", control(type=READY), bytes(64), rights),
         ("receive",), ("send", control(type=CHECKED, messages=2))).says("started")
    assert client(lab, "write", "--depth", 1, "--count", 2).exits(1).says(complaint).out == ""


def test_a_server_that_cannot_have_the_memory_goes_on(lab):
    # A region is a file, and so within this limit. The signal for passing it is ignored.
    limited = ("sh", "-c", 'trap "" XFSZ; exec prlimit --fsize=60000000 "$@"', "sh")
    listener = lab.perf_server(*SMALL, "-o", "heap=48M", wrapper=limited)
    client(lab, "write", "--size", "32M").exits(1).says("the server cannot export memory")
    listener.says("cannot export memory: ")
    assert client(lab, "write", "--count", 1).result()["messages"] == 1


@pytest.mark.full
@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("flags", [("--test", "rate"), ("--test", "bw"),
                                   ("--test", "bw", "--private")], ids=" ".join)
def test_a_long_verified_run(lab, op, flags):
    run = lab.perf("--op", op, *flags, "--channels", 16, "--seconds", 10, "--verify", "--json")
    assert run.result()["messages"] > 0
