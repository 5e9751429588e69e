# SPDX-License-Identifier: BSD-3-Clause
"""weir-perf's tests, output and processes."""

import os
import pty
import re
import select
import signal
import sys

import pytest

from lab import TIMEOUT, URI, children, is_gone, ring_page_sizes, status_field, until

FOREVER = ("--seconds", 3600)
# A child's peak starts from its parent's, so the parent has to be small.
PRINT_PEAK_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, timeout=30)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.mark.parametrize("test", ["lat", "rate", "bw"])
def test_self_started(lab, test):
    result = lab.perf("--test", test, "--count", 300, "--json").result()
    size = 1 << 20 if test == "bw" else 64
    assert (result["test"], result["size"], result["messages"]) == (test, size, 300)
    assert result["msgs_per_s"] == pytest.approx(300 / result["seconds"], rel=1e-3)
    assert result["bytes_per_s"] == pytest.approx(size * result["msgs_per_s"], rel=1e-3)
    assert ("p50_ns" in result) == (test == "lat")
    assert lab.sockets() == []


def test_leaving_does_not_touch_buffers_that_were_never_used(lab):
    pool_kib = 128 << 10
    run = lab.perf("--no-huge", "--", "--count", 1, "-o", f"frame_size=32K,memory={pool_kib}K",
                   wrapper=(sys.executable, "-c", PRINT_PEAK_KIB))
    assert int(run.exits(0).out.split()[-1]) < pool_kib


@pytest.mark.root
def test_leaving_gives_back_the_pools_hugepage_files(lab, hugepage_kib):
    script = 'mkdir pages; mount -t hugetlbfs none pages; "$@" >&2; ls pages'
    run = lab.perf("--huge-dir", lab.folder / "pages", "--", "--connect", URI,
                   "-o", "connect_timeout=1ms",
                   wrapper=("unshare", "-m", "sh", "-c", script, "sh")).exits(0)
    # So short a wait may be over before the refusal comes.
    assert re.search("nobody listens|did not answer", run.err)
    assert "without hugepages" not in run.err
    assert run.out == ""


def test_latency_is_one_way_and_leaves_out_the_warm_up(lab):
    result = lab.perf("--test", "lat", "--count", 500, "--json").result()
    assert result["samples"] == 450
    assert 0 < result["p50_ns"] <= result["p99_ns"] <= result["p999_ns"]
    # Half of the round trips took at least twice the median, and they fit in the run.
    assert 225 * 2 * result["p50_ns"] <= result["seconds"] * 1e9


def test_one_round_trip_is_enough_for_percentiles(lab):
    result = lab.perf("--test", "lat", "--count", 1, "--json").result()
    assert result["samples"] == 1
    assert 0 < result["p50_ns"] == result["p999_ns"]


# Around a word, a control message, packing and a frame.
@pytest.mark.parametrize("size", [0, 1, 7, 8, 152, 513, 8192, 8193, 1_000_003])
def test_sizes(lab, size):
    server = lab.perf_server()
    for test, count, *flags in (("rate", 600), ("rate", 600, "--verify"), ("lat", 20, "--verify")):
        result = lab.perf_client("--test", test, "--size", size, "--count", count, *flags).result()
        assert (result["messages"], result["bytes"]) == (count, count * size)
        assert result["verify"] == bool(flags)
    server.says(f"client 3: lat, size {size}, channels 1, messages 20, errors 0")


@pytest.mark.parametrize("size, count", [(4096, 20_000), (1_000_003, 100)])
def test_a_mappable_send_pool(lab, size, count):
    server = lab.perf_server("--once")
    lab.perf_client("--size", size, "--count", count, "--verify", "-o", "send_mappable=on").result()
    server.exits(0).says(f"messages {count}, errors 0")


@pytest.mark.parametrize("test", ["lat", "bw"])
def test_the_largest_size_needs_no_options(lab, test):
    result = lab.perf("--test", test, "--size", "64M", "--count", 4, "--verify", "--json").result()
    assert result["bytes"] == 4 << 26


@pytest.mark.parametrize("size, burst", [(0, 32), ("16K", 32), ("64K", 8), ("1M", 1)])
def test_the_burst_is_reported_as_it_ran(lab, size, burst):
    assert lab.perf("--size", size, "--count", 40, "--json").result()["burst"] == burst


@pytest.mark.parametrize("test, burst, channels, count", [
    ("rate", 1, 1, 100_001), ("rate", 7, 3, 100_001), ("rate", 512, 64, 100_001),
    ("lat", 1, 5, 203), ("rate", 32, 8, 3)])
def test_bursts_and_channels(lab, test, burst, channels, count):
    server = lab.perf_server("--once")
    result = lab.perf_client("--test", test, "--burst", burst, "--channels", channels,
                             "--count", count, "--verify").result()
    assert (result["burst"], result["channels"], result["messages"]) == (burst, channels, count)
    server.exits(0).says(f"channels {channels}, messages {count}, errors 0")


@pytest.mark.parametrize("options", [
    "frame_size=1001", "pack_max=0,inline_max=0", "rx_align=4K,rx_header=3",
    "window_max=2,send_queue=4,tx_queue=1,send_memory=128K"])
def test_options_reach_both_processes(lab, options):
    run = lab.perf("--size", 20_001, "--count", 500, "--verify", "--json", "-o", options,
                   "--dev", "shm")
    assert run.result()["messages"] == 500


def test_the_users_options_beat_the_programs_own(lab):
    lab.perf("--size", "32M", "--count", 1, "-o", "send_memory=1M").exits(1).says("send_memory")


def test_a_size_over_the_servers_limit(lab):
    lab.perf_server("-o", "max_message=1K")
    lab.perf_client("--size", 1025).exits(1).says("--size 1025 is over the 1024 bytes")


@pytest.mark.parametrize("test", ["lat", "rate"])
def test_seconds(lab, test):
    result = lab.perf("--test", test, "--seconds", "0.3", "--json").result()
    assert result["seconds"] >= 0.3 and result["messages"] > 0


def test_text_result_and_no_progress_off_a_terminal(lab):
    run = lab.perf("--test", "lat", "--seconds", "600ms").exits(0)
    assert re.search(r"p50 \d+ ns.*\n +errors +0, rnr 0\n$", run.out)
    assert "\033" not in run.err and "msg/s" not in run.err


def test_progress_line_on_a_terminal(lab):
    terminal, device = pty.openpty()
    run = lab.perf(*FOREVER, "--json", stderr=device)
    shown = b""
    while len(re.findall(rb"\r\033\[K +\d+%.*?msg/s", shown)) < 2:
        assert select.select([terminal], [], [], TIMEOUT)[0], shown
        shown += os.read(terminal, 4096)
    assert run.send(signal.SIGINT).result()["messages"] > 0
    while not shown.endswith(b"\r\033[K"):
        assert select.select([terminal], [], [], TIMEOUT)[0], "the line was not erased"
        shown += os.read(terminal, 4096)
    os.close(terminal)
    os.close(device)


def test_a_result_that_cannot_be_written_is_a_failure(lab):
    with open("/dev/full", "w") as full:
        lab.perf("--count", 1, stdout=full).exits(1).says("cannot write the results")


def test_clients_are_served_at_the_same_time(lab):
    server = lab.perf_server()
    clients = [lab.perf_client("--test", test, "--verify", *FOREVER)
               for test in ("lat", "rate", "bw")]
    server.says("client 3 started")
    for client, stop in zip(clients, (signal.SIGINT, signal.SIGTERM, signal.SIGINT)):
        result = client.send(stop).result()
        server.says(f"{result['test']}, .* messages {result['messages']}, errors 0")
    server.send(signal.SIGTERM).exits(0)
    assert lab.sockets() == []


def test_stopping_the_server_fails_its_clients(lab):
    server = lab.perf_server()
    client = lab.perf_client(*FOREVER)
    server.says("started").send(signal.SIGINT).exits(0)
    assert client.exits(1).says("closed the channel before the test ended").out == ""


def start_pair(lab, *eal, **options):
    client = lab.perf(*eal, "--", *FOREVER, "--json", **options)
    server, = until(lambda: children(client.pid), "the server process")
    until(lambda: ring_page_sizes(server) and not lab.sockets(), "the test to begin")
    return client, server


@pytest.mark.parametrize("lcores_given", [False, True])
def test_each_process_has_a_cpu_of_its_own(lab, lcores_given):
    usable = [str(cpu) for cpu in sorted(os.sched_getaffinity(0))]
    if lcores_given:
        usable = usable[-2:]
    client, server = start_pair(lab, *(("-l", ",".join(usable)) if lcores_given else ()))
    cpus = {status_field(pid, "Cpus_allowed_list") for pid in (client.pid, server)}
    assert cpus <= set(usable) and len(cpus) == min(2, len(usable))


def test_one_lcore_is_obeyed_with_a_warning(lab):
    cpu = str(max(os.sched_getaffinity(0)))
    client, server = start_pair(lab, "-l", cpu)
    assert {status_field(pid, "Cpus_allowed_list") for pid in (client.pid, server)} == {cpu}
    client.says("share one CPU")


def test_killing_the_client_leaves_no_server(lab):
    client, server = start_pair(lab)
    client.send(signal.SIGKILL)
    until(lambda: is_gone(server), "the server to exit")
    assert lab.sockets() == []


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_killing_the_server_ends_the_client(lab, number):
    client, server = start_pair(lab)
    os.kill(server, number)
    assert client.exits(1).out == ""
    assert is_gone(server) and lab.sockets() == []


def test_a_frozen_server_is_not_left_behind(lab):
    client = lab.perf(*FOREVER, "-o", "keepalive_timeout=1s")
    server, = until(lambda: children(client.pid), "the server process")
    until(lambda: ring_page_sizes(server), "the connection")
    os.kill(server, signal.SIGSTOP)
    client.exits(1)
    assert is_gone(server) and lab.sockets() == []


@pytest.mark.full
@pytest.mark.parametrize("test, size", [("lat", 64), ("rate", 64), ("bw", 1 << 20)])
def test_a_long_verified_run(lab, test, size):
    run = lab.perf("--test", test, "--size", size, "--channels", 16, "--seconds", 30, "--verify",
                   "--json")
    assert run.result()["messages"] > 0


@pytest.mark.full
def test_more_channels_than_a_poller_has_by_default(lab):
    run = lab.perf("--channels", 2000, "--count", 1_000_000, "--json")
    assert run.result()["messages"] == 1_000_000
