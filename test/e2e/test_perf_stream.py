# SPDX-License-Identifier: BSD-3-Clause
"""weir-perf's tests on streams."""

import re
import signal

import pytest

from lab import URI

COPIES = ["none", "write", "read", "both"]
FOREVER = ("--seconds", 3600)
TINY_RINGS = ("-o", "rx_ring=256,tx_ring=256")


def client(lab, *args):
    return lab.perf_client("--stream", *args)


@pytest.mark.parametrize("test, size", [("lat", 64), ("rate", 64), ("bw", 1 << 20)])
def test_self_started(lab, test, size):
    result = lab.perf("--stream", "--test", test, "--count", 100, "--json").result()
    assert (result["stream"], result["copy"], result["burst"]) == (True, "write", 1)
    assert (result["test"], result["messages"], result["bytes"]) == (test, 100, 100 * size)
    assert result.get("samples") == (90 if test == "lat" else None)
    assert lab.sockets() == []


def test_a_timed_run_names_its_calls(lab):
    run = lab.perf("--stream", "--copy", "read", "--seconds", "50ms").exits(0)
    assert re.match(r"rate: 64 B messages by commit and read on 1 stream,.*\n +messages +[1-9]",
                    run.out)


@pytest.mark.parametrize("copy", ["none", "both"])
def test_messages_beyond_the_rings_and_the_buffer(lab, copy):
    server = lab.perf_server("--stream")
    for test in ("lat", "bw"):
        result = client(lab, "--test", test, "--size", 2_500_003, "--count", 3, "--copy", copy,
                        "--verify").result()
        assert (result["copy"], result["messages"]) == (copy, 3)
    server.says("client 2: bw, size 2500003, streams 1, messages 3, errors 0")


@pytest.mark.parametrize("copy, size", [("none", 3), ("none", 13), ("both", 13)])
def test_sequence_numbers_that_straddle_the_end_of_a_ring(lab, copy, size):
    run = lab.perf("--stream", "--copy", copy, "--size", size, "--count", 600, "--json",
                   *TINY_RINGS)
    assert run.result()["messages"] == 600


@pytest.mark.parametrize("test, streams, count", [("lat", 5, 53), ("rate", 150, 50_001)])
def test_several_streams(lab, test, streams, count):
    run = lab.perf("--stream", "--test", test, "--channels", streams, "--count", count, "--verify",
                   "--json")
    assert (run.result()["channels"], run.result()["messages"]) == (streams, count)


@pytest.mark.parametrize("args, words", [
    (["--stream", "--burst", 2], "--burst cannot go with --stream"),
    (["--stream", "--size", 0], "--size 0 cannot go with --stream"),
    (["--copy", "both"], "--copy needs --stream"),
    (["--stream", "--listen", URI, "--copy", "both"], "--copy is not allowed with --listen")])
def test_flags_that_do_not_fit(lab, args, words):
    assert lab.perf(*args).exits(2).says(words).out == ""


@pytest.mark.parametrize("served, asked", [(["--stream"], []), ([], ["--stream"])])
def test_stream_at_one_end_only(lab, served, asked):
    server = lab.perf_server("--once", *served)
    lab.perf_client(*asked).exits(1).says("--stream must be given to both ends")
    assert lab.perf_client(*served, "--count", 1).result()["messages"] == 1
    server.exits(0)


@pytest.mark.parametrize("test", ["lat", "rate"])
def test_stopping_either_end(lab, test):
    server = lab.perf_server("--stream")
    first = client(lab, "--test", test, *FOREVER)
    server.says("client 1 started")
    second = client(lab, "--test", test, *FOREVER)
    server.says("client 2 started")
    server.says(f"messages {first.send(signal.SIGINT).result()['messages']}, errors 0")
    server.send(signal.SIGINT).exits(0)
    assert second.exits(1).says("closed the stream before the test ended").out == ""


def test_a_killed_client_fails_the_server(lab):
    server = lab.perf_server("--stream", "--once")
    running = client(lab, *FOREVER)
    server.says("started")
    running.send(signal.SIGKILL)
    assert server.exits(1).says("client 1 failed").out == ""


@pytest.mark.full
@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize("test, size", [("lat", "64M"), ("rate", 61), ("bw", "1M")])
def test_a_long_verified_run(lab, test, size, copy):
    run = lab.perf("--stream", "--test", test, "--size", size, "--copy", copy, "--channels", 4,
                   "--seconds", 3, "--verify", "--json")
    assert run.result()["messages"] > 0
