# SPDX-License-Identifier: BSD-3-Clause
"""What a user does with a Weir that is installed, in either way."""

import json
import shlex

from lab import URI
from tree import PROGRAMS, VERSION

LIGHT = "-o idle=sleep,memory=4M,send_memory=4M"


class User:
    def __init__(self, lab, wrapper, prefix):
        self.lab = lab
        self.wrapper = wrapper
        self.prefix = prefix

    def start(self, command):
        return self.lab.start(*self.wrapper, "sh", "-c", f"exec {command}")

    def run(self, command):
        return self.start(command).exits(0).out

    def builds_and_runs_the_example(self, compiler, how):
        source = self.prefix / "share/doc/weir/examples/echo.c"
        self.run(f"{compiler} -o echo {source} $(pkg-config {how} --cflags --libs libweir)")
        needed = self.run("readelf --dynamic echo")
        assert ("[libweir.so.1]" in needed) == ("[librte_eal" in needed) == (how != "--static")
        server = self.start(f"./echo {URI}")
        assert self.run(f"./echo {URI} 'Hello, weir'") == "Hello, weir\n"
        server.exits(0)

    def runs_the_programs(self):
        assert self.run("pkg-config --modversion libweir") == f"{VERSION}\n"
        self.run(f"cc -Werror {self.prefix}/share/doc/weir/examples/replicate.c "
                 "$(pkg-config --cflags --libs libweir)")
        assert len(PROGRAMS) >= 9
        for program in PROGRAMS:
            assert self.run(f"which {program}") == f"{self.prefix}/bin/{program}\n"
            assert program in self.run(f"{program} --help")
            assert self.run(f"{program} --version").split()[:2] == [program, VERSION]
            assert self.run(f"man -w {program}").startswith(f"{self.prefix}/share/man/")
        assert "struct weir_event *events" in self.run("man -P cat weir_poll")
        result = json.loads(self.run(f"weir-perf --count 100 --verify --json {LIGHT}"))
        assert (result["messages"], result["errors"]) == (100, 0)

    def reads_a_disk(self, plugin):
        data = bytes(range(256)) * 256
        (self.lab.folder / "disk").write_bytes(data)
        self.start(f"weir-blk --listen {URI} --file disk {LIGHT}").says("listening at")
        copy = shlex.quote('nbdcopy "$uri" copy')
        self.run(f"nbdkit -U - {plugin} uri={URI} --run {copy}")
        assert (self.lab.folder / "copy").read_bytes() == data
