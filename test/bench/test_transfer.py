# SPDX-License-Identifier: BSD-3-Clause
"""The sections on one-sided transfers and on block reads: like against like, and true figures."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from block import read_fio_rate, read_weir_rate


def commands(row):
    """Weir's command for a row, and the peer's."""
    listing = subprocess.check_output(
        [sys.executable, "-B", Path(__file__).with_name("run.py"), "--list", "--only", row],
        text=True, timeout=60)
    weir, *modes = re.findall(r"^    (.*)", listing, re.M)
    assert modes
    return weir, modes


def fio_output(error=0, **reads):
    reads = {"iops": 87207.9, "total_ios": 26424, "short_ios": 0, **reads}
    return "fio: connected to NBD server\n" + json.dumps(
        {"jobs": [{"error": error, "read": reads, "write": {"iops": 0}}]})


@pytest.mark.parametrize("row, op, peer", [
    ("write-1m", "write", "-t tag_bw"), ("read-1m-private", "read", "-t tag_bw"),
    ("verbs-write", "write", "ib_write_bw"), ("verbs-read", "read", "ib_read_bw")])
def test_both_move_one_buffer_of_the_same_size(row, op, peer):
    weir, modes = commands(row)
    assert "--size 1048576 " in weir and f"--op {op} --depth 1" in weir
    assert ("--private" in weir) == row.endswith("-private")
    assert all(peer in mode and "-s 1048576 " in mode for mode in modes)


def test_every_mode_of_nbdkit_has_weirs_block_size_and_depth():
    weir, modes = commands("block-4k")
    assert "--pattern randread --block-size 4096 --depth 32 " in weir
    for mode in modes:
        found = re.search(r"--rw=randread --bs=4096 --iodepth=(\d+) --numjobs=(\d+)", mode)
        assert int(found[1]) * int(found[2]) == 32


def test_fios_rate_is_read_past_its_engines_lines():
    assert read_fio_rate(fio_output()) == 87207.9


@pytest.mark.parametrize("output", [
    "", fio_output(error=5), fio_output(short_ios=1), fio_output(total_ios=0)])
def test_a_flawed_fio_run_has_no_figure(output):
    with pytest.raises(ValueError):
        read_fio_rate(output)


def test_only_a_flawless_weir_blk_run_has_a_figure():
    flawless = {"iops": 30.5, "requests": 9, "errors": 0}
    assert read_weir_rate(json.dumps(flawless)) == 30.5
    for flaw in ({"errors": 1}, {"requests": 0}):
        with pytest.raises(ValueError):
            read_weir_rate(json.dumps(flawless | flaw))
