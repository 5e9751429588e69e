# SPDX-License-Identifier: BSD-3-Clause
"""Runs the built programs in a folder of their own, and bounds every wait."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

BUILD = Path(os.environ.get("WEIR_BUILD", "build")).resolve()
TIMEOUT = 60
NAME = "test"
URI = f"shm://{NAME}"
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def until(condition, what, timeout=TIMEOUT):
    """Polls until condition() is true, and gives its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.005)
    return value


def status_field(pid, key):
    """A line of /proc/PID/status, or None if there is no such process."""
    try:
        text = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return re.search(rf"^{key}:\s*(.*)", text, re.M)[1]


def meminfo(key):
    return int(re.search(rf"{key}: +(\d+)", Path("/proc/meminfo").read_text())[1])


def is_gone(pid):
    return (status_field(pid, "State") or "Z").startswith("Z")


def children(pid):
    return [int(entry.name) for entry in Path("/proc").glob("[0-9]*")
            if status_field(entry.name, "PPid") == str(pid)]


def mappings(pid):
    """The name and page size in KiB of each of a process's mappings."""
    text = Path(f"/proc/{pid}/smaps").read_text()
    found = re.findall(r"^[0-9a-f]+-[0-9a-f]+ (?:\S+ +){4}(.*)\n(?:.*\n)*?KernelPageSize: +(\d+)",
                       text, re.M)
    return [(name, int(size)) for name, size in found]


def ring_page_sizes(pid):
    """The page sizes of the shm driver's rings; none until a channel connects."""
    return [size for name, size in mappings(pid) if name.startswith("/memfd:weir")]


class Process:
    def __init__(self, argv, log, **options):
        self.argv = [str(word) for word in argv]
        self.out_path = log.with_suffix(".out")
        self.err_path = log.with_suffix(".err")
        with self.out_path.open("w") as out, self.err_path.open("w") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            self.popen = subprocess.Popen(self.argv, **{**streams, **options})
        self.pid = self.popen.pid

    @property
    def out(self):
        return self.out_path.read_text(errors="replace")

    @property
    def err(self):
        return self.err_path.read_text(errors="replace")

    @property
    def running(self):
        return self.popen.poll() is None

    def __str__(self):
        return f"$ {' '.join(self.argv)}\n{self.out[-2000:]}{self.err[-2000:]}"

    def says(self, pattern):
        """Waits until either output matches."""
        def match():
            running = self.running
            found = re.search(pattern, self.out + self.err)
            assert found or running, f"exited without saying {pattern!r}"
            return found

        until(match, repr(pattern))
        return self

    def exits(self, status, timeout=TIMEOUT):
        assert self.popen.wait(timeout) == status, self.err
        return self

    def send(self, number):
        self.popen.send_signal(number)
        return self

    def freeze(self):
        self.send(signal.SIGSTOP)
        until(lambda: status_field(self.pid, "State").startswith("T"), "the process to stop")

    def result(self):
        """What a weir-perf client that succeeds prints for --json."""
        result = json.loads(self.exits(0).out)
        assert (result["errors"], result["rnr"]) == (0, 0)
        return result

    def counts(self, label="total"):
        """The last line of weir-testpmd's with this label."""
        line = re.findall(rf"^{label}: (.*)\n", self.out, re.M)[-1]
        return {key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", line)}


class Lab:
    def __init__(self, folder):
        self.folder = folder
        self.build = BUILD
        self.run_dir = folder / "run"
        self.processes = []
        self.on_close = ExitStack()
        self.run_dir.mkdir(0o700)

    def start(self, *argv, env=(), **options):
        # DPDK's own files go in a folder for each process, whichever user runs it.
        runtime = self.folder / f"process{len(self.processes)}"
        runtime.mkdir()
        if "user" in options:
            os.chown(runtime, options["user"], options["group"])
        environment = dict(os.environ, WEIR_RUN_DIR=str(self.run_dir), LC_ALL="C",
                           RUNTIME_DIRECTORY=str(runtime), WEIR_CONFIG="/dev/null")
        # A test's own variables go on top, and None unsets one.
        environment = {key: value for key, value in {**environment, **dict(env)}.items()
                       if value is not None}
        process = Process(argv, runtime, env=environment, cwd=self.folder, **options)
        self.processes.append(process)
        return process

    def app(self, name, *args, wrapper=(), **options):
        return self.start(*wrapper, self.build / "bin" / f"weir-{name}", *args, **options)

    def perf(self, *args, **options):
        return self.app("perf", *args, **options)

    def perf_server(self, *args, **options):
        return self.perf("--listen", URI, *args, **options).says("listening at")

    def perf_client(self, *args, **options):
        return self.perf("--connect", URI, "--json", *args, **options)

    def testpmd(self, *args, vdev=None, eal=(), **options):
        if vdev is not None:
            eal = (*eal, "--vdev", vdev)
        return self.app("testpmd", *eal, "--", *args, **options)

    def testpmd_server(self, *args, **options):
        return self.testpmd("--listen", URI, *args, **options).says("listening at")

    def testpmd_client(self, *args, **options):
        return self.testpmd("--connect", URI, *args, **options)

    def sockets(self):
        return sorted(path.name for path in self.run_dir.iterdir() if path.is_socket())

    def hand_to_nobody(self):
        """Copies the programs here, since the build may be out of another user's reach."""
        self.build = self.folder / "build"
        shutil.copytree(BUILD / "bin", self.build / "bin")
        for path in (self.folder, self.run_dir, self.build, *self.build.rglob("*")):
            os.chown(path, NOBODY["user"], NOBODY["group"])
            path.chmod(0o755)

    def close(self):
        for process in self.processes:
            process.popen.kill()
        for process in self.processes:
            process.popen.wait(TIMEOUT)
            print(process)
        self.on_close.close()
