# SPDX-License-Identifier: BSD-3-Clause
"""Block tools and the kernel's nbd, through the nbdkit plugin to weir-blk, on both devices."""

import contextlib
import filecmp
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

import image
from conftest import BOOT_TIMEOUT, GuestLab
from guest import Guest
from lab import BUILD, Lab
from machine import LINKS, Machine
from nbdlab import MIB, PLUGIN, check_fio, fio_args, make_ext4, noise

OPTIONS = ("memory=256K", "send_memory=256K", "bounce_memory=256K", "unpack_buffers=64", "heap=32M",
           "idle=sleep", "connect_timeout=40s", "keepalive_timeout=40s")
SOCKET = "/run/nbd"
URI = f"nbd+unix:///?socket={SOCKET}"
LONG_TIMEOUT = 600


@pytest.fixture(scope="module")
def guest():
    with (tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as folder,
          Guest(Machine(cpus=1, shares=(Path(folder),))) as guest):
        guest.wait_for_boot(BOOT_TIMEOUT)
        with contextlib.closing(GuestLab(Path(folder), guest)) as lab:
            lab.start(image.HERE / "hide-drivers").exits(0)
            # As at boot, some will not load. One that matters is missed soon enough.
            lab.start("sh", "-c", 'cd "$0" && xargs -n1 /run/vm/busybox insmod <order; true',
                      image.kernel_folder() / "ext4").exits(0)
        yield guest


@pytest.fixture
def lab(guest):
    folder = Path(tempfile.mkdtemp(dir=guest.machine.shares[0]))
    with contextlib.closing(GuestLab(folder, guest)) as lab:
        yield lab


@pytest.fixture
def host(tmp_path):
    with contextlib.closing(Lab(tmp_path)) as lab:
        yield lab


@pytest.mark.parametrize("size", [8 * MIB, pytest.param(64 * MIB, marks=pytest.mark.full)])
@pytest.mark.parametrize("link", LINKS, ids=lambda link: link.kind)
def test_block_tools(lab, host, link, size):
    def start_target():
        return lab.start(BUILD / "bin" / "weir-blk", "--listen", address, "--file", "/run/disk",
                         "-o", ",".join(OPTIONS)).says("listening at")

    def run(*argv):
        return lab.start(*argv).exits(0, LONG_TIMEOUT)

    shutil.move(make_ext4(host, size), lab.folder / "ext4")
    (lab.folder / "used").write_bytes(noise(size))
    lab.shell(f"cp used /run/disk; rm -f {SOCKET}")

    # A verbs:// address cannot fall back to sockets.
    address = f"verbs://{link.address(Machine.host)}:{7000 + size // MIB}"
    target = start_target()
    server = lab.start("nbdkit", "-f", "-U", SOCKET, PLUGIN, address, "timeout=120s", *OPTIONS)
    lab.shell(f"until [ -S {SOCKET} ]; do sleep 0.1; done")

    run("nbdcopy", "--flush", "ext4", URI)
    target.send(signal.SIGKILL).exits(-signal.SIGKILL)
    target = start_target()
    run("nbdcopy", URI, "back")
    assert filecmp.cmp(lab.folder / "ext4", lab.folder / "back", shallow=False)
    assert "identical" in run("qemu-img", "compare", "-f", "raw", "-F", "raw", "ext4", URI).out

    run(image.HERE / "with-nbd", SOCKET, "/dev/nbd0", "sh", "-ec", """
        mkdir mounted
        mount -t ext4 /dev/nbd0 mounted
        cp mounted/text text
        rm mounted/noise*
        head -c 1M used >mounted/new
        umount mounted
        cp /run/disk changed""")
    assert (lab.folder / "text").read_bytes() == (host.folder / "tree" / "text").read_bytes()
    host.start("/sbin/e2fsck", "-fn", lab.folder / "changed").exits(0)
    host.start("/sbin/debugfs", "-R", "dump new new", lab.folder / "changed").exits(0)
    assert (host.folder / "new").read_bytes() == noise(size)[:MIB]

    run(*fio_args(URI, size))
    check_fio(lab, size)
    server.send(signal.SIGTERM).exits(0)
    target.send(signal.SIGTERM).exits(0)
