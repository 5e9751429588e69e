# SPDX-License-Identifier: BSD-3-Clause
"""Names what holds a channel or an lcore back. doc/monitoring.md has the same table."""

from dataclasses import dataclass
from enum import Enum

from .rates import Channel, Lcore

# A healthy channel stalls now and then, as when its window grows or its peer is preempted.
STALLED = 0.2
SATURATED = 0.9


class Cause(Enum):
    """A label, what it means, and what relieves it."""

    CREDIT = (
        "peer's credit", "messages wait for the peer, which is slow or has too small a window",
        "Run weir-top at the peer. If it shows no bottleneck, raise window_max there.")
    PEER_READER = (
        "peer's reader", "no credit, as the peer's application takes messages too slowly",
        "Speed up the peer's reader, or send less.")
    PEER_BUFFERS = (
        "peer's buffers", "no credit, as the peer has no buffers to receive into",
        "At the peer, free received mbufs sooner, or raise memory or unpack_buffers.")
    PEER_LCORE = (
        "peer's lcore", "no credit, as the peer's lcore is saturated",
        "Spread the peer's channels over more lcores, or split its stages.")
    PEER_UNPOLLED = (
        "peer not polled", "no credit, as the peer does not call weir_poll()",
        "Find what blocks the peer's lcore.")
    PEER_WINDOW = (
        "peer's window", "no credit, though the peer keeps up: its window runs out first",
        "Raise window_max at the peer, or memory if the window stays below it. "
        "Give each end a CPU of its own.")
    SEND_QUEUE = (
        "own send queue", "messages wait for a slot in the device's send queue",
        "Raise send_queue.")
    BOUNCE_POOL = (
        "bounce pool", "no buffers to pack or copy messages into",
        "Raise bounce_memory, or send from registered memory.")
    SEND_POOL = (
        "send pool", "weir_alloc() finds no buffers",
        "Raise send_memory, or hold fewer mbufs.")
    RECEIVE_POOL = (
        "receive pool", "no buffers to receive, unpack or reassemble into",
        "Free received mbufs sooner, or raise memory or unpack_buffers.")
    READER = (
        "own reader", "the window is full of messages that the application has not taken",
        "Call weir_rx_burst() sooner, or relieve what the application waits for.")
    SATURATED = (
        "lcore saturated", "the lcore has no idle cycles left",
        "Spread channels over more lcores, split the stages, or use larger bursts.")
    UNPOLLED = (
        "not polled", "the application does not call weir_poll()",
        "Find what blocks the lcore's thread, as with gdb -p PID.")
    NONE = ("none", "data moves, and nothing in Weir holds it back", "")
    IDLE = ("idle", "no data moves, and none waits", "")

    def __init__(self, label: str, meaning: str, remedy: str) -> None:
        self.label = label
        self.meaning = meaning
        self.remedy = remedy


@dataclass(frozen=True)
class Finding:
    cause: Cause
    # Of the time: 0 where nothing is amiss.
    share: float = 0.0


FAR_CAUSES = {Cause.READER: Cause.PEER_READER, Cause.RECEIVE_POOL: Cause.PEER_BUFFERS}


def worst(*findings: Finding) -> Finding:
    return max(findings, key=lambda finding: finding.share)


def is_unpolled(lcore: Lcore | None) -> bool:
    return lcore is not None and lcore.cycles == 0


def rx_stall(channel: Channel) -> Finding:
    return worst(Finding(Cause.READER, channel.stall("rx_reader")),
                 Finding(Cause.RECEIVE_POOL, channel.stall("rx_buffers")))


def credit_cause(far_end: Channel | None) -> Cause:
    """Why the peer grants too little, if its figures are in view."""
    if far_end is None:
        return Cause.CREDIT
    # Its RX stage frees credit, and its TX stage grants it.
    lcores = [far_end.lcore("rx"), far_end.lcore("tx")]
    if any(map(is_unpolled, lcores)):
        return Cause.PEER_UNPOLLED
    if far_end.stalled("rx") >= STALLED:
        return FAR_CAUSES[rx_stall(far_end).cause]
    if any(lcore is not None and lcore.busy >= SATURATED for lcore in lcores):
        return Cause.PEER_LCORE
    return Cause.PEER_WINDOW


def tx_stall(channel: Channel) -> Finding:
    return worst(Finding(credit_cause(channel.far_end), channel.stall("tx_credit")),
                 Finding(Cause.SEND_QUEUE, channel.stall("tx_sendq")),
                 Finding(Cause.BOUNCE_POOL, channel.stall("tx_buffers")))


def pool_finding(lcore: Lcore | None, stalled: float) -> list[Finding]:
    """Messages that are stalled hold buffers. A larger pool would not move them."""
    if lcore is None or lcore.pool_empty - stalled < STALLED:
        return []
    return [Finding(Cause.SEND_POOL, lcore.pool_empty)]


def stall_findings(channel: Channel) -> list[Finding]:
    findings = [Finding(stall.cause, channel.stalled(direction))
                for direction, stall in (("tx", tx_stall(channel)), ("rx", rx_stall(channel)))
                if channel.stalled(direction) >= STALLED]
    # The pool is the lcore's. A channel that has never sent is taken not to want it.
    if channel.change.now.number("tx_frames") > 0:
        findings += pool_finding(channel.lcore("tx"), channel.stalled("tx"))
    return sorted(findings, key=lambda finding: -finding.share)


def channel_findings(channel: Channel) -> list[Finding]:
    """One or more, the worst first."""
    lcores = [lcore for lcore in map(channel.lcore, ("rx", "tx")) if lcore is not None]
    if any(map(is_unpolled, lcores)):
        return [Finding(Cause.UNPOLLED, 1.0)]
    if findings := stall_findings(channel):
        return findings
    if not channel.change.moved_data:
        return [Finding(Cause.IDLE)]
    busy = max((lcore.busy for lcore in lcores), default=0.0)
    return [Finding(Cause.SATURATED, busy) if busy >= SATURATED else Finding(Cause.NONE)]


def lcore_findings(lcore: Lcore) -> list[Finding]:
    """One or more, the worst first. The stalls of its channels are their own."""
    if is_unpolled(lcore):
        return [Finding(Cause.UNPOLLED, 1.0)]
    stalled = max((channel.stalled("tx") for channel in lcore.process.channels
                   if channel.lcore("tx") is lcore), default=0.0)
    findings = pool_finding(lcore, stalled)
    if lcore.busy >= SATURATED:
        findings.append(Finding(Cause.SATURATED, lcore.busy))
    return findings or [Finding(Cause.NONE if lcore.change.moved_data else Cause.IDLE)]
