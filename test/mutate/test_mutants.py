# SPDX-License-Identifier: BSD-3-Clause
"""Only "make mutate" builds them, so this notices when the code has moved from under one."""

from pathlib import Path

from mutants import MUTANTS


def test_each_mutant_changes_one_line():
    for mutant in MUTANTS:
        right = (Path(__file__).parents[2] / mutant.file).read_text()
        wrong = right.replace(mutant.right, mutant.wrong)
        assert right.count(mutant.right) == 1, mutant.name
        pairs = zip(right.splitlines(), wrong.splitlines(), strict=True)
        assert sum(before != after for before, after in pairs) == 1, mutant.name
