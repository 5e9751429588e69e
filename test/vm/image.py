# SPDX-License-Identifier: BSD-3-Clause
"""The kernel and initramfs that a guest boots: built on first use, and kept in a cache."""

import fcntl
import hashlib
import lzma
import os
import platform
import shutil
import struct
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent.parent
BUSYBOX = Path("/bin/busybox")
GUEST_FILES = [HERE / name for name in ("init", "agent.py", "wire.py")]
KERNEL_RECIPE = [HERE / "make-kernel", HERE / "mend-siw"]
XZ_MAGIC = b"\xfd7zXZ\0"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class RigError(Exception):
    """A failure of the rig or the guest, and not of the command in it."""


@dataclass(frozen=True)
class Architecture:
    debian: str
    qemu: str
    machine: str
    emulated_cpu: str
    console: str


ARCHITECTURES = {
    # With ERMS or FSRM, the kernel and libc fill and copy memory by an instruction that QEMU
    # emulates a byte at a time.
    "x86_64": Architecture("amd64", "qemu-system-x86_64", "q35", "max,-erms,-fsrm", "ttyS0"),
    # The architected pointer authentication is very slow to emulate.
    "aarch64": Architecture("arm64", "qemu-system-aarch64", "virt,gic-version=max",
                            "max,pauth-impdef=on", "ttyAMA0"),
}


def architecture() -> Architecture:
    if platform.machine() not in ARCHITECTURES:
        raise RigError(f"the rig runs on {' and '.join(ARCHITECTURES)}, not {platform.machine()}")
    return ARCHITECTURES[platform.machine()]


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("WEIR_VM_CACHE") or Path(caches, "weir/vm")).resolve()


def cached(name: str, inputs: list[Path], build: Callable[[Path, int], None]) -> Path:
    """The folder that build() fills from these inputs. It appears whole or not at all.

    build() hands the lock to its children, so that any that outlive us keep others out.
    """
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    folder = cache_folder() / f"{name}-{digest[:12]}"
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(folder.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = folder.parent / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            build(partial, lock.fileno())
            os.sync()
            partial.rename(folder)
    return folder


def build_kernel(folder: Path, lock: int) -> None:
    print(f"Preparing a guest kernel in {folder.parent}, once: about a minute.", file=sys.stderr)
    result = subprocess.run([str(HERE / "make-kernel"), str(folder), architecture().debian],
                            env=dict(os.environ, PATH=SYSTEM_PATH, LC_ALL="C"), pass_fds=[lock],
                            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, text=True, errors="replace")
    if result.returncode:
        raise RigError(f"cannot prepare the guest's kernel:\n{result.stdout[-3000:]}")


def unpacked(image: bytes) -> bytes:
    """The ELF file within an x86 bzImage, or any other kernel as it is.

    QEMU boots both, and under emulation a kernel takes seconds to unpack itself.
    """
    if image[0x202:0x206] != b"HdrS":
        return image
    setup_sectors = image[0x1f1]
    offset, = struct.unpack_from("<I", image, 0x248)
    payload = image[(1 + setup_sectors) * 512 + offset:]
    return lzma.LZMADecompressor().decompress(payload) if payload.startswith(XZ_MAGIC) else image


def build_boot_files(kernel: Path, folder: Path, lock: int) -> None:
    (folder / "kernel").write_bytes(unpacked((kernel / "vmlinuz").read_bytes()))
    root = folder / "root"
    shutil.copytree(kernel / "modules", root / "modules")
    (root / "bin").mkdir()
    shutil.copy(BUSYBOX, root / "bin")
    for path in GUEST_FILES:
        shutil.copy(path, root)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    subprocess.run(["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-O", "../initramfs"],
                   input=names, text=True, cwd=root, check=True, pass_fds=[lock])
    shutil.rmtree(root)


def kernel_folder() -> Path:
    return cached(f"kernel-{architecture().debian}", KERNEL_RECIPE, build_kernel)


def prepare() -> tuple[Path, Path]:
    """The kernel and the initramfs, after installing the packages that are missing."""
    name = architecture().debian
    if subprocess.run([CHECKOUT / "config/packages", "install", "vm"],
                      stdin=subprocess.DEVNULL).returncode:
        raise RigError("the rig's packages are not installed")
    try:
        kernel = kernel_folder()
        inputs = [*KERNEL_RECIPE, kernel / "vmlinuz", Path(__file__), BUSYBOX, *GUEST_FILES]
        boot = cached(f"boot-{name}", inputs,
                      lambda folder, lock: build_boot_files(kernel, folder, lock))
    except (OSError, subprocess.CalledProcessError) as error:
        raise RigError(f"cannot fill the cache (WEIR_VM_CACHE moves it): {error}") from error
    return boot / "kernel", boot / "initramfs"
