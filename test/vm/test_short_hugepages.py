# SPDX-License-Identifier: BSD-3-Clause
"""Hugepages with no mount, under a container's quota, and after a kill. One boot answers all."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

import image
from lab import BUILD

pytestmark = pytest.mark.full

TIMEOUT = 400
PAGES = 128
FALLBACK = "without hugepages"
# A heap takes 32M, and each end's file of a link, or staging, 2M more.
SCRIPT = r'''
SMALL=memory=1M,send_memory=1M,bounce_memory=256K,unpack_buffers=64,max_message=64K,heap=32M
SMALL=$SMALL,idle=sleep,connect_timeout=60s,keepalive_timeout=off
export WEIR_RUN_DIR=/run/weir
free_pages() { cat /sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages; }

umount -a -t hugetlbfs
grep hugetlbfs /proc/mounts >mounts || true
weir-testpmd --forward-mode rxonly --listen shm://x -o $SMALL 2>killed &
server=$!
weir-testpmd --forward-mode rxonly --connect shm://x -o $SMALL 2>>killed &
client=$!
timeout 120 sh -c 'until grep -q connected killed; do sleep 0.2; done'
free_pages >while-running
kill -KILL $server $client
wait
free_pages >after-kill

mkdir /run/groups
mount -t cgroup2 none /run/groups
echo +hugetlb >/run/groups/cgroup.subtree_control
within() {
    mkdir /run/groups/$1-$2
    echo $1 >/run/groups/$1-$2/hugetlb.2MB.max
    sh -c 'echo $$ >/run/groups/$0/cgroup.procs && exec "$@"' $1-$2 \
        timeout 120 weir-perf --$2 $3 -o $SMALL $4 2>>$1
}
for quota in 4M 32M; do
    within $quota listen shm://x --once &
    within $quota connect shm://x "--count 100 --verify"
    wait $!
    cat /run/groups/$quota-*/hugetlb.2MB.events >$quota.events
done
'''


@pytest.fixture(scope="module")
def results():
    with tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as folder:
        subprocess.run([image.HERE / "run", "--cpus", "1", "--hugepages", str(PAGES),
                        "sh", "-ec", SCRIPT], cwd=folder,
                       env=dict(os.environ, PATH=f"{BUILD}/bin:{os.environ['PATH']}"),
                       stdin=subprocess.DEVNULL, timeout=TIMEOUT, check=True)
        return {path.name: path.read_text() for path in Path(folder).iterdir()}


def test_pages_need_no_mount(results):
    assert results["mounts"] == ""
    assert FALLBACK not in results["killed"]
    assert int(results["while-running"]) <= PAGES - 32


def test_killed_processes_leave_no_page_behind(results):
    assert int(results["after-kill"]) == PAGES


def test_a_quota_below_the_free_count_falls_back_and_says_so(results):
    assert results["4M"].count(FALLBACK) == 2


def test_a_quota_that_the_heap_uses_up_leaves_the_rings_ordinary_pages(results):
    assert FALLBACK not in results["32M"]
    assert "max 0" not in results["32M.events"]
