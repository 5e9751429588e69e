# SPDX-License-Identifier: BSD-3-Clause
"""Thousands of channels on one lcore at each end. test/scale has the program."""

import os

import pytest

from lab import URI

KIB = 1024
# Each program is done far sooner, unless the machine is busy.
PATIENT = "connect_timeout=60s,keepalive_timeout=60s,linger=60s,window_idle=100ms"
TCP = f"tcp://127.{os.getpid() >> 16 | 64}.{os.getpid() >> 8 & 255}.{os.getpid() & 255}:7471"


def crowd(lab, uri, channels, work, amount, options):
    cpus = sorted(os.sched_getaffinity(0))
    process = lab.start(lab.build / "test/crowd", cpus[0], cpus[-1], uri, channels, work, amount,
                        f"{PATIENT},max_channels={channels},{options}").exits(0, 120)
    return {key: float(value) for key, value in map(str.split, process.out.splitlines())}


def room_for(channels):
    """Five frames of the default size each, and 8 MiB for growth and for messages."""
    return f"max_message=32K,memory={40 * channels + 8 * KIB}K"


def test_ten_thousand_channels_work_and_cost_no_more_each_than_a_thousand(lab):
    few = crowd(lab, URI, 1000, "echo", 2, room_for(1000))
    many = crowd(lab, URI, 10000, "echo", 2, room_for(10000))
    for end in ("server", "client"):
        assert many[f"{end}.messages"] == 2 * 10000 + 1
        assert 40 * KIB < many[f"{end}.bytes_each"] <= 64 * KIB
        assert many[f"{end}.bytes_each"] == pytest.approx(few[f"{end}.bytes_each"], rel=0.01)


def test_a_thousand_channels_lose_nothing_when_busy_and_are_cheap_again_after(lab):
    result = crowd(lab, URI, 1000, "flood", 300, room_for(1000))
    assert result["server.messages"] == result["client.sent"] + 1
    assert result["server.least_share_percent"] > 0
    assert max(result["server.bytes_each"], result["client.bytes_each"]) <= 64 * KIB


def test_a_thousand_channels_work_on_tcp(lab):
    assert crowd(lab, TCP, 1000, "echo", 5, room_for(1000))["client.messages"] == 5 * 1000 + 1


@pytest.mark.parametrize("uri", [URI, pytest.param(TCP, marks=pytest.mark.full)],
                         ids=["shm", "tcp"])
def test_64_messages_of_64_mib_pass_through_a_budget_of_256(lab, uri):
    result = crowd(lab, uri, 64, "bulk", 1, "memory=256M,max_message=64M,send_memory=68M")
    assert result["client.messages"] == 64 + 1
    assert result["server.budget_waits"] >= 32
