# SPDX-License-Identifier: BSD-3-Clause
"""The peer for streams on verbs: rstream, from rdma-core.

It times I rounds, each of C messages from the client and then C from the server, with no warm-up.
Its "usec/xfer" is that time over 2 x I x C, and its "Gb/sec" counts both directions. As they take
turns, C = 1 gives the mean one-way latency, and I = 1 the bandwidth of one direction.
"""

import re

from peers import DevicePeer
from process import Process, pinned

PORT = 7472
SUMMARY = re.compile(r"^custom .*s +([\d.]+) +([\d.]+)\n", re.M)
COMPLAINT = re.compile(r"^r(send|recv|poll)\b.*", re.M)


def read_figure(output: str, errors: str, test: str, size: int) -> float:
    """Read mean nanoseconds one way, or bytes a second.

    After a broken connection rstream may still print a summary and exit with 0.
    """
    if complaint := COMPLAINT.search(errors):
        raise ValueError(complaint[0])
    summary = SUMMARY.search(output)
    if summary is None:
        raise ValueError("it has no summary")
    gigabits, microseconds = map(float, summary.groups())
    # Both have two decimals, so the larger is the more exact.
    nanoseconds = 8 * size / gigabits if gigabits > microseconds else 1000 * microseconds
    return nanoseconds if test == "lat" else 1e9 * size / nanoseconds


class Rstream(DevicePeer):
    """Each end sends "count" messages."""

    def measure(self) -> float:
        command = ["stdbuf", "-oL", *self._work(), "-f", "ip", "-p", str(PORT)]
        with Process(pinned(self.host.server_cpu, *command, "-b", self.address)) as server:
            # It prints its headings once it listens.
            server.wait_until(lambda: "usec/xfer" in server.output(), "it listened")
            with Process(pinned(self.host.client_cpu, *command, "-s", self.address)) as client:
                figure = self._figure(client)
                self._figure(server)
                return figure

    def _figure(self, end: Process) -> float:
        """Its exit is not awaited: with -T b it can hang in closing."""
        end.wait_until(lambda: SUMMARY.search(end.output()) is not None, "it gave a result")
        try:
            return read_figure(end.output(), end.errors(), self.test, self.size)
        except ValueError as error:
            raise end.failure(f"bad result: {error}") from error

    def _work(self) -> list[str]:
        rounds, run = (self.count, 1) if self.test == "lat" else (1, self.count)
        return ["rstream", "-S", str(self.size), "-I", str(rounds), "-C", str(run), *self.options]
