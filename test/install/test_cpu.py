# SPDX-License-Identifier: BSD-3-Clause
"""A default build asks no more of the CPU than Debian's DPDK does."""

import platform
import re
import signal

import pytest

from lab import URI
from tree import BUILD, make, run

# The oldest CPU that Debian's DPDK runs on, and an instruction that it lacks.
OLDEST, TOO_NEW = {"x86_64": ("Nehalem", "vzeroupper"),
                   "aarch64": ("cortex-a53", r".arch armv8.1-a\nldadd wzr, wzr, [sp]")
                   }[platform.machine()]
EMULATOR = (f"qemu-{platform.machine()}", "-cpu", OLDEST)
SMALL = ("--no-huge", "--", "-o", "idle=sleep,memory=4M,send_memory=4M,keepalive_timeout=off,"
         "connect_timeout=60s")


def test_no_file_is_compiled_for_more_than_libdpdk_pc_says(tmp_path):
    def machine_flags(text):
        return set(re.findall(r"(?<= )-m(?:arch|cpu|sse|avx|bmi|fma|aes|pclmul|lzcnt|movbe)\S*",
                              f" {text}"))

    commands = make("--dry-run", f"BUILD={tmp_path}", "all")
    assert "-c lib/" in commands
    assert machine_flags(commands) == machine_flags(run("pkg-config", "--cflags", "libdpdk"))


def test_the_emulator_refuses_a_newer_instruction(lab):
    run("gcc", "-xc", "-o", lab.folder / "new", "-",
        feed=f'int main(void) {{ __asm__("{TOO_NEW}"); }}')
    lab.start("./new").exits(0)
    lab.start("prlimit", "--core=0", *EMULATOR, "./new").exits(-signal.SIGILL)


@pytest.mark.parametrize("work", [("--size", 64), ("--size", "300K"),
                                  ("--size", "300K", "--op", "write")], ids=str)
def test_traffic_flows_on_the_oldest_cpu(lab, work):
    def perf(*args):
        return lab.start(*EMULATOR, BUILD / "bin/weir-perf", *SMALL, *args)

    server = perf("--listen", URI, "--once")
    assert perf("--connect", URI, "--count", 64, "--burst", 4, "--verify", "--json",
                *work).result()["messages"] == 64
    server.exits(0)
