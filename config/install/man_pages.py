# SPDX-License-Identifier: BSD-3-Clause
"""Usage: man_pages.py VERSION DOCDIR FOLDER

Writes the man pages, from the manual in doc/, into FOLDER/man1 and so on. DOCDIR is where they
say that the rest of the manual is.
"""

import os
import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

from roff import Converter, escape

DOC = Path(__file__).resolve().parents[2] / "doc"
APP = "[EAL options --] [options]"
TOOL = "[options]"


class Page(NamedTuple):
    name: str
    section: int
    source: str
    summary: str
    synopsis: str

    def __str__(self) -> str:
        return f"{self.name}({self.section})"


def program(name: str, summary: str, arguments: str) -> Page:
    return Page(name, 1, f"{name}.md", summary, f"`{name}` {arguments}")


PAGES = [
    program("weir-blk", "serve a file as a disk, or measure such a target", APP),
    program("weir-cat", "copy standard input and output over a byte stream", APP),
    program("weir-check", "check that this host is set up for Weir", TOOL),
    program("weir-exporter", "serve Weir's counters to Prometheus", TOOL),
    program("weir-hugepages", "reserve, mount, show and release hugepages", "COMMAND [options]"),
    program("weir-perf", "measure latency, message rate and bandwidth", APP),
    program("weir-proxyd", "lend a device to processes that may not open it", APP),
    program("weir-testpmd", "forward packets and messages over channels", APP),
    program("weir-top", "show Weir's lcores and channels, and what holds them back", TOOL),
    Page("nbdkit-weir-plugin", 1, "nbdkit-plugin.md", "serve a weir-blk target over NBD",
         "`nbdkit weir` [uri=]URI [KEY=VALUE...]"),
    Page("libweir", 3, "api.md", "Weir's programming interface",
         "`#include <weir.h>`\n\n`cc` program.c `$(pkg-config --cflags --libs libweir)`"),
    Page("weir.conf", 5, "configuration.md", "Weir's options", "`/etc/weir/weir.conf`"),
    Page("weir", 7, "guide.md", "programmer's guide to the poll-mode RDMA data plane", ""),
]


def options() -> str:
    """The tables of options, which the manual keeps on one page with the counters."""
    sections = re.split(r"(?m)^(?=## )", (DOC / "reference.md").read_text())
    return "".join(section for section in sections if section.startswith("## Options"))


def render(page: Page, version: str, docdir: str) -> str:
    def name_link(target: str) -> str:
        if target in ("", page.source):
            return ""
        return next((str(other) for other in PAGES if other.source == target), Path(target).name)

    _title, _, text = (DOC / page.source).read_text().partition("\n")
    others = ", ".join(f"`{other}`" for other in PAGES if other != page)
    markdown = "\n\n".join([
        f"## Synopsis\n\n{page.synopsis}" if page.synopsis else "",
        "## Description", text, options() if page.section == 5 else "",
        "## See also", others, f"The pages whose names end in .md are in `{docdir}`.\n"])
    changed = int(os.environ.get("SOURCE_DATE_EPOCH") or (DOC / page.source).stat().st_mtime)
    date = time.strftime("%Y-%m-%d", time.gmtime(changed))
    return (f'.TH {page.name.upper()} {page.section} {date} "Weir {version}" "Weir Manual"\n'
            f".nr HY 0\n.nh\n.ad l\n.SH NAME\n{escape(page.name)} \\- {escape(page.summary)}\n"
            + Converter(name_link).body(markdown))


def main(version: str, docdir: str, folder: str) -> None:
    files = {f"man{page.section}/{page.name}.{page.section}": render(page, version, docdir)
             for page in PAGES}
    headings = " ".join(re.findall(r"(?m)^#### .*", (DOC / "api.md").read_text()))
    for function in re.findall(r"(\w+)\(\)", headings):
        files[f"man3/{function}.3"] = ".so man3/libweir.3\n"
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
