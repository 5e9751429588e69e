# SPDX-License-Identifier: BSD-3-Clause
"""The /weir commands of real programs, read with DPDK's own dpdk-telemetry.py."""

import json
import re
import signal
import subprocess
import time
from urllib.parse import unquote, unquote_to_bytes

import pytest

from lab import TIMEOUT, URI, until
from watch import AWKWARD_TEXTS, host_fixture, named  # noqa: F401

RECEIVER, SENDER = 0, 1
STATS = {"lcore": "stats", "dev": "xstats", "chan": "stats"}
# With pings and shrinking windows off, every figure stands still once the traffic has.
STILL = ("-o", "keepalive_timeout=off,window_idle=off")


def pages(host, instance, scope):
    found = host.ask(instance, f"/weir/{scope}/list")
    while "next" in found[-1]:
        found += host.ask(instance, f"/weir/{scope}/list,{found[-1]['next']}")
    return found


def read_each(host, instance, scope, verb):
    numbers = [number for page in pages(host, instance, scope) for number in page["list"]]
    return dict(zip(numbers, host.ask(instance, *(f"/weir/{scope}/{verb},{n}" for n in numbers))))


def stats(host, instance, scope):
    return read_each(host, instance, scope, STATS[scope])


def total(host, instance, scope, key):
    return sum(each[key] for each in stats(host, instance, scope).values())


def wait_for_messages(host, count):
    until(lambda: total(host, RECEIVER, "lcore", "rx_messages") >= count, f"{count} messages")


def sums_differ(host, instance):
    """The keys for which an lcore or a device is not the sum of its own channels."""
    infos, channels = read_each(host, instance, "chan", "info"), stats(host, instance, "chan")
    keys = next(iter(channels.values())).keys()
    assert {"rx_messages", "tx_doorbells", "rx_window", "tx_stall_credit_ns"} <= keys
    return [(scope, number, key)
            for scope in ("lcore", "dev") for number, sums in stats(host, instance, scope).items()
            for key in keys
            if sums[key] != sum(
                each[key] for chan, each in channels.items()
                if infos[chan]["dev" if scope == "dev" else f"{key[:2]}_lcore"] == number)]


@pytest.mark.parametrize("size, layout, lcores", [
    (64, (), 1), (20000, ("--nb-cores", "2"), 2), (1000, ("--split-stages",), 2)],
    ids=["one-lcore", "two-lcores", "split-stages"])
def test_counts_equal_the_traffic_and_add_up(host, size, layout, lcores):
    count, channels = 1001, 4
    host.receiver(*STILL, *layout)
    sender = host.shell_sender(count, *STILL, *layout, "--channels", channels, "--txpkts", size)
    wait_for_messages(host, count * channels)
    # A message is counted after it is posted, so it may arrive first.
    until(lambda: total(host, SENDER, "lcore", "tx_messages") >= count * channels, "their count")
    sent, received = stats(host, SENDER, "chan"), stats(host, RECEIVER, "chan")
    assert [(each["tx_messages"], each["tx_bytes"], each["rx_messages"])
            for each in sent.values()] == [(count, count * size, 0)] * channels
    assert [(each["rx_messages"], each["rx_bytes"], each["tx_messages"])
            for each in received.values()] == [(count, count * size, 0)] * channels
    assert (sum(each["tx_frames"] for each in sent.values()) ==
            sum(each["rx_frames"] for each in received.values()))
    for instance in (RECEIVER, SENDER):
        infos = read_each(host, instance, "chan", "info").values()
        assert len({info[key] for info in infos for key in ("rx_lcore", "tx_lcore")}) == lcores
        # The last grants and completions may still be on their way.
        until(lambda: not sums_differ(host, instance), "the sums to match")

    sender.popen.stdin.write(b"close all\n")
    for instance, direction in ((RECEIVER, "rx"), (SENDER, "tx")):
        until(lambda: not stats(host, instance, "chan"), "the channels to go")
        for scope in ("lcore", "dev"):
            assert [total(host, instance, scope, key) for key in (
                f"{direction}_messages", f"{direction}_bytes", "rx_window")] == [
                count * channels, count * channels * size, 0]


def test_the_ends_share_an_id_that_finds_the_channel(host):
    receiver = host.receiver()
    sender = host.shell_sender(5, "--channels", 3)
    wait_for_messages(host, 15)
    ends = [{info["id"]: info for info in read_each(host, instance, "chan", "info").values()}
            for instance in (RECEIVER, SENDER)]
    assert ends[0].keys() == ends[1].keys() and len(ends[0]) == 3
    assert all(re.fullmatch("[0-9a-f]{16}", connection) for connection in ends[0])
    for instance, process in ((RECEIVER, receiver), (SENDER, sender)):
        info, *found = host.ask(instance, "/weir/info",
                                *(f"/weir/chan/info,{connection}" for connection in ends[0]))
        assert (info["pid"], info["program"], info["chans"]) == (process.pid, "weir-testpmd", 3)
        assert found == [ends[instance][connection] for connection in ends[0]]


def test_a_long_list_is_paged_and_the_tools_lose_none_of_it(host):
    channels = 600
    host.receiver("-o", "memory=128M")
    host.shell_sender(1, "--channels", channels, "-o", "memory=128M")
    wait_for_messages(host, channels)
    found = pages(host, RECEIVER, "chan")
    numbers = [number for page in found for number in page["list"]]
    assert len(found) > 1 and {page["total"] for page in found} == {channels}
    assert numbers == list(range(1, channels + 1))
    assert [each["number"] for each in host.top_json("-i", RECEIVER)[0]["channels"]] == numbers
    page = host.exporter("-i", RECEIVER).page()
    assert re.findall(r'^weir_chan_rx_messages_total\{chan="(\d+)".* 1\.0$', page,
                      re.M) == list(map(str, numbers))


def test_readers_go_on_while_channels_come_and_go(host):
    rounds, channels, count = 2, 20, 30
    receiver = host.receiver()
    top = host.app("top", "--json", "--interval", "200ms", "--pid", receiver.pid).says("\n")
    counts, replies = [], []
    for done in range(1, rounds + 1):
        sender = host.testpmd("--connect", URI, "--forward-mode", "txonly", "--rate", 100,
                              "--channels", channels, "--count", count, "-i", "--auto-start",
                              stdin=subprocess.PIPE)
        deadline = time.monotonic() + TIMEOUT
        while sender.running:
            assert time.monotonic() < deadline, counts[-1:]
            lcore, = stats(host, RECEIVER, "lcore").values()
            counts.append(lcore["rx_messages"])
            replies += host.ask(RECEIVER, *(f"/weir/chan/{verb},{number}"
                                            for number in range(1, rounds * channels + 1)
                                            for verb in ("info", "stats")))
            # The channels stay until they have been read at least once.
            if counts[-1] >= done * channels * count:
                sender.popen.stdin.close()
        sender.exits(0)
    wait_for_messages(host, rounds * channels * count)
    assert total(host, RECEIVER, "lcore", "rx_messages") == rounds * channels * count
    assert counts == sorted(counts)
    assert {"error" in reply for reply in replies} == {False, True}
    assert all(reply.get("rx_messages", 0) <= count for reply in replies)
    reports = map(json.loads, top.send(signal.SIGTERM).exits(0).out.splitlines())
    assert {report["processes"][0]["error"] for report in reports} == {None}
    receiver.send(signal.SIGTERM).exits(0)


def test_a_bad_request_gets_a_sentence(host):
    host.receiver()
    requests = ["/weir/chan/stats,99", "/weir/chan/info", "/weir/chan/info,0123456789abcdef",
                "/weir/chan/list,-1", "/weir/lcore/stats,x", "/weir/lcore/stats,999",
                "/weir/dev/xstats,18446744073709551616", '/weir/key/info,"é\\']
    for request, reply in zip(requests, host.ask(RECEIVER, *requests)):
        assert list(reply) == ["error"] and " " in reply["error"], request


def test_names_and_greetings_stay_text_everywhere(host):
    receiver = host.receiver()
    senders = [host.shell_sender(1, *named(raw)) for raw, _, _ in AWKWARD_TEXTS]
    wait_for_messages(host, len(senders))
    processes = {each["pid"]: each["channels"] for each in host.top_json()}
    metrics = host.exporter().scrape()
    screens = [host.top().out, host.terminal(rows=40, columns=220).shows(r"(?s)(open.*){10}")]
    for number, (sender, (raw, text, shown)) in enumerate(zip(senders, AWKWARD_TEXTS), 1):
        # dpdk-telemetry.py cannot attach to a process whose command line is not UTF-8.
        if raw == text.encode():
            assert unquote_to_bytes(host.ask(number, "/weir/chan/info,1")[0]["name"]) == raw
        assert processes[sender.pid][0]["name"] == text
        assert metrics.value("weir_chan_info", process=f"rte:{number}", name=shown) == 1
        assert all(f" {shown} " in screen for screen in screens)

    # The library has already replaced a peer's control characters and bad UTF-8.
    greetings = [(text, shown) for _, text, shown in AWKWARD_TEXTS[:3]]
    greetings += [(text, text) for text in ("a?b??[2J?]0;x?", "a??(??2J")]
    for channel, (text, shown) in zip(processes[receiver.pid], greetings, strict=True):
        info, = host.ask(RECEIVER, f"/weir/chan/info,{channel['number']}")
        assert channel["greeting"] == unquote(info["greeting"]) == text
        assert metrics.value("weir_chan_info", process="rte:0", greeting=shown) == 1
    assert metrics.page.replace("\n", "").isprintable()
