# SPDX-License-Identifier: BSD-3-Clause
"""The checkout, and how the tests run commands on it."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WEIR_BUILD", "build")).resolve()
HEADERS = sorted((ROOT / "lib/include").glob("*.h"))
VERSION = re.findall(r"(?m)^VERSION := (.*)", (ROOT / "config/build.mk").read_text())[0]
PROGRAMS = sorted(path.name for path in (BUILD / "bin").glob("weir-*"))

# What the make that runs the tests was given must not steer a make that they run.
INHERITED = re.compile(r"MAKE.*|MFLAGS|PREFIX|(DEST|BIN|LIB|INCLUDE|DATA|MAN|DOC|PKGCONFIG|UNIT"
                       r"|PLUGIN)DIR|INSTALL_CONFIG|BUILD|VARIANT|C(PP)?FLAGS|LDFLAGS")


def run(*argv: object, feed: str = "", status: int = 0) -> str:
    """Gives its output, or its complaint if it is meant to fail."""
    environment = {key: value for key, value in os.environ.items() if not INHERITED.fullmatch(key)}
    done = subprocess.run(list(map(str, argv)), input=feed, capture_output=True, text=True,
                          env={**environment, "LC_ALL": "C"}, timeout=600)
    assert done.returncode == status, f"{done.args}\n{done.stdout}{done.stderr}"
    return done.stderr if status else done.stdout


def make(*words: object, status: int = 0) -> str:
    return run("make", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", *words, status=status)


def files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
