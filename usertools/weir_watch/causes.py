# SPDX-License-Identifier: BSD-3-Clause
"""Names what holds a channel or an lcore back. doc/monitoring.md has the same table."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from itertools import chain

from .rates import Channel, Lcore

# A healthy channel stalls now and then, as when its window grows or its peer is preempted.
STALLED = 0.2
SATURATED = 0.9
# A window grows while its sender waits, so one that stays this small is capped. That by
# itself keeps the receiver busy with grants, and fills the window for part of the time.
TINY_WINDOW = 8
MOSTLY = 0.5


class Cause(Enum):
    """A label, what it means, and what relieves it."""

    CREDIT = (
        "peer's credit", "Messages wait for the peer, which is slow or has too small a window.",
        "Run weir-top at the peer. If it shows no bottleneck, raise window_max there, "
        "or a stream's rx_ring.")
    PEER_READER = (
        "peer's reader", "No credit, as the peer's application takes messages too slowly.",
        "Speed up the peer's reader, or send less.")
    PEER_BUFFERS = (
        "peer's buffers", "No credit, as the peer has no buffers to receive into.",
        "At the peer, free received mbufs sooner, or raise memory or unpack_buffers.")
    PEER_LCORE = (
        "peer's lcore", "No credit, as the peer's lcore is saturated.",
        "Spread the peer's channels over more lcores, or split its stages.")
    PEER_CPU = (
        "peer's CPU", "No credit, as the peer's lcore shares its CPU with other work.",
        "Give the peer's lcore a CPU of its own, with -l or --lcores; see weir-check.")
    PEER_UNPOLLED = (
        "peer not polled", "No credit, as the peer does not call weir_poll().",
        "Find what blocks the peer's lcore.")
    PEER_WINDOW = (
        "peer's window", "No credit, though the peer keeps up: its window runs out first.",
        "Raise window_max at the peer, or memory if the window stays below it. "
        "For a stream, raise rx_ring or recv_queue.")
    SEND_QUEUE = (
        "own send queue", "Messages wait for a slot in the device's send queue.",
        "Raise send_queue, or for one-sided transfers transfer_window.")
    BOUNCE_POOL = (
        "bounce pool", "No buffers to pack or copy messages into.",
        "Raise bounce_memory, or send from registered memory.")
    SEND_POOL = (
        "send pool", "weir_alloc() finds no buffers.",
        "Raise send_memory, or hold fewer mbufs.")
    RECEIVE_POOL = (
        "receive pool", "No buffers to receive, unpack or reassemble into.",
        "Free received mbufs sooner, or raise memory or unpack_buffers.")
    READER = (
        "own reader", "The window is full of messages that the application has not taken.",
        "Call weir_rx_burst() or read the stream sooner, "
        "or relieve what the application waits for.")
    SATURATED = (
        "lcore saturated", "The lcore has no idle cycles left.",
        "Spread channels over more lcores, split the stages, or use larger bursts.")
    UNPOLLED = (
        "not polled", "The application does not call weir_poll().",
        "Find what blocks the lcore's thread, as with gdb -p PID.")
    NONE = ("none", "Data moves, and nothing in Weir holds it back.", "")
    IDLE = ("idle", "No data moves, and none waits.", "")

    def __init__(self, label: str, meaning: str, remedy: str) -> None:
        self.label = label
        self.meaning = meaning
        self.remedy = remedy


@dataclass(frozen=True)
class Finding:
    cause: Cause
    # Of the time: 0 where nothing is amiss.
    share: float = 0.0


LCORE_CAUSES = (Cause.UNPOLLED, Cause.SATURATED, Cause.SEND_POOL)
PEERS_OWN = (Cause.PEER_READER, Cause.PEER_BUFFERS, Cause.PEER_UNPOLLED)
FAR_CAUSES = {Cause.READER: Cause.PEER_READER, Cause.RECEIVE_POOL: Cause.PEER_BUFFERS}


def is_unpolled(lcore: Lcore | None) -> bool:
    return lcore is not None and lcore.cycles == 0


def notable(shares: dict[Cause, float]) -> list[Finding]:
    """A direction's chief cause if it is stalled at all, and any other that is a stall itself."""
    if sum(shares.values()) < STALLED:
        return []
    least = min(max(shares.values()), STALLED)
    return [Finding(cause, share) for cause, share in shares.items() if share >= least]


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """A peer that has no stall of its own is blamed last."""
    return sorted(findings, key=lambda each: (each.cause in (Cause.PEER_WINDOW, Cause.PEER_CPU),
                                              -each.share))


def rx_findings(channel: Channel) -> list[Finding]:
    return notable({Cause.READER: channel.stall("rx_reader"),
                    Cause.RECEIVE_POOL: channel.stall("rx_buffers")})


def credit_cause(far_end: Channel | None) -> Cause:
    """Why the peer grants too little, if its figures are in view."""
    if far_end is None:
        return Cause.CREDIT
    # Its RX stage frees credit, and its TX stage grants it.
    lcores = [far_end.lcore("rx"), far_end.lcore("tx")]
    if any(map(is_unpolled, lcores)):
        return Cause.PEER_UNPOLLED
    if far_end.change.now.number("rx_window") <= TINY_WINDOW and far_end.stalled("rx") < MOSTLY:
        return Cause.PEER_WINDOW
    if findings := in_order(rx_findings(far_end)):
        return FAR_CAUSES[findings[0].cause]
    if any(lcore is not None and lcore.cpu_wait >= STALLED for lcore in lcores):
        return Cause.PEER_CPU
    if any(lcore is not None and lcore.busy >= SATURATED for lcore in lcores):
        return Cause.PEER_LCORE
    return Cause.PEER_WINDOW


def pool_findings(lcore: Lcore | None, stalled: float) -> list[Finding]:
    """Messages that are stalled hold buffers. A larger pool would not move them."""
    if lcore is None or lcore.pool_empty - stalled < STALLED:
        return []
    return [Finding(Cause.SEND_POOL, lcore.pool_empty)]


def blame_packing(channel: Channel, findings: list[Finding]) -> list[Finding]:
    """Unpacked messages use up credit, slots and cycles, so a lack of those is then a symptom."""
    lcore = channel.lcore("tx")
    peers = [each for each in findings if each.cause in PEERS_OWN]
    shares = [each.share for each in findings if each not in peers]
    if lcore is not None and lcore.busy >= SATURATED:
        shares.append(lcore.busy)
    return peers + ([Finding(Cause.BOUNCE_POOL, max(shares))] if shares else [])


def tx_findings(channel: Channel) -> list[Finding]:
    findings = notable({credit_cause(channel.far_end): channel.stall("tx_credit"),
                        Cause.SEND_QUEUE: channel.stall("tx_sendq"),
                        Cause.BOUNCE_POOL: channel.stall("tx_buffers")})
    # The pool is the lcore's. A channel that has never sent is taken not to want it.
    if channel.change.now.number("tx_frames") > 0:
        findings += pool_findings(channel.lcore("tx"), channel.stalled("tx"))
    return blame_packing(channel, findings) if channel.unpacked >= MOSTLY else findings


def channel_findings(channel: Channel) -> list[Finding]:
    """One or more, the worst first."""
    lcores = [lcore for lcore in map(channel.lcore, ("rx", "tx")) if lcore is not None]
    if any(map(is_unpolled, lcores)):
        return [Finding(Cause.UNPOLLED, 1.0)]
    if findings := tx_findings(channel) + rx_findings(channel):
        return in_order(findings)
    if not channel.change.moved_data:
        return [Finding(Cause.IDLE)]
    busy = max((lcore.busy for lcore in lcores), default=0.0)
    return [Finding(Cause.SATURATED, busy) if busy >= SATURATED else Finding(Cause.NONE)]


def lcore_findings(lcore: Lcore) -> list[Finding]:
    """One or more, the worst first. If it has no trouble of its own, its channels' worst."""
    if is_unpolled(lcore):
        return [Finding(Cause.UNPOLLED, 1.0)]
    senders, receivers = ([channel for channel in lcore.process.channels
                           if channel.lcore(direction) is lcore] for direction in ("tx", "rx"))
    findings = pool_findings(lcore, max((each.stalled("tx") for each in senders), default=0.0))
    if lcore.busy >= SATURATED:
        findings.append(Finding(Cause.SATURATED, lcore.busy))
    stalls = chain(*map(tx_findings, senders), *map(rx_findings, receivers))
    return (findings or in_order(stalls)[:1] or
            [Finding(Cause.NONE if lcore.change.moved_data else Cause.IDLE)])
