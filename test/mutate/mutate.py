# SPDX-License-Identifier: BSD-3-Clause
"""Plant each fault in a copy of the tree, and see a part of "make test" fail.

Usage: mutate.py FOLDER [MUTANT...]
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from mutants import MUTANTS, Mutant

ROOT = Path(__file__).resolve().parents[2]
COPIED = ("Makefile", "apps", "config", "drivers", "lib", "test")
TIMEOUT_S = 900

# Programs, and how "make test" runs them, but on sim alone. The quickest comes first.
CHECKS = {
    "soak": ["test/soak/check", "build/test/soak"],
    **{suite: ["env", "WEIR_TEST_TARGETS=sim,sim-bare", "WEIR_TEST_BATCH=*",
               f"build/test/{suite}", "-j1"] for suite in ("chan", "stream", "transfer")},
}


def planted(mutant: Mutant, source: str) -> str:
    if source.count(mutant.right) != 1:
        sys.exit(f"{mutant.name}: '{mutant.right}' is not in {mutant.file} exactly once")
    return source.replace(mutant.right, mutant.wrong)


def run(tree: Path, command: list[str]) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "MAKEFLAGS": "", "WEIR_CONFIG": os.devnull}
    return subprocess.run(command, cwd=tree, env=environment, timeout=TIMEOUT_S, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")


def first_failure(tree: Path) -> str | None:
    """A fault that does not compile, or that hangs a test, ends the run and is not counted."""
    for program, command in CHECKS.items():
        build = run(tree, ["make", f"-j{os.cpu_count()}", "CFLAGS=-O1", f"build/test/{program}"])
        if build.returncode != 0:
            sys.exit(build.stdout)
        result = run(tree, command)
        if result.returncode != 0:
            cause = re.search(r"not so: .*?(?= \(last error|$)|\S+ failed.*", result.stdout, re.M)
            return f"{program}: {cause[0] if cause else result.stdout[-200:]}"
    return None


def is_caught(tree: Path, mutant: Mutant) -> bool:
    file = tree / mutant.file
    source = file.read_text()
    file.write_text(planted(mutant, source))
    failure = first_failure(tree)
    file.write_text(source)
    print(f"  {'CAUGHT' if failure else 'MISSED'} {mutant.name}", failure or "", flush=True)
    return failure is not None


def main(tree: Path, names: list[str]) -> int:
    for name in set(names).difference(mutant.name for mutant in MUTANTS):
        sys.exit(f"There is no mutant '{name}'; see test/mutate/mutants.py.")
    chosen = [mutant for mutant in MUTANTS if mutant.name in names or not names]
    shutil.rmtree(tree, ignore_errors=True)
    tree.mkdir(parents=True)
    subprocess.run(["cp", "-r", *COPIED, tree.resolve()], cwd=ROOT, check=True)
    if failure := first_failure(tree):
        sys.exit(f"With no fault planted, this fails already: {failure}")
    caught = sum(is_caught(tree, mutant) for mutant in chosen)
    print(f"{caught} of {len(chosen)} faults were caught.")
    return 0 if caught == len(chosen) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) / "tree", sys.argv[2:]) if len(sys.argv) > 1 else __doc__)
