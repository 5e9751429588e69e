# SPDX-License-Identifier: BSD-3-Clause
"""What a check is given, and what it gives."""

import os
from dataclasses import dataclass
from typing import Literal

from weir_host.host import Host
from weir_host.rdma import Device
from weir_host.words import quote

SUDO = "" if os.geteuid() == 0 else "sudo "

Status = Literal["ok", "warning", "error"]


@dataclass(frozen=True)
class Site:
    host: Host
    devices: list[Device]
    memory: int  # What Weir will take in hugepages, and lock for a device.
    hugepages_tool: str


@dataclass(frozen=True)
class Finding:
    status: Status
    message: str
    fix: str | None = None


def write_command(text: str, path: str) -> str:
    return f"echo {quote(text)} | {SUDO}tee {quote(path)}"
