# SPDX-License-Identifier: BSD-3-Clause
"""weir-cat between pipes, files, sockets and terminals."""

import contextlib
import fcntl
import os
import random
import re
import select
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pexpect.fdpexpect import fdspawn

from lab import NAME, TIMEOUT, URI, status_field, until
from test_tcp import V4, Network

MIB = 1 << 20
IMPATIENT = ("-o", "keepalive_timeout=400ms,linger=400ms")
PAST_PATIENCE = 1
PIPE = subprocess.PIPE


def listen(lab, *args, **options):
    return lab.app("cat", "--listen", URI, *args, **options)


def connect(lab, *args, **options):
    return lab.app("cat", "--connect", URI, *args, **options)


def command(lab, *args):
    return shlex.join([str(lab.build / "bin" / "weir-cat"), *args])


def shell(lab, script, *wrapper, **options):
    return lab.start(*wrapper, "bash", "-o", "pipefail", "-c", script, **options)


def noise(size):
    return random.Random(size).randbytes(size)


def opened(lab, path, mode):
    return lab.on_close.enter_context(open(path, mode, buffering=0))


def source(lab, data):
    path = lab.folder / f"input{len(data)}"
    path.write_bytes(data)
    return opened(lab, path, "rb")


def pipe(lab):
    reader, writer = os.pipe()
    return opened(lab, reader, "rb"), opened(lab, writer, "wb")


def take(file, size=None):
    """Reads that many bytes, or up to the end."""
    data = bytearray()
    while size is None or len(data) < size:
        assert select.select([file], [], [], TIMEOUT)[0], f"stuck after {len(data)} bytes"
        piece = os.read(file.fileno(), MIB if size is None else size - len(data))
        if not piece:
            break
        data += piece
    return bytes(data)


def output(process):
    return process.out_path.read_bytes()


def remarks(process):
    """The program's own lines on stderr, without the library's."""
    return re.findall(r"(?m)^weir-cat: (.*)", process.err)


def midway(lab, *args):
    """A receiver, and a sender that has more to come."""
    receiver = listen(lab, *args)
    sender = connect(lab, *args, stdin=PIPE, bufsize=0)
    sender.popen.stdin.write(b"so far")
    return receiver.says("so far"), sender


def make_tree(root, sizes):
    block = noise(MIB + 1)
    for number, size in enumerate(sizes):
        path = root / f"folder {number % 5}" / f"file{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            # Each block differs, so one that is repeated or out of order shows.
            for offset in range(0, size, len(block)):
                file.write((b"%d:%d" % (number, offset) + block)[:min(len(block), size - offset)])


@pytest.mark.parametrize("sizes", [
    pytest.param([0, 1, 511, 20 * MIB, *range(7, 200_000, 3001)], id="small"),
    pytest.param([0, 1, 4097 * MIB, *[MIB + 3] * 1023], id="5GiB", marks=pytest.mark.full),
])
def test_tar_reproduces_a_tree(lab, sizes):
    make_tree(lab.folder / "tree", sizes)
    (lab.folder / "copy").mkdir()
    receiver = shell(lab, f"{command(lab, '--listen', URI)} | tar x -C copy")
    sender = shell(lab, f"tar c tree | {command(lab, '--connect', URI)}")
    assert (sender.exits(0, 10 * TIMEOUT).out, remarks(sender)) == ("", [])
    receiver.exits(0)
    lab.start("diff", "-r", "tree", "copy/tree").exits(0, 10 * TIMEOUT)


@pytest.mark.parametrize("there, back, args", [
    (0, 0, ()),
    (1, 0, ()),
    (9 * MIB + 1, 11 * MIB - 1, ()),
    (30_001, 20_003, ("-o", "rx_ring=256,tx_ring=512,recv_queue=10,frame_size=32K")),
    (MIB, 5, ("--log-level=debug", "--")),
])
def test_each_output_is_the_other_input(lab, there, back, args):
    ends = [lab.app("cat", *args, flag, URI, stdin=source(lab, noise(size)))
            for flag, size in (("--connect", there), ("--listen", back))]
    assert [output(end.exits(0)) for end in ends] == [noise(back), noise(there)]
    assert lab.sockets() == []


def test_both_directions_over_tcp(lab):
    net = Network(lab)
    sizes = {"--listen": 3 * MIB + 1, "--connect": 5 * MIB + 2}
    ends = [lab.app("cat", flag, V4, stdin=source(lab, noise(size)), wrapper=net.enter, **net.user)
            for flag, size in sizes.items()]
    assert [output(end.exits(0)) for end in reversed(ends)] == [*map(noise, sizes.values())]


def test_a_paused_peer_with_a_full_socket_is_not_lost_over_tcp(lab):
    net = Network(lab)
    receiver, sender = (
        lab.app("cat", flag, V4, *IMPATIENT, "-o", "rx_ring=16M,tx_ring=16M", stdin=PIPE,
                wrapper=net.enter, **net.user) for flag in ("--listen", "--connect"))
    receiver.popen.stdin.write(b"ready")
    receiver.popen.stdin.close()
    sender.says("ready")
    receiver.freeze()
    sender.popen.stdin.write(noise(12 * MIB))
    sender.popen.stdin.close()
    time.sleep(2 * PAST_PATIENCE)
    receiver.send(signal.SIGCONT)
    sender.exits(0)
    assert output(receiver.exits(0)) == noise(12 * MIB)


def test_an_idle_peer_that_is_cut_off_is_lost_over_tcp(lab):
    net = Network(lab)
    ends = [lab.app("cat", flag, V4, *IMPATIENT, stdin=PIPE, bufsize=0, wrapper=net.enter,
                    **net.user) for flag in ("--listen", "--connect")]
    for end, peer in (ends, reversed(ends)):
        end.popen.stdin.write(b"so far")
        peer.says("so far")
    net.ip("link set lo down")
    for end in ends:
        end.exits(1).says("broke off: .*acknowledged nothing")


@pytest.mark.root
def test_rings_are_in_hugepages(lab, hugepage_kib):
    receiver, _ = midway(lab, "--dev", "shm,direct=off", "-o", "rx_ring=64M,tx_ring=64M")
    assert int(status_field(receiver.pid, "HugetlbPages").split()[0]) >= 128 << 10


def test_output_ends_while_input_goes_on(lab):
    answerer = listen(lab, stdin=PIPE, stdout=PIPE)
    asker = connect(lab, stdin=source(lab, b"question"))
    assert take(answerer.popen.stdout) == b"question"
    answerer.popen.stdin.write(b"answer")
    answerer.popen.stdin.close()
    assert asker.exits(0).out == "answer"
    answerer.exits(0)


def test_one_non_blocking_socket_as_input_and_output(lab):
    ours, theirs = map(lab.on_close.enter_context, socket.socketpair())
    theirs.setblocking(False)
    answerer = listen(lab, stdin=theirs, stdout=theirs)
    asker = connect(lab, stdin=source(lab, noise(MIB)))
    assert take(ours) == noise(MIB)
    ours.sendall(b"answer")
    ours.shutdown(socket.SHUT_WR)
    assert asker.exits(0).out == "answer"
    answerer.exits(0)


def test_a_blocked_output_and_a_quiet_input_are_not_a_dead_peer(lab):
    (stdin, feed), (drain, stdout) = pipe(lab), pipe(lab)
    stuck = listen(lab, *IMPATIENT, stdin=stdin, stdout=stdout)
    peer = connect(lab, *IMPATIENT, stdin=source(lab, noise(8 * MIB)))
    first = take(drain, 1)
    time.sleep(PAST_PATIENCE)
    assert os.get_blocking(stdin.fileno()) and os.get_blocking(stdout.fileno())
    feed.write(b"late")
    feed.close()
    peer.says("late")
    stdout.close()
    assert first + take(drain) == noise(8 * MIB)
    stuck.exits(0)
    peer.exits(0)


def full_pipe(lab):
    """A pipe that takes no more, also after weir-cat has tried to widen it, and its contents."""
    drain, stdout = pipe(lab)
    with contextlib.suppress(PermissionError):
        fcntl.fcntl(stdout, fcntl.F_SETPIPE_SZ, MIB)
    filling = bytes(fcntl.fcntl(stdout, fcntl.F_GETPIPE_SZ))
    stdout.write(filling)
    return drain, stdout, filling


def test_a_sender_succeeds_only_once_all_is_written_out(lab):
    drain, stdout, filling = full_pipe(lab)
    receiver = listen(lab, *IMPATIENT, stdout=stdout)
    stdout.close()
    sender = connect(lab, *IMPATIENT, "--progress", stdin=source(lab, b"tail"))
    # That line comes after a second, which is past linger.
    assert sender.says(r"sent 4\.00 B").running
    assert take(drain) == filling + b"tail"
    sender.exits(0)
    receiver.exits(0)


def test_what_arrived_before_a_reset_is_written_out(lab):
    drain, stdout, filling = full_pipe(lab)
    receiver = listen(lab, stdout=stdout)
    stdout.close()
    sender = connect(lab, "--progress", stdin=PIPE, bufsize=0)
    sender.popen.stdin.write(noise(40_000))
    sender.says("sent 40").send(signal.SIGKILL)
    receiver.says("broke off")
    assert take(drain) == filling + noise(40_000)
    receiver.exits(1)


def test_a_killed_sender_fails_the_receiver(lab):
    with open("/dev/zero") as endless:
        receiver, sender = listen(lab, stdout=PIPE), connect(lab, stdin=endless)
    take(receiver.popen.stdout, 10 * MIB)
    sender.send(signal.SIGKILL)
    take(receiver.popen.stdout)
    receiver.exits(1).says("the transfer broke off: .*peer")


@pytest.mark.parametrize("victim, number", [(0, signal.SIGTERM), (1, signal.SIGHUP)])
def test_a_signal_fails_both_ends(lab, victim, number):
    ends = midway(lab)
    ends[victim].send(number).exits(1).says("stopped by a signal")
    ends[1 - victim].exits(1).says("broke off")


def test_an_end_of_input_that_comes_with_a_signal_is_no_end(lab):
    receiver, sender = midway(lab)
    sender.freeze()
    sender.popen.stdin.close()
    sender.send(signal.SIGINT).send(signal.SIGCONT).exits(1)
    receiver.exits(1)


def test_a_signal_ends_a_blocked_write(lab):
    _, stdout, _ = full_pipe(lab)
    receiver = listen(lab, stdin=source(lab, b"here"), stdout=stdout)
    sender = connect(lab, stdin=source(lab, noise(4 * MIB))).says("here")
    receiver.send(signal.SIGTERM).exits(1)
    sender.exits(1)


def test_a_signal_ends_the_wait_for_a_peer(lab):
    listen(lab).says("listening at").send(signal.SIGTERM).exits(1).says("before a peer")
    assert lab.sockets() == []


@pytest.mark.parametrize("redirection, cause", [
    (">/dev/full", "cannot write to standard output: No space left on device"),
    (">&-", "cannot write to standard output: Bad file descriptor"),
    ("", "cannot write to standard output: Broken pipe"),
    ("</ >/dev/null", "cannot read standard input: Is a directory"),
])
def test_a_failed_descriptor_fails_both_ends(lab, redirection, cause):
    drain, stdout = pipe(lab)
    drain.close()
    failing = shell(lab, f"exec {command(lab, '--listen', URI)} {redirection}", stdout=stdout)
    peer = connect(lab, stdin=source(lab, b"x"))
    assert remarks(failing.exits(1)) == [f"listening at {URI}", cause]
    peer.exits(1)


@pytest.mark.parametrize("rest, ends, status", [(b"", True, 0), (b"x", True, 1), (b"", False, 1)])
def test_a_peer_that_closes_before_the_input_ends(lab, rest, ends, status):
    cat = listen(lab, stdin=PIPE, stdout=PIPE, bufsize=0)
    peer = lab.start(sys.executable, Path(__file__).resolve().with_name("closing_peer.py"),
                     lab.build / "lib" / "libweir.so", URI, "goodbye")
    assert take(cat.popen.stdout) == b"goodbye"
    cat.popen.stdin.write(rest)
    if ends:
        cat.popen.stdin.close()
    peer.exits(0)
    assert ("the peer closed before standard input" in cat.exits(status).err) == (status == 1)


def test_descriptors_that_are_not_needed_may_be_closed(lab):
    receiver = shell(lab, f"exec {command(lab, '--listen', URI)} <&- 2>&-")
    sender = shell(lab, f"exec {command(lab, '--connect', URI)} >&-", stdin=source(lab, b"x"))
    sender.exits(0)
    assert receiver.exits(0).out == "x"


def test_only_one_of_several_connectors_is_accepted(lab):
    listener = listen(lab, stdin=PIPE).says("listening at")
    listener.freeze()
    rivals = {size: connect(lab, stdin=source(lab, noise(size))) for size in (1, 2, 3)}
    # The kernel lists each connection that waits to be accepted under the listener's path.
    until(lambda: Path("/proc/net/unix").read_text().count(str(lab.run_dir)) > len(rivals),
          "all to connect")
    listener.send(signal.SIGCONT)
    winner = rivals.pop(len(until(lambda: output(listener), "the first to be heard")))
    assert lab.sockets() == []
    for loser in rivals.values():
        loser.exits(1).says("cannot connect")
    listener.popen.stdin.close()
    winner.exits(0)
    listener.exits(0)


def packet_socket(lab):
    made = lab.on_close.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
    made.settimeout(TIMEOUT)
    return made


def recorded_request(lab):
    """The packet with which weir-cat asks for a stream on shm."""
    recorder = packet_socket(lab)
    recorder.bind(str(lab.run_dir / "recorder.sock"))
    recorder.listen()
    asker = lab.app("cat", "--connect", "shm://recorder")
    with recorder.accept()[0] as accepted:
        accepted.settimeout(TIMEOUT)
        request = accepted.recv(4096)
        asker.send(signal.SIGTERM).exits(1)
    return request


def test_a_request_behind_a_handshake_that_fails_is_served(lab):
    patient = ("-o", f"connect_timeout={TIMEOUT}s")
    listener = listen(lab, *patient)
    request = recorded_request(lab)
    listener.says("listening at")
    stalled = packet_socket(lab)
    path = str(lab.run_dir / f"{NAME}.sock")
    stalled.connect(path)
    stalled.send(request)
    assert stalled.recv(4096)
    listener.freeze()
    rivals = {connect(lab, *patient, stdin=source(lab, noise(size))): size for size in (1, 2)}
    # The path is listed for the listener, the stalled peer and each rival.
    until(lambda: Path("/proc/net/unix").read_text().count(path) == 4, "both to connect")
    listener.send(signal.SIGCONT)
    # Only one request is kept, so the refusal of either shows that the other is waiting.
    loser = until(lambda: next((end for end in rivals if not end.running), None), "a refusal")
    loser.exits(1).says("takes one connection")
    del rivals[loser]
    stalled.close()
    winner, size = rivals.popitem()
    winner.exits(0)
    assert output(listener.exits(0).says("a peer could not connect")) == noise(size)


def test_it_pins_itself_only_if_told(lab):
    cpu = max(os.sched_getaffinity(0))
    free = listen(lab, stdin=PIPE)
    pinned = lab.app("cat", "-l", cpu, "--", "--connect", URI, stdin=source(lab, b"here"))
    free.says("here")
    assert os.sched_getaffinity(free.pid) == os.sched_getaffinity(0)
    assert os.sched_getaffinity(pinned.pid) == {cpu}


def test_progress_in_a_log(lab):
    ends = receiver, sender = midway(lab, "--progress")
    sender.says(r"weir-cat: sent 6\.00 B \([1-6]\.\d\d B/s\), received 0\.00 B \(0\.00 B/s\)\n")
    sender.popen.stdin.close()
    last = r"weir-cat: sent {} bytes \(\S+ B/s\), received {} bytes \(\S+ B/s\) in \d+\.\d\d s"
    assert re.fullmatch(last.format(6, 0), sender.exits(0).err.splitlines()[-1])
    assert re.fullmatch(last.format(0, 6), receiver.exits(0).err.splitlines()[-1])
    assert receiver.out == "so far"
    assert not any("\033" in end.err for end in ends)


def on_terminal(lab, script):
    """The screen and the process of a shell that has job control."""
    master, terminal = (opened(lab, fd, "r+b") for fd in os.openpty())
    screen = fdspawn(master.fileno(), timeout=TIMEOUT, encoding="utf-8")
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    return screen, shell(lab, f"set -m; {script}", "setsid", "--ctty", **streams)


def test_a_terminal_types_and_shows_progress(lab):
    screen, session = on_terminal(lab, command(lab, "--listen", URI, "--progress"))
    peer = connect(lab, stdin=source(lab, b"question\n"))
    for text in ("question", "Ctrl-D", "\r\033[Ksent 0.00 B (0.00 B/s), received 9.00 B"):
        screen.expect_exact(text)
    screen.send("answer\n\x04")
    screen.expect_exact("\r\033[Kweir-cat: sent 7 bytes")
    assert peer.exits(0).out == "answer\n"
    session.exits(0)


@pytest.mark.parametrize("script", ["{} | cat", "{} & wait $!"])
def test_an_unattended_terminal_ends_with_the_peer(lab, script):
    screen, session = on_terminal(lab, script.format(command(lab, "--listen", URI)))
    connect(lab, stdin=source(lab, b"archive")).exits(0)
    screen.expect_exact("archive")
    session.exits(0)


def test_a_background_job_reads_its_terminal_once_in_the_foreground(lab):
    screen, session = on_terminal(lab, f"{command(lab, '--listen', URI)} & read; fg")
    peer = connect(lab, stdin=PIPE, bufsize=0)
    peer.popen.stdin.write(b"question")
    screen.expect_exact("question")
    screen.send("for the shell\nanswer\n\x04")
    peer.says("answer").popen.stdin.close()
    assert peer.exits(0).out == "answer\n"
    session.exits(0)
