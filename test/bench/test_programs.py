# SPDX-License-Identifier: BSD-3-Clause
"""Reading the programs' results, and leaving the host as it was."""

import json
from pathlib import Path

import pytest

import host
import stages
from peers import read_iperf_bandwidth, read_rx_rates, read_sockperf_figure
from process import BenchError, Process, run
from weir_perf import read_figure

FLAWLESS = {"messages": 9, "msgs_per_s": 3, "bytes_per_s": 192, "p50_ns": 150,
            "errors": 0, "rnr": 0}


@pytest.mark.parametrize("test, figure", [("rate", 3), ("bw", 192), ("lat", 150)])
def test_each_weir_test_has_its_figure(test, figure):
    assert read_figure(json.dumps(FLAWLESS), test) == figure


def test_weirs_mean_latency_is_half_a_round_trip():
    assert read_figure(json.dumps(FLAWLESS | {"msgs_per_s": 1e6}), "lat", mean=True) == 500


@pytest.mark.parametrize("flaw", [{"errors": 1}, {"rnr": 1}, {"messages": 0}])
def test_a_flawed_weir_run_has_no_figure(flaw):
    with pytest.raises(ValueError):
        read_figure(json.dumps(FLAWLESS | flaw), "rate")


def test_a_split_run_leaves_out_the_periods_in_which_it_started_and_stopped():
    def periods(*rates):
        return "".join(f"stats: lost=0 rx_msgs_per_s={rate} tx_msgs_per_s=1\n" for rate in rates)

    assert stages.read_rate(periods(0, 2, 50, 70, 60) + "Forwarding stopped\n" + periods(3)) == 60
    with pytest.raises(ValueError):
        stages.read_rate(periods(0, 2))


def test_output_with_no_figure_is_reported():
    with Process(["echo", "no luck"]) as child, pytest.raises(BenchError, match="bad result"):
        child.result(float)


def test_a_half_written_testpmd_rate_is_not_read():
    assert read_rx_rates("  Rx-pps:      4336775          Rx-bps: 1\n  Rx-pps:   43") == [4336775]


def test_sockperf_gives_its_median_in_nanoseconds_and_its_rate():
    latency = "---> percentile 75.000 =    5.500\n---> percentile 50.000 =    4.250\n"
    assert read_sockperf_figure(latency, "pp") == 4250
    assert read_sockperf_figure("Summary: Message Rate is 510000 [msg/sec]", "tp") == 510000
    with pytest.raises(ValueError):
        read_sockperf_figure(latency, "tp")


def test_iperf_counts_the_bytes_that_arrived():
    end = {"sum_sent": {"bits_per_second": 88}, "sum_received": {"bits_per_second": 80}}
    assert read_iperf_bandwidth(json.dumps({"end": end})) == 10


def test_a_failing_command_is_reported_with_its_words():
    with pytest.raises(BenchError, match="status 3\n  no luck"):
        run(["sh", "-c", "echo no luck >&2; exit 3"])


def test_a_child_that_ends_badly_when_stopped_is_reported():
    with Process(["sleep", "60"]) as child, pytest.raises(BenchError, match="status -15"):
        child.stop()


def test_a_child_does_not_outlive_its_block():
    with Process(["sh", "-c", "echo $$; exec sleep 60"]) as child:
        child.wait_until(child.output, "it started")
        entry = Path("/proc", child.output().strip())
        assert entry.exists()
    assert not entry.exists()


def test_busy_time_leaves_out_waiting_and_other_cpus():
    stat = "cpu  9 9 9 9 9 9 9 9\ncpu10 7 7 7 7 7 7 7 7\ncpu1 1 2 4 800 900 8 16 32 1 0\n"
    assert host.busy_ticks(stat, 1) == 63


@pytest.mark.parametrize("surplus", [0, 3])
def test_hugepages_are_topped_up_and_put_back_on_exit(tmp_path, monkeypatch, surplus):
    monkeypatch.setattr(host, "HUGEPAGES", tmp_path)
    count = tmp_path / "nr_hugepages"
    count.write_text("10\n")
    (tmp_path / "free_hugepages").write_text("4\n")
    (tmp_path / "surplus_hugepages").write_text(f"{surplus}\n")
    with pytest.raises(SystemExit), host.reserved_hugepages():
        assert int(count.read_text()) == 6 + host.HUGEPAGES_WANTED
        raise SystemExit
    assert int(count.read_text()) == 10 - surplus
