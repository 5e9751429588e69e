# SPDX-License-Identifier: BSD-3-Clause
"""Check the mlx5 driver's machine code for the barriers that the adapter needs.

Usage: barriers.py OBJECT...

Each rule is about every path through a function. An access is known by the inline function that
it comes from, so the objects need debugging information.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Instruction:
    address: int
    text: str
    function: str
    origins: frozenset[str]  # The functions that it was inlined from.


@dataclass(frozen=True)
class Architecture:
    """Patterns for an instruction's text. None where the CPU keeps that order by itself."""

    store: str
    load: str
    jump: str
    branch: str
    combining_barrier: str
    store_barrier: str | None
    load_barrier: str | None


ARCHITECTURES = {
    "elf64-x86-64": Architecture(
        store=r"v?mov\w* .*, [^ ]*\((?!%rsp).*\)$", load=r"(?!lea|nop)\w+ [^ ]*\((?!%rsp).*\), ",
        jump=r"jmp", branch=r"j", combining_barrier=r"[sm]fence",
        store_barrier=None, load_barrier=None),
    "elf64-littleaarch64": Architecture(
        store=r"st\w+ [^[]*\[(?!sp)", load=r"ld\w+ [^[]*\[(?!sp)",
        jump=r"b ", branch=r"(b|b\.\w+|[ct]bn?z) ", combining_barrier=r"dsb (st|sy)$",
        store_barrier=r"dmb osh(st)?$", load_barrier=r"dmb osh(ld)?$"),
}

Test = Callable[[Instruction], bool]


def output_of(*command: str, feed: str = "") -> str:
    return subprocess.run(command, input=feed, text=True, check=True, stdout=subprocess.PIPE).stdout


def disassemble(library: str) -> tuple[str, list[Instruction]]:
    listing = output_of("llvm-objdump", "-d", "-j", ".text", "--no-show-raw-insn", library)
    lines = re.findall(r"(?m)^ +([0-9a-f]+):\s+(.*?)\s*(?:(?:# |// ).*)?$", listing)
    stacks = output_of("llvm-symbolizer", "--inlines", "--functions=short", f"--obj={library}",
                       feed="".join(f"0x{address}\n" for address, _ in lines)).split("\n\n")
    code = []
    for (address, text), stack in zip(lines, stacks):
        names = stack.splitlines()[::2]
        code.append(Instruction(int(address, 16), " ".join(text.split()), names[-1],
                                frozenset(names)))
    return listing.split("file format ")[1].split()[0], code


class Program:
    def __init__(self, architecture: Architecture, code: list[Instruction]) -> None:
        self.architecture = architecture
        self.code = code
        self._index = {instruction.address: i for i, instruction in enumerate(code)}

    def _successors(self, i: int) -> Iterator[int]:
        text = self.code[i].text
        target = re.search(r"0x([0-9a-f]+) <", text)
        if target and re.match(self.architecture.branch, text) and "@plt" not in text:
            yield self._index[int(target[1], 16)]
        if not re.match(self.architecture.jump + "|ret", text) and i + 1 < len(self.code):
            yield i + 1

    def leads(self, start: Test, goal: Test, avoiding: Test = lambda _: False) -> bool:
        """Say whether some path within a function runs from a start to a goal."""
        todo = [i for i, instruction in enumerate(self.code) if start(instruction)]
        seen = set()
        while todo:
            here = todo.pop()
            for i in self._successors(here):
                if i in seen or self.code[i].function != self.code[here].function:
                    continue
                if goal(self.code[i]):
                    return True
                seen.add(i)
                if not avoiding(self.code[i]):
                    todo.append(i)
        return False


def matching(pattern: str, *origins: str, within: str | None = None) -> Test:
    return lambda instruction: (
        re.match(pattern, instruction.text) is not None
        and (not origins or not instruction.origins.isdisjoint(origins))
        and within in (None, instruction.function))


def faults(program: Program) -> Iterator[str]:
    cpu = program.architecture
    record = matching(cpu.store, "store_queue_record")
    cq_record = matching(cpu.store, "store_cq_record")
    owner = matching(cpu.load, "load_cqe_owner", within="ring_poll")
    entry = matching(cpu.load, "load_cqe_qp_number", "take_send", "take_recv", within="ring_poll")
    word = matching(cpu.store, "store_register_word")
    block = matching(cpu.store, "store_register_block")
    orders = [
        ("a send WQE", matching(cpu.store, "put_send"), "its record", record, cpu.store_barrier),
        ("a receive WQE", matching(cpu.store, "put_recv"), "its record", record, cpu.store_barrier),
        ("the record", record, "a doorbell", word, cpu.combining_barrier),
        ("the record", record, "BlueFlame", block, cpu.combining_barrier),
        ("a doorbell", word, "the return", matching("ret"), cpu.combining_barrier),
        ("BlueFlame", block, "the return", matching("ret"), cpu.combining_barrier),
        ("the owner bit", owner, "the rest of a CQE", entry, cpu.load_barrier),
        ("a CQE", entry, "the CQ's record", cq_record, cpu.load_barrier),
        ("a moved CQE", matching(cpu.store, "entry_move"), "the CQ's record", cq_record,
         cpu.store_barrier),
    ]
    for first, is_first, second, is_second, barrier in orders:
        if not program.leads(is_first, is_second):
            yield f"no path is found from {first} to {second}"
        elif barrier is not None and program.leads(is_first, is_second, matching(barrier)):
            yield f"a path from {first} to {second} lacks '{barrier}'"
        elif is_first is not owner and program.leads(is_second, is_first):
            yield f"{second} can come before {first}"
    start = next(instruction for instruction in program.code if instruction.function == "ring_poll")
    if program.leads(cq_record, entry) or program.leads(lambda at: at is start, entry, owner):
        yield "a CQE can be read while it is the adapter's"


def main(objects: list[str]) -> str | None:
    # Linking settles the jumps into cold sections.
    with tempfile.NamedTemporaryFile() as library:
        output_of("ld.lld", "-shared", "-o", library.name, *objects)
        kind, code = disassemble(library.name)
    found = faults(Program(ARCHITECTURES[kind], code))
    return "\n".join(f"{kind}: {fault}" for fault in found) or None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
