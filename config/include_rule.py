# SPDX-License-Identifier: BSD-3-Clause
"""Check that includes point one way, and that the library knows no driver.

Usage: include_rule.py TREE
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ANYWHERE = {"lib/include", "lib/compat", "lib/base", "lib/conf"}
DEVICES = {"lib/dev", "lib/mem"}
POLLERS = ANYWHERE | DEVICES | {"lib/poller", "lib/credit", "lib/telemetry"}

# What each part of the tree may include besides its own headers.
MAY_INCLUDE: dict[str, set[str]] = {
    "lib/include": set(),
    "lib/compat": set(),
    "lib/credit": set(),
    "lib/base": ANYWHERE,
    "lib/conf": ANYWHERE,
    "lib/telemetry": ANYWHERE,
    "lib/dev": ANYWHERE,
    "lib/mem": ANYWHERE | DEVICES,
    "lib/poller": POLLERS,
    "lib/conn": POLLERS,
    "lib/chan": POLLERS | {"lib/conn"},
    "lib/stream": POLLERS | {"lib/conn"},
    "drivers": ANYWHERE | DEVICES | {"drivers/common"},
    "apps": {"lib/include", "lib/compat", "apps/common"},
    "apps/nbdkit": {"lib/include", "apps/common", "apps/blk"},
    "apps/proxyd": ANYWHERE | DEVICES | {"lib/telemetry", "apps/common", "drivers/common",
                                         "drivers/proxy"},
}
SEARCH_PATH = ("lib/include", "lib/compat", "lib", "apps", "drivers", "test", ".")

LIBC_HEADERS = {f"{name}.h" for name in
                "assert errno inttypes limits stdalign stdbool stddef stdint stdlib string".split()}
VERBS_HEADERS = ("infiniband/", "rdma/")

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')
LITERAL_OR_COMMENT = re.compile(
    r'''("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|/\*.*?\*/|//[^\n]*''', re.DOTALL)


def code_lines(source: Path) -> list[str]:
    """Read a file without its comments, keeping every line's number."""
    text = source.read_text()
    return LITERAL_OR_COMMENT.sub(
        lambda found: found[1] or "\n" * found[0].count("\n") or " ", text).split("\n")


def part_of(tree: Path, file: Path) -> str:
    return "/".join(file.parent.relative_to(tree).parts[:2])


def allowed_parts(part: str) -> set[str] | None:
    return MAY_INCLUDE.get(part, MAY_INCLUDE.get(part.partition("/")[0]))


def find_header(tree: Path, source: Path, name: str) -> Path | None:
    """Find a header that is the project's own."""
    for folder in (source.parent, *(tree / folder for folder in SEARCH_PATH)):
        header = (folder / name).resolve()
        if header.is_file() and header.is_relative_to(tree):
            return header
    return None


def include_fault(tree: Path, source: Path, name: str) -> str | None:
    part = part_of(tree, source)
    header = find_header(tree, source, name)
    if header is not None:
        other = part_of(tree, header)
        if other != part and other not in (allowed_parts(part) or ()):
            return f"{part} may not include {name}, which is in {other}"
    elif part == "lib/credit" and name not in LIBC_HEADERS:
        return f"{part} is arithmetic alone, and may not include {name}"
    elif name == "rte_version.h" and part != "lib/compat":
        return "what depends on DPDK's version belongs in dpdk_compat.h"
    elif name.startswith(VERBS_HEADERS) and not part.startswith("drivers/"):
        return f"only a driver may include {name}"
    return None


def line_faults(tree: Path, source: Path, line: str, drivers: set[str]) -> Iterator[str]:
    if include := INCLUDE.match(line):
        if fault := include_fault(tree, source, include[1]):
            yield fault
    elif source.is_relative_to(tree / "lib"):
        for driver in sorted(drivers.intersection(re.findall(r"[a-z0-9]+", line.lower()))):
            yield f"the library may not name the driver '{driver}'"


def faults(tree: Path) -> Iterator[str]:
    tree = tree.resolve()
    drivers = {folder.name for folder in tree.glob("drivers/*/")} - {"common"}
    sources = [file for top in ("lib", "drivers", "apps") for file in (tree / top).rglob("*.[ch]")]
    if not sources:
        yield f"{tree}: no C files in lib, drivers or apps"
    for source in sorted(sources):
        name = source.relative_to(tree)
        if allowed_parts(part_of(tree, source)) is None:
            yield f"{name}: its folder has no entry in MAY_INCLUDE of {Path(__file__).name}"
            continue
        for number, line in enumerate(code_lines(source), 1):
            for fault in line_faults(tree, source, line, drivers):
                yield f"{name}:{number}: {fault}"


if __name__ == "__main__":
    sys.exit(__doc__ if len(sys.argv) != 2 else "\n".join(faults(Path(sys.argv[1]))) or 0)
