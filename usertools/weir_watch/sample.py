# SPDX-License-Identifier: BSD-3-Clause
"""One reading of everything that a process tells through the /weir commands."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from .client import Absent, Client, Reply, Unreadable, bad_reply
from .text import decode

KEY = re.compile(r"[a-z][a-z0-9_]*")
# The commands that describe one object of each scope. The counters come from the last.
SCOPES = {"lcore": ("stats",), "dev": ("info", "xstats"), "chan": ("info", "stats")}


@dataclass
class Record:
    """The keys of a process, an lcore, a device or a channel, and when they were read."""
    time: float
    numbers: dict[str, int] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)

    def number(self, key: str) -> int:
        return self.numbers.get(key, 0)

    def text(self, key: str) -> str:
        return self.texts.get(key, "")


@dataclass(frozen=True)
class Key:
    kind: str
    help: str


@dataclass
class Sample:
    info: Record
    keys: dict[str, Key]
    scopes: dict[str, dict[int, Record]]


def is_number(value: object) -> bool:
    return type(value) is int and 0 <= value < 1 << 64


def record_of(command: str, reply: Reply) -> Record:
    """Values of other shapes, as a later release might add, are passed over."""
    if not isinstance(reply.value, dict):
        raise bad_reply(command)
    record = Record(reply.time)
    for key, value in reply.value.items():
        if is_number(value):
            record.numbers[key] = value
        elif isinstance(value, str):
            record.texts[key] = decode(value)
    return record


def read_records(client: Client, commands: list[str]) -> list[Record]:
    return list(map(record_of, commands, client.ask(commands)))


def read_info(client: Client) -> Record:
    [reply] = client.ask(["/weir/info"])
    if reply.value is None:
        raise Absent("its DPDK program does not use Weir")
    info = record_of("/weir/info", reply)
    if info.number("cycles_per_s") == 0:
        raise bad_reply("/weir/info")
    return info


def read_keys(client: Client) -> dict[str, Key]:
    [kinds] = read_records(client, ["/weir/key/list"])
    names = [name for name in kinds.texts if KEY.fullmatch(name)]
    records = read_records(client, [f"/weir/key/info,{name}" for name in names])
    return {name: Key(kinds.text(name), record.text("help"))
            for name, record in zip(names, records)}


def read_list(client: Client, scope: str) -> list[int]:
    numbers: list[int] = []
    start = 0
    while True:
        command = f"/weir/{scope}/list,{start}"
        page = client.ask([command])[0].value
        if isinstance(page, dict) and isinstance(page.get("error"), str):
            raise Unreadable(f"refused {command}: {decode(page['error'])}")
        if not (isinstance(page, dict) and isinstance(page.get("list"), list) and
                all(map(is_number, page["list"]))):
            raise bad_reply(command)
        numbers += page["list"]
        if "next" not in page:
            return numbers
        if not (page["list"] and is_number(page["next"]) and page["next"] > start):
            raise bad_reply(command)
        start = page["next"]


def read_scope(client: Client, scope: str) -> dict[int, Record]:
    """What went away after it was listed is left out."""
    numbers = read_list(client, scope)
    commands = [f"/weir/{scope}/{verb},{number}" for number in numbers for verb in SCOPES[scope]]
    records = map(record_of, commands, client.ask_promptly(commands))
    found = {}
    for number in numbers:
        whole = Record(0)
        for _ in SCOPES[scope]:
            part = next(records)
            whole = Record(part.time, whole.numbers | part.numbers, whole.texts | part.texts)
        if "error" not in whole.texts:
            found[number] = whole
    return found


def add_cpu_waits(sample: Sample, pid: int) -> None:
    """A poller cannot tell that it was preempted. The kernel can, if it keeps the figure."""
    sample.keys["cpu_wait_ns"] = Key("counter", "Time that the polling thread waited for a CPU.")
    for lcore in sample.scopes["lcore"].values():
        with suppress(OSError):
            figures = Path(f"/proc/{pid}/task/{lcore.number('tid')}/schedstat").read_text()
            lcore.numbers["cpu_wait_ns"] = int(figures.split()[1])


def read_sample(client: Client, scopes: tuple[str, ...]) -> Sample:
    """The lcores, and these other scopes."""
    sample = Sample(read_info(client), read_keys(client), {})
    sample.scopes["lcore"] = read_scope(client, "lcore")
    # In another PID namespace, its threads have other numbers than ours.
    if client.pid is not None and client.pid == sample.info.number("pid"):
        add_cpu_waits(sample, client.pid)
    sample.scopes |= {scope: read_scope(client, scope) for scope in scopes}
    return sample
