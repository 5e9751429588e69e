# SPDX-License-Identifier: BSD-3-Clause
"""Usage: named_tests.py PAGE...

Checks that each test that the pages name exists. A suite's test is `FOLDER/GROUP/NAME`, and one of
pytest's `FOLDER/FILE.py::NAME`, where FOLDER is in test/.
"""

import re
import sys
from pathlib import Path
from typing import Iterator

TESTS = Path(__file__).resolve().parents[1]
NAMED = re.compile(r"`(\w+/\w+/\w+|[^`\s]*::[^`\s]*)`")


def suite_tests(source: str) -> Iterator[str]:
    for group, name in re.findall(r"(?m)^(?:Test|\w*TEST\w*)\((\w+),\s+(\w+)[,)]", source):
        yield f"{group}/{name}"
    # A file's own macro may supply the group.
    for macro, group in re.findall(r"#define (\w+)\(name\) TEST_CASE\((\w+),", source):
        for name in re.findall(rf"(?m)^{macro}\((\w+)\)", source):
            yield f"{group}/{name}"


def all_tests() -> Iterator[str]:
    for path in TESTS.glob("*/*.c"):
        for test in suite_tests(path.read_text()):
            yield f"{path.parent.name}/{test}"
    for path in TESTS.glob("*/test_*.py"):
        for name in re.findall(r"(?m)^def (test_\w+)", path.read_text()):
            yield f"{path.relative_to(TESTS)}::{name}"


def main(pages: list[str]) -> int:
    known = set(all_tests())
    faults = []
    for page in pages:
        named = NAMED.findall(Path(page).read_text())
        faults += [f"{page}: there is no test {name}" for name in named if name not in known]
        if not named:
            faults.append(f"{page}: it names no test")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
