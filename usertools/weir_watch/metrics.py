# SPDX-License-Identifier: BSD-3-Clause
"""Turns readings into Prometheus metrics, going by what each process says of its keys."""

import re
import sys
import threading
from collections.abc import Iterable

from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from .sample import KEY, Key, Record, Sample
from .text import plain
from .watcher import Reading, Watcher

Labels = dict[str, str]

NOUNS = {"lcore": "lcore", "dev": "device", "chan": "channel"}
# Numbers that say where an object is, and measure nothing. They join its texts as labels.
PLACES = ("dev", "lcore", "rx_lcore", "tx_lcore", "tid")
STALL = re.compile(r"(?P<direction>rx|tx)_stall_(?P<cause>\w+)_ns")
STALL_HELP = "Time stalled, by direction and cause."
PER_SECOND = {"ns": 10**9, "us": 10**6, "ms": 10**3}
# The endings of keys that count bytes and do not say so.
BYTES = ("_memory", "_frame_size", "_max_message", "max_inline")


def in_base_unit(key: str, value: int, cycles_per_s: int) -> tuple[str, float]:
    stem, _, unit = key.rpartition("_")
    if per_second := {**PER_SECOND, "cycles": cycles_per_s}.get(unit):
        return f"{stem}_seconds", value / per_second
    return f"{key}_bytes" if key.endswith(BYTES) else key, value


def unreserved(name: str) -> str:
    """Prometheus keeps some endings for the parts of its own types."""
    return re.sub(r"_(sum|bucket|total|created|info)$", r"\g<0>_value",
                  re.sub(r"_count$", "s", name))


class Families:
    """The metrics of one scrape."""

    def __init__(self) -> None:
        self.by_name: dict[str, Metric] = {}

    def add(self, name: str, kind: str, help: str, labels: Labels, value: float) -> None:
        if name not in self.by_name:
            self.by_name[name] = Metric(name, plain(help), kind)
        family = self.by_name[name]
        suffix = {"counter": "_total", "info": "_info"}.get(family.type, "")
        family.add_sample(name + suffix, labels, value)

    def add_info(self, name: str, help: str, labels: Labels, texts: Labels) -> None:
        texts = {key: plain(text) for key, text in texts.items() if KEY.fullmatch(key)}
        self.add(name, "info", help, texts | labels, 1)

    def add_reading(self, reading: Reading) -> None:
        labels = {"process": plain(str(reading.address))}
        self.add("weir_up", "gauge", "1 if the process was read, and 0 if it could not be.",
                 labels, reading.sample is not None)
        if reading.sample is None:
            return
        self.add_info("weir_process", "The process behind a telemetry socket.", labels,
                      reading.sample.info.texts | {"pid": str(reading.pid)})
        for scope, records in reading.sample.scopes.items():
            for number, record in records.items():
                self.add_record(scope, labels | {scope: str(number)}, record, reading.sample)

    def add_record(self, scope: str, labels: Labels, record: Record, sample: Sample) -> None:
        places = {key: str(record.number(key)) for key in PLACES if key in record.numbers}
        if record.texts or places:
            self.add_info(f"weir_{scope}", f"What the {NOUNS[scope]} is, and where it runs.",
                          labels, record.texts | places)
        for name, value in record.numbers.items():
            if KEY.fullmatch(name) and name not in ("number", *PLACES):
                self.add_number(scope, labels, name, value, sample)

    def add_number(self, scope: str, labels: Labels, name: str, number: int,
                   sample: Sample) -> None:
        key = sample.keys.get(name, Key("", f"Telemetry's {name}."))
        kind = key.kind if key.kind in ("counter", "gauge") else "unknown"
        metric, value = in_base_unit(name, number, sample.info.number("cycles_per_s"))
        if stall := STALL.fullmatch(name):
            self.add(f"weir_{scope}_stall_seconds", kind, STALL_HELP,
                     labels | stall.groupdict(), value)
        else:
            self.add(unreserved(f"weir_{scope}_{metric}"), kind, key.help, labels, value)


class WeirCollector(Collector):
    """Reads the processes at each scrape, for one scraper at a time."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._lock = threading.Lock()
        self._errors: set[str] = set()

    def collect(self) -> Iterable[Metric]:
        with self._lock:
            readings = self._watcher.read()
            self._log_new_errors(readings)
        families = Families()
        families.add("weir_processes", "gauge", "Weir processes that were read.", {},
                     sum(reading.sample is not None for reading in readings))
        for reading in readings:
            families.add_reading(reading)
        return families.by_name.values()

    def _log_new_errors(self, readings: list[Reading]) -> None:
        errors = {f"process {reading.address} {reading.error}"
                  for reading in readings if reading.error}
        if not readings:
            errors.add(self._watcher.why_none())
        for error in sorted(errors - self._errors):
            print(f"weir-exporter: {plain(error)}", file=sys.stderr)
        self._errors = errors
