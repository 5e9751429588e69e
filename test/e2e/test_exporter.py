# SPDX-License-Identifier: BSD-3-Clause
"""weir-exporter. Every page that is scraped here also goes through promtool."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from lab import until
from mock_process import Growing, channel, lcore
from watch import AWKWARD_TEXTS, host_fixture  # noqa: F401


def test_the_page_has_the_traffic_of_each_process(host):
    count, size = 300, 4096
    receiver = host.receiver("--rate", 2000)
    sender = host.shell_sender(count, "--channels", 2, "--txpkts", size)
    exporter = host.exporter()
    until(lambda: re.search(rf"^weir_lcore_rx_messages_total\S* {2 * count}\.0", exporter.page(),
                            re.M), "the messages")
    # The sender updates its figures after it posts. Its answer shows that it has done so.
    sender.popen.stdin.write(b"stop\n")
    sender.says("Forwarding stopped")
    metrics = exporter.scrape()
    assert metrics.value("weir_processes") == 2
    assert metrics.value("weir_process_info", process="rte:0", pid=str(receiver.pid),
                         program="weir-testpmd") == 1
    for process, direction in (("rte:0", "rx"), ("rte:1", "tx")):
        assert metrics.value("weir_up", process=process) == 1
        for scope, values in (("chan", [1, 1]), ("lcore", [2]), ("dev", [2])):
            found = metrics.find(f"weir_{scope}_{direction}_bytes_total", process=process)
            assert [sample.value for sample in found] == [count * size * n for n in values]
    assert len({sample.labels["id"] for sample in metrics.find("weir_chan_info")}) == 2
    assert metrics.value("weir_lcore_info", process="rte:0", tid=str(receiver.pid)) == 1
    assert metrics.value("weir_chan_keepalive_seconds", process="rte:0", chan="1") == 5

    stats, key = host.ask(1, "/weir/chan/stats,1", "/weir/key/info,tx_frames")
    assert metrics.value("weir_chan_stall_seconds_total", process="rte:1", chan="1", direction="tx",
                         cause="credit") == stats["tx_stall_credit_ns"] / 1e9 > 0
    assert f"# HELP weir_chan_tx_frames_total {key['help']}\n" in metrics.page
    assert "# TYPE weir_chan_tx_frames_total counter\n" in metrics.page
    assert "# TYPE weir_chan_rx_window gauge\n" in metrics.page
    assert "untyped" not in metrics.page

    brief = host.exporter("--no-channels").scrape()
    assert ({sample.name for sample in brief.samples} ==
            {sample.name for sample in metrics.samples if not sample.name.startswith("weir_chan_")})


def test_a_new_key_needs_no_change(host):
    host.mock(lcores={2: lcore(spin_cycles=3 * 10**9, ring_count=4, check_sum=5)},
              channels={1: channel(tx_marvels=Growing(0), rx_stall_moon_ns=Growing(0),
                                   nap_us=2500, spare_memory=7, colour="red")})
    metrics = host.exporter().scrape()
    assert ("# HELP weir_chan_tx_marvels_total The help of tx_marvels.\n"
            "# TYPE weir_chan_tx_marvels_total counter\n") in metrics.page
    assert metrics.value("weir_chan_stall_seconds_total", direction="rx", cause="moon") == 0
    assert metrics.value("weir_chan_nap_seconds") == 0.0025
    assert metrics.value("weir_chan_spare_memory_bytes") == 7
    assert metrics.value("weir_lcore_spin_seconds", lcore="2") == 1.5
    assert metrics.value("weir_lcore_rings") == 4
    assert metrics.value("weir_chan_info", colour="red") == 1


def test_any_bytes_of_a_label_stay_text(host):
    host.mock(prefix='a"\n\udcff', channels={number: channel(peer=quote(raw))
                                             for number, (raw, _, _) in enumerate(AWKWARD_TEXTS)})
    found = host.exporter().scrape().find("weir_chan_info", process='a"\\n\\udcff:0')
    assert [sample.labels["peer"] for sample in found] == [shown for _, _, shown in AWKWARD_TEXTS]


def test_processes_come_fail_and_go(host):
    def up():
        return {sample.labels["process"]: sample.value
                for sample in exporter.scrape().find("weir_up")}

    exporter = host.exporter()
    assert exporter.scrape().value("weir_processes") == 0
    first, second = host.mock(), host.mock(prefix="other")
    assert up() == {"rte:0": 1, "other:0": 1}
    second.replies["/weir/lcore/list,0"] = b"{"
    assert up() == up() == {"rte:0": 1, "other:0": 0}
    assert exporter.process.err.count("other:0 gave a malformed reply") == 1
    first.close()
    second.replies.clear()
    assert up() == {"other:0": 1}


def test_scrapers_at_once_share_one_connection(host):
    process = host.mock(channels={number: channel() for number in range(20)})
    exporter = host.exporter()
    with ThreadPoolExecutor(12) as pool:
        pages = list(pool.map(lambda _: exporter.page(), range(24)))
    assert {page.count("\nweir_chan_info{") for page in pages} == {20}
    assert len(process.sockets) == 2


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_holds_a_loopback_port_until_a_signal(host, number):
    exporter = host.exporter()
    port = re.fullmatch(r"http://127\.0\.0\.1:(\d+)/metrics", exporter.url)[1]
    line, = host.app("exporter", "--port", port).exits(1).err.splitlines()
    assert port in line and "already in use" in line and "--port" in line
    assert host.exporter("--address", "127.0.0.2", "--port", port).scrape().samples
    assert exporter.process.send(number).exits(0).out == ""


@pytest.mark.parametrize("port", ["65536", "-1", "http"])
def test_a_bad_port_is_bad_usage(host, port):
    assert port in host.app("exporter", "--port", port).exits(2).err.splitlines()[-1]
