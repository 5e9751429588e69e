# SPDX-License-Identifier: BSD-3-Clause
"""Reading perftest's and rstream's results, and their sections' place in a run."""

import argparse
import subprocess
import sys
from pathlib import Path

import pytest

import rstream
import verbs
from method import Row
from perftest import Perftest, read_figure
from process import BenchError
from section import Section

BANDWIDTH = """ #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]
 64         12800            0.00               2.50   \t\t   0.040960
"""
LATENCY = """ #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]
 64      10000          10.56          391.49       11.25    \t       13.38
"""
RSTREAM = """name      bytes   xfers   iters   total       time     Gb/sec    usec/xfer
custom    {}      1       5k      625k        0.35s{:10.2f}{:11.2f}
"""


@pytest.mark.parametrize("output, test, figure", [
    (BANDWIDTH, "rate", 40960), (BANDWIDTH, "bw", 40960 * 64), (LATENCY, "lat", 11250)])
def test_perftest_figures_are_in_weirs_units(output, test, figure):
    assert read_figure(output, test, 64) == pytest.approx(figure)


@pytest.mark.parametrize("output", ["", LATENCY.splitlines()[0], LATENCY.replace(" 64 ", " 2 ")])
def test_a_perftest_run_without_its_summary_has_no_figure(output):
    with pytest.raises(ValueError):
        read_figure(output, "lat", 64)


@pytest.mark.parametrize("test, size, gigabits, microseconds, figure", [
    ("lat", 64, 0.01, 40, 40_000), ("bw", 64, 0.01, 40, 1.6e6), ("bw", 64, 4.1, 0.12, 4.1e9 / 8)])
def test_rstream_figures_come_from_its_more_exact_column(test, size, gigabits, microseconds,
                                                         figure):
    output = RSTREAM.format(size, gigabits, microseconds)
    assert rstream.read_figure(output, "", test, size) == pytest.approx(figure)


@pytest.mark.parametrize("output, errors", [
    (RSTREAM.splitlines()[0], ""),
    (RSTREAM.format(64, 0.01, 40), "rrecv: Connection reset by peer\n")])
def test_a_broken_rstream_run_has_no_figure(output, errors):
    with pytest.raises(ValueError):
        rstream.read_figure(output, errors, "lat", 64)


@pytest.mark.parametrize("section", ["verbs", "verbs-transfer", "rstream-lat", "rstream-bw"])
@pytest.mark.parametrize("args, emulated", [([], True), (["--verbs-address", "192.0.2.1"], False)])
def test_the_section_says_whether_it_is_emulated(section, args, emulated):
    listing = subprocess.check_output(
        [sys.executable, "-B", Path(__file__).with_name("run.py"), "--list", "--only", section,
         *args], text=True, timeout=60)
    assert listing.startswith(f"{section}: ")
    assert ("EMULATED" in listing) == emulated


def test_the_plot_runs_with_the_sections_that_need_no_device(monkeypatch):
    runs = []
    monkeypatch.setattr(verbs, "_rerun", lambda _wrapper, keys: runs.append(keys) or True)
    wanted = [Section(key, "", [Row(f"{key}-row", "", None, None, [])], on_verbs=key != "shm")
              for key in ("shm", "verbs", "mlx5")]
    assert verbs.delegate(None, wanted, ["plot"], argparse.Namespace(verbs_address="192.0.2.1"))
    assert runs == [["shm-row", "plot"], ["verbs-row"], ["mlx5-row"]]


@pytest.mark.parametrize("failures, survives", [(["RDMA_CM_EVENT_REJECTED"] * 2, True),
                                                (["RDMA_CM_EVENT_REJECTED"] * 3, False),
                                                (["no such device"], False)])
def test_perftest_is_run_again_only_if_its_client_came_too_early(monkeypatch, failures, survives):
    left = list(failures)

    def attempt(_self):
        if left:
            raise BenchError(left.pop())
        return 7.0

    monkeypatch.setattr(Perftest, "_attempt", attempt)
    peer = Perftest(None, "192.0.2.1", "bw", 64, 1, ())
    if survives:
        assert peer.measure() == 7.0
    else:
        with pytest.raises(BenchError, match=failures[0]):
            peer.measure()
