# SPDX-License-Identifier: BSD-3-Clause
"""A telemetry socket with made-up figures, for states that real programs do not stay in."""

import json
import os
import socket
import threading
import time
from contextlib import suppress

PAGE = 7
CYCLES_PER_S = 2 * 10**9


class Growing:
    """A counter that grows this much each second."""

    def __init__(self, per_s):
        self.per_s = per_s


def stall(share):
    return Growing(share * 10**9)


def lcore(busy=0.5, **keys):
    return {"busy_cycles": Growing(busy * CYCLES_PER_S),
            "idle_cycles": Growing((1 - busy) * CYCLES_PER_S), **keys}


def channel(rate=1000, **keys):
    return {"id": "0" * 16, "name": "mock", "state": "open", "rx_lcore": 0, "tx_lcore": 0,
            "rx_window": 64, "tx_frames": Growing(rate), "tx_messages": Growing(rate),
            "tx_bytes": Growing(64 * rate), **keys}


class MockProcess:
    """`replies` overrides the answer to a request: bytes go as they are, and None hangs up.

    `delays` holds back the next answer to a request, by so many seconds.
    """

    def __init__(self, runtime, prefix="rte", instance=0, lcores=None, channels=None):
        self.scopes = {"lcore": lcores or {0: lcore()}, "dev": {}, "chan": channels or {}}
        self.replies = {}
        self.delays = {}
        self.started = time.monotonic() - 1
        suffix = f":{instance}" if instance else ""
        self.path = runtime / "dpdk" / prefix / f"dpdk_telemetry.v2{suffix}"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.bind(str(self.path))
        self.listener.listen()
        self.sockets = [self.listener]
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self):
        """Leaves the socket's file behind, as a process that is killed does."""
        for each in self.sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def accept(self):
        with suppress(OSError):
            while True:
                self.sockets.append(self.listener.accept()[0])
                threading.Thread(target=self.serve, args=self.sockets[-1:], daemon=True).start()

    def serve(self, client):
        with client, suppress(OSError):
            client.send(json.dumps({"pid": os.getpid(), "max_output_len": 16384}).encode())
            while request := client.recv(1024).decode():
                command, _, argument = request.partition(",")
                reply = (self.replies[request] if request in self.replies else
                         self.answer(*command.split("/")[2:], argument))
                if reply is None:
                    return
                if request in self.delays:
                    time.sleep(self.delays.pop(request))
                client.send(reply if isinstance(reply, bytes) else
                            json.dumps({command: reply}).encode())

    def kinds(self):
        return {key: {str: "text", int: "gauge", Growing: "counter"}[type(value)]
                for scope in self.scopes.values() for keys in scope.values()
                for key, value in keys.items()}

    def answer(self, *words):
        match words:
            case "info", _:
                return {"version": "0", "pid": os.getpid(), "program": "mock",
                        "cycles_per_s": CYCLES_PER_S}
            case "key", "list", _:
                return self.kinds()
            case "key", "info", key:
                return {"kind": self.kinds()[key], "help": f"The help of {key}."}
            case scope, "list", start:
                numbers = sorted(number for number in self.scopes[scope] if number >= int(start))
                following = {"next": numbers[PAGE]} if len(numbers) > PAGE else {}
                return {"list": numbers[:PAGE], "total": len(self.scopes[scope]), **following}
            case scope, verb, number:
                elapsed = time.monotonic() - self.started
                return {key: int(value.per_s * elapsed) if isinstance(value, Growing) else value
                        for key, value in self.scopes[scope][int(number)].items()
                        if isinstance(value, Growing) == (verb != "info") or scope == "lcore"}
