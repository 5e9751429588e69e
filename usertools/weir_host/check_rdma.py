# SPDX-License-Identifier: BSD-3-Clause
"""Whether verbs can be used, and on which ports."""

import os
from collections.abc import Iterator
from ipaddress import ip_address

from weir_host.finding import SUDO, Finding, Site, Status, write_command
from weir_host.host import Host
from weir_host.rdma import INTERFACES, Device, Gid, Port
from weir_host.words import quote

IFF_UP = 1
ARPHRD_ETHER = 1
UVERBS = "/sys/class/infiniband_verbs"


def is_up(host: Host, netdev: str) -> bool:
    return host.number(f"{INTERFACES}/{netdev}/flags") & IFF_UP != 0


def no_device(host: Host) -> Finding:
    netdev = next((name for name in host.names(INTERFACES) if is_up(host, name)
                   and host.number(f"{INTERFACES}/{name}/type") == ARPHRD_ETHER), "INTERFACE")
    return Finding("warning", "no RDMA device, so rdma:// will use kernel sockets; load your "
                   "adapter's driver, or add a software device to try verbs",
                   f"{SUDO}modprobe rdma_rxe && "
                   f"{SUDO}rdma link add rxe0 type rxe netdev {quote(netdev)}")


def check_node(host: Host, name: str, module: str) -> Iterator[Finding]:
    path = f"/dev/infiniband/{name}"
    if not host.has(path):
        yield Finding("error", f"{path} is missing; a container must be given it",
                      f"{SUDO}modprobe {module}")
    elif not os.access(host.path(path), os.R_OK | os.W_OK):
        yield Finding("error", f"this user may not open {path}",
                      f"{SUDO}chmod a+rw {quote(path)}")


def check_access(site: Site) -> Iterator[Finding]:
    host = site.host
    if not host.names("/etc/libibverbs.d"):
        yield Finding("error", "libibverbs has no providers in /etc/libibverbs.d",
                      f"{SUDO}apt-get install ibverbs-providers")
    yield from check_node(host, "rdma_cm", "rdma_ucm")
    nodes = {host.text(f"{UVERBS}/{name}/ibdev"): name for name in host.names(UVERBS)}
    for device in site.devices:
        if device.name in nodes:
            yield from check_node(host, nodes[device.name], "ib_uverbs")
        else:
            yield Finding("error", f"{device.name} is not open to programs",
                          f"{SUDO}modprobe ib_uverbs")


def is_routable(gid: Gid) -> bool:
    if gid.address is None:
        return False
    address = ip_address(gid.address)
    return address.version == 4 or not address.is_link_local


def port_fault(host: Host, device: Device, port: Port) -> tuple[str, str] | None:
    """Why no channel can use the port, and the command that helps."""
    if port.state == "INIT" and port.transport == "InfiniBand":
        return "no subnet manager has set it up", f"{SUDO}opensm --daemon"
    if port.netdev is not None and not is_up(host, port.netdev):
        return "its interface is down", f"{SUDO}ip link set dev {quote(port.netdev)} up"
    if port.state != "ACTIVE":
        return ("it has no link: check the cable and the switch until this shows ACTIVE",
                f"rdma link show {quote(f'{device.name}/{port.number}')}")
    if port.transport == "InfiniBand" and port.netdev is None:
        return "it has no IPoIB interface to take an address from", f"{SUDO}modprobe ib_ipoib"
    if port.transport == "RoCE" and not any(map(is_routable, port.gids)):
        return ("no GID has an IP address beyond the link",
                f"{SUDO}ip address add ADDRESS/PREFIX dev {quote(port.netdev or 'INTERFACE')}")
    return None


def describe(device: Device, port: Port) -> str:
    parts = [port.state, port.transport, f"link layer {port.link_layer}", port.rate,
             f"interface {port.netdev}" if port.netdev else ""]
    return f"{device.name}:{port.number} is {', '.join(filter(None, parts))}"


def check_gids(host: Host, device: Device, port: Port) -> Iterator[Finding]:
    name = f"{device.name}:{port.number}"
    for gid in port.gids:
        kind = f", RoCE v{gid.roce_version}" if gid.roce_version else ""
        place = f", on {gid.netdev}" if gid.netdev else ""
        yield Finding("ok", f"{name} GID {gid.index} is {gid.address or gid.gid}{kind}{place}")
    mode = f"/sys/kernel/config/rdma_cm/{device.name}/ports/{port.number}/default_roce_mode"
    if host.text(mode).endswith("v1") and any(gid.roce_version == 2 for gid in port.gids):
        yield Finding("warning", f"{name} connects by RoCE v1, which no router carries",
                      write_command("RoCE v2", mode))


def check_rdma(site: Site) -> Iterator[Finding]:
    if not site.devices:
        yield no_device(site.host)
        return
    yield from check_access(site)
    ports = [(device, port, port_fault(site.host, device, port))
             for device in site.devices for port in device.ports]
    # A spare port is often left without a cable.
    status: Status = "error" if all(fault for _, _, fault in ports) else "warning"
    for device, port, fault in ports:
        if fault is None:
            yield Finding("ok", describe(device, port))
        else:
            yield Finding(status, f"{describe(device, port)}; {fault[0]}", fault[1])
        yield from check_gids(site.host, device, port)
