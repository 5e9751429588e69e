# SPDX-License-Identifier: BSD-3-Clause
"""The replicate example: a sender, a node and two replicas."""

import os
import random
import re
import resource
import signal
from pathlib import Path

import pytest

from lab import BUILD, status_field, until

REPLICATE = BUILD / "examples" / "replicate"
MIB = 1 << 20
COPIES = ("a", "b", "node")


def make_image(lab, size):
    data = random.Random(size).randbytes(size)
    (lab.folder / "image").write_bytes(data)
    return data


def store(lab, name, *replicas):
    process = lab.start(REPLICATE, "store", name, *(f"shm://{each}" for each in (name, *replicas)))
    until(lambda: (lab.folder / name).exists() or not process.running, "it to start")
    assert (lab.folder / name).exists(), process.err
    return process


def send(lab):
    return lab.start(REPLICATE, "send", "image", "shm://node")


def size_of(lab, name):
    return (lab.folder / name).stat().st_size


def sleeps(process):
    return int(status_field(process.pid, "voluntary_ctxt_switches"))


def check_copies(lab, processes, data):
    for process in processes:
        process.exits(0)
    assert [name for name in COPIES if (lab.folder / name).read_bytes() != data] == []
    assert lab.sockets() == []


def writes_directly(process, path):
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        if link.resolve() == path.resolve():
            info = Path(f"/proc/{process.pid}/fdinfo/{link.name}").read_text()
            return bool(int(re.search(r"flags:\s*(\d+)", info)[1], 8) & os.O_DIRECT)
    raise AssertionError(f"{path} is not open")


def has_direct_io(path):
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_DIRECT))
    except OSError:
        return False
    return True


@pytest.mark.parametrize("size", [0, MIB + 100], ids=["empty", "odd"])
def test_three_files_equal_the_image(lab, size):
    data = make_image(lab, size)
    stores = [store(lab, "a"), store(lab, "b"), store(lab, "node", "a", "b")]
    check_copies(lab, [send(lab), *stores], data)


def test_a_stopped_replica_holds_the_sender_back_and_loses_nothing(lab):
    data = make_image(lab, 8 * MIB + 4097)
    quick, slow, node = store(lab, "a"), store(lab, "b"), store(lab, "node", "a", "b")
    # A replica stops listening once the node has connected.
    until(lambda: lab.sockets() == ["node.sock"], "the node to connect")
    slow.freeze()
    sender = send(lab)
    until(lambda: size_of(lab, "a") > 0, "the first block")
    # More than it would need to store the whole image.
    enough = sleeps(node) + 300
    until(lambda: sleeps(node) > enough, "the node to idle")
    assert size_of(lab, "node") < MIB and sender.running
    assert writes_directly(node, lab.folder / "node") == has_direct_io(lab.folder / "image")
    slow.send(signal.SIGCONT)
    check_copies(lab, [sender, node, quick, slow], data)


def test_a_replica_that_cannot_store_the_last_block_fails_the_sender(lab):
    # The limit also applies to the files of the replica's links.
    limit = 4 * MIB + 1
    make_image(lab, limit + 1)
    store(lab, "a")
    full, node = store(lab, "b"), store(lab, "node", "a", "b")
    resource.prlimit(full.pid, resource.RLIMIT_FSIZE, (limit, limit))
    send(lab).exits(1)
    full.exits(1).says("b: a block was cut short")
    node.exits(1)


def test_an_existing_file_is_left_alone(lab):
    data = make_image(lab, 100)
    store(lab, "image").exits(1).says("image: File exists")
    assert (lab.folder / "image").read_bytes() == data


def test_bad_usage_is_explained(lab):
    lab.start(REPLICATE, "send", "image").exits(2).says("send FILE ADDRESS")
