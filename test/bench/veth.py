# SPDX-License-Identifier: BSD-3-Clause
"""A second network namespace for servers, joined to the run's own by a veth pair."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from process import Process, run

CLIENT_ADDRESS = "10.0.0.1"
SERVER_ADDRESS = "10.0.0.2"


def tcp_listening(port: int, pid: int | str = "self") -> bool:
    """Look for an IPv4 listener in the network namespace of a process."""
    return f":{port:04X} 00000000:0000 0A" in Path(f"/proc/{pid}/net/tcp").read_text()


def _bring_up(enter: list[str], link: str, address: str) -> None:
    run([*enter, "ip", "address", "add", f"{address}/24", "dev", link])
    run([*enter, "ip", "link", "set", link, "up"])


class Veth:
    def __init__(self) -> None:
        self._holder = 0

    @contextlib.contextmanager
    def joined(self) -> Iterator[None]:
        """The namespace and the pair last as long as a process that only waits for its input."""
        with Process(["unshare", "-n", "sh", "-c", "echo $$; exec cat"]) as holder:
            holder.wait_until(lambda: holder.output().endswith("\n"), "it had a namespace")
            self._holder = int(holder.output())
            run(["ip", "link", "add", "client", "type", "veth",
                 "peer", "name", "server", "netns", str(self._holder)])
            _bring_up([], "client", CLIENT_ADDRESS)
            _bring_up(self.server_side(), "server", SERVER_ADDRESS)
            yield

    def server_side(self) -> list[str]:
        """What to put before a command to run it in the servers' namespace."""
        return ["nsenter", f"--net=/proc/{self._holder}/ns/net"]

    def await_listener(self, server: Process, port: int) -> None:
        server.wait_until(lambda: tcp_listening(port, self._holder), "it listened")
