# SPDX-License-Identifier: BSD-3-Clause
"""weir-check and weir.conf, with real devices. One boot answers every question."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

import image
from lab import BUILD
from machine import LINKS, RXE

pytestmark = pytest.mark.full

TIMEOUT = 300
SCRIPT = r'''
weir-check --json >ready.json

printf '[verbs]\ndevice = siw0\n' >siw.conf
SMALL=memory=1M,send_memory=1M,unpack_buffers=64,heap=32M,connect_timeout=60s
listen() {
    timeout 60 weir-testpmd --forward-mode rxonly --listen verbs://$RXE_ADDR:7471 -o $SMALL "$@"
}
listen --config siw.conf 2>confined
listen --config siw.conf --dev verbs,device=absent 2>overridden
listen --config siw.conf --dev verbs,device= --once >routed &
weir-testpmd --forward-mode txonly --count 10 --connect verbs://$RXE_ADDR:7471 -o $SMALL
wait $!

ip link set $RXE_NETDEV down
ip link set $SIW_NETDEV down
weir-check --json >down.json
weir-check | sed -n 's/^ *fix: \(ip link .*\)/\1/p' | sh -e
weir-check --json >fixed.json
'''


@pytest.fixture(scope="module")
def results():
    with tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as folder:
        subprocess.run([image.HERE / "run", "--cpus", "1", "sh", "-c", SCRIPT], cwd=folder,
                       env=dict(os.environ, PATH=f"{BUILD}/bin:{os.environ['PATH']}"),
                       stdin=subprocess.DEVNULL, timeout=TIMEOUT, check=True)
        return {path.name: path.read_text() for path in Path(folder).iterdir()}


def test_weir_check_describes_both_devices(results):
    found = json.loads(results["ready.json"])
    assert found["errors"] == 0
    rxe, siw = (device["ports"][0] for device in found["devices"])
    assert [(port["state"], port["transport"], port["netdev"]) for port in (rxe, siw)] == [
        ("ACTIVE", transport, link.interface) for transport, link in zip(("RoCE", "iWARP"), LINKS)]
    assert (RXE.address(1), 2) in [(gid["address"], gid["roce_version"]) for gid in rxe["gids"]]


def test_the_fixes_of_weir_check_bring_ports_up(results):
    assert json.loads(results["down.json"])["errors"] == 2
    assert json.loads(results["fixed.json"])["errors"] == 0


def test_a_device_in_the_file_confines_a_poller_unless_dev_says_otherwise(results):
    assert "on device rxe0" in results["confined"] and "was given siw0" in results["confined"]
    assert "absent" in results["overridden"]
    assert "rx_messages=10 " in results["routed"]
