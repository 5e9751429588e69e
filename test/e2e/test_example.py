# SPDX-License-Identifier: BSD-3-Clause
"""The echo example, which also shows that the shared library works."""

from pathlib import Path

import pytest

from lab import BUILD, URI

ECHO = BUILD / "examples" / "echo"


@pytest.mark.parametrize("text", ["", "Hello, weir", "0123456789" * 5000],
                         ids=["empty", "short", "chained"])
def test_the_text_comes_back(lab, text):
    server = lab.start(ECHO, URI)
    assert lab.start(ECHO, URI, text).exits(0).out == text + "\n"
    server.exits(0)
    assert lab.sockets() == []


def test_a_second_client_is_refused(lab):
    lab.start(ECHO, URI)
    lab.testpmd_client("--forward-mode", "rxonly").says("connected to")
    lab.start(ECHO, URI, "text").exits(1).says("max_channels=1")


def test_a_bad_address_is_explained(lab):
    lab.start(ECHO, "pigeon://x", "text").exits(1).says("pigeon")


def test_it_is_under_100_lines():
    source = Path(__file__).parents[2] / "apps" / "examples" / "echo.c"
    assert len(source.read_text().splitlines()) < 100
