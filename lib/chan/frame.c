/* SPDX-License-Identifier: BSD-3-Clause */

#include "chan/frame.h"

#include <assert.h>

#include "base/copy.h"

/* A stage's scratch bytes are these words, and then its hello. */
#define SCRATCH_WORDS 4
#define SCRATCH_HELLO ((size_t)SCRATCH_WORDS * WIRE_WORD_SIZE)

/* A packed frame holds at most one message for this many bytes, which bounds its table. */
#define PACKED_BYTES_MIN 16

static_assert(SCRATCH_WORDS >= CREDIT_CONTROL_RESERVE && RTE_IS_POWER_OF_2(SCRATCH_WORDS),
	      "each control frame in flight needs a word of its own");
static_assert(SCRATCH_HELLO + WIRE_HELLO_SIZE + WIRE_WORD_SIZE <= WEIR_SCRATCH_SIZE,
	      "the hello fits");

bool
frame_chain_is_sound(const struct rte_mbuf *message)
{
	uint64_t length = 0;
	uint32_t segments = 0;

	for (const struct rte_mbuf *segment = message;
	     segment != NULL && segments <= message->nb_segs; segment = segment->next, segments++)
		length += segment->data_len;
	return length == message->pkt_len && segments == message->nb_segs;
}

static void
frame_begin(const struct chan_tx *tx, struct frame *frame, struct weir_send_wr *wr)
{
	frame->hold = (struct tx_slot){NULL, NULL};
	frame->messages = 0;
	frame->bounced = false;
	frame->length = 0;
	frame->before = tx->cursor;
	*wr = (struct weir_send_wr){.sges = frame->sges, .opcode = WEIR_OP_SEND};
}

/* Puts the word in the immediate, or else at "at". Returns the bytes that it took there. */
static uint32_t
frame_put_word(const struct chan_tx *tx, struct weir_send_wr *wr, uint8_t *at, uint32_t word)
{
	if (tx->use_imm) {
		wr->flags |= WEIR_WR_IMM;
		wr->imm = rte_cpu_to_be_32(word);
		return 0;
	}
	wire_put32(at, word);
	return WIRE_WORD_SIZE;
}

static uint8_t *
frame_take_bounce(struct chan_tx *tx, struct frame *frame)
{
	struct rte_mbuf *bounce = chan_tx_take_bounce(tx);

	frame->hold.bounce = bounce;
	return bounce == NULL ? NULL : RTE_PTR_ADD(bounce->buf_addr, RTE_PKTMBUF_HEADROOM);
}

/* Adds memory of the poller's own, which is always registered, or which goes inline. */
static void
frame_add(const struct chan_tx *tx, struct frame *frame, struct weir_send_wr *wr, void *addr,
	  uint32_t length)
{
	struct weir_sge *sge = &frame->sges[wr->nb_sges];

	if (length == 0)
		return;
	*sge = (struct weir_sge){.addr = addr, .length = length};
	weir_keys_find(&tx->port->own_keys, sge);
	wr->nb_sges++;
}

/* Takes the next run of up to "wanted" bytes, which must not be 0, from a chain. */
static struct weir_sge
cursor_take(struct tx_cursor *cursor, uint32_t wanted)
{
	struct weir_sge run;

	while (cursor->offset == cursor->segment->data_len) {
		cursor->segment = cursor->segment->next;
		cursor->offset = 0;
	}
	run = (struct weir_sge){
		.addr = rte_pktmbuf_mtod_offset(cursor->segment, void *, cursor->offset),
		.length = RTE_MIN(wanted, cursor->segment->data_len - cursor->offset),
	};
	cursor->offset += run.length;
	cursor->sent += run.length;
	return run;
}

static void
cursor_copy(struct tx_cursor *cursor, uint8_t *to, uint32_t length)
{
	for (const uint8_t *end = to + length; to < end;) {
		struct weir_sge run = cursor_take(cursor, end - to);

		weir_copy(to, run.addr, run.length);
		to += run.length;
	}
}

/* Points the request at the message itself, if the device can follow that. */
static bool
frame_gather(const struct chan_tx *tx, struct frame *frame, struct weir_send_wr *wr,
	     struct tx_cursor *cursor, uint16_t max_sges, bool is_inline)
{
	for (uint32_t left = frame->length; left > 0;) {
		struct weir_sge *sge = &frame->sges[wr->nb_sges];

		if (wr->nb_sges == max_sges)
			return false;
		*sge = cursor_take(cursor, left);
		if (!is_inline && !weir_port_find_key(tx->port, sge))
			return false;
		left -= sge->length;
		wr->nb_sges++;
	}
	return true;
}

static bool
frame_fill(struct chan_tx *tx, struct frame *frame, struct weir_send_wr *wr,
	   struct tx_cursor *cursor, uint32_t trailer_length)
{
	bool is_inline = frame->length + trailer_length <= tx->max_inline;
	struct tx_cursor start = *cursor;
	uint8_t *trailer = frame->trailer;
	uint8_t *copy;

	if (frame_gather(tx, frame, wr, cursor, tx->max_sges - (trailer_length > 0), is_inline)) {
		if (is_inline && frame->length + trailer_length > 0) {
			wr->flags |= WEIR_WR_INLINE;
		} else if (trailer_length > 0) {
			trailer = frame_take_bounce(tx, frame);
			if (trailer == NULL)
				return false;
			memcpy(trailer, frame->trailer, trailer_length);
		}
		frame_add(tx, frame, wr, trailer, trailer_length);
		return true;
	}
	copy = frame_take_bounce(tx, frame);
	if (copy == NULL)
		return false;
	*cursor = start;
	cursor_copy(cursor, copy, frame->length);
	memcpy(copy + frame->length, frame->trailer, trailer_length);
	wr->nb_sges = 0;
	frame->bounced = true;
	frame_add(tx, frame, wr, copy, frame->length + trailer_length);
	return true;
}

bool
frame_build_message(struct chan_tx *tx, struct frame *frame, struct weir_send_wr *wr,
		    struct rte_mbuf *message, uint32_t word)
{
	struct tx_cursor cursor = tx->cursor;
	enum wire_type type = WIRE_NEXT;
	uint32_t trailer_length = 0;

	frame_begin(tx, frame, wr);
	frame->length = RTE_MIN(message->pkt_len - cursor.sent, tx->terms.fragment);
	if (cursor.sent == 0) {
		cursor = (struct tx_cursor){.segment = message};
		frame->length = RTE_MIN(message->pkt_len, tx->terms.first);
		type = frame->length == message->pkt_len ? WIRE_WHOLE : WIRE_FIRST;
	}
	if (type == WIRE_FIRST) {
		wire_put32(frame->trailer, message->pkt_len);
		trailer_length = sizeof(rte_be32_t);
	}
	trailer_length += frame_put_word(tx, wr, frame->trailer + trailer_length,
					 wire_word_typed(word, type));
	if (!frame_fill(tx, frame, wr, &cursor, trailer_length))
		return false;

	if (cursor.sent == message->pkt_len) {
		bool copied = frame->bounced || (wr->flags & WEIR_WR_INLINE) || frame->length == 0;

		/* Earlier fragments may point into the message even if this one does not. */
		if (type != WIRE_WHOLE || !copied)
			frame->hold.message = message;
		frame->messages = 1;
		cursor.sent = 0;
	}
	tx->cursor = cursor;
	return true;
}

/* Copies messages to "*next" and their lengths to "lengths", while they fit and are sound. */
static inline uint16_t
pack(const struct chan_tx *tx, struct rte_mbuf *const *messages, uint16_t max, uint8_t *lengths,
     uint8_t **next, const uint8_t *end)
{
	const uint32_t pack_below = tx->terms.pack_below;
	uint8_t *to = *next;
	size_t count = 0;

	for (; count < max; count++) {
		const struct rte_mbuf *message = messages[count];
		size_t length = message->pkt_len;

		if (unlikely(length >= pack_below || length > (size_t)(end - to)))
			break;
		if (likely(frame_is_one_segment(message)))
			weir_copy(to, rte_pktmbuf_mtod(message, const void *), length);
		else if (frame_chain_is_sound(message))
			cursor_copy(&(struct tx_cursor){.segment = message}, to, length);
		else
			break;
		wire_put16(lengths + count * sizeof(rte_be16_t), length);
		to += length;
	}
	*next = to;
	return count;
}

/* One pass: the table has room for all that were offered, and moves up if fewer fit. */
bool
frame_build_packed(struct chan_tx *tx, struct frame *frame, struct weir_send_wr *wr,
		   struct rte_mbuf *const *messages, uint16_t count, uint32_t word)
{
	uint16_t offered = RTE_MIN((uint32_t)count, tx->terms.fragment / PACKED_BYTES_MIN);
	uint8_t *table;
	uint8_t *data;
	uint8_t *next;

	frame_begin(tx, frame, wr);
	table = frame_take_bounce(tx, frame);
	if (unlikely(table == NULL)) {
		weir_count(tx->counters.tx_no_pack_buffer, 1);
		return false;
	}
	next = data = table + wire_pack_table_size(offered);
	count = pack(tx, messages, offered, table + wire_pack_table_size(0), &next,
		     table + tx->terms.fragment);
	if (unlikely(count < 2)) {
		chan_tx_free_bounce(tx, frame->hold.bounce);
		return false;
	}
	wire_put16(table, count);
	if (count < offered)
		table = memmove(data - wire_pack_table_size(count), table,
				wire_pack_table_size(count));
	frame->messages = count;
	frame->length = next - data;
	next += frame_put_word(tx, wr, next, wire_word_typed(word, WIRE_PACKED));
	frame_add(tx, frame, wr, table, next - table);
	return true;
}

bool
frame_build_bytes(struct chan_tx *tx, struct frame *frame, struct weir_send_wr *wr,
		  const void *bytes, uint32_t length, uint32_t word)
{
	uint8_t *copy;

	frame_begin(tx, frame, wr);
	copy = frame_take_bounce(tx, frame);
	if (copy == NULL)
		return false;
	memcpy(copy, bytes, length);
	length += frame_put_word(tx, wr, copy + length, word);
	frame_add(tx, frame, wr, copy, length);
	return true;
}

/* A scratch word is reused only after the peer has reported the frame that it held. */
void
frame_build_control(struct chan_tx *tx, struct frame *frame, struct weir_send_wr *wr, uint32_t word)
{
	uint8_t *scratch = weir_stage_scratch(&tx->stage);
	uint8_t *at = scratch + (size_t)(tx->credit.control_sent % SCRATCH_WORDS) * WIRE_WORD_SIZE;
	uint32_t length;

	frame_begin(tx, frame, wr);
	length = frame_put_word(tx, wr, at, word);
	frame_add(tx, frame, wr, at, length);
	if (length > 0 && length <= tx->max_inline)
		wr->flags |= WEIR_WR_INLINE;
}

void
frame_build_hello(struct chan_tx *tx, struct frame *frame, struct weir_send_wr *wr,
		  const struct wire_hello *hello, uint32_t word)
{
	uint8_t *at = RTE_PTR_ADD(weir_stage_scratch(&tx->stage), SCRATCH_HELLO);

	frame_begin(tx, frame, wr);
	wire_hello_encode(hello, at);
	wire_put32(at + WIRE_HELLO_SIZE, word);
	frame_add(tx, frame, wr, at, WIRE_HELLO_SIZE + WIRE_WORD_SIZE);
}
