# SPDX-License-Identifier: BSD-3-Clause
"""weir-top's report as JSON."""

import json

from .causes import Finding, channel_findings, lcore_findings
from .rates import RATES, STALLS, Change, Channel, Lcore, Process

TEXTS = ("id", "kind", "name", "peer", "greeting", "driver", "state")
GAUGES = ("rx_lcore", "tx_lcore", "rx_window", "rx_credit", "rx_held", "tx_credit",
          "tx_control_in_flight", "tx_sendq_used", "tx_sendq_size", "tx_queued",
          "rx_unread_bytes", "tx_credit_bytes", "tx_unsent_bytes")
DIGITS = 3

Object = dict[str, object]


def rates(change: Change) -> Object:
    return {f"{key}_per_s": round(change.rate(key), DIGITS) for key in RATES}


def verdict(findings: list[Finding]) -> Object:
    return {"bottleneck": findings[0].cause.name.lower(),
            "findings": [{"cause": finding.cause.name.lower(),
                          "share": round(finding.share, DIGITS),
                          "meaning": finding.cause.meaning, "remedy": finding.cause.remedy}
                         for finding in findings if finding.share > 0]}


def lcore_object(lcore: Lcore) -> Object:
    return {"lcore": lcore.number, "channels": lcore.change.now.number("channels"),
            "busy": round(lcore.busy, DIGITS),
            "asleep": round(lcore.share_of_cycles("sleep_cycles"), DIGITS),
            "cpu_wait": round(lcore.cpu_wait, DIGITS),
            "send_pool_empty": round(lcore.pool_empty, DIGITS),
            **rates(lcore.change), **verdict(lcore_findings(lcore))}


def channel_object(channel: Channel) -> Object:
    now, far_end = channel.change.now, channel.far_end
    return {"number": channel.number,
            **{key: now.text(key) for key in TEXTS},
            "far_end": far_end and {"pid": far_end.process.pid, "number": far_end.number},
            **{key: now.number(key) for key in GAUGES},
            **rates(channel.change),
            "stalled": {name: round(channel.stall(name), DIGITS) for name in STALLS},
            **verdict(channel_findings(channel))}


def process_object(process: Process) -> Object:
    return {"pid": process.pid, "program": process.program,
            "file_prefix": process.address.prefix, "instance": process.address.instance,
            "error": process.error or None,
            "lcores": list(map(lcore_object, process.lcores.values())),
            "channels": list(map(channel_object, process.channels))}


def as_json(processes: list[Process], time: float) -> str:
    """One line, all of it ASCII."""
    return json.dumps({"time": round(time, DIGITS),
                       "processes": list(map(process_object, processes))})
