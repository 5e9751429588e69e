# SPDX-License-Identifier: BSD-3-Clause
"""Bad usage gets one line that names the value and what is allowed."""

import re

import pytest

from lab import URI

# Each app, and a flag of its own.
APPS = {"blk": "--file PATH", "cat": "--progress", "perf": "--burst N", "testpmd": "--burst N"}


def check_refusal(process, words):
    process.exits(2)
    assert process.out == ""
    line, = process.err.splitlines()
    assert [word for word in words if word not in line] == [], line


@pytest.mark.parametrize("app", APPS)
@pytest.mark.parametrize("args, words", [
    (["stray"], ["'stray'", "--listen"]),
    (["--vdev", "net_null0"], ["'--vdev'", "'--'"]),
    (["--once=yes"], ["--once", "'yes'", "no value"]),
    (["--once"], ["--once", "--listen"]),
    (["--listen", "shm://other"], ["shm://other", "one --listen or one --connect"]),
    (["-o", "colour=red"], ["'colour'", "frame_size"]),
    (["-o", "window_max=0"], ["window_max", "'0'", " to "]),
    (["-olinger=5"], ["linger", "'5'", "ms"]),
    (["-o", "accept=maybe"], ["accept", "'maybe'", "auto or manual"]),
    (["-o", "window_min=9", "-o", "window_max=8"], ["window_min=9", "window_max=8"]),
    (["-o", "staging=1M"], ["staging", "weir-proxyd"]),
    (["-o", "linger=1s, Staging = 1M"], ["staging", "weir-proxyd"]),
    (["-o", "traffic_class=8"], ["traffic_class", "--dev"]),
    (["--dev", "carrier"], ["carrier", "shm"]),
    (["--dev", "shm,colour=red"], ["colour"]),
])
def test_shared_flags(lab, app, args, words):
    check_refusal(lab.app(app, "--connect", URI, *args), words)


@pytest.mark.parametrize("app", APPS)
def test_an_unknown_flag(lab, app):
    check_refusal(lab.app(app, "--connect", URI, "--frobnicate"),
                  ["'--frobnicate'", "--listen", APPS[app].split()[0]])


@pytest.mark.parametrize("app", ["perf", "testpmd"])
@pytest.mark.parametrize("args, words", [
    (["--burst"], ["--burst", "value"]),
    (["--burst", "0"], ["--burst", "'0'", "1 to 512"]),
    (["--burst=513"], ["--burst", "'513'", "1 to 512"]),
    (["--burst", "1\n2"], ["--burst", "'1?2'"]),
])
def test_burst(lab, app, args, words):
    check_refusal(lab.app(app, "--connect", URI, *args), words)


@pytest.mark.parametrize("flag", ["--listen", "--connect"])
@pytest.mark.parametrize("address, words", [
    ("name", ["name", "://"]),
    ("pigeon://name", ["pigeon", "shm"]),
    ("shm://", ["shm://"]),
    ("shm://a/b", ["a/b"]),
    ("shm://" + "x" * 300, ["xxxx"]),
])
def test_addresses(lab, flag, address, words):
    check_refusal(lab.perf(flag, address), words)


@pytest.mark.parametrize("args, words", [
    (["--dev", "mlx5,blueflame=off"], ["--dev mlx5", "shm://", "--connect"]),
    (["--test", "speed"], ["--test", "'speed'", "lat, rate or bw"]),
    (["--size", "65M"], ["--size", "'65M'", "0 to 64M"]),
    (["--size", "-1"], ["--size", "'-1'", "0 to 64M"]),
    (["--size", "12Q"], ["--size", "'12Q'", "K, M, G"]),
    (["--channels", "0"], ["--channels", "'0'", "1 to 32768"]),
    (["--count", "99999999999999999999"], ["--count", "'99999999999999999999'"]),
    (["--seconds", "0"], ["--seconds", "'0'", "1ms to"]),
    (["--count", "1", "--seconds", "1"], ["--count", "--seconds"]),
    (["--listen", URI, "--size", "1"], ["--size", "--listen"]),
    (["--op", "send"], ["--op", "'send'", "message, write or read"]),
    (["--op", "read", "--stream"], ["--op read", "--stream"]),
    (["--depth", "2"], ["--depth", "--op write"]),
    (["--private"], ["--private", "--op write"]),
    (["--op", "read", "--test", "lat", "--depth", "2"], ["--depth", "lat"]),
    (["--op", "write", "--burst", "9", "--depth", "8"], ["--burst 9", "--depth 8"]),
    (["--op", "write", "--size", "64M", "--channels", "9"], ["1152 MiB", "1024 MiB"]),
])
def test_perf_flags(lab, args, words):
    check_refusal(lab.perf(*args), words)


@pytest.mark.parametrize("args, words", [
    (["--forward-mode", "mac"], ["'mac'", "io, txonly, rxonly, echo or relay"]),
    (["--exit-idle", "soon"], ["--exit-idle", "'soon'", "1ms to"]),
    (["--stats-period", "-1"], ["--stats-period", "'-1'", "1ms to"]),
    (["--txpkts", "64"], ["--txpkts", "io", "txonly"]),
    (["--forward-mode", "txonly", "--exit-idle", "1"], ["--exit-idle", "txonly", "rxonly"]),
])
def test_testpmd_flags(lab, args, words):
    check_refusal(lab.testpmd_client(*args), words)


@pytest.mark.parametrize("args, words", [
    (["--listen", URI], ["--file"]),
    (["--listen", URI, "--file", "disk", "--depth", "1"], ["--depth", "--connect"]),
    (["--connect", URI], ["--bench"]),
    (["--connect", URI, "--bench", "--read-only"], ["--read-only", "--listen"]),
    (["--connect", URI, "--bench", "--count", "1", "--seconds", "1"], ["--count", "--seconds"]),
    (["--pattern", "trim"], ["'trim'", "read, randread, write or randwrite"]),
    (["--block-size", "2M"], ["--block-size", "'2M'", "1 to 1M"]),
    (["--depth", "129"], ["--depth", "'129'", "1 to 128"]),
])
def test_blk_flags(lab, args, words):
    check_refusal(lab.app("blk", *args), words)


@pytest.mark.parametrize("app", ["blk", "cat", "testpmd"])
def test_an_address_is_needed(lab, app):
    check_refusal(lab.app(app), ["--listen", "--connect"])


def test_a_bad_eal_option(lab):
    lab.perf("--frobnicate", "--", "--count", 1).exits(2).says("frobnicate")


@pytest.mark.parametrize("app", APPS)
def test_help_lists_flags_and_options(lab, app):
    process = lab.app(app, "--help").exits(0)
    assert process.err == ""
    assert process.out.startswith(f"Usage: weir-{app} [EAL options --] [options]\n")
    assert APPS[app] in process.out and "--listen URI" in process.out
    assert re.search(r"keepalive_timeout .*\n +Takes .*or off; default 5s", process.out)
    assert "eager_completion" not in process.out


def test_only_the_daemons_help_lists_its_options(lab):
    assert "eager_completion" in lab.app("proxyd", "--help").exits(0).out


@pytest.mark.parametrize("app", APPS)
def test_version(lab, app):
    assert re.fullmatch(rf"weir-{app} \d+\.\d+\.\d+\n", lab.app(app, "--version").exits(0).out)
