# SPDX-License-Identifier: BSD-3-Clause
"""Streams against rdma-core's own rsocket programs, on both devices and in both roles.

The stock programs exit 0 after many failures, so these tests go by what they print.
"""

import contextlib
import itertools
import json
import random
import re
import shlex
import signal
import sysconfig
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pytest

import image
from conftest import BOOT_TIMEOUT, GuestLab
from guest import Guest
from lab import BUILD, until
from machine import LINKS, SIW, Link, Machine

KIB = 1 << 10
MIB = 1 << 20
PRELOAD = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/rsocket/librspreload.so"
STOCK_CREDITS = 384
SCHEDULE = ("64", "4k", "64k", "1m")
SILENCE_S = 60
LONG_TIMEOUT = 600
# A stream needs no pools. A stock listener does not say when it is ready, so Weir keeps trying.
OPTIONS = ("memory=256K,send_memory=256K,bounce_memory=256K,unpack_buffers=1,heap=32M,"
           "connect_timeout=40s")
NO_INLINE = ("--dev", "verbs,max_inline=0")

ports = itertools.count(7000)


class Case(NamedTuple):
    link: Link
    weir_connects: bool
    scheme: str = "verbs"

    def __str__(self):
        return f"{self.link.kind}-weir-{'connects' if self.weir_connects else 'listens'}"

    @property
    def address(self):
        return self.link.address(Machine.host)

    def weir_args(self, port):
        return ("--connect" if self.weir_connects else "--listen",
                f"{self.scheme}://{self.address}:{port}")


CASES = [Case(link, weir_connects) for link in LINKS for weir_connects in (True, False)]
SIW_CONNECTS, SIW_LISTENS = CASES[2:]
every_case = pytest.mark.parametrize("case", CASES, ids=str)
weir_connecting = pytest.mark.parametrize("case", CASES[::2], ids=str)
weir_listening = pytest.mark.parametrize("case", CASES[1::2], ids=str)


@pytest.fixture(scope="module")
def new_lab():
    """Makes labs in one guest, which has a CPU for each end."""
    def make():
        return contextlib.closing(GuestLab(Path(tempfile.mkdtemp(dir=folder)), guest))

    with (tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as folder,
          Guest(Machine(shares=(Path(folder),))) as guest):
        guest.wait_for_boot(BOOT_TIMEOUT)
        with make() as lab:
            lab.start(image.HERE / "hide-drivers").exits(0)
        yield make


@pytest.fixture
def lab(new_lab):
    with new_lab() as lab:
        yield lab


def meet(case, start_weir, start_stock, stock_first=False):
    """Starts both ends, each by a function that is given the port.

    A stock server sends before its client has, which iWARP forbids. Now and then siw finds that
    data behind the handshake's reply and fails the connection, for a stock client too. That one
    failure is tried again.
    """
    for _ in range(3):
        port = next(ports)
        if stock_first:
            stock = start_stock(port)
        weir = start_weir(port)
        if not case.weir_connects:
            weir.says("listening at")
        if not stock_first:
            stock = start_stock(port)
        if case.link != SIW or not case.weir_connects:
            break
        until(lambda: weir.out or re.search("connected|cannot reach", weir.err), "the handshake")
        if "the handshake failed (Invalid argument)" not in weir.err:
            break
        weir.send(signal.SIGKILL)
        stock.send(signal.SIGKILL)
    return weir, stock


def write_random(path, size):
    path.write_bytes(random.Random(str(path)).randbytes(size))
    return path


# nc.traditional and weir-cat. These come first, so that the other tests run during the silence.

def cat_command(case, port):
    """A verbs:// address cannot fall back, so whatever weir-cat hears came by RDMA."""
    # Under emulation, waking often would take a CPU from the other tests.
    return shlex.join([f"{BUILD}/bin/weir-cat", *case.weir_args(port),
                       "-o", "connect_timeout=40s,idle_sleep=20ms"])


def nc_command(case, port, *args):
    place = ("-l", "-s", case.address, "-p") if case.weir_connects else (case.address,)
    return shlex.join(["env", f"LD_PRELOAD={PRELOAD}", "nc.traditional", "-n", *args, *place,
                       str(port)])


def start_script(lab, script):
    return lab.start("bash", "-euo", "pipefail", "-c", script)


class Conversation:
    """Each end says its first part at once, and its second when its gate, a FIFO, is opened."""

    FIRST = 3000
    SECOND = 1500 * KIB

    def __init__(self, lab, case):
        self.lab = lab
        self.gate = f"/run/{lab.folder.name}"
        for end in ("weir", "stock"):
            write_random(lab.folder / f"{end}.1", self.FIRST)
            write_random(lab.folder / f"{end}.2", self.SECOND)
        lab.start("mkfifo", *(f"{self.gate}.{name}" for name in ("weir", "stock", "end"))).exits(0)
        # nc leaves at the end of its peer's data, so weir-cat's input ends last.
        weir_input = f"cat weir.1 {self.gate}.weir weir.2 {self.gate}.end"
        stock_input = f"cat stock.1 {self.gate}.stock stock.2"
        self.weir, self.stock = meet(
            case, lambda port: start_script(lab, f"{weir_input} | {cat_command(case, port)}"),
            lambda port: start_script(lab, f"{stock_input} | {nc_command(case, port)}"))

    def await_bytes(self, count):
        def heard(process):
            running = process.running
            enough = process.out_path.stat().st_size >= count
            assert enough or running, process.err
            return enough

        until(lambda: heard(self.weir) and heard(self.stock), f"{count} bytes each way")

    def open_gates(self, *names):
        self.lab.shell("\n".join(f": >{self.gate}.{name}" for name in names))

    def said_by(self, end):
        return b"".join((self.lab.folder / f"{end}.{part}").read_bytes() for part in (1, 2))

    def finish(self):
        self.open_gates("weir", "stock")
        self.await_bytes(self.FIRST + self.SECOND)
        self.open_gates("end")
        assert self.weir.exits(0).out_path.read_bytes() == self.said_by("stock")
        assert self.stock.exits(0).out_path.read_bytes() == self.said_by("weir")


@pytest.fixture(scope="module")
def silence(new_lab):
    """A conversation for each case, and when the last of them fell silent."""
    with contextlib.ExitStack() as stack:
        talks = {case: Conversation(stack.enter_context(new_lab()), case) for case in CASES}
        for talk in talks.values():
            talk.await_bytes(talk.FIRST)
        yield talks, time.monotonic()


@every_case
def test_nc_and_weir_cat_hear_each_other(silence, case):
    talk = silence[0][case]
    assert talk.weir.out_path.read_bytes() == talk.said_by("stock")[:talk.FIRST]
    assert talk.stock.out_path.read_bytes() == talk.said_by("weir")[:talk.FIRST]


@every_case
def test_weir_cat_answers_after_nc_has_shut_down(lab, case):
    def start_weir(port):
        pipe = f"/run/answer{port}"
        return start_script(lab, f"mkfifo {pipe}; {cat_command(case, port)} <{pipe} | "
                                 f"{{ exec 3>{pipe}; cat; cat answer >&3; }}")

    def start_nc(port):
        return start_script(lab, f"{nc_command(case, port, '-q', '60')} <question")

    question = write_random(lab.folder / "question", 1500 * KIB)
    answer = write_random(lab.folder / "answer", 300 * KIB)
    weir, stock = meet(case, start_weir, start_nc)
    assert weir.exits(0).out_path.read_bytes() == question.read_bytes()
    assert stock.exits(0).out_path.read_bytes() == answer.read_bytes()


@weir_listening
def test_a_blocked_stock_client_returns_when_weir_aborts(lab, case):
    port = next(ports)
    write_random(lab.folder / "file", KIB)
    pipe = f"/run/quiet{port}"
    weir = start_script(lab, f"mkfifo {pipe}; exec {cat_command(case, port)} <>{pipe}")
    weir.says("listening at")
    stock = lab.start("rcopy", "file", f"{case.address}:there", "-p", port)
    weir.says("there").send(signal.SIGTERM).exits(1)
    assert stock.exits(255).out == "opening..."


# rstream, riostream and rcopy

def start_peer(lab, case, port, program, *args, options=""):
    return lab.start(BUILD / "test/rsocket", program, *case.weir_args(port), *args,
                     "-o", f"{OPTIONS},{options}")


def start_pair(lab, case, program, shape, weir_args=(), stock_args=("-T", "v"), options=""):
    """A shape is the rounds, the count and the size, or nothing for the stock schedule."""
    def start_weir(port):
        return start_peer(lab, case, port, program, *args, *weir_args, options=options)

    def start_stock(port):
        # A riostream that has failed spins in rclose(), with its complaint still in a buffer.
        stock = lab.start("stdbuf", "-oL", program, "-b" if case.weir_connects else "-s",
                          case.address, "-p", port, *args, *stock_args)
        if stock_first:
            until(lambda: f":{port} " in lab.shell("rdma resource show cm_id state LISTEN"),
                  "riostream to listen")
        return stock

    # riostream asks for its map only after rlisten(), so a connector that is already trying
    # can be accepted without one. One that has yet to start comes late enough.
    stock_first = program == "riostream" and case.weir_connects
    args = [word for pair in zip(("-I", "-C", "-S"), shape) for word in pair]
    return meet(case, start_weir, start_stock, stock_first)


def counters(weir, case):
    """Those of each connection, once Weir's end has passed."""
    found = [json.loads(line) for line in weir.exits(0, LONG_TIMEOUT).out.splitlines()]
    for each in found:
        assert each["device"] == f"{case.link.kind}0:1"
        assert each["peer_is_weir"] == each["rnr"] == 0
    return found


def passed_tests(stock):
    """The names in its table, which gets a line only for a test that passed."""
    assert stock.exits(0).err == ""
    heading, *rows = stock.out.splitlines()
    assert heading.startswith("name")
    assert all(re.fullmatch(r"\w+( +[\d.]+[kmg]?){4} +[\d.]+s( *[\d.]+){2}", row)
               for row in rows), stock.out
    return [row.split()[0] for row in rows]


def run_test(lab, case, program, shape, *args, **options):
    weir, stock = start_pair(lab, case, program, shape, *args, **options)
    found, = counters(weir, case)
    assert passed_tests(stock) == ["custom"]
    return found


def run_rstream(lab, case, shape, *args, **options):
    rounds, count, size = shape
    found = run_test(lab, case, "rstream", shape, *args, **options)
    assert found["rx_bytes"] == found["tx_bytes"] == 16 + rounds * count * size
    return found


def run_riostream(lab, case, shape, *args, **options):
    rounds, count, size = shape
    found = run_test(lab, case, "riostream", shape, *args, **options)
    assert found["tx_placed_bytes"] == rounds * count * size
    return found


@every_case
def test_rstream_in_turns_past_the_first_credits(lab, case):
    rounds = 3 * STOCK_CREDITS
    found = run_rstream(lab, case, (rounds, 1, 61))
    assert min(found["rx_frames"], found["tx_frames"]) > rounds


@every_case
def test_rstream_with_transfers_longer_than_the_rings(lab, case):
    run_rstream(lab, case, (2, 2, MIB + 4099))


@every_case
def test_rstream_with_small_rings_and_queues_and_no_inline_data(lab, case):
    found = run_rstream(lab, case, (2, 2 * STOCK_CREDITS, 53), NO_INLINE,
                        ("-T", "v", "-B", 2 * KIB),
                        options="rx_ring=1K,tx_ring=1K,recv_queue=16,send_queue=8")
    assert found["tx_inline_frames"] == 0


@weir_connecting
def test_rstream_answers_after_weir_has_shut_down(lab, case):
    run_rstream(lab, case, (1, 3, 700 * KIB), ["--half-close"])


@every_case
def test_an_rdma_address_finds_rstream(lab, case):
    # A listener's fallback would take the TCP port that siw needs.
    run_rstream(lab, case._replace(scheme="rdma"), (1, 1, 1000),
                options="fallback=off" if case == SIW_LISTENS else "")


def test_a_stock_listener_on_siw_gets_no_spare_connection(lab):
    """With its backlog of 1, siw drops a request that comes right behind another connection."""
    def accepted():
        names, values = re.findall(r"^Tcp: (.*)", lab.shell("cat /proc/net/snmp"), re.M)
        return int(dict(zip(names.split(), values.split()))["PassiveOpens"])

    def connections_for_one_stream():
        before = accepted()
        run_rstream(lab, SIW_CONNECTS, (1, 1, 1))
        return accepted() - before

    # A connector that was held up for long does make one, and by then it is harmless.
    assert any(connections_for_one_stream() == 1 for _ in range(3))


@every_case
def test_riostream_in_turns_past_the_markers_wrap(lab, case):
    run_riostream(lab, case, (300, 2, 61), NO_INLINE if case.weir_connects else ())


@every_case
def test_riostream_with_transfers_longer_than_the_rings(lab, case):
    run_riostream(lab, case, (2, 2, MIB + 4099))


FILE_SIZE = 3 * MIB + 1


@weir_connecting
def test_a_file_goes_to_rcopy(lab, case):
    write_random(lab.folder / "file", FILE_SIZE)
    weir, stock = meet(case, lambda port: start_peer(lab, case, port, "rcopy", "--file", "file"),
                       lambda port: lab.start("rcopy", "-p", port))
    assert len(counters(weir, case)) == 1
    stock.says(rf"opening: file.copy, transferring\.+{FILE_SIZE} bytes\.+closing\.+done\n")
    lab.shell("cmp file file.copy")


@weir_listening
def test_a_file_comes_from_rcopy(lab, case):
    file = write_random(lab.folder / "file", FILE_SIZE)
    weir, stock = meet(case, lambda port: start_peer(lab, case, port, "rcopy", "--file", "copy"),
                       lambda port: lab.start("rcopy", "file", f"{case.address}:there", "-p", port))
    assert len(counters(weir, case)) == 1
    assert f"done\n{FILE_SIZE} bytes in" in stock.exits(0).out
    assert "receiving there\n" in weir.err
    assert (lab.folder / "copy").read_bytes() == file.read_bytes()


SPOILED = 2345
wrong_byte = pytest.mark.parametrize("program, case", [("rstream", CASES[0]),
                                                       ("riostream", SIW_CONNECTS)], ids=str)


@wrong_byte
def test_stock_notices_a_wrong_byte(lab, program, case):
    weir, stock = start_pair(lab, case, program, (3, 1, 1000), ["--spoil", SPOILED])
    stock.says(f"data verification failed byte {SPOILED}\n")
    assert "custom" not in stock.out
    weir.exits(1)


@wrong_byte
def test_the_peer_notices_a_wrong_byte(lab, program, case):
    """Without -T v, the stock server sends back what it got."""
    weir, _ = start_pair(lab, case, program, (3, 1, 1000), ["--spoil", SPOILED], stock_args=())
    assert f"byte {SPOILED} is wrong" in weir.exits(1).err


@pytest.mark.full
@every_case
def test_rstream_past_the_wrap_of_the_credits(lab, case):
    found = run_rstream(lab, case, (70000, 1, 5))
    assert min(found["rx_frames"], found["tx_frames"]) > 1 << 16


@pytest.mark.full
@pytest.mark.parametrize("case", CASES[:2], ids=str)
@pytest.mark.parametrize("program", ["rstream", "riostream"])
def test_the_whole_schedule(lab, program, case):
    """Two connections of four tests each. For each test, riostream maps its buffer anew."""
    weir, stock = start_pair(lab, case, program, ())
    assert len(counters(weir, case)) == 2
    assert passed_tests(stock) == [f"{size}_{kind}" for kind in ("lat", "bw")
                                   for size in SCHEDULE]


@pytest.mark.full
@pytest.mark.parametrize("case", [SIW_CONNECTS, SIW_LISTENS], ids=str)
@pytest.mark.parametrize("program", ["rstream", "riostream"])
def test_the_schedules_first_connection(lab, program, case):
    """The second asks for no inline data, without which stock rsocket refuses iWARP."""
    weir, stock = start_pair(lab, case, program, (), ["--turns-only"])
    assert len(counters(weir, case)) == 1
    rows = stock.says("1m_lat").out.splitlines()[1:]
    assert [row.split()[0] for row in rows] == [f"{size}_lat" for size in SCHEDULE]


@every_case
def test_nc_and_weir_cat_go_on_after_a_minute_of_silence(silence, case):
    talks, since = silence
    time.sleep(max(0, since + SILENCE_S - time.monotonic()))
    talks[case].finish()
