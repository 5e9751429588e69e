# SPDX-License-Identifier: BSD-3-Clause
"""Counting instructions on the model, and what is measured on an adapter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from instructions import read_total
from process import BenchError

PROFILE = "fn=(12) dv_poll\n16 4\ncfn=(14) dv_post_send\nfn=(14)\n\ntotals: 1234\n"


def listing(*args):
    return subprocess.run([sys.executable, "-B", Path(__file__).with_name("run.py"), "--list",
                           *args], text=True, timeout=60, capture_output=True)


def test_a_count_needs_every_entry_point():
    assert read_total(PROFILE, ["dv_poll", "dv_post_send"]) == 1234
    with pytest.raises(BenchError, match="dv_post_recv"):
        read_total(PROFILE, ["dv_poll", "dv_post_recv"])


@pytest.mark.parametrize("driver", ["mlx5", "verbs"])
@pytest.mark.parametrize("work", [("32", "inline"), ("1", "pointer")])
def test_the_counted_program_delivers_its_messages(driver, work, tmp_path):
    program = Path(os.environ["WEIR_BUILD"], "test/count")
    assert subprocess.run([program, driver, *work, "256", tmp_path], timeout=60).returncode == 0


def test_no_time_is_taken_without_an_adapter():
    assert "needs --verbs-address" in listing("--mlx5").stderr
    assert "mlx5://" not in listing().stdout


@pytest.mark.parametrize("section", ["verbs", "verbs-transfer", "rstream-lat", "rstream-bw"])
def test_on_an_adapter_weir_takes_mlx5(section):
    lines = listing("--verbs-address", "192.0.2.1", "--mlx5", "--only", section).stdout
    ours = [line for line in lines.splitlines() if "weir-perf" in line]
    assert ours and all(line.endswith("by mlx5://") for line in ours)
