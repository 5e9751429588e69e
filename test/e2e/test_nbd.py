# SPDX-License-Identifier: BSD-3-Clause
"""The nbdkit plugin: its command line, its requests, and real block tools on top."""

import errno
import filecmp
import os
import shutil
import signal
from pathlib import Path

import nbd
import pytest

from lab import URI, is_gone, status_field, until
from nbdlab import (FUA, KIB, MIB, PLUGIN, Client, Server, Target, check_fio, error_of, fio_args,
                    make_ext4, noise)

GIB = 1 << 30
SIZES = [64 * MIB, pytest.param(GIB, marks=pytest.mark.full)]
NO_DEVICE = "dev=verbs,device=absent"


def run_captive(lab, command, *params):
    return lab.start("nbdkit", "-U", lab.folder / "nbd", PLUGIN, *params, "--run", command)


def start_daemon(lab, *params):
    """Gives the process that was started, and the ID of the one that serves."""
    def kill():
        if not is_gone(pid):
            os.kill(pid, signal.SIGKILL)

    pid_file = lab.folder / "pid"
    starter = lab.start("nbdkit", "-U", "nbd", "-P", pid_file, PLUGIN, *params).exits(0)
    pid = int(until(lambda: pid_file.exists() and pid_file.read_text(), "the daemon's ID"))
    lab.on_close.callback(kill)
    return starter, pid


# The command line.

def test_help_and_version(lab):
    text = lab.start("nbdkit", PLUGIN, "--help").exits(0).out
    for word in ("[uri=]URI", "timeout=", "buffer=", "dev=", "config=", "eal=", "OPTION=VALUE"):
        assert f"\n{word}" in text
    version = lab.perf("--version").exits(0).out.split()[1]
    assert f"weir {version}" in lab.start("nbdkit", PLUGIN, "--version").exits(0).out


@pytest.mark.parametrize("params, words", [
    ((), "uri=shm://NAME"),
    (("uri=",), "address"),
    (("uri=nfs://x",), "nfs"),
    ((URI, URI), "uri may be given only once"),
    ((URI, "timeout=soon"), "timeout cannot be 'soon'"),
    ((URI, "buffer=4K"), "buffer cannot be '4K'"),
    ((URI, "colour=red"), "unknown parameter 'colour'"),
    ((URI, "idle=nap"), "idle cannot be 'nap'"),
    ((URI, "idle=poll,linger=1s"), "a word of its own"),
    ((URI, "window_min=9", "window_max=8"), "window_min=9"),
    ((URI, "dev=shm,ring_size=1"), "ring_size cannot be '1'"),
    ((URI, *["dev=shm"] * 33), "dev is given too many times"),
    ((URI, "config=absent.conf"), "absent.conf"),
])
def test_bad_parameters_are_refused_before_the_fork(lab, params, words):
    assert words in run_captive(lab, "touch ran", *params).exits(1).err
    assert not (lab.folder / "ran").exists()


def test_a_daemon_serves_and_ends_on_sigterm(lab):
    target = Target(lab)
    starter, pid = start_daemon(lab, f"uri={URI}", "connect_timeout=30s")
    client = Client(lab, lab.folder / "nbd")
    client.write(b"daemon", 3)
    client.close()
    os.kill(pid, signal.SIGTERM)
    until(lambda: is_gone(pid), "the daemon to end")
    assert target.path.read_bytes()[:9] == b"\0\0\0daemon"
    assert starter.err == ""


def test_a_daemon_shows_that_its_target_is_absent_and_waits_for_it(lab):
    (lab.folder / "weir.conf").write_text("[program nbdkit]\nconnect_timeout = 300ms\n")
    starter, _ = start_daemon(lab, URI, "config=weir.conf")
    starter_said = until(lambda: starter.err, "the complaint")
    assert f"cannot reach {URI}" in starter_said and "300" in starter_said
    Target(lab)
    until(lambda: error_of(Client, lab, lab.folder / "nbd") == 0, "a client to be served")


def test_run_serves_its_command_and_logs_through_nbdkit(lab):
    Target(lab)
    done = run_captive(lab, 'nbdinfo --size "$uri"', URI, "connect_timeout=30s", "-v",
                       "eal=--log-level=lib.eal:info").exits(0)
    assert int(done.out) == 16 * MIB
    assert "nbdkit: debug: EAL: " in done.err and "\nEAL: " not in done.err


@pytest.mark.parametrize("param, words", [("timeout=300ms", f"no disk at {URI}"),
                                          (NO_DEVICE, "cannot start")])
def test_with_no_disk_the_command_of_run_is_refused(lab, param, words):
    assert words in run_captive(lab, 'nbdinfo "$uri"', URI, param).exits(1).err


@pytest.mark.parametrize("param, words", [(NO_DEVICE, "device"), ("eal=stray", "'stray'")])
def test_in_the_foreground_a_failed_start_is_the_end(lab, param, words):
    assert words in Server(lab, param).process.exits(1).err


def test_no_serving_thread_is_pinned_and_the_poller_sleeps(lab):
    Target(lab)
    server = Server(lab)
    server.client().read(1, 0)
    threads = {int(task.name): (task / "comm").read_text().strip()
               for task in Path(f"/proc/{server.process.pid}/task").iterdir()}
    workers = [thread for thread, name in threads.items() if name == "nbdkit"]
    link = min(thread for thread, name in threads.items() if name == "weir-link")
    assert len(workers) > 2
    for thread in (*workers, link):
        assert os.sched_getaffinity(thread) == os.sched_getaffinity(0)
    sleeps = int(status_field(link, "voluntary_ctxt_switches"))
    until(lambda: int(status_field(link, "voluntary_ctxt_switches")) > sleeps + 20, "sleep")


# Requests.

def test_what_the_disk_says_of_itself(lab):
    Target(lab, 5 * MIB + 512)
    disk = Server(lab).client().nbd
    assert disk.get_size() == 5 * MIB + 512 and not disk.is_read_only()
    assert all((disk.can_flush(), disk.can_fua(), disk.can_trim(), disk.can_zero(),
                disk.can_multi_conn()))
    assert [disk.get_block_size(which) for which in (
        nbd.SIZE_MINIMUM, nbd.SIZE_PREFERRED, nbd.SIZE_MAXIMUM)] == [1, 4 * KIB, 64 * MIB]


def test_any_length_at_any_offset(lab):
    target = Target(lab, 65 * MIB)
    client = Server(lab).client()
    model = bytearray(65 * MIB)
    for length, offset in ((64 * MIB, 777), (1, 0), (1, 65 * MIB - 1), (256 * KIB, 1),
                           (256 * KIB + 1, 256 * KIB - 1), (3 * MIB, MIB), (511, 4090)):
        model[offset:offset + length] = data = noise(length, offset)
        client.write(data, offset, FUA if length < MIB else 0)
        assert client.read(length, offset) == data
    assert target.path.read_bytes() == model


def test_many_requests_take_turns_with_one_buffer(lab):
    target = Target(lab, 24 * MIB)
    server = Server(lab, "buffer=256K")
    clients, data = [server.client() for _ in range(3)], noise(24 * MIB)
    writes = [(clients[i % 3], clients[i % 3].start_write(data[i * MIB // 2:][:MIB // 2],
                                                          i * MIB // 2)) for i in range(48)]
    for client, cookie in writes:
        client.finish(cookie)
    assert target.path.read_bytes() == data


def test_zero_keeps_storage_only_if_asked_and_trim_frees_it(lab):
    def stored():
        client.flush()
        return target.path.stat().st_blocks * 512 // MIB

    target = Target(lab, 8 * MIB)
    client = Server(lab).client()
    model = bytearray(noise(8 * MIB))
    client.write(model, 0)
    for length, offset, flags, left in ((2 * MIB + 5, 3, nbd.CMD_FLAG_NO_HOLE, 8),
                                        (2 * MIB, 4 * MIB, FUA, 6)):
        client.zero(length, offset, flags)
        model[offset:offset + length] = bytes(length)
        assert client.read(8 * MIB, 0) == model
        assert stored() == left
    client.trim(2 * MIB, 6 * MIB)
    assert stored() == 4
    assert client.read(6 * MIB, 0) == model[:6 * MIB]


# Requests that fail. Each has two bystanders: on the same nbdkit, and on a channel of its own.

@pytest.fixture
def clients(lab):
    def connect():
        server = Server(lab)
        return server.client(), server.client(), Server(lab).client()

    return connect


def check_unharmed(clients):
    for number, client in enumerate(clients):
        client.write(noise(4 * KIB, number), 0)
        client.flush()
        assert client.read(4 * KIB, 0) == noise(4 * KIB, number)


def test_a_full_disk(lab, clients):
    (lab.folder / "small").mkdir()
    Target(lab, path="small/disk", wrapper=(
        "unshare", "-m" if os.geteuid() == 0 else "-Urm", "sh", "-ec",
        'mount -t tmpfs -o size=2M tmpfs small; truncate -s 16M small/disk; exec "$@"', "sh"))
    culprit, *_ = everyone = clients()
    check_unharmed(everyone)
    assert error_of(culprit.write, noise(8 * MIB), MIB) == errno.ENOSPC
    check_unharmed(everyone)
    culprit.trim(15 * MIB, MIB)
    culprit.write(noise(MIB), 12 * MIB)
    assert culprit.read(MIB, 12 * MIB) == noise(MIB)


def test_past_the_end(lab, clients):
    target = Target(lab, MIB)
    culprit, *_ = everyone = clients()
    for offset in (MIB - 1, MIB, (1 << 64) - 1):
        assert error_of(culprit.write, b"ab", offset) == errno.ENOSPC
        assert error_of(culprit.zero, 2, offset) == errno.ENOSPC
        assert error_of(culprit.read, 2, offset) == errno.EINVAL
        assert error_of(culprit.trim, 2, offset) == errno.EINVAL
    assert target.path.read_bytes() == bytes(MIB)
    check_unharmed(everyone)


def test_a_read_only_target(lab):
    """nbdkit refuses for a client that has been told, and the target for one that came before."""
    target, server, data = Target(lab, MIB), Server(lab), noise(MIB)
    early = server.client()
    early.write(data, 0, FUA)
    target.crash_and_return("--read-only")
    assert early.read(MIB, 0) == data
    late, other = server.client(), Server(lab).client()
    assert late.nbd.is_read_only() and other.nbd.is_read_only()
    for culprit in (early, late):
        assert error_of(culprit.write, b"no", 0) == errno.EPERM
        assert error_of(culprit.zero, 4 * KIB, 0) == errno.EPERM
        assert error_of(culprit.trim, 4 * KIB, 0) == errno.EPERM
    for client in (early, late, other):
        assert client.read(MIB, 0) == data
    assert target.path.read_bytes() == data


# Real tools.

@pytest.mark.parametrize("size", SIZES)
def test_an_ext4_image_there_and_back(lab, size):
    image, back = make_ext4(lab, size), lab.folder / "back"
    shutil.rmtree(lab.folder / "tree")
    # The image's holes must be written too.
    with (lab.folder / "used").open("wb") as used:
        used.writelines([noise(MIB)] * (size // MIB))
    Target(lab, path="used")
    server = Server(lab)
    compare = ("qemu-img", "compare", "-f", "raw", "-F", "raw", image, server.uri)
    assert "mismatch" in lab.start(*compare).exits(1).out
    lab.start("nbdcopy", "--flush", image, server.uri).exits(0)
    lab.start("nbdcopy", server.uri, back).exits(0)
    assert "identical" in lab.start(*compare).exits(0).out
    assert filecmp.cmp(image, back, shallow=False)
    assert filecmp.cmp(image, lab.folder / "used", shallow=False)
    lab.start("/sbin/e2fsck", "-fn", back).exits(0)
    assert server.process.send(signal.SIGTERM).exits(0).err == ""


@pytest.mark.parametrize("size", SIZES)
def test_fio_verifies_mixed_sizes(lab, size):
    Target(lab, size)
    lab.start(*fio_args(Server(lab).uri, size, jobs=2)).exits(0, timeout=600)
    check_fio(lab, size)
