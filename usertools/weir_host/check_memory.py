# SPDX-License-Identifier: BSD-3-Clause
"""Hugepages, and the limit on locked memory."""

import math
from collections.abc import Iterator
from pathlib import PurePosixPath

from weir_host.finding import SUDO, Finding, Site, write_command
from weir_host.host import Host
from weir_host.pages import Pool, default_page_size, read_pool
from weir_host.words import quote, size_text

CAP_IPC_LOCK = 14
WHOLE_UID_MAP = ["0", "0", "4294967295"]
# Room for both ends of a channel, or for a second try beside the first.
PROCESSES = 2


def pages_to_reserve(site: Site, pool: Pool) -> int:
    return pool.in_use + PROCESSES * math.ceil(site.memory / pool.page_size)


def check_quotas(site: Site, page_size: int) -> Iterator[Finding]:
    """A container's quota can be far below the free count."""
    group = PurePosixPath("/", *site.host.field("/proc/self/cgroup", "0::")[:1])
    for each in (group, *group.parents):
        path = f"/sys/fs/cgroup{each}".rstrip("/") + f"/hugetlb.{size_text(page_size)}B.max"
        if (quota := site.host.number(path, site.memory)) < site.memory:
            yield Finding("warning", f"control group {each} allows {size_text(quota)} of "
                          f"hugepages, and Weir needs {size_text(site.memory)}",
                          write_command("max", path))


def check_hugepages(site: Site) -> Iterator[Finding]:
    page_size = default_page_size(site.host)
    if page_size == 0:
        yield Finding("warning", "this kernel has no hugepages, so Weir will use small pages; "
                      "boot one that has CONFIG_HUGETLBFS",
                      f"{SUDO}apt-get install linux-image-generic")
        return
    pool = read_pool(site.host, page_size)
    on_demand = max(pool.overcommit - pool.surplus, 0)
    state = (f"{size_text(pool.available * page_size)} free of {size_text(pool.total * page_size)}"
             f" in pages of {size_text(page_size)}")
    if on_demand:
        state += f", and up to {size_text(on_demand * page_size)} more on demand"
    if (pool.available + on_demand) * page_size >= site.memory:
        yield Finding("ok", state)
    else:
        yield Finding("warning", f"{state}; with less than {size_text(site.memory)}, "
                      "Weir may fall back to small pages",
                      f"{SUDO}{quote(site.hugepages_tool)} reserve "
                      f"{size_text(pages_to_reserve(site, pool) * page_size)}")
    yield from check_quotas(site, page_size)


def may_lock_any(host: Host) -> bool:
    """The kernel honours the capability only in the first user namespace."""
    capabilities = host.field("/proc/self/status", "CapEff:") or ["0"]
    return (int(capabilities[0], 16) >> CAP_IPC_LOCK & 1 == 1
            and host.text("/proc/self/uid_map").split() in ([], WHOLE_UID_MAP))


def check_memlock(site: Site) -> Iterator[Finding]:
    soft, hard = (site.host.field("/proc/self/limits", "Max locked memory") or ["0", "0"])[:2]
    if soft == "unlimited":
        yield Finding("ok", "no limit")
        return
    limit = f"the limit is {size_text(int(soft))}"
    # siw, the one iWARP device in software, does not ask about the capability.
    siw = any(device.software and port.transport == "iWARP"
              for device in site.devices for port in device.ports)
    if int(soft) >= site.memory:
        yield Finding("ok", f"{limit}, enough for one RDMA device")
    elif may_lock_any(site.host) and not siw:
        yield Finding("ok", f"{limit}, but this user has CAP_IPC_LOCK")
    else:
        if hard == "unlimited" or int(hard) >= site.memory:
            fix = 'ulimit -S -l "$(ulimit -H -l)"'
        else:
            fix = f"{SUDO}prlimit --pid $$ --memlock=unlimited"
        yield Finding("error" if site.devices else "warning",
                      f"{limit}, and Weir locks up to {size_text(site.memory)} for each RDMA "
                      "device; a service needs LimitMEMLOCK=infinity", fix)
