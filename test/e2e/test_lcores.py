# SPDX-License-Identifier: BSD-3-Clause
"""weir-testpmd's channels: their counts, their lcores, and what slows them."""

import os
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

import pcap
from lab import URI, until
from proxylab import Daemon
from shell import LIGHT, Shell, lcores

SPLIT = "--split-stages"


def mode(name):
    return ("--forward-mode", name, *LIGHT)


def total(blocks, key):
    return sum(block[key] for block in blocks.values())


@pytest.mark.parametrize("stages", [1, 2])
def test_counts_equal_the_traffic_and_add_up_over_lcores(lab, stages):
    spread = ("--nb-cores", 2, *[SPLIT][:stages - 1])
    echo = Shell(lab, *spread, eal=lcores(2 * stages))
    sender = Shell(lab, *spread, eal=lcores(2 * stages))
    echo.do("set fwd echo", f"listen {URI}", "start")
    sender.do("set fwd txonly", "set txpkts 100", "set count 3000", f"connect {URI} 6", "start")
    sender.reaches(tx_messages=18_000, rx_messages=18_000)

    for shell in (sender, echo):
        info, stats = shell.show("chan info all"), shell.show("chan stats all")
        per_lcore = shell.show("lcore stats")
        placed = Counter((chan["rx_lcore"], chan["tx_lcore"]) for chan in info.values())
        assert placed == {(0, stages - 1): 3, (stages, 2 * stages - 1): 3}
        assert [chan["number"] for chan in info.values()] == list(info) == [1, 2, 3, 4, 5, 6]
        for way in ("rx", "tx"):
            assert {(chan[f"{way}_messages"], chan[f"{way}_bytes"])
                    for chan in stats.values()} == {(3000, 300_000)}
            for lcore, sums in per_lcore.items():
                own = {n: stats[n] for n in stats if info[n][f"{way}_lcore"] == lcore}
                for key in (f"{way}_messages", f"{way}_bytes"):
                    assert sums[key] == total(own, key)
        assert {dev["lcore"] for dev in shell.show("dev info").values()} == {0, stages}

    echo.run("clear stats")
    sender.do("close 2", "set count 10")
    echo.reaches(rx_messages=50, tx_messages=50)
    until(lambda: len(echo.show("chan stats all")) == 5, "a channel to close")
    assert total(echo.show("chan stats all"), "rx_messages") == 50
    assert total(echo.show("lcore stats all"), "rx_messages") == 50
    sender.run("start")
    sender.reaches(rx_messages=18_100).run("close all")
    until(lambda: echo.show("chan info all") == {}, "the rest to close")
    echo.run(f"close {URI}")
    assert lab.sockets() == []
    echo.quit().sees("rx_messages=18100 ")
    sender.quit()


@pytest.mark.parametrize("split", [(), (SPLIT,)])
def test_stopping_and_changing_mode_lose_nothing(lab, split):
    shell = Shell(lab, "--listen", URI, *split, eal=lcores(2))
    sender = lab.testpmd_client(*mode("txonly"), "--channels", 3, "--stats-period", "10ms")
    sender.says("tx_messages=[1-9]")
    for name in ("rxonly", "echo", "txonly", "echo", "rxonly") * 2:
        shell.do(f"set fwd {name}", "start", "sleep 5ms", "set fwd echo", "set burst 5", "stop")
    stopped = shell.forwarded()["rx_messages"]
    assert shell.do("sleep 50ms").forwarded()["rx_messages"] == stopped > 0
    shell.do("set fwd rxonly", "start")
    sent = sender.send(signal.SIGINT).exits(0).counts()
    shell.reaches(rx_messages=sent["tx_messages"], tx_messages=sent["rx_messages"], lost=0).quit()


def test_a_stopped_shell_keeps_what_a_closed_channel_brought(lab):
    shell = Shell(lab, "--listen", URI)
    lab.testpmd_client(*mode("txonly"), "--count", 10).exits(0)
    until(lambda: shell.show("chan info 1")[1]["state"] == "closed", "the close")
    assert shell.forwarded()["rx_messages"] == 0
    shell.do("start").reaches(rx_messages=10).quit()


def test_io_with_split_stages(lab):
    frames = pcap.write(lab.folder / "in.pcap", pcap.mixed(5000))
    echo = lab.testpmd_server("--once", *mode("echo"), SPLIT, eal=lcores(2))
    shell = Shell(lab, SPLIT, eal=lcores(2), vdev="net_pcap0,rx_pcap=in.pcap,tx_pcap=out.pcap")
    assert "one channel, not 2" in shell.run(f"connect {URI} 2")
    shell.do(f"connect {URI}", "start", "stop", "start").reaches(rx_messages=5000).quit()
    echo.exits(0)
    pcap.assert_same(frames, lab.folder / "out.pcap")


@pytest.mark.parametrize("slow", ["txonly", "rxonly"])
def test_a_rate_is_not_exceeded(lab, slow):
    def side(name):
        return (*mode(name), "--rate", 3000 if name == slow else 0)

    receiver = lab.testpmd_server("--once", *side("rxonly"))
    start = time.monotonic()
    lab.testpmd_client(*side("txonly"), "--count", 1500).exits(0)
    assert receiver.exits(0).counts()["rx_messages"] == 1500
    assert time.monotonic() - start >= 1499 / 3000


def test_a_slow_reader_and_an_empty_pool_show_as_stalls(lab):
    reader = Shell(lab, "--listen", URI, "--rate", 100, "--auto-start")
    writer = Shell(lab, "--connect", URI, "--forward-mode", "txonly", "--auto-start")
    until(lambda: writer.stall(1, "peer's credit") > 50, "the writer to stall")
    until(lambda: reader.stall(1, "own reader") > 50, "the reader to stall")

    reader.do("set hold 100000", "set rate 0", "clear stats")
    until(lambda: reader.stall(1, "buffers") > 50, "the pool to empty")
    held = reader.forwarded()["rx_messages"]
    assert held < 100_000
    reader.run("set hold 0")
    until(lambda: reader.forwarded()["rx_messages"] > held + 100_000, "traffic to go on")
    writer.quit()
    reader.quit()


def test_a_count_that_the_peer_cuts_short_is_a_failure(lab):
    receiver = lab.testpmd_server(*mode("rxonly"))
    sender = lab.testpmd_client(*mode("txonly"), "--count", 10_000, "--rate", 10).says("connected")
    receiver.says("connected").send(signal.SIGTERM).exits(0)
    sender.exits(1).says(r"closed after \d+ of 10000 messages")


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


# All of 127/8 is loopback, so runs at the same time can have an address each.
OWN_TCP = f"tcp://127.1.{os.getpid() >> 8 & 255}.{os.getpid() & 255}:7471"


@pytest.mark.parametrize("uri", [URI, pytest.param(OWN_TCP, id="tcp", marks=pytest.mark.full),
                                 pytest.param("proxy://test", marks=pytest.mark.full)])
def test_idle_channels_cost_little_when_asleep(lab, uri):
    if uri.startswith("proxy"):
        Daemon(lab)
    shell = Shell(lab, "--listen", uri, "--auto-start", "-o", "memory=32M")
    shell.run(f"connect {uri} 150")
    until(lambda: len(shell.show("chan info all")) == 300, "every channel")
    before, start = [cpu_seconds(process) for process in lab.processes], time.monotonic()
    time.sleep(1.5)
    for process, used in zip(lab.processes, before):
        assert cpu_seconds(process) - used < 0.05 * (time.monotonic() - start)
    shell.quit()


@pytest.mark.parametrize("args, claims", [((), 1), (("--nb-cores", 2), 2), ((SPLIT,), 2)])
def test_each_forwarding_lcore_claims_a_cpu(lab, args, claims):
    # Claims belong to a network namespace, and this one has no other Weir process.
    process = lab.testpmd_server(*mode("rxonly"), *args, wrapper=("unshare", "-Urn"))
    assert Path(f"/proc/{process.pid}/net/unix").read_text().count("@weir-cpu-") == claims


def test_nb_cores_beats_the_configuration_file(lab):
    (lab.folder / "weir.conf").write_text("pollers = 1\n")
    shown = lab.testpmd("--config", "weir.conf", "--nb-cores", 3, "--show-config").exits(0).out
    assert "pollers = 3" in shown.splitlines()


@pytest.mark.parametrize("args, words", [
    ((*mode("rxonly"), "--nb-cores", 2, SPLIT), "needs 4 lcores, and EAL has 3"),
    (("--nb-cores", 2, *LIGHT), "io has one port and one channel"),
    (("--channels", 2, *LIGHT), "one channel, not 2"),
    ((*mode("rxonly"), "--count", 1), "--count is not allowed with --forward-mode rxonly"),
    (mode("relay"), "needs both --listen and --connect"),
    (("-i", "--exit-idle", 1), "--exit-idle is not allowed with -i"),
])
def test_what_cannot_work_is_refused(lab, args, words):
    assert words in lab.testpmd_client(*args, eal=lcores(3), vdev="net_null0").exits(2).err
