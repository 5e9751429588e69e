# SPDX-License-Identifier: BSD-3-Clause
"""Print the mlx5 driver's post.c with one known bug in it, for the suite to catch.

Usage: planted.py BUG
"""

import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2] / "drivers/mlx5/post.c"

BUGS = {
    "inline-not-wrapped": (" && length <= (size_t)(cursor.end - bytes)", ""),
    "empty-pointer-kept": ("unlikely(sge->length == 0)", "false"),
    "size-without-length-word": ("sizeof(rte_be32_t) + length, DV_SEGMENT", "length, DV_SEGMENT"),
    "stale-control-bytes": ("control->flags = ",
                            "control->flags &= RTE_BE32(0x00ffff00);\n\tcontrol->flags |= "),
    "counter-masked": ("(uint32_t)head << 8", "(head & sq->queue.mask) << 8"),
    "no-end-of-list": ("? sge : &end_of_list", "|| end_of_list.lkey ? sge : NULL"),
}


def planted(bug: str) -> str:
    right, wrong = BUGS[bug]
    source = SOURCE.read_text()
    if source.count(right) != 1:
        sys.exit(f"{bug}: '{right}' is not in {SOURCE.name} exactly once")
    return source.replace(right, wrong)


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in BUGS:
        sys.exit(f"{__doc__}BUG is one of {', '.join(BUGS)}")
    print(planted(sys.argv[1]), end="")
