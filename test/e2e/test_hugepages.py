# SPDX-License-Identifier: BSD-3-Clause
"""weir-hugepages, with the real hugeadm and the real kernel."""

import json
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from lab import NOBODY, TIMEOUT

TOOLS = Path(__file__).resolve().parents[2] / "usertools"
PAGE_KIB = int(re.search(r"Hugepagesize: +(\d+)", Path("/proc/meminfo").read_text())[1])
POOL = Path(f"/sys/kernel/mm/hugepages/hugepages-{PAGE_KIB}kB")


def count(name="nr"):
    return int((POOL / f"{name}_hugepages").read_text())


def set_count(name, value):
    (POOL / f"{name}_hugepages").write_text(str(value))


def pages(number):
    return f"{number * PAGE_KIB}K"


class Sandbox:
    """A mount namespace with a /var/lib of its own. It lasts while it can read from us."""

    def __init__(self, lab):
        self.lab = lab
        self.holder = lab.start("unshare", "-m", "sh", "-ec",
                                "mount -t tmpfs none /var/lib; echo ready; cat",
                                stdin=subprocess.PIPE).says("ready")
        self.wrapper = ("nsenter", "-t", self.holder.pid, "-m")

    def tool(self, *args, path=None):
        setting = () if path is None else ("env", f"PATH={path}")
        return self.lab.app("hugepages", *args, wrapper=(*self.wrapper, *setting))

    def release(self):
        """Spares the host's pages of other sizes, which it might not get back."""
        others = [pool for pool in POOL.parent.iterdir() if pool != POOL]
        if any(int((pool / "nr_hugepages").read_text()) for pool in others):
            return self.tool("release", "--page-size", pages(1))
        return self.tool("release")

    def shell(self, script, **options):
        return self.lab.start(*self.wrapper, "sh", "-ec", script, **options)

    def mounts(self):
        table = Path(f"/proc/{self.holder.pid}/mounts").read_text()
        return re.findall(rf" (/var/lib/\S+) hugetlbfs .*pagesize=(?:{PAGE_KIB >> 10}M)", table)


@pytest.fixture
def box(lab):
    assert count("free") - count("resv") == count(), "another program is using hugepages"
    before = {name: count(name) for name in ("nr", "nr_overcommit")}
    try:
        for name in before:
            set_count(name, 0)
        yield Sandbox(lab)
    finally:
        for name, value in before.items():
            set_count(name, value)


@pytest.mark.root
def test_reserve_mount_show_and_release(box):
    assert box.tool("reserve", pages(4)).exits(0).err == ""
    assert count() == 4
    box.tool("mount").exits(0)
    box.tool("mount").exits(0)
    mount, = box.mounts()
    shown = box.tool("show").exits(0).out
    assert re.search(rf"(?m)^all +{PAGE_KIB >> 10}M +4 .*default", shown) and mount in shown
    box.shell(f"fallocate -l {pages(1)} {mount}/left-over").exits(0)
    assert box.release().exits(0).err == ""
    assert (count(), count("nr_overcommit"), box.mounts()) == (0, 0, [])
    box.shell(f"test ! -e {mount}").exits(0)
    assert box.release().exits(0).out == ""


@pytest.mark.root
def test_a_mappable_send_pool_takes_its_pages_once_and_only_if_eal_has_any(box):
    def kib_taken(mappable, *eal):
        server = box.lab.perf(*eal, "--", "--listen", "shm://x", "-o", "idle=sleep,memory=4M,"
                              f"send_memory=64M,send_mappable={mappable}").says("listening at")
        status = Path(f"/proc/{server.pid}/status").read_text()
        server.send(signal.SIGTERM).exits(0)
        return int(re.search(r"HugetlbPages:\s+(\d+)", status)[1])

    set_count("nr", max(320 * 1024 // PAGE_KIB, 2))
    in_heap = kib_taken("off")
    assert in_heap > 64 * 1024
    assert abs(kib_taken("on") - in_heap) <= max(8 * 1024, PAGE_KIB)
    assert kib_taken("on", "--no-huge") == 0


@pytest.mark.root
def test_of_processes_that_start_together_one_gets_the_last_pages_and_all_run(box):
    set_count("nr", max(160 * 1024 // PAGE_KIB, 1))
    for _ in range(3):
        servers = [box.lab.perf("--listen", f"shm://{name}", "-o",
                                "idle=sleep,memory=4M,send_memory=4M") for name in "abcd"]
        for server in servers:
            server.says("listening at")
        errors = [server.send(signal.SIGTERM).exits(0).err for server in servers]
        assert sum("without hugepages" not in error for error in errors) == 1


@pytest.mark.root
def test_the_pages_on_demand_stay_as_they_were(box):
    set_count("nr_overcommit", 3)
    for number in (8, 2):
        box.tool("reserve", pages(number)).exits(0)
        assert (count(), count("nr_overcommit")) == (number, 3)
    box.release().exits(0)
    assert (count(), count("nr_overcommit")) == (0, 3)


@pytest.mark.root
@pytest.mark.parametrize("flag, owner", [("--user", "nobody"), ("--group", "nogroup")])
def test_a_mount_for_others(box, flag, owner):
    box.tool("mount", flag, owner).exits(0)
    mount, = box.mounts()
    box.shell(f"setpriv --reuid 65534 --regid 65534 --clear-groups touch {mount}/file").exits(0)
    box.release().exits(0)
    assert box.mounts() == []
    assert "no-such-name" in box.tool("mount", flag, "no-such-name").exits(1).err


@pytest.mark.root
def test_release_says_what_is_in_use_and_spares_other_mounts(box):
    box.tool("reserve", pages(4)).exits(0)
    box.tool("mount").exits(0)
    mount, = box.mounts()
    box.shell("mkdir /var/lib/other; mount -t hugetlbfs none /var/lib/other").exits(0)
    user = box.shell(f"cd {mount}; fallocate -l {pages(1)} file; echo ready; exec cat",
                     stdin=subprocess.PIPE).says("ready")
    error = box.release().exits(1).err
    assert "busy" in error and f"{PAGE_KIB >> 10}M is still in use" in error
    assert (count(), count("nr_overcommit")) == (1, 0)
    user.popen.communicate(timeout=TIMEOUT)
    box.release().exits(0)
    assert (count(), box.mounts()) == (0, ["/var/lib/other"])


@pytest.mark.root
def test_a_short_reservation_is_an_error_and_is_undone(box):
    stingy = box.lab.folder / "hugeadm"
    stingy.write_text(f'#!/bin/bash\nexec {shutil.which("hugeadm")} "${{@/%:8/:5}}"\n')
    stingy.chmod(0o755)
    set_count("nr", 2)
    assert "got 5 of the 8 pages" in box.tool("reserve", pages(8), path=stingy.parent).exits(1).err
    assert (count(), count("nr_overcommit")) == (2, 0)


@pytest.mark.root
def test_a_pool_that_is_read_only_as_in_a_container(box):
    box.shell(f"for each in /proc/sys/vm {POOL}; do mount -o bind,ro $each $each; done").exits(0)
    error = box.tool("reserve", pages(2)).exits(1).err
    assert "got 0 of the 2 pages" in error and "Read-only file system" in error


@pytest.mark.root
def test_more_than_the_memory_is_refused_at_once(box):
    assert "of memory is available" in box.tool("reserve", "1048576G").exits(1).err
    assert count() == 0


@pytest.mark.root
def test_without_hugeadm(box):
    assert "libhugetlbfs-bin" in box.tool("reserve", pages(1), path="/nowhere").exits(1).err
    box.tool("show", path="/nowhere").exits(0)


@pytest.mark.root
def test_only_show_works_without_root(lab):
    lab.folder.chmod(0o755)
    tool = shutil.copytree(TOOLS, lab.folder / "tools") / "weir-hugepages"
    for args in (["reserve", pages(1)], ["mount"], ["release"]):
        assert "sudo" in lab.start(tool, *args, **NOBODY).exits(1).err
    assert "default size" in lab.start(tool, **NOBODY).exits(0).out


@pytest.mark.root
def test_the_fix_of_weir_check_gives_both_ends_their_hugepages(box, lab):
    def finding():
        process = lab.app("check", "--json")
        process.popen.wait(TIMEOUT)
        return json.loads(process.out)["findings"][0]

    lab.start(*shlex.split(finding()["fix"])).exits(0)
    assert finding()["status"] == "ok"
    assert "without hugepages" not in lab.perf("--count", 1).exits(0).err


@pytest.mark.parametrize("args, words", [
    (["reserve"], "SIZE"),
    (["reserve", "0"], "'0': it takes a size"),
    (["reserve", "2GB"], "'2GB': it takes a size (K, M, G)"),
    (["reserve", "512"], "512 is not a whole number of"),
    (["reserve", "1.5g", "--page-size", "3M"], "cannot be 3M: this kernel has"),
    (["release", "--page-size", "3M"], "cannot be 3M: this kernel has"),
    (["mount", "--user", "a", "--group", "b"], "not allowed with"),
    (["frobnicate"], "'reserve', 'mount', 'show', 'release'"),
])
def test_bad_usage(lab, args, words):
    assert words in lab.app("hugepages", *args).exits(2).err
