# SPDX-License-Identifier: BSD-3-Clause
"""Reading perftest's results, and the verbs section's place in a run."""

import subprocess
import sys
from pathlib import Path

import pytest

from perftest import read_figure

BANDWIDTH = """ #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]
 64         12800            0.00               2.50   \t\t   0.040960
"""
LATENCY = """ #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]
 64      10000          10.56          391.49       11.25    \t       13.38
"""


@pytest.mark.parametrize("output, test, figure", [
    (BANDWIDTH, "rate", 40960), (BANDWIDTH, "bw", 40960 * 64), (LATENCY, "lat", 11250)])
def test_perftest_figures_are_in_weirs_units(output, test, figure):
    assert read_figure(output, test, 64) == pytest.approx(figure)


@pytest.mark.parametrize("output", ["", LATENCY.splitlines()[0], LATENCY.replace(" 64 ", " 2 ")])
def test_a_perftest_run_without_its_summary_has_no_figure(output):
    with pytest.raises(ValueError):
        read_figure(output, "lat", 64)


@pytest.mark.parametrize("args, emulated", [([], True), (["--verbs-address", "192.0.2.1"], False)])
def test_the_section_says_whether_it_is_emulated(args, emulated):
    listing = subprocess.check_output(
        [sys.executable, "-B", Path(__file__).with_name("run.py"), "--list", "--only", "verbs",
         *args], text=True, timeout=60)
    assert listing.startswith("verbs: ")
    assert ("EMULATED" in listing) == emulated
