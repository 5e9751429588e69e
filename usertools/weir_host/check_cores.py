# SPDX-License-Identifier: BSD-3-Clause
"""Isolated cores, and whether cores and hugepages are near the devices."""

from collections.abc import Iterator

from weir_host.check_memory import pages_to_reserve
from weir_host.finding import SUDO, Finding, Site, write_command
from weir_host.host import CPUS
from weir_host.pages import default_page_size, read_pool
from weir_host.words import cpu_text, size_text

# One for each stage of a split poller.
CORES_WANTED = 2


def device_nodes(site: Site) -> list[int]:
    return sorted({device.node for device in site.devices if device.node is not None})


def cores_to_isolate(site: Site) -> set[int]:
    """Those that are, and the last few near each device that has none. The first CPU stays."""
    host = site.host
    spare = set(sorted(host.cpus("online"))[1:])
    chosen = host.cpus("isolated")
    for cpus in [*(host.node_cpus(node) & spare for node in device_nodes(site)), spare]:
        if not cpus & chosen:
            chosen |= set(sorted(cpus)[-CORES_WANTED:])
    return chosen


def isolate_command(site: Site) -> str:
    cpus = cpu_text(cores_to_isolate(site))
    line = (f'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX isolcpus={cpus} nohz_full={cpus} '
            f'rcu_nocbs={cpus}"')
    return f"{write_command(line, '/etc/default/grub.d/weir.cfg')} && {SUDO}update-grub"


def check_cores(site: Site) -> Iterator[Finding]:
    isolated = site.host.cpus("isolated")
    if isolated:
        yield Finding("ok", f"isolated: {cpu_text(isolated)}; Weir uses them only if told to, "
                      f"as in 'weir-testpmd -l {cpu_text(isolated)} --'")
        ticking = isolated - site.host.cpus("nohz_full")
        if ticking and site.host.has(f"{CPUS}/nohz_full"):
            yield Finding("warning", f"the timer still interrupts {cpu_text(ticking)}; "
                          "reboot after the fix", isolate_command(site))
    elif cores_to_isolate(site):
        yield Finding("warning", "no core is isolated, so other tasks can delay a poller; "
                      "reboot after the fix", isolate_command(site))
    else:
        yield Finding("ok", "there is no CPU to spare for isolation; consider idle=sleep")


def check_device_node(site: Site, node: int, page_size: int) -> Iterator[Finding]:
    host = site.host
    if page_size != 0:
        pool = read_pool(host, page_size, node)
        if pool.free * page_size < site.memory:
            yield Finding("warning", f"node {node} has an RDMA device, and less than "
                          f"{size_text(site.memory)} of free hugepages", write_command(
                              str(pages_to_reserve(site, pool)), f"{pool.folder}/nr_hugepages"))
    isolated = host.cpus("isolated")
    near = host.node_cpus(node)
    if isolated and not near & isolated and near & cores_to_isolate(site):
        yield Finding("warning", f"node {node} has an RDMA device, and no isolated core; "
                      "reboot after the fix", isolate_command(site))


def check_numa(site: Site) -> Iterator[Finding]:
    host = site.host
    page_size = default_page_size(host)
    nodes = host.nodes()
    if not nodes:
        yield Finding("ok", "this kernel shows no nodes")
    for node in nodes:
        pool = read_pool(host, page_size, node)
        near = "".join(f", {device.name}" for device in site.devices if device.node == node)
        yield Finding("ok", f"node {node} has CPUs {cpu_text(host.node_cpus(node)) or 'none'}, "
                      f"{size_text(pool.free * page_size)} free of "
                      f"{size_text(pool.total * page_size)} in hugepages{near}")
        if near and len(nodes) > 1:
            yield from check_device_node(site, node, page_size)
