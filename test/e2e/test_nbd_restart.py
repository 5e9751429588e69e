# SPDX-License-Identifier: BSD-3-Clause
"""The nbdkit plugin while its target dies, stalls and comes back."""

import errno
import os
import random
import signal
import sys
from pathlib import Path

import pytest

from lab import URI, until
from nbdlab import FUA, KIB, MIB, Server, Target, blank, error_of, noise
from test_blk import FLUSH, GOOD_WELCOME, OK, REPLY, REQUEST, TRIM, WELCOME, WRITE, ZERO, Peer

DATA = noise(64 * KIB)
# For tests in which it must run out. What should succeed there is tried until it does.
SHORT = "timeout=300ms"


def eventually(call, *args):
    until(lambda: error_of(call, *args) == 0, "a request to succeed")


class ScriptedTarget:
    """Answers only what the test tells it to."""

    def __init__(self, lab, **welcome):
        self.peer = Peer(lab, "listen")
        self.peer.receive()
        self.peer.socket.send(WELCOME.pack(*GOOD_WELCOME._replace(**welcome)))
        self.unread = []

    def take(self, expected):
        """The ID, offset and length of the next request, whose operation must be this one."""
        self.unread = self.unread or list(REQUEST.iter_unpack(self.peer.receive()))
        number, op, _, offset, length, _ = self.unread.pop(0)
        assert op == expected
        return number, offset, length

    def answer(self, request):
        self.peer.socket.send(REPLY.pack(request[0], OK))

    def kill(self):
        self.peer.process.send(signal.SIGKILL).exits(-signal.SIGKILL)


class Writer:
    """Keeps a write going in each lane of the disk, and a model of those acknowledged."""

    LANES = 12
    LANE = MIB

    def __init__(self, clients):
        self.clients = clients
        self.chance = random.Random(1)
        self.source = noise(2 * self.LANE)
        self.model = bytearray(self.LANES * self.LANE)
        self.pending = {}

    def fill(self):
        for lane in set(range(self.LANES)) - set(self.pending):
            length = self.chance.choice((700, 4 * KIB, 64 * KIB, 600 * KIB))
            offset = lane * self.LANE + self.chance.randrange(self.LANE - length)
            offset -= offset % self.chance.choice((1, 4 * KIB))
            start = self.chance.randrange(self.LANE)
            data, client = self.source[start:start + length], self.chance.choice(self.clients)
            cookie = client.start_write(data, offset, FUA if lane == 0 else 0)
            self.pending[lane] = (client, cookie, data, offset)

    def finish(self, lane):
        client, cookie, data, offset = self.pending.pop(lane)
        client.finish(cookie)
        self.model[offset:offset + len(data)] = data

    def run(self, writes):
        for _ in range(writes):
            self.fill()
            self.finish(next(iter(self.pending)))
        self.fill()

    def check(self, disk):
        """What a pending write covers may be old or new."""
        disk = bytearray(disk)
        for _, _, data, offset in self.pending.values():
            disk[offset:offset + len(data)] = self.model[offset:offset + len(data)]
        assert disk == self.model, "an acknowledged write is missing"


def test_fifty_kills_under_writes_lose_nothing_acknowledged(lab):
    target, server = Target(lab, Writer.LANES * Writer.LANE), Server(lab)
    writer = Writer([server.client(), server.client()])
    for _ in range(50):
        # More than were pending, so that each run of the target serves some.
        writer.run(Writer.LANES + writer.chance.randrange(1, 20))
        target.kill()
        writer.check(target.path.read_bytes())
        target.start()
    for lane in list(writer.pending):
        writer.finish(lane)
    writer.check(target.path.read_bytes())
    writer.check(writer.clients[0].read(len(writer.model), 0))


def test_requests_fail_while_the_target_is_away_and_work_when_it_is_back(lab):
    target, server = Target(lab), Server(lab, SHORT, "buffer=512K")
    until(lambda: error_of(server.client) == 0, "a client to be served")
    client = server.client()
    target.kill()
    # More than there are buffers, and then some more once all those are given up.
    for _ in range(2):
        for cookie in [client.start_write(DATA, i * MIB) for i in range(8)]:
            assert error_of(client.finish, cookie) == errno.EIO
    assert error_of(server.client().flush) == errno.EIO
    server.process.says("did not answer within the timeout")
    target.start()
    eventually(client.write, DATA[::-1], 9 * MIB)
    assert target.path.read_bytes() == (bytes(9 * MIB) + DATA[::-1]).ljust(16 * MIB, b"\0")


def test_a_write_that_timed_out_never_lands_on_a_later_one(lab):
    target, server = Target(lab), Server(lab, SHORT, "buffer=256K", "keepalive_timeout=off")
    until(lambda: error_of(server.client) == 0, "a client to be served")
    client = server.client()
    eventually(client.write, DATA, 0)
    target.process.freeze()
    assert error_of(client.write, noise(64 * KIB, 1), 0) == errno.EIO
    server.process.says("lost shm://test: this client gave the channel up")
    target.process.send(signal.SIGCONT)
    eventually(client.write, noise(64 * KIB, 2), 0)
    # It is the same run of the target, so nothing was lost.
    eventually(client.flush)
    target.process.send(signal.SIGTERM).exits(0)
    assert target.path.read_bytes()[:64 * KIB] == noise(64 * KIB, 2)


def test_a_long_zero_or_trim_goes_in_pieces_that_each_renew_the_timeout(lab):
    server, target = Server(lab), ScriptedTarget(lab, size=4096 * MIB)
    client = server.client()
    cuts = [5, *range(32 * MIB, 3072 * MIB + 1, 32 * MIB), 3072 * MIB + 7]
    for op, start in (ZERO, client.nbd.aio_zero), (TRIM, client.nbd.aio_trim):
        cookie = start(cuts[-1] - cuts[0], cuts[0])
        for offset, end in zip(cuts, cuts[1:]):
            piece = target.take(op)
            assert piece[1:] == (offset, end - offset)
            target.answer(piece)
        client.finish(cookie)


@pytest.mark.full
def test_a_target_that_holds_back_its_welcome_is_not_taken_for_a_stranger(lab):
    server, target = Server(lab), ScriptedTarget(lab)
    server.client()
    target.kill()
    Peer(lab, "listen")
    server.process.says("did not answer the hello: its disk may be busy")


def test_a_target_that_drops_each_channel_at_once_is_tried_ever_more_slowly(lab):
    target = lab.start(sys.executable, "-B", Path(__file__).with_name("fickle_peer.py"),
                       lab.build / "lib/libweir.so", URI, WELCOME.pack(*GOOD_WELCOME).hex())
    server = Server(lab)
    until(lambda: target.out.count("\n") >= 8, "eight channels")
    came = [float(line) for line in target.out.splitlines()[:8]]
    server.process.says("lost shm://test")
    assert came[7] - came[6] >= 0.3


@pytest.mark.parametrize("change, words", [("file", "another file"), ("size", "now has 8388608")])
def test_another_disk_is_refused_until_the_right_one_is_back(lab, change, words):
    target, server = Target(lab), Server(lab)
    client = server.client()
    target.kill()
    wrong = blank(lab.folder / "other", 16 * MIB) if change == "file" else target.path
    if change == "size":
        os.truncate(wrong, 8 * MIB)
    cookie = client.start_write(DATA, 0)
    target.start(path=wrong)
    server.process.says(f"refusing shm://test: .*{words}")
    target.process.send(signal.SIGTERM).exits(0)
    assert not any(wrong.read_bytes()[:len(DATA)])
    os.truncate(target.path, 16 * MIB)
    target.start()
    client.finish(cookie)
    assert target.path.read_bytes()[:len(DATA)] == DATA


@pytest.mark.parametrize("state", ["never there", "dead", "frozen"])
def test_sigterm_does_not_wait_for_the_target(lab, state):
    server = Server(lab, "-v", "timeout=3600s", "keepalive_timeout=off")
    if state == "never there":
        lab.start("nbdinfo", server.uri)
        server.process.says("weir: open")
    else:
        target, client = Target(lab), server.client()
        target.kill() if state == "dead" else target.process.freeze()
        cookie = client.start_write(DATA, 0)
        server.process.says("weir: pwrite")
    server.process.send(signal.SIGTERM)
    if state != "never there":
        assert error_of(client.finish, cookie) == errno.ESHUTDOWN
        # nbdkit itself waits for its clients to leave.
        client.drop()
    server.process.exits(0)


# The flush rule.

def test_a_loss_fails_every_flush_on_the_connections_that_were_open(lab):
    target, server = Target(lab), Server(lab)
    writer, other = server.client(), server.client()
    writer.write(DATA, 0)
    target.crash_and_return()
    for client in (other, writer, writer, other):
        assert error_of(client.flush) == errno.EIO
    server.process.says("has restarted, and may have lost writes")
    writer.write(DATA, 0, FUA)
    fresh = server.client()
    fresh.write(DATA, 0)
    fresh.flush()
    assert error_of(writer.flush) == errno.EIO


@pytest.mark.parametrize("change", ["zero", "trim"])
def test_a_loss_waits_for_a_client_to_tell(lab, change):
    target, server = Target(lab), Server(lab)
    gone = server.client()
    getattr(gone, change)(MIB, 0)
    gone.close()
    target.crash_and_return()
    server.client().read(1, 0)
    assert error_of(server.client().flush) == errno.EIO
    server.client().flush()


def test_a_flush_in_flight_fails_unless_all_was_durable(lab):
    target, server = Target(lab), Server(lab, "keepalive_timeout=off", "-v")
    client = server.client()
    for flags, error in ((FUA, 0), (0, errno.EIO)):
        client.write(DATA, 0, flags)
        target.process.freeze()
        flushes = server.process.err.count("weir: flush")
        cookie = client.nbd.aio_flush()
        until(lambda: server.process.err.count("weir: flush") > flushes, "the flush")
        target.crash_and_return()
        assert error_of(client.finish, cookie) == error


def test_a_flush_does_not_cover_a_write_acknowledged_after_it_was_sent(lab):
    server, target = Server(lab), ScriptedTarget(lab)
    client = server.client()
    flush = client.nbd.aio_flush()
    held = target.take(FLUSH)
    write = client.start_write(b"x", 0)
    target.answer(target.take(WRITE))
    client.finish(write)
    target.answer(held)
    client.finish(flush)

    target.kill()
    target = ScriptedTarget(lab, run_id=b"another")
    flush = client.nbd.aio_flush()
    target.answer(target.take(FLUSH))
    assert error_of(client.finish, flush) == errno.EIO


def test_restarts_that_can_have_lost_nothing_fail_no_flush(lab):
    target, server = Target(lab), Server(lab)
    client, other = server.client(), server.client()

    client.write(DATA, 0)
    other.flush()
    target.crash_and_return()
    client.flush()

    # Only the new run acknowledges this one.
    target.kill()
    cookie = client.start_write(DATA, MIB)
    target.start()
    client.finish(cookie)
    client.flush()

    client.write(DATA, 2 * MIB)
    target.process.send(signal.SIGTERM).exits(0)
    target.start()
    client.flush()
