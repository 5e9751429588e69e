# SPDX-License-Identifier: BSD-3-Clause
"""A weir-proxyd, and what its telemetry and the kernel say that it holds."""

import json
import os
import re
import signal
import socket
import threading
from pathlib import Path

from lab import NAME, TIMEOUT, status_field

URI = f"proxy://{NAME}"
FOREVER = ("--seconds", 3600)
HOLDINGS = ("devices", "qps", "listeners", "exports", "mappings", "memory_bytes", "staging_bytes")
# Sleeping leaves the CPUs to the others, and small pools are quick to fill.
LIGHT = ("-o", "idle=sleep,memory=4M,send_memory=4M,bounce_memory=256K,unpack_buffers=1024")


class Daemon:
    def __init__(self, lab, *args, dev="shm", eal=(), **options):
        self.process = lab.app("proxyd", *eal, "--", "--dev", dev, "-o", "idle=sleep", *args,
                               **options).says("serving")
        self.pid = self.process.pid
        self.lock = threading.Lock()
        self.socket = lab.on_close.enter_context(
            socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        self.socket.settimeout(TIMEOUT)
        runtime = self.process.out_path.with_suffix("")
        self.socket.connect(str(runtime / "dpdk/rte/dpdk_telemetry.v2"))
        self.longest_reply = json.loads(self.socket.recv(1024))["max_output_len"]

    def ask(self, request):
        with self.lock:
            self.socket.send(f"/weir/proxy/{request}".encode())
            reply, = json.loads(self.socket.recv(self.longest_reply)).values()
        return reply

    def client(self, process):
        """Its reply to /weir/proxy/client, or nothing if it is not a client."""
        replies = (self.ask(f"client,{number}") for number in self.ask("list")["list"])
        return next((reply for reply in replies if reply.get("pid") == process.pid), {})

    def holdings(self):
        info = self.ask("info")
        return {key: info[key] for key in ("clients", *HOLDINGS)}

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def shared_bytes(self):
        """Of all that it maps with other processes."""
        found = re.findall(r"(?m)^(\w+)-(\w+) ...s ", Path(f"/proc/{self.pid}/maps").read_text())
        return sum(int(end, 16) - int(start, 16) for start, end in found)

    def kib(self, key):
        return int(status_field(self.pid, key).split()[0])

    def stop(self):
        self.process.send(signal.SIGTERM).exits(0)
