# SPDX-License-Identifier: BSD-3-Clause
"""weir.conf: where it is found, what it means, what beats it and how it is refused."""

import configparser
import os
import re
from pathlib import Path

import pytest

from lab import NOBODY, children, until

SAMPLE = Path(__file__).resolve().parents[2] / "config" / "weir.conf"
CLEAN = """\
window_max = 32
name = Rack 7
idle = sleep
[poller]
memory = 64M
[connection]
keepalive_timeout = off
[shm]
ring_size = 256K
[weir-testpmd]
linger = 250ms
"""
MEANING = {("channel", "window_max"): "32", ("connection", "name"): "Rack 7",
           ("poller", "idle"): "sleep", ("poller", "memory"): "64M",
           ("connection", "keepalive_timeout"): "off", ("shm", "ring_size"): "256K",
           ("connection", "linger"): "250ms"}


def write(lab, content, name="site.conf"):
    path = lab.folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def show(lab, content, *args, app="testpmd"):
    return lab.app(app, "--config", write(lab, content), "--show-config", *args)


def values(process):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(process.exits(0).out)
    return {(section, key): value for section in parser for key, value in parser[section].items()}


def refusal(process):
    process.exits(2)
    assert process.out == ""
    line, = process.err.splitlines()
    return line


def each_value(form):
    return re.sub(r"(?m) = (.*)", form, CLEAN)


FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": ("# Old Mac\n" + CLEAN).replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "bom-then-comment": "\ufeff# Site\n" + CLEAN,
    "joined-files": CLEAN.replace("[shm]", "\ufeff[shm]"),
    "tabs": each_value(r"\t=\t\1\t"),
    "no-blanks": each_value(r"=\1"),
    "colons": each_value(r": \1"),
    "indented": re.sub(r"(?m)^", " \t", CLEAN),
    "padded-headings": re.sub(r"\[(.*)\]", r"[ \1 ] ", CLEAN),
    "blank-lines": "\n" + CLEAN.replace("\n", "\n\n \t\n"),
    "hash-comments": CLEAN.replace("\n", " # it's \"so\" = [x]\n"),
    "semicolon-comments": CLEAN.replace("\n", "\t;so\n"),
    "close-comment": CLEAN.replace("64M", "64M#ample").replace("[shm]", "[shm];local"),
    "long-comments": CLEAN.replace("\n", " # " + "x" * 190 + " heap = 1G" * 380 + "\n"),
    "double-quotes": each_value(r' = "\1"'),
    "single-quotes-and-comments": each_value(r" = '\1' # 'so'"),
    "upper-case": CLEAN.upper().replace("RACK", "Rack"),
    "lower-case": CLEAN.lower().replace("rack", "Rack"),
    "no-final-newline": CLEAN.rstrip(),
    "no-sections": re.sub(r"\[.*\]\n", "", CLEAN),
    "section-twice": "[channel]\n" + CLEAN.replace("name =", "[connection]\nname =").replace(
        "idle = sleep", "[poller]\nidle = sleep"),
    "program-word": CLEAN.replace("[weir-", "[Program  weir-"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_means_the_same(lab, form):
    assert values(show(lab, FORMS[form])) == {**values(show(lab, "")), **MEANING}


@pytest.mark.parametrize("written, meant", [
    ('"a ;b #c"', "a ;b #c"),
    ("'say \"x\\y\"'", 'say "x\\y"'),
    (r'"\"\\\x1b\xff"', '"\\\x1b\udcff'),
    ("it's a=b:c\\", "it's a=b:c\\"),
    ("Café #2", "Café"),
    ('"a\u00a0b" #\u00a0so', "a\u00a0b"),
    ("; none", ""),
    ("", ""),
])
def test_text(lab, written, meant):
    from_file = show(lab, f"name = {written}\n").exits(0).out
    assert from_file == show(lab, "", "-o", f"name={meant}").exits(0).out
    assert from_file == show(lab, from_file, "-o", "greeting=").exits(0).out
    assert "\x1b" not in from_file and "\ufffd" not in from_file


@pytest.mark.parametrize("content, line, words", [
    ("\ncolour = red", 2, ["'colour'", "frame_size", "linger", "ring_size"]),
    ("k" * 60 + " = 1", 1, ["k" * 60]),
    ("= 1", 1, ["unknown key ''"]),
    ("[shm]\ncolour = red", 2, ["'colour'", "ring_size, hugepages"]),
    ("[shm]\nmemory = 1G", 2, ["'memory'", "[poller]", "ring_size"]),
    ("[poller]\nlinger = 1s", 2, ["'linger'", "[connection]"]),
    ("linger = 1s\n\nLinger = 1s", 3, ["linger", "line 1", "once"]),
    ("linger = 1s\n[connection]\nlinger = 2s", 3, ["linger", "line 1"]),
    ("[tcp]\nclose_timeout=1s\n[shm]\n[TCP]\nclose_timeout=2s", 5, ["close_timeout", "line 2"]),
    ("[weir-perf]\nheap=1G\n[program WEIR-PERF]\nheap=2G", 4, ["heap", "line 2"]),
    ("window_max = 5000", 1, ["window_max", "'5000'", "2 to 4096"]),
    ("[program other]\nwindow_max = 1", 2, ["window_max", "2 to 4096"]),
    ("[verbs]\r\ntraffic_class = 256\r\n", 2, ["traffic_class", "0 to 255"]),
    ("[verbs]\ngid_index = 256", 2, ["gid_index", "0 to 255, or empty"]),
    ("max_inline = 2K", 1, ["max_inline", "0 to 1K"]),
    ("idle = nap", 1, ["idle", "poll or sleep"]),
    ("linger = 5", 1, ["linger", "us, ms, s"]),
    ("linger =", 1, ["linger", "1ms to 3600s"]),
    ("linger", 1, ["linger", "'='", "1ms to 3600s"]),
    ("window_max = 8\n  16", 2, ["'16'"]),
    ("window_max = 8,linger=1s", 1, ["window_max", "2 to 4096"]),
    ("name = " + "x" * 33, 1, ["name", "32 bytes"]),
    ('name = "a,linger=1s"', 1, ["name", "no comma"]),
    ('name = " a"', 1, ["name", "no blank at either end"]),
    ("name = a#b", 1, ["name", "'#'", "quotes"]),
    ("name =\u00a0a", 1, ["name", "no-break space"]),
    ("name = #1", 1, ["name", "'#'", "quotes"]),
    ('name = "a', 1, ["name", 'closing "']),
    ('name = "a\\', 1, ["name", "escape"]),
    ('name = "a\\x00b"', 1, ["name", "escape"]),
    ('name = "a" b', 1, ["name", "' b'"]),
    ("\x1b[2J = 1", 1, ["'?[2J'"]),
    ("[chanel]", 1, ["[chanel]", "[channel]", "[verbs]", "[weir-perf]", "[program NAME]"]),
    ("[weir-prf]\nheap = 1G", 1, ["[weir-prf]"]),
    ("[program]", 1, ["[program NAME]"]),
    ("[shm" + " " * 60 + "x]", 1, ["unknown section"]),
    ("[shm", 1, ["'[shm'"]),
    ("[shm] ring_size = 2M", 1, ["ring_size", "line of its own"]),
    ("\nwindow_max = 8\0" + "0", 2, ["NUL"]),
    (CLEAN.encode("utf-16"), 1, ["UTF-16", "UTF-8"]),
    ("window_max = 8" + " " * 4083, 1, ["window_max", "4096 bytes"]),
    ("\n" * 65536 + "heap = 1G", 65537, ["65536 lines"]),
    ("heap = 0\nwindow_min = 9\nwindow_max = 8", 2, ["window_min=9", "line 3 sets window_max"]),
    ("send_memory = 1M\nmemory = 32K", 2, ["memory=", "8 frames"]),
    ("rx_header = 16", 1, ["rx_header", "rx_align"]),
], ids=lambda value: ascii(value)[:30] if isinstance(value, (str, bytes)) else "")
def test_a_fault_names_the_file_the_line_and_what_is_allowed(lab, content, line, words):
    error = refusal(show(lab, content))
    assert error.startswith(f"weir-testpmd: {lab.folder}/site.conf:{line}: ")
    assert [word for word in words if word not in error] == [], error


def test_the_longest_line_is_read_whole(lab):
    line = "window_max =" + "128".rjust(4096 - len("window_max ="))
    assert values(show(lab, line + "\r\n"))["channel", "window_max"] == "128"


def test_no_list_of_keys_is_cut(lab):
    known = values(show(lab, ""))
    folder = lab.folder.joinpath(*["d" * 250] * 15)
    folder.mkdir(parents=True)
    path = write(lab, "colour = red", folder / "site.conf")
    error = refusal(lab.perf("--config", path))
    assert str(path) in error
    assert {key for _, key in known} <= set(re.findall(r"\w+", error))
    error = refusal(lab.perf("-o", "c" * 60 + "=red"))
    assert {key for section, key in known if section in
            ("poller", "listener", "connection", "channel", "stream")} <= set(
        re.findall(r"\w+", error))


def test_a_conflict_blames_only_lines_that_hold(lab):
    content = "window_max = 100\nwindow_min = 80\n"
    error = refusal(show(lab, content, "-o", "window_max=8"))
    assert error.endswith("site.conf:2: window_min=80 may be at most window_max=8")
    assert "site.conf" not in refusal(show(lab, content, "-o", "window_max=8,window_min=9"))
    assert "site.conf" not in refusal(show(lab, content, "-o", "window_min=1"))
    mended = values(show(lab, "window_min = 80", "-o", "window_max=80"))
    assert mended["channel", "window_min"] == "80"


def test_the_order_of_sources(lab):
    def send_memory(content, *args):
        return values(show(lab, content, *args, app="perf"))["poller", "send_memory"]

    layered = ("[weir-perf]\nsend_memory = 7M\n[weir-testpmd]\nsend_memory = 8M\n"
               "[poller]\nsend_memory = 6M\n")
    assert send_memory("") == "16M"
    assert send_memory("", "--size", "32M") == "68M"
    assert send_memory("send_memory = 5M", "--size", "32M") == "5M"
    assert send_memory(layered) == "7M"
    assert send_memory(layered, "-o", "send_memory=9M") == "9M"


def test_the_order_of_sources_for_devices(lab):
    content = ("max_sges = 2\nimm = off\n[weir-testpmd]\nretry_count = 1\n"
               "[verbs]\nmax_sges = 3\nretry_count = 2\ntraffic_class = 4\n")
    found = values(show(lab, content, "--dev", "verbs,traffic_class=8"))
    assert [found["sim", key] for key in ("max_sges", "imm")] == ["2", "off"]
    assert [found["verbs", key] for key in ("max_sges", "imm", "retry_count", "traffic_class")] == [
        "3", "off", "1", "8"]


def test_several_devices_of_a_driver_are_all_shown(lab):
    process = show(lab, "traffic_class = 4", "--dev", "verbs,device=a", "--dev", "verbs,device=b")
    assert values(process)["verbs", "device"] == '""'
    assert re.findall(r"(?m)^#.* (\S+)$", process.out) == ["verbs,device=a", "verbs,device=b"]


@pytest.mark.parametrize("app", ["cat", "perf", "testpmd"])
def test_what_is_shown_reads_back_to_the_same(lab, app):
    first = show(lab, CLEAN, "-o", "window_idle=1.5ms,memory=100000001", "--dev",
                 "sim,seed=18446744073709551615,delay=0", app=app)
    assert values(first)["sim", "seed"] == "18446744073709551615"
    assert values(first)["channel", "window_idle"] == "1500us"
    assert show(lab, first.out, app=app).exits(0).out == first.out
    assert first.err == ""


def test_the_file_beats_the_defaults_of_cat(lab):
    shown = values(show(lab, "[weir-cat]\nidle = poll\n", app="cat"))
    assert (shown["poller", "idle"], shown["stream", "confirm"]) == ("poll", "read")


def test_a_failed_write_is_a_failure(lab):
    with open("/dev/full", "w") as full:
        lab.perf("--show-config", stdout=full).exits(1).says("cannot write")


def test_the_sample_holds_every_key_at_its_default(lab):
    defaults = values(show(lab, "", app="perf"))
    uncommented, count = re.subn(r"(?m)^#(?=\w+ = )", "", SAMPLE.read_text())
    assert count == len(defaults)
    assert values(show(lab, SAMPLE.read_text(), app="perf")) == defaults
    assert values(show(lab, uncommented, app="perf")) == defaults


def with_etc(lab, variable, *args):
    """Runs weir-perf where /etc is the lab's "etc"."""
    script = 'mount --bind etc /etc && exec "$@"'
    unshare = ["unshare", "-m" if os.geteuid() == 0 else "-Urm", "sh", "-c", script, "sh"]
    return lab.perf("--show-config", *args, wrapper=unshare, env={"WEIR_CONFIG": variable})


def test_where_the_file_is_found(lab):
    def name(*args):
        return values(with_etc(lab, *args))["connection", "name"]

    (lab.folder / "etc/weir").mkdir(parents=True)
    assert name(None) == '""'
    write(lab, "name = etc\n", "etc/weir/weir.conf")
    write(lab, "name = variable\n", "variable.conf")
    write(lab, "name = flag\n", "flag.conf")
    assert name(None) == name("") == "etc"
    assert lab.processes[-1].err == "weir-perf: read /etc/weir/weir.conf\n"
    assert name("variable.conf") == "variable"
    assert name("missing.conf", "--config=flag.conf") == "flag"
    assert name("/dev/null") == '""'
    assert "'missing.conf': No such file" in refusal(with_etc(lab, "missing.conf"))


def test_a_default_file_that_leads_nowhere_is_an_error(lab):
    (lab.folder / "etc/weir").mkdir(parents=True)
    (lab.folder / "etc/weir/weir.conf").symlink_to("gone")
    assert "'/etc/weir/weir.conf': No such file" in refusal(with_etc(lab, None))


@pytest.mark.parametrize("args, words", [
    (["missing.conf"], "'missing.conf': No such file"),
    ([""], "'': No such file"),
    (["run"], "'run': Is a directory"),
    (["/dev/null", "--config", "other"], "other is one file too many"),
])
def test_a_named_file_must_be_there(lab, args, words):
    assert words in refusal(lab.perf("--config", *args))


@pytest.mark.root
def test_an_unreadable_file(lab):
    lab.hand_to_nobody()
    write(lab, CLEAN).chmod(0o600)
    assert "'site.conf': Permission denied" in refusal(lab.perf("--config", "site.conf", **NOBODY))


def ring_sizes(pid):
    """In whole MiB, which leaves out a ring's header."""
    found = re.findall(r"(?m)^(\w+)-(\w+) .* /memfd:weir", Path(f"/proc/{pid}/maps").read_text())
    return [(int(end, 16) - int(start, 16)) >> 20 for start, end in found]


def test_both_processes_of_weir_perf_get_a_file_that_can_be_read_only_once(lab):
    reader, writer = os.pipe()
    os.write(writer, b"[shm]\nring_size = 8M\nhugepages = off\n[verbs]\ndevice = absent\n")
    os.close(writer)
    with open(reader) as stdin:
        client = lab.perf("--config", "/dev/stdin", "--seconds", 60, stdin=stdin)
    server, = until(lambda: children(client.pid), "the server")
    until(lambda: len(ring_sizes(server)) == 2, "both rings")
    assert ring_sizes(server) == [8, 8]


def test_the_options_of_weir_perfs_own_server_come_from_the_file(lab):
    path = write(lab, "[weir-perf]\nmax_message = 1K\n")
    lab.perf("--config", path, "--size", "2K", "--count", 1).exits(1).says("max_message")
