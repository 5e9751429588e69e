# SPDX-License-Identifier: BSD-3-Clause
"""One-line faults in the code for credits, signalling and teardown."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mutant:
    name: str
    file: str
    right: str  # A part of one line, which the file has exactly once.
    wrong: str


CREDITS = (
    Mutant("spends-one-credit-too-many", "lib/credit/credit.h",
           "return news.peer_limit - tx->data_sent;",
           "return news.peer_limit - tx->data_sent + 1;"),
    Mutant("limits-compared-without-wrap", "lib/credit/credit.h",
           "(uint16_t)(limit - news->peer_limit) > peer_window_max",
           "(uint32_t)(limit - news->peer_limit) > peer_window_max"),
    Mutant("last-grant-withheld", "lib/credit/credit.h",
           "return owed != 0 && owed >=", "return owed > 1 && owed >="),
    Mutant("no-slot-kept-for-acknowledgements", "lib/credit/credit.h",
           "(credit_ack_due(tx, news) ? 0 : 1)", "(credit_ack_due(tx, news) ? 0 : 0)"),
    Mutant("control-reserve-overrun", "lib/credit/credit.h",
           "credit_control_in_flight(tx, news) < slots",
           "credit_control_in_flight(tx, news) <= slots"),
    Mutant("unposted-receives-granted", "lib/chan/rx.c",
           "rx->news.limit += posted;", "rx->news.limit += wanted;"),
    Mutant("empty-pool-not-retried", "lib/chan/rx.c",
           "if (unlikely(rx->refill_starved))", "if (false)"),
    Mutant("second-poller-not-woken", "lib/chan/rx.c",
           "shared->wakes_sent++;", "shared->wakes_sent += 2;"),
    Mutant("fragment-credits-kept", "lib/chan/inbox.c",
           "rx_return_credits(rx, assembly->credits);", "rx_return_credits(rx, 0);"),
    Mutant("notice-spends-no-credit", "lib/chan/segment.c",
           "chan_tx_spend_credit(tx, news, 1);", "chan_tx_spend_credit(tx, news, 0);"),
    Mutant("windows-take-the-message-share", "lib/credit/budget.h",
           "return budget->total - messages - budget->windows;",
           "return budget->total - messages / 2 - budget->windows;"),
    Mutant("busy-window-keeps-its-growth", "lib/chan/rx.c",
           "if (unlikely(excess > 0) &&", "if (false &&"),
    Mutant("stream-grants-before-reposting", "lib/stream/tx.c",
           "if (!stream_rx_refill(stream) ||", "if (false ||"),
)

SIGNALLING = (
    Mutant("data-takes-control-slots", "lib/credit/sendq.h",
           "sq->depth - SENDQ_CONTROL_SLOTS - sendq_used(sq)", "sq->depth - sendq_used(sq)"),
    Mutant("full-queue-not-signalled", "lib/credit/sendq.h",
           "return by_interval < by_room ? by_interval : by_room;",
           "return by_interval <= by_room ? by_interval : by_room + 1;"),
    Mutant("control-overflows-the-queue", "lib/credit/sendq.h",
           "return sendq_used(sq) < sq->depth;", "return sendq_used(sq) <= sq->depth;"),
    Mutant("idle-tail-never-retired", "lib/chan/post.c",
           "tx->duties |= TX_DUTY_RETIRE;", ";"),
    Mutant("refused-signal-counted", "lib/chan/send.c", "signal = false;", ";"),
    Mutant("refused-fragment-skipped", "lib/chan/send.c",
           "tx->cursor = batch->frames[posted].before;", ";"),
    Mutant("fragments-freed-while-sent", "lib/chan/frame.c",
           "if (type != WIRE_WHOLE || !copied)", "if (!copied)"),
    Mutant("last-write-not-signalled", "lib/chan/segment.c",
           "if (step->slot.is_last || sendq_until_signal", "if (sendq_until_signal"),
    Mutant("stuck-channels-take-every-bounce", "lib/chan/tx.h",
           "(chan_tx_bounces_are_scarce(tx)) && tx->bounces > 0", "(false)"),
    Mutant("stream-ring-fills-unsignalled", "lib/stream/post.c",
           "frees - tx->signalled >= tx->size / 4", "frees - tx->signalled > tx->size"),
)

TEARDOWN = (
    Mutant("close-passes-queued-data", "lib/chan/tx.c",
           "(tx->duties & TX_DUTY_CLOSE) && tx_is_caught_up(tx) &&",
           "(tx->duties & TX_DUTY_CLOSE) &&"),
    Mutant("clean-without-acknowledgement", "lib/chan/chan.c",
           "return chan->rx.peer_closed && chan->tx.close_acked;", "return chan->rx.peer_closed;"),
    Mutant("disconnect-overtakes-the-report", "lib/chan/tx.c",
           "sendq_used(&tx->sendq) == 0)\n\t\tchan_tx_done", "true)\n\t\tchan_tx_done"),
    Mutant("abort-passes-for-clean", "lib/conn/close.c",
           "conn->ops->finish(conn) && !conn->spoiled", "conn->ops->finish(conn)"),
    Mutant("queued-messages-leak", "lib/chan/tx.c", "\tchan_tx_drop_queued(tx);", "\t;"),
    Mutant("partial-message-leaks", "lib/chan/inbox.c", "rte_pktmbuf_free(partial);", ";"),
    Mutant("completion-queue-share-leaks", "lib/conn/conn.c",
           "conn->handle.port->cq_promised -= conn_cq_entries(conn);", ";"),
    Mutant("late-completion-finds-an-heir", "lib/poller/loop.c",
           "stage != NULL && stage->tag == WEIR_TAG_OF(id)", "stage != NULL"),
    Mutant("exports-outlive-the-channel", "lib/chan/chan.c",
           "weir_exports_end(&chan_of_conn(conn)->exports);", "(void)conn;"),
    Mutant("stream-clean-without-confirmation", "lib/stream/close.c",
           "return close->heard_end && close->heard_confirm;", "return close->heard_end;"),
)

MUTANTS = (*CREDITS, *SIGNALLING, *TEARDOWN)
