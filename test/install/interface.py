# SPDX-License-Identifier: BSD-3-Clause
"""Prints what programs and scripts may rely on, one fact a line. "make abi" records that."""

import functools
import io
import json
import re
import socket
import tempfile
from collections.abc import Iterator
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Any

from lab import TIMEOUT, Lab, until
from tree import BUILD, HEADERS, PROGRAMS, VERSION, run

INCLUDES = "".join(f'#include "{path}"\n' for path in HEADERS)
Node = dict[str, Any]
SMALL = ("-o", "idle=sleep,memory=4M,send_memory=4M")
UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30,
         "ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}


@functools.cache
def declarations() -> list[Node]:
    unit = json.loads(run("clang", "-xc", "-fsyntax-only", "-Xclang", "-ast-dump=json", "-",
                          feed=INCLUDES))
    return list(unit["inner"])


def named(kind: str) -> list[Node]:
    return [node for node in declarations()
            if node["kind"] == kind and node.get("name", "").startswith("weir_")]


def functions() -> dict[str, str]:
    """The type of each that a header declares and leaves to the library."""
    return {node["name"]: node["type"]["qualType"] for node in named("FunctionDecl")
            if node.get("storageClass") != "static"}


def fields(record: Node) -> Iterator[Node]:
    """With those of its nameless unions. Reserved ones may be put to use later."""
    for node in record["inner"]:
        if node["kind"] == "RecordDecl" and "name" not in node:
            yield from fields(node)
        elif node["kind"] == "FieldDecl" and not re.match("reserved|$", node.get("name", "")):
            yield node


def numbers() -> Iterator[tuple[str, str]]:
    """What is said of each number, and how C works it out."""
    for record in named("RecordDecl"):
        if record.get("completeDefinition"):
            name = f"{record['tagUsed']} {record['name']}"
            yield f"{name}: size", f"sizeof({name})"
            yield f"{name}: alignment", f"_Alignof({name})"
            for field in fields(record):
                yield (f"{name}: {field['name']}, {field['type']['qualType']}, at",
                       f"offsetof({name}, {field['name']})")
    for enum in declarations():
        for node in enum.get("inner", []) if enum["kind"] == "EnumDecl" else []:
            if node.get("name", "").startswith("WEIR_"):
                yield f"constant {node['name']} =", node["name"]
    macros = run("clang", "-xc", "-E", "-dM", "-", feed=INCLUDES)
    for name in re.findall(r"(?m)^#define (WEIR_(?!VERSION)\w+) +\S", macros):
        yield f"constant {name} =", name


def binary_interface(folder: Path) -> Iterator[str]:
    yield from (f"function {name}: {kind}" for name, kind in functions().items())
    symbols = run("nm", "--dynamic", "--defined-only", BUILD / "lib/libweir.so")
    for name, version in re.findall(r" T (\w+)@+(\S+)", symbols):
        yield f"symbol {name}@{version}"
    prints = "".join(f'printf("{words} %lld\\n", (long long)({value}));\n'
                     for words, value in numbers())
    run("clang", "-xc", "-o", folder / "numbers", "-",
        feed=f"{INCLUDES}#include <stddef.h>\n#include <stdio.h>\nint main(void) {{ {prints} }}")
    yield from run(folder / "numbers").splitlines()


def options_and_keys() -> Iterator[str]:
    for section in run(BUILD / "test/reference").split("\n## ")[1:]:
        what, scope = section.partition("\n")[0].split(": ")
        for name, second, third in re.findall(r"(?m)^\| `(\w+)` \| (.*?) ?\| (.*?) ?\|", section):
            if what != "Options":
                yield f"key {scope} {name}: {second}"
                continue
            yield f"option {scope} {name}"
            if re.fullmatch(r"[a-z]\w*(, \w+)* or \w+", third):
                yield from (f"option {scope} {name}={each}" for each in re.split(", | or ", third))
            elif bounds := re.fullmatch(r"(\d\w*) to (\w+)(?:, or (\w+))?", third):
                yield f"option {scope} {name} takes {bounds[1]} to {bounds[2]}"
                yield from (f"option {scope} {name}={word}" for word in [bounds[3]] if word)
            elif longest := re.fullmatch(r"text of up to (\d+) bytes", third):
                yield f"option {scope} {name} takes 0 to {longest[1]}"


def flags() -> Iterator[str]:
    for program in PROGRAMS:
        usage = run(BUILD / "bin" / program, "--help")
        for forms in re.findall(r"(?m)^  (-\S+(?: \w+)?(?:, -\S+)?)", usage):
            yield from (f"flag {program} {flag}" for flag in re.findall(r"(?<!\S)-[\w-]+", forms))
    usage = run("nbdkit", BUILD / "lib/nbdkit-weir-plugin.so", "--help")
    for name in re.findall(r"(?m)^\[?([a-z]+)=", usage):
        yield f"parameter nbdkit {name}"


def replies(process: Any) -> Iterator[str]:
    """Each /weir command that takes no number, or whose list has one, and its reply's names."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as peer:
        peer.settimeout(TIMEOUT)
        peer.connect(str(process.out_path.with_suffix("") / "dpdk/rte/dpdk_telemetry.v2"))
        longest = json.loads(peer.recv(1024))["max_output_len"]

        def ask(request: str) -> Any:
            peer.send(request.encode())
            reply, = json.loads(peer.recv(longest)).values()
            return reply

        for command in (name for name in ask("/") if name.startswith("/weir/")):
            reply = ask(command)
            if command == "/weir/key/info":
                reply = ask(f"{command},rx_messages")
            elif "error" in reply:
                listed = ask(f"{command.rpartition('/')[0]}/list")["list"]
                reply = ask(f"{command},{listed[0]}") if listed else {}
            yield f"telemetry {command}"
            if command != "/weir/key/list":
                yield from (f"telemetry {command} {name}" for name in reply)


def telemetry(lab: Lab) -> Iterator[str]:
    daemon = lab.app("proxyd", "--dev", "shm", "-o", "idle=sleep").says("serving")
    server = lab.testpmd("--listen", "proxy://x", "--forward-mode", "rxonly", *SMALL)
    lab.testpmd("--connect", "proxy://x", "--forward-mode", "rxonly", *SMALL).says("connected to")
    until(lambda: "telemetry /weir/chan/info id" in replies(server), "the channel")
    yield from replies(server)
    yield from replies(daemon)
    top = lab.app("top", "--once", "--json",
                  env={"RUNTIME_DIRECTORY": str(server.out_path.with_suffix(""))})
    # Whether there are findings depends on the moment.
    yield from (key for key in json_keys("weir-top", top) if ".findings[]" not in key)


def key_paths(value: Any, path: str = "") -> Iterator[str]:
    if isinstance(value, list):
        yield from (each for item in value for each in key_paths(item, f"{path}[]"))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from key_paths(item, f"{path}.{key}")


def json_keys(program: str, process: Any) -> Iterator[str]:
    process.popen.wait(TIMEOUT)
    return (f"json {program} {path}" for path in key_paths(json.loads(process.out)))


def reports(lab: Lab) -> Iterator[str]:
    for work in (("--test", "lat"), ("--stream",), ("--op", "write")):
        yield from json_keys("weir-perf", lab.perf(*work, "--count", 10, "--json", *SMALL))
    (lab.folder / "disk").write_bytes(bytes(1 << 20))
    target = lab.app("blk", "--listen", "shm://disk", "--file", "disk", "-o", "idle=sleep")
    target.says("listening at")
    yield from json_keys("weir-blk", lab.app("blk", "--connect", "shm://disk", "--bench",
                                             "--count", 10, "--json", "-o", "idle=sleep"))
    # Whether there are devices depends on the host.
    yield from (key for key in json_keys("weir-check", lab.app("check", "--json"))
                if ".devices[]" not in key)


def facts(lab: Lab) -> list[str]:
    return sorted({*binary_interface(lab.folder), *options_and_keys(), *flags(), *reports(lab),
                   *telemetry(lab)})


def ranges(lines: list[str]) -> dict[str, tuple[int, int]]:
    found = re.findall(r"(?m)^(.*) takes (\d+)(\w*) to (\d+)(\w*)$", "\n".join(lines))
    return {option: (int(low) * UNITS[low_unit], int(high) * UNITS[high_unit])
            for option, low, low_unit, high, high_unit in found}


def broken(released: list[str], present: list[str]) -> list[str]:
    """The released facts that no longer hold. An option's range may have grown."""
    now = ranges(present)
    kept = {option for option, (low, high) in ranges(released).items()
            if option in now and now[option][0] <= low and high <= now[option][1]}
    return [line for line in released
            if line not in present and not (" takes " in line and line.split(" takes ")[0] in kept)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as folder:
        with redirect_stdout(io.StringIO()), closing(Lab(Path(folder))) as lab:
            found = facts(lab)
    print(f'# What Weir {VERSION} promises. "make abi" writes this; it may only grow.',
          *found, sep="\n")
