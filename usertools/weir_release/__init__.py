# SPDX-License-Identifier: BSD-3-Clause
"""The release that the tools belong to."""

import argparse

VERSION = "1.0.0"


def add_version_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--version", action="version", version=f"%(prog)s {VERSION}",
                        help="print the version and exit")
