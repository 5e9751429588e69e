# SPDX-License-Identifier: BSD-3-Clause
"""weir-top against mock processes: its rules, its search, bad replies, and the screen."""

import json
import re
import signal
from pathlib import Path
from urllib.parse import quote

import pytest
from wcwidth import wcwidth

from lab import until
from mock_process import Growing, channel, lcore, stall
from watch import AWKWARD_TEXTS, host_fixture  # noqa: F401

UNPOLLED = {"busy_cycles": 5, "idle_cycles": 7}
NO_CREDIT = channel(tx_stall_credit_ns=stall(0.8))
UNPACKED = {"tx_no_pack_buffer": Growing(800)}
POOL_EMPTY = lcore(alloc_stall_ns=stall(0.9))

# The verdict on a channel, its lcore and itself, and the far end's lcore and channel.
RULES = [
    ("idle", lcore(0), channel(0), None),
    ("none", lcore(), channel(), None),
    ("none", lcore(), channel(tx_stall_credit_ns=stall(0.05)), None),
    ("credit", lcore(), NO_CREDIT, None),
    ("send_queue", lcore(1), channel(tx_stall_sendq_ns=stall(0.6),
                                     tx_stall_credit_ns=stall(0.3)), None),
    ("bounce_pool", lcore(), channel(tx_stall_buffers_ns=stall(0.5)), None),
    ("receive_pool", lcore(), channel(rx_stall_buffers_ns=stall(0.5)), None),
    ("reader", lcore(), channel(rx_stall_reader_ns=stall(0.5)), None),
    ("send_pool", POOL_EMPTY, channel(), None),
    ("idle", POOL_EMPTY, channel(0), None),
    ("credit", POOL_EMPTY, channel(tx_stall_credit_ns=stall(0.85)), None),
    ("saturated", lcore(0.97), channel(), None),
    ("idle", lcore(0.97), channel(0), None),
    ("unpolled", UNPOLLED, NO_CREDIT, None),
    ("peer_reader", lcore(), NO_CREDIT, (lcore(1), channel(rx_stall_reader_ns=stall(0.9)))),
    ("peer_buffers", lcore(), NO_CREDIT, (lcore(), channel(rx_stall_buffers_ns=stall(0.9)))),
    ("peer_lcore", lcore(), NO_CREDIT, (lcore(0.97), channel())),
    ("peer_unpolled", lcore(), NO_CREDIT, (UNPOLLED, channel(0))),
    ("peer_window", lcore(), NO_CREDIT, (lcore(), channel())),
    ("peer_cpu", lcore(), NO_CREDIT, (lcore(1, cpu_wait_ns=stall(0.5)), channel())),
    ("peer_window", lcore(), NO_CREDIT,
     (lcore(1), channel(rx_window=2, rx_stall_reader_ns=stall(0.25)))),
    ("peer_reader", lcore(), NO_CREDIT,
     (lcore(1), channel(rx_window=2, rx_stall_reader_ns=stall(0.9)))),
    ("send_queue", lcore(), channel(tx_stall_credit_ns=stall(0.6), tx_stall_sendq_ns=stall(0.35)),
     (lcore(), channel())),
    ("bounce_pool", lcore(), channel(tx_stall_buffers_ns=stall(0.16), tx_stall_sendq_ns=stall(0.1)),
     None),
    ("bounce_pool", lcore(), NO_CREDIT | UNPACKED, (lcore(), channel())),
    ("bounce_pool", lcore(1), channel() | UNPACKED, None),
    ("none", lcore(), channel() | UNPACKED, None),
    ("peer_reader", lcore(), NO_CREDIT | UNPACKED,
     (lcore(), channel(rx_stall_reader_ns=stall(1)))),
]


def mock_every_rule(host):
    near, far = host.mock(), host.mock(instance=1)
    for number, (_, core, keys, far_end) in enumerate(RULES):
        place = {"rx_lcore": number, "tx_lcore": number, "id": f"{number + 1:016x}"}
        for process, end in ((near, (core, keys)), (far, far_end)):
            if end is not None:
                process.scopes["lcore"][number] = end[0]
                process.scopes["chan"][number + 1] = end[1] | place


def test_each_rule_names_its_cause(host):
    mock_every_rule(host)
    near, _ = host.top_json()
    assert [each["bottleneck"] for each in near["channels"]] == [rule[0] for rule in RULES]
    assert [near["lcores"][number]["bottleneck"] for number in (0, 8, 10, 11, 13)] == [
        "idle", "send_pool", "credit", "saturated", "unpolled"]


def test_the_manual_has_every_bottleneck_and_remedy(host):
    mock_every_rule(host)
    manual = (Path(__file__).parents[2] / "doc/monitoring.md").read_text().replace("`", "")
    for each in host.top_json()[0]["channels"]:
        row, = re.findall(rf"^\|[^|]*\| {each['bottleneck']} \|.*", manual, re.M)
        assert all(finding["remedy"] in row for finding in each["findings"][:1]), row


def test_rates_and_shares_are_those_of_the_interval(host):
    host.mock(lcores={3: lcore(0.25, rx_bytes=Growing(5e9))},
              channels={1: channel(2e6, tx_stall_credit_ns=stall(0.5))})
    process, = host.top_json("--interval", "1s")
    assert process["lcores"][0]["busy"] == pytest.approx(0.25, abs=0.01)
    assert process["lcores"][0]["rx_bytes_per_s"] == pytest.approx(5e9, rel=0.2)
    assert process["channels"][0]["tx_messages_per_s"] == pytest.approx(2e6, rel=0.2)
    assert process["channels"][0]["stalled"]["tx_credit"] == pytest.approx(0.5, rel=0.2)


def test_one_sided_transfers_count_in_the_way_that_their_bytes_go(host):
    host.mock(channels={1: channel(0, tx_segments=Growing(9e3), tx_writes=Growing(1e3),
                                   tx_write_bytes=Growing(1e9), tx_read_bytes=Growing(3e9))})
    each, = host.top_json()[0]["channels"]
    assert [each[f"{key}_per_s"] for key in ("tx_messages", "tx_bytes", "rx_bytes")
            ] == pytest.approx([1e3, 1e9, 3e9], rel=0.2)
    assert each["bottleneck"] == "none"


def test_a_late_reply_does_not_skew_a_rate(host):
    host.mock(channels={1: channel(2e6)}).delays["/weir/chan/stats,1"] = 0.3
    process, = host.top_json()
    assert process["channels"][0]["tx_messages_per_s"] == pytest.approx(2e6, rel=0.2)


def test_once_cuts_nothing_and_leaves_out_a_channel_that_has_gone(host):
    process = host.mock(channels={number: channel(name=f"{'long' * 30}{number}.")
                                  for number in range(1, 101)})
    process.replies["/weir/chan/stats,50"] = process.replies["/weir/chan/info,60"] = {
        "error": "there is no such chan"}
    out = host.top().out
    assert sorted(map(int, re.findall(r"(?:long){30}(\d+)\.", out))) == sorted(
        set(range(1, 101)) - {50, 60})
    assert "\x1b" not in out and "not shown" not in out


def test_finds_weir_processes_and_no_others(host):
    for prefix, instance in (("rte", 0), ("rte", 2), ("rte", 10), ("other", 0), ("other", 2)):
        host.mock(prefix=prefix, instance=instance)
    host.mock(instance=1).close()
    host.mock(instance=3).replies["/weir/info"] = b'{"/weir/info": null}'
    (host.runtime / "dpdk" / "file").touch()

    def found(*args):
        return [f"{each['file_prefix']}:{each['instance']}" for each in host.top_json(*args)]

    assert found() == ["other:0", "other:2", "rte:0", "rte:2", "rte:10"]
    assert found("-f", "other") == ["other:0", "other:2"]
    assert found("-i", "0") == ["rte:0"]
    assert found("-f", "other", "-i", "2") == ["other:2"]
    for args, words in ((("-i", "1"), "refused"), (("-i", "3"), "does not use Weir"),
                        (("-f", "absent"), "dpdk/absent"), (("--pid", "1"), "PID 1 ")):
        top = host.top(*args, status=1)
        assert top.out == "" and words in top.err


def test_a_bad_reply_spoils_only_its_own_process(host):
    faults = [
        ("/weir/info", b"not JSON"), ("/weir/info", b"[]"), ("/weir/info", b"\xff"),
        ("/weir/info", b"[" * 9000), ("/weir/info", {}), ("/weir/key/list", 7),
        ("/weir/chan/list,0", {"list": ["1"]}), ("/weir/chan/list,0", {"list": [1], "next": 0}),
        ("/weir/chan/list,0", {"error": "out of memory"}), ("/weir/chan/stats,1", [1]),
        ("/weir/lcore/stats,0", None)]
    for instance, (request, reply) in enumerate(faults, 1):
        host.mock(instance=instance, channels={1: channel()}).replies[request] = reply
    host.mock(channels={1: channel(later_release=Growing(1))})
    sound, *spoiled = host.top_json()
    assert (sound["error"], len(sound["channels"])) == (None, 1)
    assert [re.search("malformed|out of memory|hung up", each["error"])[0] for each in spoiled] == [
        *["malformed"] * 8, "out of memory", "malformed", "hung up"]
    assert "no process could be read" in host.top("-i", "1", status=1).err


@pytest.mark.parametrize("args", [["--interval", "0"], ["--interval", "nan"], ["-d", "100ms"],
                                  ["--pid", "x"], ["-i", "-1"], ["--frobnicate"]])
def test_bad_usage(host, args):
    top = host.app("top", *args).exits(2)
    assert top.out == "" and args[-1] in top.err.splitlines()[-1]


def test_off_a_terminal_it_prints_report_after_report(host):
    host.mock(channels={1: channel()})
    top = host.app("top", "--json", "--interval", "0.2").says(r"(.*\n){2}")
    reports = list(map(json.loads, top.send(signal.SIGTERM).exits(0).out.splitlines()))
    assert all(len(report["processes"][0]["channels"]) == 1 for report in reports)


def test_the_screen_puts_the_worst_first_and_counts_the_rest(host):
    channels = {number: channel(1000 * 2**(number / 2), name=f"c{number}.")
                for number in range(1, 41)}
    channels[7] = channel(1, name="slow.", rx_stall_reader_ns=stall(0.9))
    host.mock(channels=channels)
    terminal = host.terminal(rows=60, columns=200)
    assert "not shown" not in terminal.shows(r" c1\. .*\n")
    for rows, columns in ((24, 80), (30, 132), (14, 60)):
        terminal.resize(rows, columns)
        screen = terminal.shows(rf"\A(.*\n){{{rows - 1}}}\d+ channels not shown")
        names = re.findall(r" (c\d+|slow)\. ", screen)
        hidden = int(re.search(r"(\d+) channels not", screen)[1])
        assert names == ["slow", *(f"c{number}" for number in range(40, hidden + 1, -1))], screen
        assert re.search(r"slow\. .*█.*% +own reader", screen), screen
    for size in ((1, 1), (2, 5), (5, 20)):
        terminal.resize(*size)
        terminal.shows(r"\S")
    terminal.resize(24, 30)
    terminal.shows(r" 7 +own reader")


@pytest.mark.parametrize("leave", [lambda child: child.send("q"), lambda child: child.sendintr(),
                                   lambda child: child.kill(signal.SIGTERM)],
                         ids=["q", "ctrl-c", "sigterm"])
def test_the_terminal_is_restored(host, leave):
    terminal = host.terminal("--interval", "3600s")
    terminal.shows("no Weir process")
    assert terminal.screen.cursor.hidden and not terminal.is_cooked()
    leave(terminal.child)
    terminal.exits(0)
    assert terminal.is_cooked() and not terminal.screen.cursor.hidden


def test_the_screen_follows_processes_and_channels(host):
    terminal = host.terminal()
    terminal.shows("no Weir process")
    process = host.mock(channels={1: channel(name="first")})
    terminal.shows("first")
    process.scopes["chan"][2] = channel(name="second")
    terminal.shows("second")
    process.replies["/weir/chan/info,1"] = {"error": "there is no chan 1"}
    until(lambda: "first" not in terminal.read(), "the channel to go")
    process.close()
    terminal.shows("no Weir process")
    process.path.unlink()
    host.mock(channels={1: channel(name="third")})
    terminal.shows("third")


def mock_awkward_names(host):
    host.mock(channels={number: channel(name=quote(raw))
                        for number, (raw, _, _) in enumerate(AWKWARD_TEXTS, 1)})


def test_any_bytes_of_a_name_stay_text(host):
    mock_awkward_names(host)
    assert [each["name"] for each in host.top_json()[0]["channels"]] == [
        text for _, text, _ in AWKWARD_TEXTS]
    terminal = host.terminal(columns=220)
    for text in (host.top().out, terminal.shows(r"(?s)(open.*){5}")):
        assert all(f" {shown} " in text for _, _, shown in AWKWARD_TEXTS), text
        assert len({sum(map(wcwidth, row)) for row in re.findall(r".* open ", text)}) == 1, text
    assert terminal.screen.title == ""


@pytest.mark.parametrize("variable", ["LANG", "LC_ALL"])
def test_the_c_locale_gets_ascii(host, variable):
    mock_awkward_names(host)
    terminal = host.terminal(columns=220, **{variable: "C"})
    assert r"\u65e5\u672c\u8a9e \xe9" in terminal.shows(r"(?s)(####.*open.*){5}")
    assert terminal.written.isascii()


def test_a_headline_gives_runs_of_channels_as_ranges(host):
    host.mock(lcores={0: lcore()}, channels=dict.fromkeys((1, 2, 3, 4, 6, 7, 9), NO_CREDIT))
    assert "channels 1-4, 6, 7, 9\n" in host.top().out
