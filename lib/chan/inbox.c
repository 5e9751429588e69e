/* SPDX-License-Identifier: BSD-3-Clause */

/* From data frames to whole messages, and from there to the application. */

#include "base/copy.h"
#include "chan/chan.h"
#include "conf/footprint.h"

#define LENGTH_SIZE sizeof(rte_be32_t)

static void
rx_return_credits(struct chan_rx *rx, uint16_t credits)
{
	weir_count(rx->held, -credits);
	weir_stage_schedule(&rx->stage);
}

static struct weir_waiter_queue *
assembly_queue(const struct chan_rx *rx)
{
	struct weir_poller *poller = rx->stage.poller;

	return budget_is_modest(&poller->budget, rx->assembly.frames) ? &poller->modest_waiters
								      : &poller->large_waiters;
}

/*
 * Unread messages may tie up a window's worth of the budget, or one message.
 * Without that bound, one slow reader would take all of it.
 */
static void
assembly_join_queue(struct chan_rx *rx)
{
	struct rx_assembly *assembly = &rx->assembly;

	if (assembly->head == NULL || assembly->reserved || assembly->waiting ||
	    (rx->reserved != 0 && rx->reserved + assembly->frames > rx->window_max))
		return;
	assembly->waiting = true;
	TAILQ_INSERT_TAIL(assembly_queue(rx), &assembly->waiter, link);
}

static void
assembly_leave_queue(struct chan_rx *rx)
{
	if (rx->assembly.waiting)
		TAILQ_REMOVE(assembly_queue(rx), &rx->assembly.waiter, link);
	rx->assembly.waiting = false;
}

static void
queue_serve(struct weir_poller *poller, const struct weir_waiter_queue *queue, bool passing)
{
	struct weir_waiter *waiter;

	while ((waiter = TAILQ_FIRST(queue)) != NULL) {
		struct chan_rx *rx = container_of(waiter, struct chan_rx, assembly.waiter);
		struct rx_assembly *assembly = &rx->assembly;

		if ((passing && !budget_may_pass(&poller->budget, assembly->frames)) ||
		    !budget_reserve(&poller->budget, assembly->frames))
			return;
		assembly_leave_queue(rx);
		assembly->reserved = true;
		weir_count(rx->reserved, assembly->frames);
		rx_return_credits(rx, assembly->credits);
		assembly->credits = 0;
	}
}

/* Each queue goes in order, and neither can starve the other. */
void
chan_rx_serve_waiters(struct weir_poller *poller)
{
	queue_serve(poller, &poller->modest_waiters, true);
	queue_serve(poller, &poller->large_waiters, false);
	if (TAILQ_EMPTY(&poller->large_waiters))
		queue_serve(poller, &poller->modest_waiters, false);
}

static void
rx_unreserve(struct chan_rx *rx, uint32_t frames)
{
	weir_count(rx->reserved, -frames);
	budget_unreserve(&rx->stage.poller->budget, frames);
	assembly_join_queue(rx);
	chan_rx_serve_waiters(rx->stage.poller);
}

static const char *
take_first(struct chan_rx *rx, struct rte_mbuf *frame, uint32_t length)
{
	const struct wire_terms *terms = &rx->terms;
	uint32_t total;

	if (length != terms->first + LENGTH_SIZE)
		return "a first fragment of the wrong length";
	total = wire_get32(rte_pktmbuf_mtod_offset(frame, void *, terms->first));
	if (total <= terms->first || total > terms->max_message)
		return "a message length out of range";
	frame->data_len = terms->first;
	frame->pkt_len = total;
	weir_count(rx->held, 1);
	rx->assembly = (struct rx_assembly){
		.head = frame,
		.last = frame,
		.missing = total - terms->first,
		.credits = 1,
		.frames = weir_frames(total - terms->first, terms->fragment),
	};
	assembly_join_queue(rx);
	chan_rx_serve_waiters(rx->stage.poller);
	if (!rx->assembly.reserved)
		weir_count(rx->counters.rx_budget_waits, 1);
	return NULL;
}

/* A message that fits in the window arrives whole even if nothing was reserved for it. */
static void
assembly_finish(struct chan_rx *rx)
{
	struct rx_assembly *assembly = &rx->assembly;

	chan_rx_deliver(rx, (struct rx_entry){
				    .mbuf = assembly->head,
				    .credits = assembly->credits,
				    .reserved = assembly->reserved ? assembly->frames : 0,
			    });
	assembly->head = NULL;
	if (assembly->waiting) {
		assembly_leave_queue(rx);
		chan_rx_serve_waiters(rx->stage.poller);
	}
}

static const char *
take_next(struct chan_rx *rx, struct rte_mbuf *frame, uint32_t length)
{
	struct rx_assembly *assembly = &rx->assembly;

	/* Short fragments would tie up more buffers than were reserved. */
	if (length != RTE_MIN(assembly->missing, rx->terms.fragment))
		return "a fragment of the wrong length";
	frame->data_len = length;
	assembly->last->next = frame;
	assembly->last = frame;
	assembly->head->nb_segs++;
	assembly->missing -= length;
	if (assembly->reserved && assembly->missing > 0) {
		weir_stage_schedule(&rx->stage);
		return NULL;
	}
	weir_count(rx->held, 1);
	assembly->credits++;
	if (assembly->missing == 0)
		assembly_finish(rx);
	return NULL;
}

/* All of it is checked now, so that unpacking cannot fail halfway. */
static const char *
take_packed(struct chan_rx *rx, struct rte_mbuf *frame, uint32_t length)
{
	const uint8_t *table = rte_pktmbuf_mtod(frame, const uint8_t *);
	uint32_t count = length < wire_pack_table_size(0) ? 0 : wire_get16(table);
	uint32_t total = wire_pack_table_size(count);
	uint32_t longest = 0;

	if (count == 0 || total > length)
		return "a packed frame with a bad count";
	for (size_t i = 1; i <= count; i++) {
		uint32_t size = wire_get16(table + i * sizeof(rte_be16_t));

		total += size;
		longest = RTE_MAX(longest, size);
	}
	if (total != length || longest >= rx->terms.pack_below)
		return "a packed frame with bad lengths";
	weir_count(rx->held, 1);
	chan_rx_deliver(rx, (struct rx_entry){
				    .mbuf = frame,
				    .credits = 1,
				    .packed = count,
				    .offset = wire_pack_table_size(count),
			    });
	return NULL;
}

static const char *
take_notice(struct chan_rx *rx, struct rte_mbuf *frame, uint32_t length)
{
	if (!chan_notice_mark(frame, length))
		return "a malformed notice";
	weir_count(rx->held, 1);
	weir_count(rx->counters.rx_notices, 1);
	chan_rx_deliver(rx, (struct rx_entry){.mbuf = frame, .credits = 1});
	return NULL;
}

const char *
chan_rx_take_message(struct chan_rx *rx, enum wire_type type, struct rte_mbuf *frame,
		     uint32_t length)
{
	if ((rx->assembly.head != NULL) != (type == WIRE_NEXT))
		return "a fragment out of turn";
	switch (type) {
	case WIRE_NEXT:
		return take_next(rx, frame, length);
	case WIRE_FIRST:
		return take_first(rx, frame, length);
	case WIRE_PACKED:
		return take_packed(rx, frame, length);
	case WIRE_NOTICE:
		return take_notice(rx, frame, length);
	case WIRE_WHOLE:
		return "a message that is too long";
	default:
		return "a data frame of an unknown type";
	}
}

/*
 * Packed messages are copied out. That is cheaper than sharing the frame by
 * reference counts, and each message gets its own headroom and lifetime.
 */
static uint16_t
entry_unpack(struct chan_rx *rx, struct rx_entry *entry, struct rte_mbuf **mbufs, uint16_t max)
{
	const uint8_t *frame = rte_pktmbuf_mtod(entry->mbuf, const uint8_t *);
	const uint8_t *lengths = frame + wire_pack_table_size(wire_get16(frame) - entry->packed);
	const uint8_t *start = frame + entry->offset;
	const uint8_t *next = start;
	uint16_t count = weir_pool_get_burst(rx->stage.poller->pools.unpack, mbufs,
					     RTE_MIN(entry->packed, max));

	for (size_t i = 0; i < count; i++) {
		struct rte_mbuf *message = mbufs[i];
		uint16_t length = wire_get16(lengths + i * sizeof(rte_be16_t));

		weir_mbuf_rearm(message, length);
		weir_copy(RTE_PTR_ADD(message->buf_addr, RTE_PKTMBUF_HEADROOM), next, length);
		next += length;
	}
	entry->packed -= count;
	entry->offset += next - start;
	weir_count(rx->counters.rx_bytes, next - start);
	return count;
}

static int
rx_short_reason(const struct weir_chan *chan)
{
	if (chan->rx.unpack_starved)
		return ENOBUFS;
	if (likely(chan->conn.state != CONN_CLOSED))
		return EAGAIN;
	return chan->conn.status == 0 ? EPIPE : ECONNRESET;
}

static inline void
rx_note_burst(struct chan_rx *rx, uint16_t got, uint64_t bytes, bool starved)
{
	if (got > 0) {
		weir_count(rx->counters.rx_messages, got);
		weir_count(rx->counters.rx_bytes, bytes);
		rx->stage.poller->pace.moved_data = true;
	}
	if (unlikely(starved || rx->unpack_starved)) {
		weir_count(rx->counters.rx_no_buffers, starved);
		rx->unpack_starved = starved;
		chan_rx_note_stall(rx);
	}
}

static inline void
rx_note_taken(struct weir_chan *chan, uint16_t credits)
{
	struct chan_rx *rx = &chan->rx;

	rx_return_credits(rx, credits);
	if (rx->inbox_tail == rx->inbox_head)
		weir_source_clear(&chan->conn.poller->sources, &chan->conn.source,
				  WEIR_EVENT_BIT(WEIR_EVENT_READABLE));
}

static __rte_noinline uint16_t
rx_burst(struct weir_chan *chan, struct rte_mbuf **mbufs, uint16_t count)
{
	struct chan_rx *rx = &chan->rx;
	uint32_t credits = 0;
	uint64_t bytes = 0;
	uint16_t got = 0;

	if (weir_check_unforked() < 0)
		return 0;
	while (got < count && rx->inbox_tail != rx->inbox_head) {
		struct rx_entry *entry = &rx->inbox[rx->inbox_tail & rx->mask];

		if (entry->packed == 0) {
			mbufs[got++] = entry->mbuf;
			bytes += entry->mbuf->pkt_len;
		} else {
			uint16_t unpacked = entry_unpack(rx, entry, mbufs + got, count - got);

			if (unlikely(unpacked == 0))
				break;
			got += unpacked;
			if (entry->packed > 0)
				continue;
			rte_mbuf_raw_free(entry->mbuf);
		}
		credits += entry->credits;
		if (entry->reserved > 0)
			rx_unreserve(rx, entry->reserved);
		rx->inbox_tail++;
	}
	if (credits > 0)
		rx_note_taken(chan, credits);
	rx_note_burst(rx, got, bytes, got < count && rx->inbox_tail != rx->inbox_head);
	if (got < count)
		rte_errno = rx_short_reason(chan);
	return got;
}

/* One plain message, which is what latency is made of, is taken without the loop. */
uint16_t
weir_rx_burst(struct weir_chan *chan, struct rte_mbuf **mbufs, uint16_t count)
{
	struct chan_rx *rx = &chan->rx;
	const struct rx_entry *entry = &rx->inbox[rx->inbox_tail & rx->mask];

	if (count != 1 || rx->inbox_tail == rx->inbox_head || weir_forked ||
	    (entry->packed | entry->reserved) != 0 || rx->unpack_starved)
		return rx_burst(chan, mbufs, count);
	mbufs[0] = entry->mbuf;
	rx->inbox_tail++;
	rx_note_burst(rx, 1, entry->mbuf->pkt_len, false);
	rx_note_taken(chan, entry->credits);
	return 1;
}

static void
entry_unreserve(struct chan_rx *rx, struct rx_entry *entry)
{
	if (entry->reserved > 0)
		rx_unreserve(rx, entry->reserved);
	entry->reserved = 0;
}

void
chan_rx_drop_assembly(struct chan_rx *rx)
{
	struct rte_mbuf *partial = rx->assembly.head;

	assembly_leave_queue(rx);
	rx->assembly.head = NULL;
	rte_pktmbuf_free(partial);
	if (partial != NULL && rx->assembly.reserved)
		rx_unreserve(rx, rx->assembly.frames);
	/* Unread messages are now the application's affair, like those that it holds. */
	for (uint16_t i = rx->inbox_tail; i != rx->inbox_head; i++)
		entry_unreserve(rx, &rx->inbox[i & rx->mask]);
	chan_rx_serve_waiters(rx->stage.poller);
}

void
chan_rx_discard(struct chan_rx *rx)
{
	rx->deaf = true;
	chan_rx_drop_assembly(rx);
	while (rx->inbox_tail != rx->inbox_head)
		rte_pktmbuf_free(rx->inbox[rx->inbox_tail++ & rx->mask].mbuf);
}
