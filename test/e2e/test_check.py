# SPDX-License-Identifier: BSD-3-Clause
"""weir-check, on made-up hosts and on this one."""

import json
import os
import re
import shutil
import subprocess
from ipaddress import IPv6Address
from pathlib import Path

import pytest

from lab import NOBODY, TIMEOUT

TOOLS = Path(__file__).resolve().parents[2] / "usertools"
POOL = "sys/kernel/mm/hugepages/hugepages-2048kB"
NODE = "sys/devices/system/node/node"
NODE_POOL = f"{NODE}1/hugepages/hugepages-2048kB"
CPUS = "sys/devices/system/cpu"
DEVICE = "sys/class/infiniband/mlx5_0"
PORT = f"{DEVICE}/ports/1"
SUDO = "" if os.geteuid() == 0 else "sudo "


def limits(soft, hard):
    return {"proc/self/limits": f"Max open files  1024  4096  files\n"
                                f"Max locked memory  {soft}  {hard}  bytes"}


def gid(index, address, kind="RoCE v2", netdev="eth2"):
    return {f"{PORT}/gids/{index}": IPv6Address(address).exploded,
            f"{PORT}/gid_attrs/types/{index}": kind, f"{PORT}/gid_attrs/ndevs/{index}": netdev}


# Two nodes, with an adapter on the second, and nothing to fix.
READY = {
    "proc/meminfo": "MemTotal: 65536000 kB\nHugepagesize:    2048 kB",
    "proc/self/status": "Name:\tx\nCapEff:\t0000000000000000",
    "proc/self/cgroup": "0::/system.slice/weir.service",
    **limits("unlimited", "unlimited"),
    f"{POOL}/nr_hugepages": 1024, f"{POOL}/free_hugepages": 1024,
    f"{NODE}0/cpulist": "0-3,8-11", f"{NODE}1/cpulist": "4-7",
    f"{NODE_POOL}/nr_hugepages": 512, f"{NODE_POOL}/free_hugepages": 512,
    f"{CPUS}/online": "0-11", f"{CPUS}/isolated": "5-6", f"{CPUS}/nohz_full": "5-6",
    f"{DEVICE}/node_type": "1: CA", f"{DEVICE}/device/numa_node": 1,
    f"{DEVICE}/device/net/eth2/dev_port": 0,
    f"{PORT}/state": "4: ACTIVE", f"{PORT}/link_layer": "Ethernet", f"{PORT}/rate": "100 Gb/sec",
    **gid(0, "fe80::1", "IB/RoCE v1"), **gid(3, "::ffff:192.0.2.1"), **gid(10, "::", None, None),
    "sys/class/net/eth2/flags": "0x1003", "sys/class/net/eth2/type": 1,
    "sys/class/net/eth2/address": "02:00:00:00:00:07",
    "sys/class/infiniband_verbs/uverbs0/ibdev": "mlx5_0",
    "dev/infiniband/uverbs0": "", "dev/infiniband/rdma_cm": "", "etc/libibverbs.d/mlx5.driver": "",
}


def without(*prefixes):
    return {name: None for name in READY if name.startswith(prefixes)}


SOFT_IWARP = {**without(f"{DEVICE}/device", f"{PORT}/gid"), f"{DEVICE}/node_type": "4: RNIC",
              **gid(0, "200:0:7::", "IB/RoCE v1", None)}
INFINIBAND = {**without(f"{PORT}/gid"), f"{PORT}/link_layer": "InfiniBand",
              **gid(0, "fe80::2:c903:0:1", "IB/RoCE v1", None), **gid(1, "fe80::", None, None)}
PRIVILEGED = {**limits(65536, 65536), "proc/self/status": "CapEff:\t0000000000004000"}


def make_host(lab, changes):
    root = lab.folder / "host"
    shutil.rmtree(root, ignore_errors=True)
    for name, content in {**READY, **changes}.items():
        if content is not None:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(os.fsencode(f"{content}\n"))
    return root


def check(lab, changes, *args):
    return lab.app("check", "--root", make_host(lab, changes), *args)


def report(lab, changes, *args, status=0):
    return json.loads(check(lab, changes, "--json", *args).exits(status).out)


def faults(found):
    return [each for each in found["findings"] if each["status"] != "ok"]


def test_a_ready_host(lab):
    found = report(lab, {}, "--strict")
    assert (found["errors"], found["warnings"], faults(found)) == (0, 0, [])
    assert {each["check"] for each in found["findings"]} == {
        "hugepages", "memlock", "rdma", "cores", "numa"}
    device, = found["devices"]
    port, = device["ports"]
    assert (device["name"], device["node"], port["state"], port["transport"], port["netdev"]) == (
        "mlx5_0", 1, "ACTIVE", "RoCE", "eth2")
    assert [(each["index"], each["address"], each["roce_version"]) for each in port["gids"]] == [
        (0, "fe80::1", 1), (3, "192.0.2.1", 2)]
    text = check(lab, {}).exits(0).out
    assert "mlx5_0:1 GID 3 is 192.0.2.1, RoCE v2, on eth2\n" in text
    assert "node 1 has CPUs 4-7, 1G free of 1G in hugepages, mlx5_0\n" in text


@pytest.mark.parametrize("changes", [
    PRIVILEGED, SOFT_IWARP, INFINIBAND,
    limits(320 << 20, 320 << 20),
    {f"{POOL}/free_hugepages": 0, f"{POOL}/nr_overcommit_hugepages": 160},
    {"sys/fs/cgroup/system.slice/hugetlb.2MB.max": "max"},
    {f"{CPUS}/nohz_full": None},
    {f"{CPUS}/online": "0", f"{CPUS}/isolated": ""},
    {**without(NODE), f"{DEVICE}/device/numa_node": -1},
])
def test_other_hosts_with_nothing_to_fix(lab, changes):
    assert faults(report(lab, changes, "--strict")) == []


@pytest.mark.parametrize("changes, area, status, fix", [
    ({f"{POOL}/free_hugepages": 159}, "hugepages", "warning", "weir-hugepages reserve 2370M"),
    ({f"{POOL}/resv_hugepages": 1024}, "hugepages", "warning", "weir-hugepages reserve 2688M"),
    ({"proc/meminfo": "MemTotal: 1 kB"}, "hugepages", "warning", "install linux-image-generic"),
    ({"sys/fs/cgroup/system.slice/hugetlb.2MB.max": 0}, "hugepages", "warning",
     "tee /sys/fs/cgroup/system.slice/hugetlb.2MB.max"),
    (limits(8 << 20, 8 << 20), "memlock", "error", "prlimit --pid $$ --memlock=unlimited"),
    (limits(8 << 20, "unlimited"), "memlock", "error", 'ulimit -S -l "$(ulimit -H -l)"'),
    ({**PRIVILEGED, **SOFT_IWARP}, "memlock", "error", "--memlock=unlimited"),
    ({**PRIVILEGED, "proc/self/uid_map": "0 1000 1"}, "memlock", "error", "--memlock=unlimited"),
    (without(DEVICE), "rdma", "warning", "rdma link add rxe0 type rxe netdev eth2"),
    (without("etc"), "rdma", "error", "install ibverbs-providers"),
    (without("dev/infiniband/rdma_cm"), "rdma", "error", "modprobe rdma_ucm"),
    (without("dev/infiniband/uverbs"), "rdma", "error", "modprobe ib_uverbs"),
    (without("sys/class/infiniband_verbs"), "rdma", "error", "modprobe ib_uverbs"),
    ({f"{PORT}/state": "1: DOWN"}, "rdma", "error", "rdma link show mlx5_0/1"),
    ({f"{DEVICE}/ports/2/state": "1: DOWN"}, "rdma", "warning", "rdma link show mlx5_0/2"),
    ({**without(f"{PORT}/gid"), f"{PORT}/state": "1: DOWN", "sys/class/net/eth2/flags": "0x1002"},
     "rdma", "error", "ip link set dev eth2 up"),
    ({**SOFT_IWARP, "sys/class/net/eth2/flags": "0x1002"}, "rdma", "error", "dev eth2 up"),
    (gid(3, "::"), "rdma", "error", "ip address add ADDRESS/PREFIX dev eth2"),
    ({"sys/kernel/config/rdma_cm/mlx5_0/ports/1/default_roce_mode": "IB/RoCE v1"}, "rdma",
     "warning", f"echo 'RoCE v2' | {SUDO}tee /sys/kernel/config/rdma_cm/mlx5_0/ports/1/"),
    ({**INFINIBAND, f"{PORT}/state": "2: INIT"}, "rdma", "error", "opensm"),
    ({**INFINIBAND, **without(f"{DEVICE}/device/net")}, "rdma", "error", "modprobe ib_ipoib"),
    ({f"{CPUS}/isolated": ""}, "cores", "warning", "isolcpus=6-7 nohz_full=6-7 "),
    ({f"{CPUS}/nohz_full": "(null)"}, "cores", "warning", "isolcpus=5-6 nohz_full=5-6 "),
    ({f"{CPUS}/isolated": "3", f"{CPUS}/nohz_full": "3"}, "numa", "warning", "isolcpus=3,6-7 "),
    ({f"{NODE_POOL}/nr_hugepages": 10, f"{NODE_POOL}/free_hugepages": 4}, "numa", "warning",
     f"echo 326 | {SUDO}tee /{NODE_POOL}/nr_hugepages"),
])
def test_each_fault_is_found_alone_and_has_its_fix(lab, changes, area, status, fix):
    fault, = faults(report(lab, changes, status=int(status == "error")))
    assert (fault["check"], fault["status"]) == (area, status)
    assert fix in fault["fix"]


def test_memory_sets_what_is_enough(lab):
    found = report(lab, limits(1 << 30, 1 << 30), "--memory", "2.5g", status=1)
    assert [each["check"] for each in faults(found)] == ["hugepages", "memlock", "numa"]


def test_a_host_with_nothing_has_only_warnings(lab):
    bare = without("sys", "dev", "etc", "proc/self")
    text = check(lab, bare).exits(0).out
    assert re.findall(r"(?m)^warning +(\w+) .*\n +fix: \S", text) == [
        "hugepages", "memlock", "rdma"]
    assert text.endswith("Errors: 0. Warnings: 3.\n")
    check(lab, bare, "--strict").exits(1)


def test_odd_names_stay_text_even_in_a_fix(lab):
    odd = os.fsdecode(b"a\x1b[2J\xff'\\x41\r\n$(id);\xc2\x9b")
    changes = {name.replace("mlx5_0", odd): content for name, content in READY.items()}
    changes.update(without(DEVICE))
    changes["sys/class/infiniband_verbs/uverbs0/ibdev"] = odd
    changes[f"{PORT}/state".replace("mlx5_0", odd)] = "1: DOWN\x07"
    assert re.fullmatch(r"[ -~\n]*", check(lab, changes).exits(1).out)
    found = report(lab, changes, status=1)
    assert found["devices"][0]["name"] == r"a\x1b[2J\xff'\x41\x0d\x0a$(id);\xc2\x9b"
    fault, = faults(found)
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {fault['fix']}"],
                                    timeout=TIMEOUT)
    assert words.split(b"\0") == [b"rdma", b"link", b"show", os.fsencode(f"{odd}/1"), b""]


@pytest.mark.parametrize("args, words", [
    (["--memory", "12Q"], "'12Q': it takes a size"),
    (["--root", "absent"], "absent/proc/meminfo"),
    (["--frobnicate"], "--frobnicate"),
])
def test_bad_usage(lab, args, words):
    assert words in lab.app("check", *args).exits(2).err


def check_this_host(process):
    process.popen.wait(TIMEOUT)
    found = json.loads(process.out)
    assert process.exits(int(found["errors"] > 0)).err == ""
    assert [device["name"] for device in found["devices"]] == sorted(
        path.name for path in Path("/sys/class/infiniband").glob("*"))
    assert all(each["fix"] for each in faults(found))
    return next(each for each in found["findings"] if each["check"] == "memlock")


def test_this_host(lab):
    memlock = check_this_host(lab.app("check", "--json", wrapper=["prlimit", "--memlock=32768"]))
    assert "the limit is 32K" in memlock["message"]


@pytest.mark.root
def test_as_an_ordinary_user(lab):
    lab.folder.chmod(0o755)
    tools = shutil.copytree(TOOLS, lab.folder / "tools")
    memlock = check_this_host(lab.start("prlimit", "--memlock=32768", tools / "weir-check",
                                        "--json", **NOBODY))
    assert memlock["fix"].startswith("sudo prlimit ")
    root = make_host(lab, {})
    (root / "dev/infiniband/uverbs0").chmod(0o666)
    process = lab.start(tools / "weir-check", "--root", root, "--json", **NOBODY)
    fault, = faults(json.loads(process.exits(1).out))
    assert fault["fix"] == "sudo chmod a+rw /dev/infiniband/rdma_cm"
