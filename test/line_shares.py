# SPDX-License-Identifier: BSD-3-Clause
"""Usage: line_shares.py SUMMARY FOLDER=PERCENT...

From gcovr's JSON summary, prints the share of lines that ran in each folder and in those within
it. Fails if a named folder is under its percentage.
"""

import json
import sys
from collections import Counter
from pathlib import Path


def count_lines(summary: Path) -> tuple[Counter[Path], Counter[Path]]:
    """The lines that ran, and all lines, by folder. Each includes the folders within it."""
    run: Counter[Path] = Counter()
    total: Counter[Path] = Counter()
    for source in json.loads(summary.read_text())["files"]:
        for folder in Path(source["filename"]).parents[:-1]:
            run[folder] += source["line_covered"]
            total[folder] += source["line_total"]
    return run, total


def main(summary: str, *goals: str) -> int:
    run, total = count_lines(Path(summary))
    status = 0
    for name, least in (goal.split("=") for goal in goals):
        top = Path(name)
        for folder in sorted(each for each in total if each.is_relative_to(top)):
            label = "  " * len(folder.parts) + f"{folder}/"
            print(f"{label:<30}{run[folder] / total[folder]:7.1%}"
                  f"{run[folder]:7} of {total[folder]:5} lines")
        if total[top] == 0 or 100 * run[top] < float(least) * total[top]:
            print(f"Under {least}% of the lines in {top}/ ran.", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
