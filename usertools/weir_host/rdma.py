# SPDX-License-Identifier: BSD-3-Clause
"""RDMA devices, their ports and their GIDs, as sysfs has them."""

from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv6Address

from weir_host.host import Host

DEVICES = "/sys/class/infiniband"
INTERFACES = "/sys/class/net"


@dataclass(frozen=True)
class Gid:
    index: int
    gid: str
    address: str | None  # On RoCE, the IP address that it stands for.
    roce_version: int | None
    netdev: str | None


@dataclass(frozen=True)
class Port:
    number: int
    state: str
    link_layer: str
    transport: str  # "InfiniBand", "RoCE" or "iWARP".
    rate: str
    netdev: str | None
    gids: list[Gid]


@dataclass(frozen=True)
class Device:
    name: str
    software: bool
    node: int | None
    ports: list[Port]


def read_gids(host: Host, port: str, roce: bool) -> Iterator[Gid]:
    for index in host.numbers(f"{port}/gids"):
        text = host.text(f"{port}/gids/{index}")
        try:
            gid = IPv6Address(text)
        except ValueError:
            continue
        # An unused entry is all zeros, or on InfiniBand the subnet's prefix alone.
        if gid.is_unspecified or gid == IPv6Address("fe80::"):
            continue
        version = 2 if host.text(f"{port}/gid_attrs/types/{index}") == "RoCE v2" else 1
        yield Gid(index, text, str(gid.ipv4_mapped or gid) if roce else None,
                  version if roce else None, host.text(f"{port}/gid_attrs/ndevs/{index}") or None)


def find_netdevs(host: Host, device: str, number: int, gids: list[Gid]) -> Iterator[str]:
    """The interfaces that may be a port's, the surest first. No one way suits all drivers."""
    yield from (gid.netdev for gid in gids if gid.netdev)
    if parent := host.text(f"{device}/parent"):
        yield parent
    for name in host.names(f"{device}/device/net"):
        if host.number(f"{device}/device/net/{name}/dev_port") == number - 1:
            yield name
    # An iWARP port's GID is its interface's MAC address, and zeros.
    spelt = {gid.gid.replace(":", "") for gid in gids}
    for name in host.names(INTERFACES):
        if host.text(f"{INTERFACES}/{name}/address").replace(":", "").ljust(32, "0") in spelt:
            yield name


def read_port(host: Host, device: str, number: int) -> Port:
    folder = f"{device}/ports/{number}"
    link_layer = host.text(f"{folder}/link_layer")
    if host.text(f"{device}/node_type").endswith("RNIC"):
        transport = "iWARP"
    else:
        transport = "RoCE" if link_layer == "Ethernet" else "InfiniBand"
    gids = list(read_gids(host, folder, transport == "RoCE"))
    return Port(number, host.text(f"{folder}/state").rpartition(" ")[2] or "UNKNOWN", link_layer,
                transport, host.text(f"{folder}/rate"),
                next(find_netdevs(host, device, number, gids), None), gids)


def read_device(host: Host, name: str) -> Device:
    folder = f"{DEVICES}/{name}"
    ports = [read_port(host, folder, number) for number in host.numbers(f"{folder}/ports")]
    # A software device is as near as its interface.
    places = [folder, *(f"{INTERFACES}/{port.netdev}" for port in ports if port.netdev)]
    nodes = (host.number(f"{place}/device/numa_node", -1) for place in places)
    return Device(name, not host.has(f"{folder}/device"),
                  next((node for node in nodes if node >= 0), None), ports)


def read_devices(host: Host) -> list[Device]:
    return [read_device(host, name) for name in host.names(DEVICES)]
