# SPDX-License-Identifier: BSD-3-Clause
"""Changes to hugepages, made by hugeadm.

It exits with 0 after getting fewer pages than asked, or none, so the kernel is asked
what came of each call.
"""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from weir_host.host import Host
from weir_host.pages import Mount, Pool, page_sizes, read_mounts, read_pool
from weir_host.words import size_text

MOUNTS = Path("/var/lib/hugetlbfs")
# Clearing memory for a large pool takes the kernel a while.
TIMEOUT = 600
HOST = Host()


class Failure(Exception):
    """A sentence for the user."""


def check_ready() -> None:
    if os.geteuid() != 0:
        raise Failure("only root can change hugepages; run this with sudo")
    if shutil.which("hugeadm") is None:
        raise Failure("hugeadm is not on PATH; install it with 'apt-get install libhugetlbfs-bin'")


def run(*argv: str) -> str:
    """Gives the program's complaints, less the advice on swap that hugeadm always adds."""
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              errors="surrogateescape", timeout=TIMEOUT)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(f"{argv[0]} did not finish: {error}") from error
    said = "; ".join(line for line in done.stderr.splitlines()
                     if "no swap space" not in line and "--add-temp-swap" not in line)
    if done.returncode != 0:
        raise Failure(said or f"{argv[0]} failed with status {done.returncode}")
    return said


def resize(before: Pool, count: int) -> tuple[Pool, str]:
    """Gives the pool as it then is, and hugeadm's complaints."""
    size = before.page_size
    said = run("hugeadm", "--pool-pages-min", f"{size}:{count}")
    # hugeadm keeps the sum of the two, so pages that it frees could be taken again on demand.
    after = read_pool(HOST, size)
    if after.overcommit != before.overcommit:
        run("hugeadm", "--pool-pages-max", f"{size}:{after.reserved + before.overcommit}")
    return read_pool(HOST, size), said


def reserve(page_size: int, count: int) -> Pool:
    """All or nothing."""
    before = read_pool(HOST, page_size)
    wanted = size_text(count * page_size)
    available = HOST.meminfo("MemAvailable")
    if (count - before.total) * page_size > available:
        raise Failure(f"cannot reserve {wanted}: only {available >> 20}M of memory is available")
    after, said = resize(before, count)
    if after.reserved == count:
        return after
    now, _ = resize(before, before.reserved)
    raise Failure(f"got {after.reserved} of the {count} pages for {wanted}, so the pool is back at "
                  f"{now.reserved}; if memory is too fragmented, boot with "
                  f"'hugepagesz={size_text(page_size)} hugepages={count}' ({said})")


def release(page_size: int) -> Pool:
    before = read_pool(HOST, page_size)
    if before.reserved == 0:
        return before
    after, said = resize(before, 0)
    if after.reserved != 0:
        raise Failure(f"{after.reserved} pages of {size_text(page_size)} stay reserved ({said})")
    return after


def own_mounts() -> list[Mount]:
    return [each for each in read_mounts(HOST) if Path(each.path).is_relative_to(MOUNTS.resolve())]


def mount(user: str | None, group: str | None) -> list[Mount]:
    """One for each page size. Those that exist stay."""
    if user is not None:
        said, folder = run("hugeadm", f"--create-user-mounts={user}"), MOUNTS / "user" / user
    elif group is not None:
        said, folder = run("hugeadm", f"--create-group-mounts={group}"), MOUNTS / "group" / group
    else:
        said, folder = run("hugeadm", "--create-mounts"), MOUNTS
    made = [each for each in own_mounts() if Path(each.path).parent == folder.resolve()]
    if len(made) < len(page_sizes(HOST)):
        raise Failure(f"hugeadm did not mount every page size in {folder} ({said})")
    return made


def unmount(each: Mount) -> None:
    """hugeadm has no such command. The folders that it made go too, once they are empty."""
    run("umount", each.path)
    folder = Path(each.path)
    with contextlib.suppress(OSError):
        while folder.is_relative_to(MOUNTS.resolve()):
            folder.rmdir()
            folder = folder.parent
