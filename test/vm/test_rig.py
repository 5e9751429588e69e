# SPDX-License-Identifier: BSD-3-Clause
"""test/vm/run keeps its promises. A boot is slow, so one answers most of the questions."""

import os
import random
import re
import select
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

import image
from lab import NOBODY, children, is_gone, status_field, until

RUN = image.HERE / "run"
TIMEOUT = 300
ARGUMENTS = ["", "two words", "it's", '"$HOME" `id` \\', "line\nbreak", "*", "--timeout", "é",
             os.fsdecode(b"\xff")]
INPUT = random.Random(1).randbytes(300_000)
SCRIPT = r'''
printf '%s\0' "$@" >arguments
printf '%s|%s|%s|%s' "$(id -u)" "$PWD" "$WEIR_NOTE" "${OTHER_NOTE-unset}" >setting
cat "$WEIR_ELSEWHERE/seen" >seen
echo back >"$WEIR_SHARE/file"
echo private >"$WEIR_ELSEWHERE/private"
touch "$WEIR_CHECKOUT/written-by-a-guest" 2>refusal
cat /proc/sys/vm/nr_hugepages >hugepages
cut -d' ' -f1 /proc/modules >modules
ulimit -l >memlock
rdma link >links
for name in RXE_ADDR SIW_ADDR RXE_ADDR6 SIW_ADDR6; do
    address=$(printenv $name)
    timeout 30 rping -s -a "$address" -C 3 >/dev/null 2>&1 &
    while kill -0 $! && ! rdma resource show cm_id | grep -q LISTEN; do :; done
    timeout 30 rping -c -a "$address" -C 3 -v -V >$name 2>/dev/null
    wait
done
echo '<0>kernel noise' >/dev/kmsg
echo console noise >/dev/console
sleep 1000 &
echo to stderr >/dev/stderr
cat
exit 42
'''


def run(*args, **options):
    options = {"input": b"", **options}
    return subprocess.run([RUN, *args], capture_output=True, timeout=TIMEOUT, **options)


@pytest.fixture(scope="module", autouse=True)
def prepared():
    image.prepare()


@pytest.fixture(scope="module")
def boot():
    with tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as folder:
        cwd, share, elsewhere = (Path(folder, name) for name in ("a b,'c", "share", "elsewhere"))
        for path in (cwd, share, elsewhere):
            path.mkdir()
        (elsewhere / "seen").write_text("from the host")
        env = dict(os.environ, WEIR_NOTE="a 'b'\nc", OTHER_NOTE="x", WEIR_SHARE=str(share),
                   WEIR_ELSEWHERE=str(elsewhere), WEIR_CHECKOUT=str(image.CHECKOUT))
        result = run("--hugepages", "5", "--share", share, "sh", "-c", SCRIPT, "sh", *ARGUMENTS,
                     cwd=cwd, env=env, input=INPUT)
        assert result.returncode not in (124, 125), result.stderr.decode()
        yield SimpleNamespace(result=result, cwd=cwd, share=share, elsewhere=elsewhere,
                              read=lambda name: os.fsdecode((cwd / name).read_bytes()))


def test_the_status_comes_back_though_a_child_lives_on(boot):
    assert boot.result.returncode == 42


def test_the_streams_are_whole_separate_and_clean(boot):
    assert boot.result.stderr == b"to stderr\n"
    assert boot.result.stdout == INPUT


def test_arguments_arrive_intact(boot):
    assert boot.read("arguments").split("\0")[:-1] == ARGUMENTS


def test_user_folder_and_variables(boot):
    assert boot.read("setting") == f"0|{boot.cwd}|a 'b'\nc|unset"


def test_the_hosts_tmp_is_seen_but_not_changed(boot):
    assert boot.read("seen") == "from the host"
    assert os.listdir(boot.elsewhere) == ["seen"]


def test_a_shared_folder_is_written(boot):
    assert (boot.share / "file").read_text() == "back\n"


def test_a_write_to_the_checkout_from_elsewhere_fails(boot):
    assert "written-by-a-guest" in boot.read("refusal")
    assert not (image.CHECKOUT / "written-by-a-guest").exists()


def test_memory_and_modules(boot):
    assert boot.read("hugepages") == "5\n"
    assert boot.read("memlock") == "unlimited\n"
    assert {"sch_netem", "veth", "nbd"} <= set(boot.read("modules").split())


@pytest.mark.parametrize("address", ["RXE_ADDR", "SIW_ADDR", "RXE_ADDR6", "SIW_ADDR6"])
def test_rping_passes(boot, address):
    assert re.findall(r"(\w+)/1 state ACTIVE", boot.read("links")) == ["rxe0", "siw0"]
    assert re.findall(r"rdma-ping-(\d)", boot.read(address)) == ["0", "1", "2"]


@pytest.mark.full
def test_a_crash_shows_the_console():
    result = run("sh", "-c", "echo c >/proc/sysrq-trigger")
    assert (result.returncode, result.stdout) == (125, b"")
    assert b"Kernel panic" in result.stderr


@pytest.mark.parametrize("seconds", [1, pytest.param(40, marks=pytest.mark.full)])
def test_the_time_runs_out(seconds):
    result = run("--timeout", str(seconds), "sleep", "1000")
    assert result.returncode == 124
    assert f"stopped after {seconds} s".encode() in result.stderr


@pytest.mark.full
@pytest.mark.parametrize("command, status", [(["no-such-program"], 127), (["/etc/passwd"], 126),
                                             (["sh", "-c", "kill -9 $$"], 137)])
def test_statuses_are_as_a_shell_gives_them(command, status):
    assert run(*command).returncode == status


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_qemu_does_not_outlive_the_rig(number):
    def find_qemu():
        return [pid for pid in children(rig.pid) if "qemu" in (status_field(pid, "Name") or "")]

    # A shell's background jobs inherit an ignored SIGINT.
    with subprocess.Popen(["env", "--default-signal=INT", RUN, "--timeout", "100", "sleep", "100"],
                          stdin=subprocess.DEVNULL) as rig:
        qemu, = until(find_qemu, "QEMU to start")
        # Stopped, it cannot end by itself when its agent finds the host gone.
        os.kill(qemu, signal.SIGSTOP)
        rig.send_signal(number)
    until(lambda: is_gone(qemu), "QEMU to end")


def test_a_shell_on_a_terminal():
    def shows(text):
        while text not in screen:
            assert select.select([ours], [], [], TIMEOUT)[0], screen
            screen.extend(os.read(ours, 4096))

    screen = bytearray()
    ours, theirs = os.openpty()
    with subprocess.Popen([RUN, "--tty", "bash", "--rcfile", image.HERE / "shellrc.sh", "-i"],
                          stdin=theirs, stdout=theirs, stderr=theirs) as rig:
        os.close(theirs)
        try:
            shows(b"guest:")
            assert b"weir-perf --listen" in screen
            os.write(ours, b"sh -c 'echo $((6 * 7))nd; exec sleep 1000'\n")
            shows(b"42nd")
            screen.clear()
            os.write(ours, b"\x03")
            # Not "^C": the kernel signals first, and the shell may turn echo off before it is due.
            shows(b"guest:")
            os.write(ours, b"echo status $?; exit 7\n")
            shows(b"status %d" % (128 + signal.SIGINT))
            assert rig.wait(TIMEOUT) == 7
        finally:
            rig.kill()
            os.close(ours)


@pytest.mark.parametrize("args, reason", [
    ([], "give a command"),
    (["--cpus", "0", "true"], "not a number from 1"),
    (["--timeout", "soon", "true"], "not a number"),
    (["--share", "/no/such", "true"], "not a folder"),
    (["--share", "/", "true"], "needs its own"),
    (["--tty", "true"], "needs a terminal"),
])
def test_bad_usage(args, reason):
    result = run(*args)
    assert result.returncode == 125
    assert reason in result.stderr.decode()


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    monkeypatch.setenv("WEIR_VM_CACHE", str(tmp_path / "cache"))
    (tmp_path / "recipe").write_text("one")
    return tmp_path / "recipe"


def test_the_cache_follows_its_inputs(recipe):
    def entry():
        return image.cached("x", [recipe], lambda folder, _: built.append(recipe.read_text()))

    built = []
    assert entry() == entry()
    recipe.write_text("two")
    entry()
    assert built == ["one", "two"]


def test_an_interrupted_build_leaves_nothing_in_the_next(recipe):
    def interrupted(folder, _):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        image.cached("x", [recipe], interrupted)
    entry = image.cached("x", [recipe], lambda folder, _: (folder / "whole").touch())
    assert os.listdir(entry) == ["whole"]


def test_a_second_run_waits_for_the_first_ones_build(recipe):
    def first(folder, _):
        second.start()
        until(lambda: re.search(rf"-> FLOCK .* {os.getpid()} ", Path("/proc/locks").read_text()),
              "the second to wait")
        (folder / "first").touch()

    seen = []
    second = threading.Thread(target=lambda: seen.extend(os.listdir(
        image.cached("x", [recipe], lambda folder, _: (folder / "second").touch()))))
    image.cached("x", [recipe], first)
    second.join(TIMEOUT)
    assert seen == ["first"]


@pytest.mark.full
@pytest.mark.root
def test_an_ordinary_user_starts_with_no_cache_and_no_package_lists():
    with tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as name:
        home = Path(name)
        for part in ("config", "test/vm"):
            shutil.copytree(image.CHECKOUT / part, home / part)
        (home / "lists").mkdir()
        (home / "apt.conf").write_text(f'Dir::State::Lists "{home}/lists";')
        os.chown(home, NOBODY["user"], NOBODY["group"])
        env = dict(os.environ, HOME=name, APT_CONFIG=f"{home}/apt.conf", XDG_CACHE_HOME="",
                   WEIR_VM_CACHE="")
        subprocess.run(["test/vm/run", "sh", "-c", "id -u >user"], cwd=home, env=env, check=True,
                       stdin=subprocess.DEVNULL, timeout=2 * TIMEOUT, **NOBODY)
        assert (home / "user").read_text() == "0\n"
        assert (home / "user").stat().st_uid == NOBODY["user"]
        assert list(home.glob(".cache/weir/vm/kernel-*/vmlinuz"))
