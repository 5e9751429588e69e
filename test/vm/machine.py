# SPDX-License-Identifier: BSD-3-Clause
"""What a guest is made of: its QEMU command, and the script that sets it up from within."""

import fcntl
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

import image
import wire

KVM_CREATE_VM = 0xAE01
HUGEPAGE_MIB = 2


@dataclass(frozen=True)
class Link:
    """An RDMA device, its interface, and its networks, which are those meant for examples."""

    kind: str
    interface: str
    network: str
    network6: str

    def address(self, host: int) -> str:
        return f"{self.network}{host}"

    def address6(self, host: int) -> str:
        return f"{self.network6}{host}"


RXE = Link("rxe", "eth0", "192.0.2.", "2001:db8:1::")
SIW = Link("siw", "eth1", "198.51.100.", "2001:db8:2::")
LINKS = (RXE, SIW)


def has_kvm() -> bool:
    if os.environ.get("WEIR_VM_KVM") == "0":
        return False
    # Some x86 hosts offer a KVM that has no hardware behind it, and cannot run a stock kernel.
    if image.architecture().debian == "amd64" \
            and not {"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split()):
        return False
    try:
        with open("/dev/kvm", "r+b", buffering=0) as kvm:
            os.close(fcntl.ioctl(kvm, KVM_CREATE_VM, 0))
    except OSError:
        return False
    return True


def export(tag: str, path: Path, *options: str) -> list[str]:
    escaped = str(path).replace(",", ",,")
    return ["-virtfs", ",".join([f"local,path={escaped},mount_tag={tag}",
                                 "security_model=none,multidevs=remap", *options])]


@dataclass(frozen=True)
class Machine:
    cpus: int = 2
    memory_mib: int = 2048  # besides the hugepages
    hugepages: int = 0
    shares: tuple[Path, ...] = ()  # writable, at the same absolute paths as on the host
    host: int = 1  # the last part of each address
    taps: tuple[str, ...] = ()  # one for each of LINKS; without them the guest is alone
    wrapper: tuple[str, ...] = ()  # a command that runs QEMU where the taps are

    def environment(self) -> dict[str, str]:
        variables = {}
        for link in LINKS:
            name = link.kind.upper()
            variables[f"{name}_ADDR"] = link.address(self.host)
            variables[f"{name}_ADDR6"] = link.address6(self.host)
            variables[f"{name}_NETDEV"] = link.interface
        return variables

    def command(self, kernel: Path, initramfs: Path, agent_fd: int) -> list[str]:
        """The console goes to standard output."""
        arch = image.architecture()
        accel, cpu = ("kvm", "host") if has_kvm() else ("tcg,thread=multi", arch.emulated_cpu)
        argv = [*self.wrapper, "setpriv", "--pdeathsig", "KILL", arch.qemu]
        argv += ["-nodefaults", "-no-user-config",
                 "-machine", arch.machine, "-accel", accel, "-cpu", cpu, "-smp", str(self.cpus),
                 "-m", str(self.memory_mib + self.hugepages * HUGEPAGE_MIB),
                 "-display", "none", "-serial", "stdio", "-no-reboot", "-nic", "none",
                 "-kernel", str(kernel), "-initrd", str(initramfs),
                 "-append", f"console={arch.console} quiet panic=-1 oops=panic mitigations=off "
                            "no_timer_check init_on_alloc=0 "
                            f"hugepagesz=2M hugepages={self.hugepages}",
                 "-chardev", f"socket,id=agent,fd={agent_fd}",
                 "-device", "virtio-serial-pci,max_ports=2",
                 "-device", f"virtserialport,chardev=agent,name={wire.PORT_NAME}"]
        argv += export("root", Path("/"), "readonly=on")
        for index, path in enumerate(self.shares):
            argv += export(f"share{index}", path)
        for index, tap in enumerate(self.taps):
            mac = f"02:00:00:00:{index:02x}:{self.host:02x}"
            argv += ["-netdev", f"tap,id=net{index},ifname={tap},script=no,downscript=no",
                     "-device", f"virtio-net-pci,netdev=net{index},mac={mac},romfile="]
        return argv

    def setup_script(self) -> str:
        return "\n".join([f"PATH={image.SYSTEM_PATH}", *self.mount_lines(), *self.network_lines()])

    def mount_lines(self) -> list[str]:
        # Bound again so that, even under /tmp, a write to the checkout fails rather than vanishes.
        checkout = shlex.quote(str(image.CHECKOUT))
        lines = [f"mkdir -p {checkout}", f"mount --bind /run/vm/host{checkout} {checkout}"]
        for index, path in sorted(enumerate(self.shares), key=lambda share: share[1]):
            lines += [f"mkdir -p {shlex.quote(str(path))}",
                      "mount -t 9p -o trans=virtio,version=9p2000.L,cache=mmap,msize=512000 "
                      f"share{index} {shlex.quote(str(path))}"]
        return lines

    def network_lines(self) -> list[str]:
        lines = [f"hostname guest{self.host}", "ip link set lo up",
                 "echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad"]
        for link in LINKS:
            name = link.interface
            if not self.taps:
                lines.append(f"ip link add {name} type dummy")
            lines += [f"echo 0 >/proc/sys/net/ipv6/conf/{name}/accept_dad",
                      f"ip link set {name} up",
                      f"ip address add {link.address(self.host)}/24 dev {name}",
                      f"ip address add {link.address6(self.host)}/64 dev {name}",
                      f"rdma link add {link.kind}0 type {link.kind} netdev {name}"]
        return lines
