# SPDX-License-Identifier: BSD-3-Clause
"""What every program of a run shares: two CPUs, namespaces and hugepages."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from process import BenchError, run

HUGEPAGES = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")
HUGEPAGES_WANTED = 512
IN_NAMESPACE = "WEIR_BENCH_IN_NAMESPACE"


@dataclass(frozen=True)
class Host:
    build: Path
    server_cpu: int
    client_cpu: int

    def probe(self) -> float:
        """Time a cache line from one CPU to the other, in nanoseconds."""
        program = self.build / "test/probe"
        return float(run([str(program), str(self.server_cpu), str(self.client_cpu)]))

    def watch_others(self) -> Callable[[], float]:
        """The result gives the share of the two CPUs that other work has taken since this call.

        A child's time counts as ours only once it has ended.
        """
        start, before = time.monotonic(), self._foreign_seconds()
        return lambda: (self._foreign_seconds() - before) / (2 * (time.monotonic() - start))

    def _foreign_seconds(self) -> float:
        """Add up the two CPUs' busy time, less ours and our children's, from some fixed origin."""
        stat = Path("/proc/stat").read_text()
        ticks = busy_ticks(stat, self.server_cpu) + busy_ticks(stat, self.client_cpu)
        return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


def busy_ticks(stat: str, cpu: int) -> int:
    line = next(line for line in stat.splitlines() if line.startswith(f"cpu{cpu} "))
    user, nice, system, _idle, _iowait, irq, softirq, steal = map(int, line.split()[1:9])
    return user + nice + system + irq + softirq + steal


def _core_of(cpu: int) -> str:
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return siblings.read_text() if siblings.exists() else str(cpu)


def default_cpus() -> tuple[int, int]:
    """Pick the first two CPUs allowed, on different cores if there are any."""
    first, *others = sorted(os.sched_getaffinity(0))
    if not others:
        raise BenchError("the benchmark needs two CPUs, and may use only one")
    return first, min(others, key=lambda cpu: _core_of(cpu) == _core_of(first))


def cpu_model() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return os.uname().machine


def enter_namespace() -> None:
    """Start this program again in new network and mount namespaces, and return only there.

    ucx_perftest listens on every address, and needs its port to be free. What is mounted
    ends with the run, however that ends.
    """
    if os.environ.pop(IN_NAMESPACE, None):
        run(["ip", "link", "set", "lo", "up"])
        return
    unshare = ["unshare", "-nm" if os.geteuid() == 0 else "-Urnm"]
    try:
        run([*unshare, "true"])
    except BenchError as error:
        raise BenchError(f"cannot make namespaces: {error}") from error
    # An ordinary user's PATH lacks the folders where "ip" may be.
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
    os.execvpe("unshare", [*unshare, sys.executable, *sys.argv],
               {**os.environ, "PATH": path, IN_NAMESPACE: "1"})


def free_hugepages() -> int:
    free = HUGEPAGES / "free_hugepages"
    return int(free.read_text()) if free.exists() else 0


@contextlib.contextmanager
def reserved_hugepages() -> Iterator[None]:
    """Top up the free hugepages for a while, if this user may."""
    count = HUGEPAGES / "nr_hugepages"
    lacking = HUGEPAGES_WANTED - free_hugepages()
    if lacking <= 0 or not os.access(count, os.W_OK):
        yield
        return
    before = int(count.read_text())
    # The count includes these, but to write it back would keep them for good.
    surplus = int((HUGEPAGES / "surplus_hugepages").read_text())
    try:
        count.write_text(str(before + lacking))
        yield
    finally:
        count.write_text(str(before - surplus))
