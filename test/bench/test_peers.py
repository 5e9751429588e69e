# SPDX-License-Identifier: BSD-3-Clause
"""The peers on shm: finding UCX's releases, reading results, and which rows have which peers."""

from pathlib import Path

import pytest

import fabric
import rows
import ucx
from host import Host
from process import BenchError
from weir_perf import Tuning

HOST = Host(Path("build"), 0, 1)
OLD_INFO = "# Version 1.13.1\nUCX_SYSV_FIFO_SIZE=64\nUCX_PROTO_ENABLE=n\n"
NEW_INFO = ("# Library version: 1.22.0\n# API headers version: 1.21.0\n"
            "UCX_SYSV_FIFO_SIZE=256\nUCX_PROTO_ENABLE=y\nUCX_NT_BUFFER_TRANSFER_MIN=auto\n")
PINGPONG = """bytes   #sent   #ack     total       time     MB/sec    usec/xfer   Mxfers/sec
64      200k    {}    24m         0.16s    {}       0.40       2.50
"""


def install(prefix, info):
    (prefix / "bin").mkdir(parents=True)
    for program in ("ucx_info", "ucx_perftest"):
        (prefix / "bin" / program).write_text(f"#!/bin/sh\necho '{info}'\n")
        (prefix / "bin" / program).chmod(0o755)
    return prefix


@pytest.fixture
def releases(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(install(tmp_path / "system", OLD_INFO) / "bin"))
    return ucx.find_releases(install(tmp_path / "new", NEW_INFO))


@pytest.fixture
def sections(releases):
    peers = (ucx.UcxPeers(HOST, releases), fabric.FabricPeer(HOST, "libfabric"))
    return {section.key: section for section in rows.sections(HOST, Tuning(), *peers)}


def test_a_prefix_adds_its_ucx_to_the_systems(releases, tmp_path):
    assert [(release.name, release.perftest) for release in releases] == [
        ("UCX 1.13", "ucx_perftest"), ("UCX 1.22", f"{tmp_path}/new/bin/ucx_perftest")]


def test_a_wrong_prefix_is_refused(tmp_path):
    with pytest.raises(BenchError, match=f"no UCX is installed in '{tmp_path}'.*bin/ucx_perftest"):
        ucx.find_releases(tmp_path)
    with pytest.raises(BenchError, match="names no version"):
        ucx.find_releases(install(tmp_path, "something else"))


def test_a_release_is_tried_with_the_settings_that_change_it(releases):
    candidates = [ucx.SHALLOW_FIFO, ucx.OLD_PROTOCOLS, ucx.NON_TEMPORAL]
    assert [release.offers(*candidates) for release in releases] == [[], candidates]


@pytest.mark.parametrize("key", ["shm", "stream", "transfer"])
def test_every_row_with_ucx_has_both_releases(sections, key):
    names = {tuple(peer.name for peer in row.peers if peer.name.startswith("UCX"))
             for row in sections[key].rows}
    assert names - {()} == {("UCX 1.13", "UCX 1.22")}


def test_libfabrics_mean_is_also_set_beside_a_mean(sections):
    row, = (row for row in sections["shm"].rows if row.key == "mean")
    assert row.weir.mean and [peer.name for peer in row.peers] == ["libfabric, mean"]


def test_a_mappable_pool_meets_the_same_peers_and_target_as_the_default(sections):
    by_key = {row.key: row for row in sections["shm"].rows}
    for key, options in (("4k", "send_mappable=on"), ("1m", "send_mappable=on,frame_size=32K")):
        default, mappable = by_key[key], by_key[f"{key}-mappable"]
        assert mappable.weir.name == f"{default.weir.name} -o {options}"
        assert (mappable.modes, mappable.target) == (default.modes, default.target)


def test_no_hugepages_means_none_for_pools_or_rings(sections):
    for row in sections["hugepages"].rows:
        assert "huge" not in row.weir.name
        assert "--no-huge --" in row.modes[0].name and "shm,hugepages=off" in row.modes[0].name


def test_ucx_columns_are_found_by_name():
    result = ucx.read_result(
        "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n"
        "1000000,0.208,0.613,1.154,99.61,52.91,1632056,866834\n")
    assert (result["50.0_percentile_lat"], result["overall_mr"]) == (0.208, 866834)


@pytest.mark.parametrize("size, latency, figure", [
    (64, True, 400), (64, False, 2.5e6), (1 << 20, False, 160e6)])
def test_pingpong_figures_are_in_weirs_units(size, latency, figure):
    bytes_per_s = fabric.read_bytes_per_s(PINGPONG.format("=200k", "160.00"))
    assert fabric.Pingpong(HOST, size, latency, "msg").figure(bytes_per_s) == pytest.approx(figure)


@pytest.mark.parametrize("output", [
    "", PINGPONG.format("+3", "160.00"), PINGPONG.format("=200k", "0.00")])
def test_a_flawed_pingpong_has_no_figure(output):
    with pytest.raises(ValueError):
        fabric.read_bytes_per_s(output)
