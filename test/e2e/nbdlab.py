# SPDX-License-Identifier: BSD-3-Clause
"""A weir-blk target, nbdkit with the plugin, and an NBD client whose waits are bounded."""

import json
import random
import signal
import time

import nbd

from lab import BUILD, TIMEOUT, URI, until

KIB = 1 << 10
MIB = 1 << 20
PLUGIN = BUILD / "lib" / "nbdkit-weir-plugin.so"
FUA = nbd.CMD_FLAG_FUA


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def blank(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


class Target:
    def __init__(self, lab, size=16 * MIB, *args, **options):
        self.lab = lab
        self.path = blank(lab.folder / "disk", size)
        self.start(*args, **options)

    def start(self, *args, path=None, **options):
        self.process = self.lab.app("blk", "--listen", URI, "--file", path or self.path,
                                    "-o", "idle=sleep,memory=4M,send_memory=2M", *args, **options)

    def kill(self):
        self.process.send(signal.SIGKILL).exits(-signal.SIGKILL)

    def crash_and_return(self, *args):
        self.kill()
        self.start(*args)


class Server:
    """nbdkit, in the foreground."""

    def __init__(self, lab, *args):
        self.lab = lab
        self.socket = lab.folder / f"nbd{len(lab.processes)}"
        self.uri = f"nbd+unix:///?socket={self.socket}"
        pid_file = self.socket.with_suffix(".pid")
        self.process = lab.start("nbdkit", "-f", "-U", self.socket, "-P", pid_file, PLUGIN,
                                 f"uri={URI}", "connect_timeout=30s", *args)
        until(lambda: pid_file.exists() or not self.process.running, "nbdkit to listen")

    def client(self):
        return Client(self.lab, self.socket)


class Client:
    """The start_ calls give a cookie for finish(), and the others wait."""

    def __init__(self, lab, socket):
        self.nbd = nbd.NBD()
        # What the server makes of a bad request is under test too.
        self.nbd.set_strict_mode(0)
        lab.on_close.callback(self.drop)
        self.nbd.aio_connect_unix(str(socket))
        self.poll_until(lambda: not self.nbd.aio_is_connecting())
        assert self.nbd.aio_is_ready()

    def drop(self):
        self.nbd = None

    def close(self):
        self.nbd.aio_disconnect()
        self.poll_until(self.nbd.aio_is_closed)

    def poll_until(self, condition):
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            assert time.monotonic() < deadline, "the client hangs"
            self.nbd.poll(100)

    def finish(self, cookie):
        self.poll_until(lambda: self.nbd.aio_command_completed(cookie))

    def start_write(self, data, offset, flags=0):
        return self.nbd.aio_pwrite(nbd.Buffer.from_bytearray(bytearray(data)), offset, flags=flags)

    def write(self, data, offset, flags=0):
        self.finish(self.start_write(data, offset, flags))

    def read(self, length, offset):
        buffer = nbd.Buffer(length)
        self.finish(self.nbd.aio_pread(buffer, offset))
        return bytes(buffer.to_bytearray())

    def flush(self):
        self.finish(self.nbd.aio_flush())

    def trim(self, length, offset, flags=0):
        self.finish(self.nbd.aio_trim(length, offset, flags=flags))

    def zero(self, length, offset, flags=0):
        self.finish(self.nbd.aio_zero(length, offset, flags=flags))


def error_of(call, *args):
    """The errno that a client's call fails with, or 0."""
    try:
        call(*args)
    except nbd.Error as error:
        return error.errnum
    return 0


def make_ext4(lab, size):
    """An image that is over half full, of this project's text and of noise in all sizes."""
    tree = lab.folder / "tree"
    tree.mkdir()
    (tree / "text").write_bytes(open(__file__, "rb").read())
    left, sizes = size * 6 // 10, random.Random(size)
    while left > 0:
        length = min(left, sizes.randrange(1, size >> sizes.randrange(5, 12)))
        (tree / f"noise{left}").write_bytes(noise(length, left))
        left -= length
    image = blank(lab.folder / "ext4", size)
    lab.start("/sbin/mkfs.ext4", "-q", "-d", tree, image).exits(0)
    return image


def fio_args(uri, size, jobs=1):
    """Writes every byte once, in random order and sizes, then reads each back and checks it."""
    return ("fio", "--name=mixed", "--ioengine=nbd", f"--uri={uri}", "--rw=randwrite",
            "--bssplit=512/15:4k/35:12k/15:64k/20:300k/10:1m/5", "--iodepth=16",
            f"--numjobs={jobs}", f"--size={size // jobs}", f"--offset_increment={size // jobs}",
            "--verify=crc32c", "--verify_fatal=1", "--verify_state_save=0", "--end_fsync=1",
            "--thread", "--group_reporting", "--output-format=json", "--output=fio.json")


def check_fio(lab, size):
    text = (lab.folder / "fio.json").read_text()
    job, = json.loads(text[text.index("{"):])["jobs"]
    assert job["error"] == 0
    assert job["read"]["io_bytes"] == job["write"]["io_bytes"] == size
