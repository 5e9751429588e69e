# SPDX-License-Identifier: BSD-3-Clause
"""A host whose processes share DPDK's runtime folder, and the tools that watch them."""

import functools
import json
import os
import re
import select
import shutil
import subprocess
import sys
import termios
import urllib.request
from contextlib import suppress
from pathlib import Path

import pexpect
import pyte
import pytest
from prometheus_client.parser import text_string_to_metric_families

from lab import TIMEOUT, URI, until
from mock_process import MockProcess

INTERVAL = "200ms"

# A name or a greeting of up to 32 bytes, what JSON holds for it, and what a terminal shows.
AWKWARD_TEXTS = [
    (b'a"b\\c\\n} %41 %s %', 'a"b\\c\\n} %41 %s %', 'a"b\\c\\n} %41 %s %'),
    ("日本語 é".encode(), "日本語 é", "日本語 é"),
    ("a\u202eb\u2066c\u2028d".encode(), "a\u202eb\u2066c\u2028d", r"a\u202eb\u2066c\u2028d"),
    (b"a\nb\r\x1b[2J\x1b]0;x\x07", "a\nb\r\x1b[2J\x1b]0;x\x07", r"a\nb\r\x1b[2J\x1b]0;x\x07"),
    (b"a\xff\xc3(\xc2\x9b2J", "a\\xff\\xc3(\x9b2J", r"a\xff\xc3(\x9b2J"),
]


def named(raw):
    """Options that give a channel these bytes as its name and its greeting."""
    return "-o", f"name={os.fsdecode(raw)}", "-o", f"greeting={os.fsdecode(raw)}"


class Terminal:
    """A program on a pseudo-terminal, and the screen that a user would see."""

    def __init__(self, argv, environment, rows, columns):
        self.screen = pyte.Screen(columns, rows)
        self.stream = pyte.ByteStream(self.screen)
        self.written = b""
        self.child = pexpect.spawn(str(argv[0]), list(map(str, argv[1:])), env=environment,
                                   dimensions=(rows, columns), timeout=TIMEOUT)
        self.child.delaybeforesend = None

    def read(self):
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            while True:
                data = self.child.read_nonblocking(1 << 16, timeout=0.02)
                self.written += data
                self.stream.feed(data)
        return "\n".join(line.rstrip() for line in self.screen.display)

    def shows(self, pattern):
        """Waits until the screen matches, and gives all of it."""
        return until(lambda: re.search(pattern, self.read(), re.M), repr(pattern)).string

    def resize(self, rows, columns):
        self.read()
        self.screen.resize(rows, columns)
        self.screen.reset()
        self.child.setwinsize(rows, columns)

    def is_cooked(self):
        wanted = termios.ECHO | termios.ICANON
        return termios.tcgetattr(self.child.child_fd)[3] & wanted == wanted

    def exits(self, status):
        self.read()
        until(lambda: not self.child.isalive(), "the program to exit")
        self.read()
        assert self.child.exitstatus == status, self.written[-2000:]

    def close(self):
        print(self.read())
        self.child.close(force=True)


class Exporter:
    def __init__(self, process):
        self.process = process.says(r"serving \S+\n")
        self.url = re.search(r"serving (\S+)", process.err)[1]

    def page(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.url, timeout=TIMEOUT) as response:
            return response.read().decode()

    def scrape(self):
        return Metrics(self.page())


@functools.cache
def promtool():
    return subprocess.run([Path(__file__).with_name("find-promtool")], stdout=subprocess.PIPE,
                          text=True, check=True, timeout=5 * TIMEOUT).stdout.strip()


class Metrics:
    """A page that promtool has accepted, and in which no series comes twice."""

    def __init__(self, page):
        lint = subprocess.run([promtool(), "check", "metrics"], input=page.encode(),
                              capture_output=True, timeout=TIMEOUT)
        assert (lint.returncode, lint.stdout + lint.stderr) == (0, b""), lint
        series = re.findall(r"^(\w.*) \S+$", page, re.M)
        assert len(series) == len(set(series)), page
        self.page = page
        self.samples = [sample for family in text_string_to_metric_families(page)
                        for sample in family.samples]

    def find(self, metric, **labels):
        return [sample for sample in self.samples
                if sample.name == metric and labels.items() <= sample.labels.items()]

    def value(self, metric, **labels):
        sample, = self.find(metric, **labels)
        return sample.value


def exchange(client, command):
    client.stdin.write(f"{command}\n".encode())
    client.stdin.flush()
    assert select.select([client.stdout], [], [], TIMEOUT)[0], f"no reply to {command}"
    return json.loads(client.stdout.readline())[command.partition(",")[0]]


class Host:
    def __init__(self, lab):
        self.lab = lab
        self.runtime = lab.folder / "host"
        self.runtime.mkdir()
        self.wrapper = ("env", f"RUNTIME_DIRECTORY={self.runtime}", "LC_ALL=C.UTF-8")
        self.clients = {}
        self.to_close = []

    def app(self, name, *args, **options):
        return self.lab.app(name, *args, wrapper=self.wrapper, **options)

    def testpmd(self, *args, eal=(), **options):
        """Sleeping leaves the CPUs to the tools, and small pools are quick to fill."""
        return self.app("testpmd", *eal, "--", "-o", "idle=sleep,memory=8M,send_memory=4M", *args,
                        **options)

    def receiver(self, *args, **options):
        """The first program to start is instance 0, and the next instance 1."""
        return self.testpmd("--listen", URI, "--forward-mode", "rxonly", *args,
                            **options).says("listening at")

    def sender(self, *args, **options):
        return self.testpmd("--connect", URI, "--forward-mode", "txonly", *args,
                            **options).says("connected to")

    def shell_sender(self, count, *args, **options):
        """Sends so many messages on each channel, and then waits for commands."""
        return self.sender("-i", "--auto-start", "--count", count, *args, stdin=subprocess.PIPE,
                           bufsize=0, **options)

    def mock(self, **options):
        self.to_close.append(MockProcess(self.runtime, **options))
        return self.to_close[-1]

    def ask(self, instance, *commands):
        """The replies that DPDK's own client prints."""
        if instance not in self.clients:
            self.clients[instance] = self.lab.start(
                *self.wrapper, sys.executable, "-u", shutil.which("dpdk-telemetry.py"),
                "-i", instance, stdin=subprocess.PIPE, stdout=subprocess.PIPE).popen
        return [exchange(self.clients[instance], command) for command in commands]

    def top(self, *args, status=0):
        return self.app("top", "--once", "--interval", INTERVAL, *args).exits(status)

    def top_json(self, *args):
        return json.loads(self.top("--json", *args).out)["processes"]

    def terminal(self, *args, rows=24, columns=80, **variables):
        # pyte is a Linux console.
        environment = {"PATH": os.environ["PATH"], "RUNTIME_DIRECTORY": str(self.runtime),
                       "TERM": "linux", "LANG": "C.UTF-8", **variables}
        argv = [self.lab.build / "bin" / "weir-top", "--interval", INTERVAL, *args]
        self.to_close.append(Terminal(argv, environment, rows, columns))
        return self.to_close[-1]

    def exporter(self, *args):
        return Exporter(self.app("exporter", "--port", "0", *args))


@pytest.fixture(name="host")
def host_fixture(lab):
    host = Host(lab)
    yield host
    for each in host.to_close:
        each.close()
