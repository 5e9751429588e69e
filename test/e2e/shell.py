# SPDX-License-Identifier: BSD-3-Clause
"""Drives weir-testpmd's shell through a pseudo-terminal."""

import os
import re
import termios

from pexpect.fdpexpect import fdspawn

from lab import TIMEOUT, until

PROMPT = "weir> "
# The editor ends a line with \r\n, and the terminal turns each \n into \r\n.
LINE_TAKEN = "\r\r\n"
# Starts quickly, and lets any number of lcores share the CPUs.
LIGHT = ("-o", "idle=sleep,memory=16M,max_message=1M,send_memory=8M")


def lcores(count):
    """EAL options for that many lcores, however few CPUs there are."""
    cpus = sorted(os.sched_getaffinity(0))
    return ("--lcores", ",".join(f"{n}@{cpus[n % len(cpus)]}" for n in range(count)))


def blocks(text):
    """What a show command printed, as {ID: {key: value}}."""
    found = {}
    parts = re.split(r"^(?:Channel|Lcore|Device) (\d+).*\n", text, flags=re.M)
    for number, body in zip(parts[1::2], parts[2::2]):
        pairs = re.findall(r"(?<=  )([a-z_]+): +(\S*)", body)
        found[int(number)] = {key: int(value) if value.isdigit() and key != "id" else value
                              for key, value in pairs}
    return found


class Shell:
    def __init__(self, lab, *args, eal=(), **options):
        master, self.terminal = os.openpty()
        self.modes_before = self.modes()
        self.screen = fdspawn(master, timeout=TIMEOUT, encoding="utf-8")
        self.screen.delayafterread = None
        lab.on_close.callback(os.close, master)
        lab.on_close.callback(os.close, self.terminal)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.terminal)
        self.process = lab.testpmd("-i", *LIGHT, *args, eal=eal, wrapper=("setsid", "--ctty"),
                                   **streams, **options)
        self.greeting = self.sees(PROMPT)

    def modes(self):
        return termios.tcgetattr(self.terminal)

    def type(self, keys):
        self.screen.send(keys)
        return self

    def sees(self, text):
        """Waits for the text, and gives what came before it."""
        self.screen.expect_exact(text)
        return self.screen.before.replace("\r", "")

    def run(self, keys):
        """Types the keys and Enter, and gives all that is printed up to the next prompt."""
        self.type(keys + "\r").sees(LINE_TAKEN)
        return self.sees(PROMPT)

    def do(self, *lines):
        for line in lines:
            self.run(line)
        return self

    def show(self, what):
        return blocks(self.run(f"show {what}"))

    def forwarded(self):
        line = re.search(r"^fwd: .*", self.run("show fwd stats all"), re.M)[0]
        return {key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", line)}

    def reaches(self, **counts):
        until(lambda: self.forwarded().items() >= counts.items(), counts)
        return self

    def stall(self, number, cause):
        """The percentage of a channel's time that is put down to a cause."""
        return float(re.search(rf"{cause} ([\d.]+)%", self.run(f"show chan credits {number}"))[1])

    def exits(self, status):
        """Waits for the end, and checks that the terminal is as it was."""
        self.sees("total: ")
        self.process.exits(status)
        assert self.modes() == self.modes_before
        return self

    def quit(self, status=0):
        return self.type("quit\r").exits(status)
