# SPDX-License-Identifier: BSD-3-Clause
"""The peers on verbs: ib_send_bw, ib_send_lat and their one-sided kin, from perftest."""

import functools
import json
import math
from dataclasses import dataclass
from pathlib import Path

from host import free_hugepages
from peers import DevicePeer
from process import BenchError, Process, pinned, run
from units import MIB

PORT = 18515
# perftest times its own clock first, and gives no figures if that was disturbed. Its client
# can also ask for its second connection before the server listens for that, and then gives up.
ATTEMPTS = 3
# The column of each of weir-perf's tests, and what turns it into weir-perf's unit.
COLUMNS = {"lat": (4, 1e3), "bw": (3, MIB), "rate": (4, 1e6)}


def read_figure(output: str, test: str, size: int) -> float:
    """Read median nanoseconds one way, or bytes or messages a second, from under the headings."""
    column, scale = COLUMNS[test]
    words = output.partition("#bytes")[2].partition("\n")[2].split()
    if len(words) <= column or words[0] != str(size):
        raise ValueError("it has no summary")
    return scale * float(words[column])


@functools.cache
def find_port(address: str) -> tuple[str, int]:
    """Name the RDMA device and port that have this address."""
    interfaces = json.loads(run(["ip", "-json", "address", "show", "to", address]))
    for name in (entry["ifname"] for entry in interfaces if "ifname" in entry):
        # A VLAN's device is that of the interface below it.
        interface = Path("/sys/class/net", name)
        for candidate in (interface, *(lower.resolve() for lower in interface.glob("lower_*"))):
            for link in json.loads(run(["rdma", "--json", "link"])):
                if link.get("netdev") == candidate.name:
                    return link["ifname"], link["port"]
            for device in candidate.glob("device/infiniband/*"):  # IP over InfiniBand
                return device.name, int((candidate / "dev_port").read_text()) + 1
    raise BenchError(f"no RDMA device of this host has the address {address}; see 'rdma link'")


def _listening() -> bool:
    return any("LISTEN" in line and f":{PORT}" in line
               for line in run(["rdma", "resource", "show", "cm_id"]).splitlines())


@dataclass(frozen=True)
class Perftest(DevicePeer):
    """It has one RC queue pair, made by rdma_cm."""

    verb: str = "send"

    def measure(self) -> float:
        for attempt in range(1, ATTEMPTS + 1):
            try:
                if 0 < (figure := self._attempt()) < math.inf:
                    return figure
            except BenchError as error:
                if "RDMA_CM_EVENT_REJECTED" not in str(error) or attempt == ATTEMPTS:
                    raise
        raise BenchError(f"{self.name}: could not time its clock; stop other work, and rerun")

    def _attempt(self) -> float:
        device, port = find_port(self.address)
        command = [*self._work(), "-F", "-R", "-d", device, "-i", str(port), "-p", str(PORT)]
        if free_hugepages() > 0:
            command.append("--use_hugepages")
        with Process(pinned(self.host.server_cpu, *command)) as server:
            server.wait_until(_listening, "it listened")
            with Process(pinned(self.host.client_cpu, *command, self.address)) as client:
                return client.result(lambda output: read_figure(output, self.test, self.size))

    def _work(self) -> list[str]:
        program = [f"ib_{self.verb}_lat"] if self.test == "lat" else [
            f"ib_{self.verb}_bw", "--noPeak"]
        return [*program, "-s", str(self.size), "-n", str(self.count), *self.options]
