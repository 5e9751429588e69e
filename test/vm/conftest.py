# SPDX-License-Identifier: BSD-3-Clause
"""Two guests and the host, joined by bridges in a network namespace that ends with the tests."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parent.parent / "e2e"))
pytest.register_assert_rewrite("lab", "pcap")

from guest import Guest  # noqa: E402
from image import SYSTEM_PATH  # noqa: E402
from lab import TIMEOUT, Lab, Process  # noqa: E402
from machine import LINKS, RXE, Machine  # noqa: E402

HOST = 254
BOOT_TIMEOUT = 180
ETHERNET_MTU = 1500
CONFIG = Path(__file__).resolve().with_name("guest.conf")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: too long for CI; run by make test-full")
    config.addinivalue_line("markers", "root: switches user")


class Network:
    """A namespace that lasts while its first process can read from us."""

    def __init__(self):
        root = os.geteuid() == 0
        self.holder = subprocess.Popen(
            ["unshare", "-n" if root else "-Urn", "sh", "-c", "echo; cat"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline(), "cannot make a network namespace"
        self.wrapper = ("nsenter", "-t", str(self.holder.pid), "-n",
                        *(() if root else ("-U", "--preserve-credentials")))
        self.ip("link set lo up")
        for link in LINKS:
            self.ip(f"link add {link.kind} up type bridge")
        self.ip(f"address add {RXE.address(HOST)}/24 dev {RXE.kind}")

    def ip(self, command):
        subprocess.run([*self.wrapper, "ip", *command.split()], check=True, timeout=TIMEOUT,
                       env={"PATH": SYSTEM_PATH})

    def add_taps(self, host):
        taps = tuple(f"{link.kind}{host}" for link in LINKS)
        for link, tap in zip(LINKS, taps):
            self.ip(f"tuntap add {tap} mode tap")
            self.ip(f"link set {tap} master {link.kind} up")
        return taps

    def close(self):
        self.holder.communicate(timeout=TIMEOUT)


class GuestProcess(Process):
    def __init__(self, guest, argv, log, cwd):
        self.argv = [str(word) for word in argv]
        self.out_path = log.with_suffix(".out")
        self.err_path = log.with_suffix(".err")
        with self.out_path.open("w") as out, self.err_path.open("w") as err:
            self.popen = guest.start(self.argv, str(cwd), out.fileno(), err.fileno(),
                                     env={"WEIR_CONFIG": str(CONFIG)})


class HostLab(Lab):
    """Runs programs on the host, in the guests' network."""

    host = HOST

    def __init__(self, folder, network):
        super().__init__(folder)
        self.network = network

    def start(self, *argv):
        return super().start(*self.network.wrapper, *argv)


class GuestLab(Lab):
    """Runs programs in a guest."""

    def __init__(self, folder, guest):
        super().__init__(folder)
        self.guest = guest
        self.host = guest.machine.host
        self.repairs = []

    def start(self, *argv):
        log = self.folder / f"process{len(self.processes)}"
        self.processes.append(GuestProcess(self.guest, argv, log, self.folder))
        return self.processes[-1]

    def shell(self, script):
        return self.start("sh", "-ec", script).exits(0).out

    def counter(self, path):
        return int(self.shell(f"cat /sys/class/{path}"))

    def close(self):
        if self.guest.qemu.poll() is not None:
            print(*self.processes, self.guest.failure("the guest stopped"), sep="\n")
            return
        if self.repairs:
            self.shell("\n".join(self.repairs))
        super().close()


class BridgedLab(GuestLab):
    """Runs programs in a guest, and impairs its link to the others."""

    def __init__(self, folder, guest, network):
        super().__init__(folder, guest)
        self.network = network

    def lose(self, share):
        self.repairs.append(f"tc qdisc del dev {RXE.interface} root")
        self.shell(f"tc qdisc add dev {RXE.interface} root netem loss {share} limit 100000")

    def lost(self):
        qdisc, = json.loads(self.shell(f"tc -s -j qdisc show dev {RXE.interface}"))
        assert qdisc["kind"] == "netem"
        return qdisc["drops"]

    def set_mtu(self, interface, path):
        """virtio takes in frames of any length, so it is the bridge that must drop long ones."""
        self.repairs.append(f"ip link set {RXE.interface} mtu {ETHERNET_MTU}")
        self.shell(f"ip link set {RXE.interface} mtu {interface}")
        self.set_path_mtu(path)

    def set_path_mtu(self, mtu):
        self.network.ip(f"link set {self.guest.machine.taps[0]} mtu {mtu}")

    def close(self):
        self.set_path_mtu(ETHERNET_MTU)
        super().close()


class Site:
    def __init__(self, folder, network):
        self.folder = folder
        self.network = network
        # One CPU each, so that two busy guests fit a host with two.
        self.machines = [Machine(cpus=1, memory_mib=1024, shares=(folder,), host=host,
                                 taps=network.add_taps(host), wrapper=network.wrapper)
                         for host in (1, 2)]
        self.guests = {}

    def boot(self):
        """Gives both guests, and boots those that are not running."""
        for machine in self.machines:
            if machine not in self.guests or self.guests[machine].qemu.poll() is not None:
                self.guests[machine] = Guest(machine)
        for guest in self.guests.values():
            guest.wait_for_boot(BOOT_TIMEOUT)
        return list(self.guests.values())

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def close(self):
        for guest in self.guests.values():
            guest.kill()


@pytest.fixture(scope="module")
def site():
    with (tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as folder,
          contextlib.closing(Network()) as network,
          contextlib.closing(Site(Path(folder), network)) as site):
        yield site


@pytest.fixture
def guests(site):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(contextlib.closing(
            BridgedLab(site.new_folder(), guest, site.network))) for guest in site.boot()]


@pytest.fixture
def host(site):
    with contextlib.closing(HostLab(site.new_folder(), site.network)) as lab:
        yield lab
