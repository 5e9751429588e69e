/* SPDX-License-Identifier: BSD-3-Clause */

/* The RX stage: posting receives, reading each frame's credit word, and judging liveness. */

#include <stdlib.h>

#include "chan/chan.h"

#define REFILL_BURST 32u
#define STRANDED_CHECK_TURNS 65536

/*
 * Silence is counted in checks, not in time, so a poller that was itself stalled
 * gets many turns to reap before it blames the peer.
 */
#define LIVENESS_CHECKS 16

bool
chan_rx_alloc(struct chan_rx *rx, uint32_t depth)
{
	uint32_t size = rte_align32pow2(depth);

	rx->mask = size - 1;
	rx->window_max = depth - CREDIT_CONTROL_RESERVE;
	rx->window_min = RTE_MIN(chan_of_rx(rx)->conn.conf.window_min, (uint64_t)rx->window_max);
	rx->posted = calloc(size, sizeof(struct rte_mbuf *));
	rx->inbox = calloc(size, sizeof(*rx->inbox));
	return rx->posted != NULL && rx->inbox != NULL;
}

void
chan_rx_free(struct chan_rx *rx)
{
	free(rx->posted);
	free(rx->inbox);
}

/* Takes over the buffers. The queue always has room, so a refusal ends the channel. */
static bool
rx_post(struct chan_rx *rx, struct rte_mbuf **buffers, uint16_t count)
{
	struct weir_chan *chan = chan_of_rx(rx);
	const struct weir_conf *conf = &chan->conn.poller->conf;
	const struct weir_keys *keys = &chan->conn.handle.port->own_keys;
	uint32_t room = conf->frame_size + WEIR_TRAILER_MAX;
	uintptr_t misalignment = conf->rx_align == 0 ? 0 : conf->rx_align - 1;
	struct weir_recv_wr wrs[REFILL_BURST];
	uint16_t posted;

	for (uint16_t i = 0; i < count; i++) {
		struct rte_mbuf *buffer = buffers[i];

		weir_mbuf_rearm(buffer, 0);
		buffer->data_off += -rte_pktmbuf_mtod(buffer, uintptr_t) & misalignment;
		wrs[i].id = rx->stage.tag;
		wrs[i].sge.addr = rte_pktmbuf_mtod(buffer, void *);
		wrs[i].sge.length = room;
		weir_keys_find(keys, &wrs[i].sge);
		rx->posted[(rx->posted_head + i) & rx->mask] = buffer;
	}
	posted = chan->conn.qp->post_recv(chan->conn.qp, wrs, count);
	rx->posted_head += posted;
	weir_count(rx->counters.rx_doorbells, 1);
	if (likely(posted == count))
		return true;
	conn_fail(&chan->conn, EIO, "the device refused a receive: %s", rte_strerror(rte_errno));
	rte_pktmbuf_free_bulk(buffers + posted, count - posted);
	return false;
}

/* Returns how many new buffers were posted. */
static uint16_t
rx_post_new(struct chan_rx *rx, uint16_t wanted)
{
	struct rte_mempool *pool = rx->stage.poller->pools.receive;
	struct rte_mbuf *buffers[REFILL_BURST];
	uint16_t done = 0;

	while (done < wanted) {
		unsigned int count = RTE_MIN((unsigned int)(wanted - done), REFILL_BURST);

		count = weir_pool_get_burst(pool, buffers, count);
		if (unlikely(count == 0)) {
			weir_count(rx->counters.rx_no_buffers, 1);
			if (rx->counters.rx_no_buffers % STRANDED_CHECK_TURNS == 0)
				weir_pools_check_stranded(&rx->stage.poller->pools);
			break;
		}
		if (unlikely(!rx_post(rx, buffers, count)))
			break;
		done += count;
	}
	return done;
}

/*
 * At most one wake-up is in the ring. Each side stores and then loads in one total
 * order, so either we see that it was taken, or its taker sees this news.
 */
static void
rx_publish_across(struct weir_chan *chan)
{
	struct chan_shared *shared = &chan->shared;

	__atomic_store_n(&shared->news, chan->rx.news.word, __ATOMIC_SEQ_CST);
	if (chan->conn.state != CONN_OPEN ||
	    shared->wakes_sent != __atomic_load_n(&shared->wakes_seen, __ATOMIC_SEQ_CST))
		return;
	shared->wakes_sent++;
	weir_stage_signal(&chan->rx.stage, &chan->tx.stage, CHAN_TX_WAKE);
}

static inline void
rx_publish(struct chan_rx *rx)
{
	struct weir_chan *chan = chan_of_rx(rx);

	if (rx->stage.poller != chan->tx.stage.poller) {
		rx_publish_across(chan);
		return;
	}
	__atomic_store_n(&chan->shared.news, rx->news.word, __ATOMIC_RELEASE);
	if (chan_tx_has_work(&chan->tx, rx->news) && chan->conn.state == CONN_OPEN)
		weir_stage_schedule(&chan->tx.stage);
}

void
chan_rx_start(struct chan_rx *rx)
{
	struct weir_chan *chan = chan_of_rx(rx);
	uint16_t posted = rx_post_new(rx, CREDIT_CONTROL_RESERVE + rx->window_min);

	rx->window = rx->window_min;
	if (posted < CREDIT_CONTROL_RESERVE)
		conn_fail(&chan->conn, ENOBUFS, "the receive pool is empty; free received mbufs");
	if (chan->conn.state != CONN_CONNECTING)
		return;
	rx->news.limit += posted - CREDIT_CONTROL_RESERVE;
	rx_publish(rx);
}

void
chan_rx_note_stall(struct chan_rx *rx)
{
	rx->backlogged &= 2 * rx->held > rx->window;
	if (likely(chan_of_rx(rx)->conn.state == CONN_OPEN))
		weir_stall_set(&rx->stall, chan_rx_stall_cause(rx));
}

static inline void
rx_check_stall(struct chan_rx *rx)
{
	if (unlikely(rx->backlogged | rx->refill_starved | rx->assembly.waiting | rx->stall.cause))
		chan_rx_note_stall(rx);
}

static inline uint16_t
rx_growth(const struct chan_rx *rx)
{
	return rx->window - rx->window_min;
}

static void
rx_grow(struct chan_rx *rx)
{
	uint16_t wanted = RTE_MIN(rx->window, (uint16_t)(rx->window_max - rx->window));

	weir_count(rx->window, budget_grow(&rx->stage.poller->budget, rx_growth(rx), wanted));
	weir_stage_schedule(&rx->stage);
}

static void
rx_shrink(struct chan_rx *rx, uint16_t frames)
{
	budget_shrink(&rx->stage.poller->budget, rx_growth(rx), frames);
	weir_count(rx->window, -frames);
	chan_rx_serve_waiters(rx->stage.poller);
}

/* The frames of the window that are neither posted nor held. */
static inline uint16_t
rx_vacant(const struct chan_rx *rx)
{
	RTE_ASSERT(rx->held + credit_unused(rx->news) <= rx->window);
	return rx->window - rx->held - credit_unused(rx->news);
}

/* A busy window gives way to others by not replacing the receives that were used. */
void
chan_rx_refill(struct chan_rx *rx)
{
	uint16_t excess = budget_excess(&rx->stage.poller->budget, rx_growth(rx));
	uint16_t wanted;
	uint16_t posted;

	if (unlikely(excess > 0) && rx_vacant(rx) > 0)
		rx_shrink(rx, RTE_MIN(excess, rx_vacant(rx)));
	wanted = rx_vacant(rx);
	posted = rx_post_new(rx, wanted);
	rx->refill_starved = posted < wanted;
	if (unlikely(rx->refill_starved))
		weir_stage_schedule(&rx->stage);
	if (likely(posted > 0)) {
		rx->news.limit += posted;
		rx_publish(rx);
	}
	rx_check_stall(rx);
}

static __rte_noinline const char *
rx_take_control(struct chan_rx *rx, enum wire_type type, struct rte_mbuf *frame)
{
	if (type == WIRE_CLOSE) {
		if (!rx->open || rx->peer_closed || rx->assembly.head != NULL)
			return "a close out of turn";
		rx->peer_closed = true;
	}
	weir_count(rx->counters.rx_control_frames, 1);
	/* Reposted in place, so that an empty pool cannot stop control frames. */
	if (chan_of_rx(rx)->conn.state >= CONN_ENDING)
		rte_pktmbuf_free(frame);
	else if (rx_post(rx, &frame, 1))
		rx->news.control_seen++;
	return NULL;
}

static inline const char *
rx_take_data(struct chan_rx *rx, uint32_t word, struct rte_mbuf *frame, uint32_t length)
{
	enum wire_type type = wire_word_type(word);

	if (unlikely(!rx->open || rx->peer_closed))
		return "data before the handshake or after its close";
	if (unlikely(credit_unused(rx->news) == 0))
		return "data beyond its credit";
	rx->news.received++;
	weir_count(rx->counters.rx_frames, 1);
	if (unlikely(word & WIRE_WANTS_MORE)) {
		rx->backlogged = true;
		if (rx->window < rx->window_max)
			rx_grow(rx);
	}

	if (likely(type == WIRE_WHOLE && length <= rx->terms.first &&
		   length <= rx->terms.max_message && rx->assembly.head == NULL)) {
		frame->data_len = length;
		frame->pkt_len = length;
		weir_count(rx->held, 1);
		chan_rx_deliver(rx, (struct rx_entry){.mbuf = frame, .credits = 1});
		return NULL;
	}
	if (type != WIRE_EMPTY)
		return chan_rx_take_message(rx, type, frame, length);
	if (rx->window > rx->window_min)
		rx_shrink(rx, 1);
	weir_stage_schedule(&rx->stage);
	rte_pktmbuf_free(frame);
	return NULL;
}

/* Takes over the frame, and returns NULL; or says what is wrong with it. */
static inline const char *
rx_take_frame(struct chan_rx *rx, const struct weir_wc *wc, struct rte_mbuf *frame)
{
	struct weir_chan *chan = chan_of_rx(rx);
	uint32_t word = rte_be_to_cpu_32(wc->imm);
	uint32_t length = wc->length;

	if (unlikely(wc->opcode != WEIR_OP_RECV))
		return "a WRITE with immediate";
	if (!(wc->flags & WEIR_WR_IMM)) {
		if (unlikely(length < WIRE_WORD_SIZE))
			return "a frame with no credit word";
		length -= WIRE_WORD_SIZE;
		word = wire_get32(rte_pktmbuf_mtod_offset(frame, void *, length));
	}
	if (unlikely(rx->heard_hello == (wire_word_type(word) == WIRE_HELLO)))
		return "a hello out of turn, or none";
	if (unlikely(!rx->heard_hello) &&
	    !chan_hear_hello(chan, rte_pktmbuf_mtod(frame, uint8_t *), length))
		return "a malformed hello";
	if (unlikely(!credit_hear(&rx->news, wire_word_limit(word), wire_word_control_seen(word),
				  chan->peer_hello.window_max)))
		return "a credit word that retreats or leaps";
	if (wire_word_type(word) >= WIRE_CONTROL)
		return rx_take_control(rx, wire_word_type(word), frame);
	return rx_take_data(rx, word, frame, length);
}

static __rte_cold void
rx_drop_frame(struct chan_rx *rx, const struct weir_wc *wc, struct rte_mbuf *frame,
	      const char *violation)
{
	struct weir_chan *chan = chan_of_rx(rx);

	rte_pktmbuf_free(frame);
	/* What follows a frame that was lost must not be delivered. */
	rx->deaf = true;
	if (violation != NULL)
		conn_fail_on_violation(&chan->conn, violation);
	else if (wc->status != WEIR_STATUS_OK)
		conn_fail_on_status(&chan->conn, wc->status, "");
}

static inline void
prefetch_span(const void *start, size_t length)
{
	for (size_t at = 0; at < length; at += RTE_CACHE_LINE_SIZE)
		rte_prefetch0(RTE_PTR_ADD(start, at));
}

/* What it takes to receive a frame, and to grant another. */
void
chan_rx_warm(const struct weir_stage *stage)
{
	const struct weir_chan *chan = container_of(stage, const struct weir_chan, rx.stage);
	const struct chan_rx *rx = &chan->rx;

	rte_mbuf_prefetch_part1(rx->posted[rx->posted_tail & rx->mask]);
	rte_prefetch0(&rx->inbox[rx->inbox_head & rx->mask]);
	prefetch_span(rx, sizeof(*rx));
	prefetch_span(&chan->tx, offsetof(struct chan_tx, counters));
	rte_prefetch0(&chan->shared.news);
	rte_prefetch0(&chan->peer_hello);
	rte_prefetch0(&chan->conn.qp);
	rte_prefetch0(&chan->conn.state);
	rte_prefetch0(&chan->conn.handle);
}

void
chan_rx_complete(struct weir_stage *stage, const struct weir_wc *wcs, uint16_t count)
{
	struct chan_rx *rx = container_of(stage, struct chan_rx, stage);
	struct weir_chan *chan = chan_of_rx(rx);
	union credit_news before = rx->news;
	bool was_closed = rx->peer_closed;

	for (const struct weir_wc *wc = wcs; wc < wcs + count; wc++) {
		struct rte_mbuf *frame = rx->posted[rx->posted_tail++ & rx->mask];
		const char *violation = NULL;

		if (likely(wc->status == WEIR_STATUS_OK && !rx->deaf)) {
			violation = rx_take_frame(rx, wc, frame);
			if (likely(violation == NULL))
				continue;
		}
		rx_drop_frame(rx, wc, frame, violation);
	}
	rx_publish(rx);
	weir_count(rx->counters.rx_completions, count);
	if (rx->news.received != before.received || rx->news.peer_limit != before.peer_limit)
		stage->poller->pace.moved_data = true;
	rx_check_stall(rx);
	if (rx->inbox_head != rx->inbox_tail)
		weir_source_raise_level(&stage->poller->sources, &chan->conn.source,
					WEIR_EVENT_READABLE);
	if (unlikely(chan->conn.state != CONN_OPEN))
		weir_stage_schedule(stage);
	else if (unlikely(rx->peer_closed != was_closed))
		weir_stage_signal(stage, &chan->tx.stage, CHAN_TX_PEER_CLOSED);
}

static void
rx_check_liveness(struct weir_timer *timer)
{
	struct chan_rx *rx = container_of(timer, struct chan_rx, liveness);
	struct weir_chan *chan = chan_of_rx(rx);
	uint64_t frames = rx->counters.rx_frames + rx->counters.rx_control_frames;

	rx->silent_checks = frames == rx->frames_at_check ? rx->silent_checks + 1 : 0;
	rx->frames_at_check = frames;
	if (rx->silent_checks == LIVENESS_CHECKS)
		conn_fail(&chan->conn, ETIMEDOUT,
			  "the peer is lost: it was silent for keepalive_timeout (%u ms)",
			  chan->keepalive_ms);
	else
		weir_timer_arm(&rx->stage.poller->wheel, timer,
			       chan->keepalive_ms / LIVENESS_CHECKS, rx_check_liveness);
}

void
chan_rx_open(struct chan_rx *rx)
{
	struct weir_chan *chan = chan_of_rx(rx);

	rx->terms = wire_terms_of(&chan->peer_hello, &chan->hello);
	rx->open = true;
	rx->frames_at_check = UINT64_MAX;
	if (chan->keepalive_ms != 0 && chan->conn.state != CONN_ENDING)
		rx_check_liveness(&rx->liveness);
}

void
chan_rx_stop(struct chan_rx *rx)
{
	weir_timer_cancel(&rx->liveness);
	weir_stall_set(&rx->stall, WEIR_STALL_NONE);
}

void
chan_rx_finish(struct chan_rx *rx)
{
	while (chan_rx_posted(rx) > 0)
		rte_pktmbuf_free(rx->posted[rx->posted_tail++ & rx->mask]);
	chan_rx_drop_assembly(rx);
	if (rx->window > rx->window_min)
		rx_shrink(rx, rx_growth(rx));
}

void
chan_rx_rewind(struct chan_rx *rx)
{
	RTE_ASSERT(!rx->open && chan_rx_posted(rx) == 0);
	rx->news = credit_news_start();
	rx->window = 0;
	rx->heard_hello = false;
	rx->deaf = false;
}
