# SPDX-License-Identifier: BSD-3-Clause
"""weir-blk's target and native client, and each against a peer that follows doc/weir-blk.md."""

import errno
import fcntl
import json
import mmap
import os
import random
import signal
import socket
import struct
import subprocess
import sys
from collections import namedtuple
from contextlib import contextmanager
from pathlib import Path

import pytest

from lab import TIMEOUT, URI, mappings, status_field, until

KIB, MIB = 1 << 10, 1 << 20
SIZE = 4 * MIB
MEMORY = 8 * MIB
DEPTH = 128
SLEEPY = ("-o", "idle=sleep")

HELLO, WELCOME = struct.Struct(">4sHH16s32s"), struct.Struct(">4sHHIIQII16s16s")
REQUEST, REPLY = struct.Struct(">IHHQQQ"), struct.Struct(">II")
READ, WRITE, FLUSH, TRIM, ZERO = range(1, 6)
FUA, MAY_TRIM = 1, 2
OK, IO, INVALID, READ_ONLY, NO_SPACE, _, UNSUPPORTED, FORBIDDEN, VERSION = range(9)

Welcome = namedtuple("Welcome", "magic version status flags depth size block_size max_length "
                                "run_id disk_id")
Request = namedtuple("Request", "op offset length buffer flags", defaults=(0, 0, 0, 0))


class Peer:
    """One end of a channel, with memory that the other end may reach."""

    def __init__(self, lab, role="connect", uri=URI, rights=3):
        path = lab.folder / f"memory{len(lab.processes)}"
        with path.open("w+b") as file:
            file.truncate(MEMORY)
            self.memory = mmap.mmap(file.fileno(), 0)
        self.socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        lab.on_close.enter_context(self.socket).settimeout(TIMEOUT)
        with theirs:
            self.process = lab.start(sys.executable, Path(__file__).with_name("channel_peer.py"),
                                     lab.build / "lib/libweir.so", role, uri, theirs.fileno(),
                                     path, rights, pass_fds=[theirs.fileno()])
        self.token = self.receive()

    def receive(self):
        message = self.socket.recv(4096)
        assert message, "the channel has ended"
        return message

    def hello(self, versions=(1, 1), client_id=None, token=None, more=b""):
        self.socket.send(HELLO.pack(b"WBLK", *versions, client_id or os.urandom(16),
                                    token or self.token) + more)
        self.welcome = Welcome(*WELCOME.unpack(self.receive()))
        return self

    def send(self, requests):
        packed = [REQUEST.pack(number, r.op, r.flags, r.offset, r.length, r.buffer)
                  for number, r in enumerate(requests)]
        for first in range(0, len(packed), 16):
            self.socket.send(b"".join(packed[first:first + 16]))

    def run(self, *requests):
        """Makes all the requests at once, and gives their statuses."""
        self.send(requests)
        replies = []
        while len(replies) < len(requests):
            replies += REPLY.iter_unpack(self.receive())
        numbers, statuses = zip(*sorted(replies))
        assert numbers == tuple(range(len(requests)))
        return list(statuses)

    def do(self, *fields, **named):
        return self.run(Request(*fields, **named))[0]

    def write(self, offset, data, flags=0):
        self.memory[:len(data)] = data
        return self.do(WRITE, offset, len(data), flags=flags)

    def read(self, offset, length):
        self.memory[:length] = b"\xee" * length
        reads = [Request(READ, offset + at, min(MIB, length - at), at)
                 for at in range(0, length, MIB)]
        assert set(self.run(*reads)) == {OK}
        return self.memory[:length]


def make_disk(lab, size=SIZE, name="disk"):
    path = lab.folder / name
    path.write_bytes(random.Random(name).randbytes(size))
    return path


def start_target(lab, path, *args, uri=URI, **options):
    return lab.app("blk", "--listen", uri, "--file", path, *SLEEPY, *args, **options)


def serve(lab, path, *args, **options):
    return start_target(lab, path, *args, **options).says("listening at")


def serve_mounted(lab, mount, size, prepare="cp disk mnt/disk"):
    """Serves a file on a file system that only the target has. Gives it and the file's path."""
    make_disk(lab, size)
    (lab.folder / "mnt").mkdir()
    unshare = ("unshare", "-m" if os.geteuid() == 0 else "-Urm", "sh", "-ec",
               f'{mount} mnt; {prepare}; exec "$@"', "sh")
    target = serve(lab, "mnt/disk", wrapper=unshare)
    return target, Path(f"/proc/{target.pid}/cwd/mnt/disk")


def bench(lab, *args):
    return lab.app("blk", "--connect", URI, "--bench", "--json", *SLEEPY, *args)


def result(client):
    found = json.loads(client.exits(0).out)
    assert found["errors"] == 0
    return found


def has_direct_io(path):
    kind = subprocess.check_output(["stat", "-fc", "%T", path], text=True).strip()
    return kind in ("ext2/ext3", "xfs", "btrfs")


def buffer_count(target):
    """How many clients the target holds buffers for."""
    return sum("region" in name for name, _ in mappings(target.pid))


def attach_loop(lab, path, *args):
    device = subprocess.check_output(["losetup", "--find", "--show", *args, path], text=True)
    lab.on_close.callback(subprocess.check_call, ["losetup", "--detach", device.strip()])
    return Path(device.strip())


@pytest.fixture(params=["aligned", "odd size", "tmpfs", "ramfs",
                        pytest.param("device", marks=[pytest.mark.root, pytest.mark.full])])
def disk(lab, request):
    """A served disk of each kind. tmpfs cannot zero a range, nor ramfs punch a hole."""
    if request.param.endswith("fs"):
        target, path = serve_mounted(lab, f"mount -t {request.param} none", SIZE + 1)
        assert "in memory" in target.err
        return path
    path = make_disk(lab, SIZE + 77 * (request.param == "odd size"))
    direct = request.param == "device" or request.param == "aligned" and has_direct_io(path)
    if request.param == "device":
        path = attach_loop(lab, path, "--sector-size", "4096")
    assert "direct I/O" in serve(lab, path).err or not direct
    return path


def change_side_by_side(peer, model, cuts, dice):
    """Writes or zeroes the ranges between the cuts, all at once and in any order."""
    peer.memory[:cuts[-1] - cuts[0]] = dice.randbytes(cuts[-1] - cuts[0])
    requests = []
    for start, end in zip(cuts, cuts[1:]):
        op = dice.choice([WRITE, WRITE, ZERO]) if end - start <= MIB else ZERO
        flags = dice.choice([0, MAY_TRIM]) if op == ZERO else 0
        buffer = start - cuts[0]
        requests.append(Request(op, start, end - start, buffer, flags))
        model[start:end] = peer.memory[buffer:end - cuts[0]] if op == WRITE else bytes(end - start)
    dice.shuffle(requests)
    assert set(peer.run(*requests)) == {OK}


def test_any_range_is_changed_and_read_exactly(lab, disk):
    model = bytearray(disk.read_bytes())
    size = len(model)
    peer = Peer(lab).hello()
    dice = random.Random(1)
    assert (peer.welcome.size, peer.welcome.flags) == (size, 0)

    for cuts in ([0, 5, 3 * MIB + 9, size], [1, MIB + 1, 2 * MIB + 1], range(0, SIZE, 64 * KIB),
                 [0, *sorted(dice.sample(range(1, size), 100)), size],
                 range(4000, 4000 + 7 * DEPTH, 7), range(size - 3 * DEPTH, size + 1, 3)):
        change_side_by_side(peer, model, cuts, dice)
        assert disk.read_bytes() == model
    assert peer.read(0, size) == model
    for offset, length in [(1, 1), (511, 2), (512, 512), (4095, MIB), (size - 1, 1)]:
        assert peer.read(offset, length) == model[offset:offset + length]

    assert peer.write(0, model[:MIB].replace(b"\0", b"x"), FUA) == OK
    before = disk.read_bytes()
    assert peer.run(Request(TRIM, 100, 70000, flags=FUA), Request(TRIM, 70200, 3)) == [OK, OK]
    assert peer.do(FLUSH) == OK
    after = disk.read_bytes()
    for kept in (slice(100), slice(70100, 70200), slice(70203, None)):
        assert after[kept] == before[kept]


def test_a_partial_write_does_not_undo_a_whole_one(lab):
    path = make_disk(lab)
    serve(lab, path)
    peer = Peer(lab).hello()
    peer.memory[:4096] = b"w" * 4096
    offsets = range(0, 64 * 4096, 4096)
    assert set(peer.run(*(Request(WRITE, offset, length) for offset in offsets
                          for length in (1, 4096)))) == {OK}
    assert path.read_bytes()[:64 * 4096] == b"w" * (64 * 4096)


def test_trim_frees_space_and_a_full_disk_says_so(lab):
    _, path = serve_mounted(lab, "mount -t tmpfs -o size=1536K none", 1, "truncate -s 4M mnt/disk")
    peer = Peer(lab).hello()
    data = os.urandom(MIB)
    assert peer.write(0, data) == OK
    # Half of it fits, so the first call is short.
    assert peer.write(MIB, data) == NO_SPACE
    assert peer.do(ZERO, 3 * MIB, 4096) == NO_SPACE
    assert peer.read(0, MIB) == data
    assert peer.run(Request(TRIM, 0, MIB), Request(ZERO, MIB, MIB, flags=MAY_TRIM)) == [OK, OK]
    assert path.stat().st_blocks == 0
    assert peer.write(2 * MIB, data) == OK
    client = bench(lab, "--pattern", "write", "--block-size", "1M", "--depth", 1, "--count", 4)
    assert json.loads(client.exits(1).says("offset 0: No space left").out)["errors"] == 1


@pytest.mark.root
def test_no_flush_is_good_after_one_that_failed(lab):
    # The device is larger than its store, which only writeback finds out.
    mount = ("mkdir store; mount -t tmpfs -o size=2M none store; truncate -s 32M store/image;"
             "mkfs.ext4 -q -O ^has_journal store/image; mount -o loop,errors=continue store/image")
    target, _ = serve_mounted(lab, mount, 1, "truncate -s 8000001 mnt/disk; sync -f mnt")
    peer = Peer(lab).hello()
    assert {peer.write(at, os.urandom(MIB)) for at in range(0, 4 * MIB, MIB)} == {OK}
    assert OK not in peer.run(*[Request(FLUSH)] * 4)
    subprocess.check_call(["nsenter", "-m", f"-t{target.pid}", "mount", "-o", "remount,size=64M",
                           lab.folder / "store"])
    assert OK not in [peer.do(FLUSH), peer.do(FLUSH), peer.write(0, b"x", FUA)]
    assert peer.write(0, b"x") == OK
    target.send(signal.SIGTERM).exits(1).says("every later flush will fail")
    peer.process.exits(errno.ECONNRESET)


def test_the_kernels_workers_keep_off_the_lcore(lab):
    target = serve(lab, make_disk(lab))
    peer = Peer(lab).hello()

    def workers():
        assert peer.do(ZERO, 0, 4096) == OK
        return [int(task.name) for task in Path(f"/proc/{target.pid}/task").iterdir()
                if (status_field(task.name, "Name") or "").startswith("iou-wrk")]

    worker = min(until(workers, "a worker"))
    cpus = os.sched_getaffinity(0)
    assert os.sched_getaffinity(worker) == (cpus - os.sched_getaffinity(target.pid) or cpus)


def test_a_file_that_is_cut_short(lab):
    path = make_disk(lab)
    serve(lab, path)
    peer = Peer(lab).hello()
    os.truncate(path, 8192)
    assert peer.run(Request(READ, 0, 8192), Request(READ, 4096, 8192)) == [OK, IO]


def test_bad_requests_get_a_status_and_change_nothing(lab):
    path = make_disk(lab)
    before = path.read_bytes()
    serve(lab, path)
    peer = Peer(lab).hello(versions=(0, 9), more=b"from a later release")
    top = 2 ** 64 - 1
    cases = {
        Request(0): UNSUPPORTED, Request(6): UNSUPPORTED, Request(0xffff): UNSUPPORTED,
        Request(READ, 0, 1, flags=FUA): INVALID, Request(WRITE, 0, 1, flags=MAY_TRIM): INVALID,
        Request(ZERO, 0, 1, flags=0x8000): INVALID, Request(FLUSH, 0, 1): INVALID,
    }
    for op, past_end in (READ, INVALID), (TRIM, INVALID), (WRITE, NO_SPACE), (ZERO, NO_SPACE):
        cases[Request(op, SIZE, 0)] = OK
        for offset, length in (SIZE, 1), (SIZE - 1, 2), (SIZE + 1, 0), (top, 2), (2 ** 63, 4096):
            cases[Request(op, offset, length)] = past_end
        cases[Request(op, 1, top)] = INVALID if op == WRITE else past_end
    for op in READ, WRITE:
        for length, buffer in (MIB + 1, 0), (2 ** 32 + 1, 0), (2, MEMORY - 1), (2, top):
            cases[Request(op, 0, length, buffer)] = INVALID
    assert dict(zip(cases, peer.run(*cases))) == cases
    assert peer.memory[:] == bytes(MEMORY)
    assert path.read_bytes() == before == peer.read(0, SIZE)


def test_a_read_only_target(lab):
    path = make_disk(lab)
    before = path.read_bytes()
    serve(lab, path, "--read-only")
    serve(lab, path, "--read-only", uri="shm://second")
    peer = Peer(lab).hello()
    assert peer.welcome.flags == 1
    assert peer.run(*(Request(op, 0, 4096) for op in (WRITE, TRIM, ZERO))) == [READ_ONLY] * 3
    assert peer.do(FLUSH) == OK
    assert bench(lab, "--pattern", "randwrite").exits(1).says("read-only").out == ""
    assert path.read_bytes() == before == peer.read(0, SIZE)


def test_peers_that_break_the_protocol_harm_no_other(lab):
    path = make_disk(lab)
    target = serve(lab, path)
    good = Peer(lab).hello()

    for greeted, message in (False, b"WBLK"), (False, bytes(56)), (True, bytes(33)):
        peer = Peer(lab).hello() if greeted else Peer(lab)
        peer.socket.send(message)
        peer.process.exits(errno.ECONNRESET)
    assert target.err.count("dropping") == 3
    for hello, status in ({"versions": (2, 3)}, VERSION), ({"token": b"\xff" * 32}, INVALID):
        peer = Peer(lab).hello(**hello)
        assert peer.welcome.status == status
        peer.process.exits(0)

    assert Peer(lab, rights=1).hello().do(READ, 0, 1) == FORBIDDEN
    forger = Peer(lab)
    forger.hello(token=forger.token[:4] + b"\x7f\xff\xff\x01" + forger.token[8:])
    forger.send([Request(WRITE, 0, 4096)])
    target.says("lost ")
    assert good.read(0, SIZE) == path.read_bytes() == random.Random("disk").randbytes(SIZE)


def test_a_client_that_floods_stalls_and_dies_harms_no_other(lab):
    path = make_disk(lab)
    target = serve(lab, path, "-o", "keepalive_timeout=off")
    good, bad = Peer(lab).hello(), Peer(lab).hello()
    assert set(bad.run(*[Request(READ, 0, 512)] * 8 * DEPTH)) == {OK}
    held = buffer_count(target)

    bad.send([Request(READ, 0, MIB), Request(WRITE, 1, MIB)] * 8 * DEPTH)
    bad.receive()
    bad.process.freeze()
    data = os.urandom(MIB)
    assert good.write(2 * MIB, data) == OK
    assert good.read(2 * MIB, MIB) == data

    bad.process.send(signal.SIGKILL)
    until(lambda: buffer_count(target) == held - 1, "the dead client's buffers to be freed")
    assert good.read(2 * MIB, MIB) == data
    target.send(signal.SIGINT).exits(0)
    good.process.exits(0)


def test_a_client_that_connects_again_ends_its_old_requests(lab):
    path = make_disk(lab)
    target = serve(lab, path)
    old, new = Peer(lab).hello(client_id=b"same"), Peer(lab)
    # They share sectors, so the disk takes them one by one.
    old.send([Request(ZERO, 1, SIZE - 1)] * DEPTH)
    old.receive()
    assert new.hello(client_id=b"same").write(4096, b"n" * 4096) == OK
    target.says("connected again").send(signal.SIGTERM).exits(0)
    assert path.read_bytes()[4096:8192] == b"n" * 4096


@contextmanager
def writes_held(folder):
    subprocess.check_call(["fsfreeze", "--freeze", folder])
    try:
        yield
    finally:
        subprocess.check_call(["fsfreeze", "--unfreeze", folder])


def freezable_device(lab):
    """A device, the folder whose freezing holds its writes, and a wait for one to be held."""
    def await_write():
        until(lambda: in_flight.read_text().split()[1] != "0", "the write to reach the device")

    holder = lab.start("unshare", "-m", "sh", "-ec",
                       "truncate -s 16M image; mkfs.ext4 -q image; mkdir mnt; mount image mnt;"
                       "truncate -s 1M mnt/disk; echo ready; exec sleep 3600").says("ready")
    folder = Path(f"/proc/{holder.pid}/cwd/mnt")
    device = attach_loop(lab, folder / "disk")
    in_flight = Path("/sys/block", device.name, "inflight")
    return device, folder, await_write


@pytest.mark.root
def test_a_target_sleeps_while_its_disk_is_slow(lab):
    def sleeps():
        return int(status_field(target.pid, "voluntary_ctxt_switches"))

    device, folder, await_write = freezable_device(lab)
    target, peer = serve(lab, device), Peer(lab).hello()
    with writes_held(folder):
        peer.send([Request(WRITE, 0, 4096)])
        await_write()
        before = sleeps()
        until(lambda: sleeps() > before + 50, "the target to sleep", 10)
    assert REPLY.unpack(peer.receive()) == (0, OK)


@pytest.mark.root
def test_a_write_in_flight_holds_back_its_clients_return_and_a_restart(lab):
    device, folder, await_write = freezable_device(lab)
    target = serve(lab, device)
    old, new = Peer(lab).hello(client_id=b"same"), Peer(lab)
    with writes_held(folder):
        old.send([Request(WRITE, 0, 4096)])
        await_write()
        new.socket.send(HELLO.pack(b"WBLK", 1, 1, b"same", new.token))
        target.says("connected again").says("holding back")
        assert Peer(lab).hello().welcome.status == OK
        assert target.err.count("holding back") == 1
        target.send(signal.SIGKILL)
        assert new.socket.recv(4096) == b""
        # With --read-only, nothing but the lock can refuse it.
        start_target(lab, device, "--read-only", "--lock-timeout", 0).exits(1).says("locked")
    serve(lab, device)


def test_ids_tell_a_restart_from_another_disk(lab):
    def welcome():
        target = serve(lab, path)
        found = Peer(lab).hello().welcome
        target.send(signal.SIGKILL).exits(-signal.SIGKILL)
        return found

    path = make_disk(lab)
    first, again = welcome(), welcome()
    path.unlink()
    make_disk(lab)
    other = welcome()
    assert first.disk_id == again.disk_id != other.disk_id
    assert first.run_id != again.run_id


def test_one_writer_at_a_time(lab):
    path = make_disk(lab)
    with path.open() as holder:
        fcntl.flock(holder, fcntl.LOCK_SH)
        target = start_target(lab, path, "--lock-timeout", TIMEOUT).says("waiting for")
        assert "listening" not in target.err
    target.says("listening at")
    for args in (), ("--read-only",):
        second = start_target(lab, path, "--lock-timeout", "10ms", *args, uri="shm://second")
        second.exits(1).says("another target or program has locked it")


def test_a_stopped_client_does_not_keep_the_file_from_the_next_target(lab):
    path = make_disk(lab)
    old = serve(lab, path, "-o", "keepalive_timeout=off")
    peer = Peer(lab).hello()
    peer.process.freeze()
    old.send(signal.SIGTERM)
    serve(lab, path, "--lock-timeout", 10)
    assert old.running
    peer.process.send(signal.SIGCONT).exits(0)
    old.exits(0)


def test_with_stderr_closed_the_log_does_not_go_to_the_disk(lab):
    # An odd size rules out direct I/O, which would refuse a line of text.
    path = make_disk(lab, 1000001)
    before = path.read_bytes()
    target = start_target(lab, path, wrapper=("sh", "-c", 'exec "$@" 2>&-', "sh"))
    assert Peer(lab).hello().read(0, len(before)) == before
    target.send(signal.SIGTERM).exits(0)
    assert path.read_bytes() == before


@pytest.mark.parametrize("make, cause", [
    (lambda path: None, "No such file"), (Path.mkdir, "neither a regular file"),
    (os.mkfifo, "neither a regular file"), (Path.touch, "empty"),
])
def test_bad_files(lab, make, cause):
    make(lab.folder / "disk")
    line, = start_target(lab, "disk").exits(1).err.splitlines()
    assert "disk" in line and cause in line


def test_the_bench_reads_unless_told_to_write(lab):
    path = make_disk(lab, 100 * 1000 + 1)
    before = path.read_bytes()
    serve(lab, path)
    found = result(bench(lab, "--count", 500))
    assert (found["pattern"], found["block_size"], found["depth"]) == ("randread", 4096, 32)
    assert (found["requests"], found["bytes"]) == (500, 500 * 4096)
    assert found["iops"] == pytest.approx(500 / found["seconds"], rel=1e-3)
    assert 0 < found["p50_ns"] <= found["p99_ns"] <= found["p999_ns"]
    assert path.read_bytes() == before

    result(bench(lab, "--pattern", "write", "--block-size", 1000, "--depth", 1, "--count", 100))
    after = path.read_bytes()
    assert after == after[:1000] * 100 + before[-1:] and after[:1000] != before[:1000]
    bench(lab, "--block-size", "1M").exits(1).says("more than the disk's 100001 bytes")


def test_several_benches_at_once(lab):
    target = serve(lab, make_disk(lab))
    clients = [bench(lab, "--pattern", pattern, "--block-size", size, "--depth", depth,
                     "--count", 200)
               for pattern, size, depth in [("read", "1M", 8), ("randwrite", "4K", DEPTH),
                                            ("write", 777, 32), ("randread", 1, DEPTH)]]
    assert [result(client)["requests"] for client in clients] == [200] * 4
    assert "lost" not in target.send(signal.SIGTERM).exits(0).err


def test_once_with_a_timed_bench_in_words(lab):
    target = serve(lab, make_disk(lab), "--once")
    client = lab.app("blk", "--connect", URI, "--bench", "--seconds", "50ms").exits(0)
    assert client.out.startswith("randread: 4096 B blocks at depth 32\n") and "IOPS" in client.out
    target.exits(0)


@pytest.mark.parametrize("victim, number", [
    ("target", signal.SIGTERM), ("target", signal.SIGKILL), ("client", signal.SIGINT),
])
def test_a_signal_in_the_middle_of_a_bench(lab, victim, number):
    path = make_disk(lab)
    before = path.read_bytes()
    target = serve(lab, path)
    client = bench(lab, "--pattern", "randwrite", "--seconds", 3600)
    until(lambda: path.read_bytes() != before, "the first write")
    if victim == "client":
        assert result(client.send(number))["requests"] > 0
        return
    target.send(number).exits(0 if number == signal.SIGTERM else -number)
    assert client.exits(1).out == ""
    assert ("the target has stopped" in client.err) == (number == signal.SIGTERM)


GOOD_WELCOME = Welcome(b"WBLK", 1, OK, 0, DEPTH, SIZE, 4096, MIB, b"run", b"disk")


@pytest.mark.parametrize("fields, reply, cause", [
    ({"magic": b"HTTP"}, None, "not a block target"),
    ({"status": VERSION}, None, "refused this client: Protocol not supported"),
    ({"depth": 0}, None, "makes no sense"),
    ({}, REPLY.pack(2 ** 32 - 1, OK), "a request that was not made"),
    ({}, REPLY.pack(0, OK) * 2, "a request that was not made"),
    ({}, bytes(7), "not a reply"),
])
def test_the_client_distrusts_its_target(lab, fields, reply, cause):
    client = bench(lab, "--count", 2, "-o", f"connect_timeout={TIMEOUT}s")
    peer = Peer(lab, "listen")
    assert HELLO.unpack(peer.receive())[:3] == (b"WBLK", 1, 1)
    peer.socket.send(WELCOME.pack(*GOOD_WELCOME._replace(**fields)))
    if reply is not None:
        assert [fields[1] for fields in REQUEST.iter_unpack(peer.receive())] == [READ, READ]
        peer.socket.send(reply)
    assert client.exits(1).says(cause).out == ""
