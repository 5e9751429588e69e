# SPDX-License-Identifier: BSD-3-Clause
"""Usage: links.py

Checks that each relative link in README.md and doc/ leads to a file and heading that exist, and
that README.md links to every page.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

TREE = Path(__file__).resolve().parents[2]
README = TREE / "README.md"

CODE_BLOCK = re.compile(r"(?ms)^ *```.*?^ *```")
CODE_SPAN = re.compile(r"`[^`\n]*`")
HEADING = re.compile(r"(?m)^#+ +(.*)")
LINK_TARGET = re.compile(r"\]\(([^)\s]+)\)")


def prose(page: Path) -> str:
    """A page without its code blocks, keeping every line's number."""
    return CODE_BLOCK.sub(lambda block: "\n" * block[0].count("\n"), page.read_text())


@cache
def anchors(page: Path) -> set[str]:
    """As GitHub makes them: a heading that comes again gets -1, -2 and so on."""
    names = Counter(re.sub(r"[^\w -]", "", LINK_TARGET.sub("", heading)).lower().replace(" ", "-")
                    for heading in HEADING.findall(prose(page)))
    return {f"{name}-{repeat}" if repeat else name
            for name, count in names.items() for repeat in range(count)}


def links(page: Path) -> Iterator[tuple[int, Path, str]]:
    """The line, file and anchor of each link that stays within the tree."""
    for number, line in enumerate(prose(page).split("\n"), 1):
        for target in LINK_TARGET.findall(CODE_SPAN.sub("", line)):
            if "://" not in target:
                file, _, anchor = target.partition("#")
                yield number, (page.parent / file).resolve() if file else page, anchor


def faults() -> Iterator[str]:
    pages = sorted(TREE.glob("doc/*.md"))
    for page in [README, *pages]:
        for number, file, anchor in links(page):
            place = f"{page.relative_to(TREE)}:{number}"
            if not file.exists():
                yield f"{place}: there is no file {file}"
            elif anchor and file.suffix == ".md" and anchor not in anchors(file):
                yield f"{place}: {file.name} has no heading #{anchor}"
    listed = {file for _, file, _ in links(README)}
    for page in pages:
        if page not in listed:
            yield f"README.md: it does not link to {page.relative_to(TREE)}"


def main() -> int:
    found = list(faults())
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
