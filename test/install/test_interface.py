# SPDX-License-Identifier: BSD-3-Clause
"""The libraries export what the headers declare, and all that was released still holds."""

import re
from pathlib import Path

import pytest

import interface
from tree import BUILD, ROOT, run


@pytest.mark.parametrize("library, table", [("libweir.so", "--dynamic"),
                                            ("libweir.a", "--extern-only")])
def test_a_library_exports_what_the_headers_declare(library, table):
    listing = run("nm", table, "--defined-only", BUILD / "lib" / library)
    # Type A is the name of a symbol version.
    assert set(re.findall(r"(?m)^\w+ [^A] ([^@\n]+)", listing)) == set(interface.functions())


def test_version_map_lists_what_the_headers_declare():
    listed = re.findall(r"(?m)^\s+([^\s:]+);", (ROOT / "lib/version.map").read_text())
    assert sorted(listed) == sorted(interface.functions())


def test_all_that_was_released_still_holds(lab):
    _comment, *released = Path(__file__).with_name("released.txt").read_text().splitlines()
    assert len(released) > len(interface.functions())
    broken = interface.broken(released, interface.facts(lab))
    assert not broken, "removed or changed since the release:\n" + "\n".join(broken)


@pytest.mark.parametrize("now, holds", [("512 to 1G", True), ("1024 to 1024K", True),
                                        ("2K to 1M", False), ("1K to 1023K", False)])
def test_an_options_range_may_grow_but_not_shrink(now, holds):
    released = ["option poller memory takes 1K to 1M"]
    assert (interface.broken(released, [f"option poller memory takes {now}"]) == []) == holds
