# SPDX-License-Identifier: BSD-3-Clause
"""weir-testpmd's shell: editing, errors, command files and ways of leaving."""

import os
import re
import signal
import subprocess
import termios

import pytest

from lab import TIMEOUT, URI, until
from shell import LIGHT, LINE_TAKEN, PROMPT, Shell, blocks

UP = "\x1b[A"
CTRL_C = "\x03"
CTRL_D = "\x04"
RXONLY = ("--forward-mode", "rxonly", *LIGHT)
TXONLY = ("--forward-mode", "txonly", *LIGHT)


def run_file(lab, text, *args):
    (lab.folder / "commands").write_bytes(text)
    return lab.testpmd("--cmdline-file", "commands", *LIGHT, *args)


def test_completion_history_and_help(lab):
    shell = Shell(lab)
    assert "Set echo forwarding mode" in shell.run("se\tf\tec\t")
    assert "No channels" in shell.run("sh\tch\tcr\ta\t")
    assert "Set echo forwarding mode" in shell.run(UP + UP)

    for key in "\t?":
        shell.type("show " + key).sees(LINE_TAKEN)
        listed = re.findall(r"^ (\w+) ", shell.sees(PROMPT + "show "), re.M)
        assert listed == ["chan", "lcore", "dev", "fwd", "config"]
        shell.type(CTRL_C).sees(PROMPT)

    verbs = {line.split()[0] for line in shell.run("help").splitlines()}
    assert verbs >= {"start", "stop", "set", "listen", "connect", "close", "show", "clear", "quit"}
    assert {line.split()[0] for line in shell.run("help set").splitlines()} == {"set"}
    shell.quit()


def test_mistakes_are_explained_and_change_nothing(lab):
    shell = Shell(lab).do("set burst 7", "set txpkts 1K")
    before = shell.run("show config")
    assert "burst: 7, txpkts: 1024" in before and re.search(r"^idle *= *sleep", before, re.M)
    for line, words in [
        ("strat", ["unknown command 'strat'", "help"]),
        ("start now", ["'start now'", "'start'"]),
        ("stop#now", ["unknown command 'stop#now'"]),
        ("set fwd mac", ["'set fwd mac'", "io|txonly|rxonly|echo|relay"]),
        ("set fwd io", ["one port"]),
        ("set burst", ["set burst N"]),
        ("set burst 513", ["burst", "'513'", "1 to 512"]),
        ("set burst 8#9", ["'8#9'"]),
        ("set rate -1", ["rate", "'-1'"]),
        ("set count 99999999999999999999", ["'99999999999999999999'"]),
        ("set txpkts 9M", ["'9M'", "send_memory"]),
        ("show chan stats 9", ["no channel 9"]),
        ("show chan stats first", ["'first'", "'all'"]),
        ("show lcore stats 9", ["no forwarding lcore 9"]),
        ("close 0", ["no channel 0"]),
        (f"close {URI}", [f"no listener at {URI}"]),
        ("listen pigeon://x", ["pigeon", "shm"]),
        (f"listen {URI} colour=red", ["'colour'"]),
        (f"connect {URI} 0", ["COUNT", "'0'"]),
        (f"connect {URI} name=a name=b", ["'name=b'", "commas"]),
        (f"connect {URI} name={'n' * 200}", ["name", "32 bytes"]),
        (f"connect {URI} name=café", ["ASCII", "not run"]),
        ("set burst 1" + " " * 501 + "0", ["511", "not run"]),
        ("help me", ["'me'"]),
    ]:
        answer = shell.run(line)
        assert [word for word in words if word not in answer] == [], answer
    assert shell.run("show config") == before
    assert "2 of 2 channels" in shell.run(f"connect {URI} 2 connect_timeout=20ms")
    shell.quit(1)


def test_names_are_kept_whole_and_shown_as_plain_text(lab):
    shell = Shell(lab, "--listen", URI)
    shell.run(f"connect {URI} name=a#b?c # a comment")
    assert shell.show("chan info 1")[1]["name"] == "a#b?c"
    lab.testpmd_client(*RXONLY, "-o", "greeting=é\x1b[2J\u009b\u202e\udcff\n!").says("connected")
    until(lambda: 3 in shell.show("chan info all"), "the channel")
    assert shell.show("chan info 3")[3]["greeting"] == "é?[2J???????!"
    shell.quit()


def test_forwarding_and_connecting_go_on_during_a_half_typed_line(lab):
    shell = Shell(lab, "--listen", URI, "--auto-start")
    shell.type("show chan st").sees("show chan st")
    lab.testpmd_client(*TXONLY, "--count", 50_000).exits(0)
    shell.sees("closed cleanly")
    shell.sees(PROMPT + "show chan st")
    # A channel that has closed is listed until all its messages have been read.
    assert re.search("No channels|Channel 1 ", shell.run("ats all"))
    until(lambda: "No channels" in shell.run(UP), "the channel to go")
    assert shell.forwarded()["rx_messages"] == 50_000
    shell.quit()


def test_a_blocked_terminal_holds_up_neither_channels_nor_a_signal(lab):
    shell = Shell(lab, "--listen", URI, "--auto-start", "--stats-period", "1ms")
    termios.tcflow(shell.terminal, termios.TCOOFF)
    lab.testpmd_client(*TXONLY, "--count", 1000, "--channels", 20).exits(0)
    sender = lab.testpmd_client(*TXONLY, "--rate", 1000).says("connected")
    shell.process.send(signal.SIGTERM)
    sent = sender.exits(0).counts()["tx_messages"]
    assert shell.process.running
    termios.tcflow(shell.terminal, termios.TCOON)
    shell.exits(0).sees(f"rx_messages={20_000 + sent} ")


def test_a_second_signal_restores_a_blocked_terminal(lab):
    shell = Shell(lab)
    assert shell.modes() != shell.modes_before
    termios.tcflow(shell.terminal, termios.TCOOFF)
    shell.type("help\r")
    until(lambda: not shell.process.send(signal.SIGTERM).running, "the shell to give way")
    shell.process.exits(-signal.SIGTERM)
    assert shell.modes() == shell.modes_before


@pytest.mark.parametrize("leave", [
    lambda shell: shell.type(CTRL_D),
    lambda shell: shell.type(CTRL_C),
    lambda shell: shell.type("half a li").process.send(signal.SIGTERM),
    lambda shell: shell.process.send(signal.SIGHUP),
    lambda shell: (shell.type("sleep 1000s\r").sees(LINE_TAKEN), shell.type(CTRL_C)),
    lambda shell: shell.type("sleep 1000s\rhelp\r" + CTRL_C),
], ids=["ctrl-d", "ctrl-c", "sigterm", "sighup", "ctrl-c in a command", "ctrl-c typed ahead"])
def test_each_way_of_leaving_closes_cleanly(lab, leave):
    peer = lab.testpmd_client(*TXONLY, "-o", "connect_timeout=60s")
    shell = Shell(lab, "--listen", URI)
    peer.says("connected")
    leave(shell)
    shell.exits(0).sees(f"rx_messages={peer.exits(0).counts()['tx_messages']} ")
    assert lab.sockets() == []


def test_pasted_lines_all_run_in_order(lab):
    shell = Shell(lab).type("".join(f"set burst {n}\rshow config fwd\r" for n in range(1, 201)))
    for n in range(1, 201):
        assert "burst: " not in shell.sees(f"burst: {n},")
    shell.quit()


def test_keys_typed_ahead_of_a_quick_command_keep_their_meaning(lab):
    shell = Shell(lab).type(f"set burst 7\rhalf a li{CTRL_C}show config fwd\rquit\rleft over")
    shell.sees("burst: 7,")
    shell.exits(0)
    os.set_blocking(shell.terminal, False)
    assert os.read(shell.terminal, 100) == b"left over"


def test_a_terminal_that_hangs_up_closes_cleanly(lab):
    peer = lab.testpmd_client(*TXONLY, "-o", "connect_timeout=60s")
    shell = Shell(lab, "--listen", URI)
    peer.says("connected")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), shell.screen.fileno())
    peer.exits(0)
    assert shell.process.popen.wait(TIMEOUT) >= 0


def test_it_names_its_listeners_and_says_what_a_close_waits_for(lab):
    reader = Shell(lab, "--listen", URI)
    assert f"# listening: {URI}" in reader.run("show config fwd")
    writer = Shell(lab, "--connect", URI, "--forward-mode", "txonly", "--auto-start")
    until(lambda: writer.show("chan credits all")[1]["tx_queued"], "a full window")
    assert "once its peer has read" in writer.run("close 1")
    writer.run("clear fwd stats all")
    assert writer.forwarded()["tx_messages"] == 0
    reader.run("start")
    writer.quit()
    reader.quit()


def test_txpkts_that_cannot_fit_is_refused_before_connecting(lab):
    refused = lab.testpmd_client(*TXONLY, "--txpkts", "4M", "-o", "send_memory=1M").exits(2)
    assert "--txpkts" in refused.err and "send_memory" in refused.err


@pytest.mark.full
def test_quit_waits_for_a_peer_that_has_yet_to_read(lab):
    reader = Shell(lab, "--listen", URI)
    writer = Shell(lab, "--connect", URI, "--forward-mode", "txonly", "--auto-start")
    until(lambda: writer.show("chan credits all")[1]["tx_queued"], "a full window")
    writer.type("quit\r").sees("Ctrl-C gives up")
    reader.run("start")
    sent = re.search(r"tx_messages=(\d+)", writer.exits(0).sees("lost=0"))[1]
    reader.reaches(rx_messages=int(sent)).quit()


def test_a_command_file_runs_without_the_shell(lab):
    receiver = lab.testpmd_server("--once", *RXONLY)
    text = (f"\ufeff# Send a few.\r\n\r\n  set\tfwd txonly  # a comment\r\nset count 1234\r\n"
            f"connect {URI} name=café#1\r\nshow chan info all")
    sender = run_file(lab, text.encode()).exits(0)
    assert blocks(sender.out)[1]["name"] == "café#1"
    assert receiver.exits(0).counts()["rx_messages"] == 1234


def test_a_command_file_runs_before_the_prompt(lab):
    (lab.folder / "commands").write_text("set fwd echo\n")
    shell = Shell(lab, "--cmdline-file", "commands", "--auto-start")
    assert "fwd: echo, started" in shell.run("show config fwd")
    shell.quit()


@pytest.mark.parametrize("line, cause", [
    (b"set burst 0", "burst cannot be '0'"),
    (b"stop\0now", "byte 5 is the control character 0x00"),
    (b"stop" + b" " * 5000 + b"now", "a line may have 4095 bytes"),
    (f"connect {URI} connect_timeout=20ms".encode(), "1 of 1 channels"),
], ids=["value", "nul", "long", "no listener"])
def test_a_bad_line_ends_a_command_file(lab, line, cause):
    process = run_file(lab, b"# first\nstop\n" + line + b"\nset fwd echo\n").exits(1)
    assert f"commands:3: {cause}" in process.err
    assert process.out == "Forwarding stopped\n"


def test_a_command_file_that_cannot_be_read(lab):
    lab.testpmd("--cmdline-file", "absent").exits(2).says("absent: No such file")
    lab.testpmd("--cmdline-file", ".", *LIGHT).exits(1).says("Is a directory")


def test_piped_commands_go_on_after_a_bad_line_but_fail_the_run(lab):
    process = lab.testpmd("-i", *LIGHT, stdin=subprocess.PIPE)
    process.popen.communicate(b"bogus\nset fwd echo", timeout=60)
    assert "stdin:1: unknown command 'bogus'" in process.exits(1).err
    assert process.out == "Set echo forwarding mode\n"
