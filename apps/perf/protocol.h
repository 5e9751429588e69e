/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What passes on each channel of a test:
 *
 *   client  REQUEST          data ...           FINISH          close
 *   server           READY    (lat: echoes)             RESULT
 *
 * A control message is never as long as the test's data messages, so the length
 * check that data needs anyway also tells the two apart.
 *
 * A stream keeps no lengths, so there the client's end of input stands for FINISH, and it is
 * the client that finds messages missing. In lat, the server answers a message only once all
 * of it has come, so that the two are never blocked in a write at once.
 *
 * With --op, READY has the token of the server's slots, and the data are transfers. The last
 * write of a burst has a notice, whose tag counts the writes so far. The server checks those
 * and answers CHECKED, which frees their slots. Reads are checked by the client, and only the
 * first has a notice, to show that the test has begun.
 */

#ifndef PERF_PROTOCOL_H
#define PERF_PROTOCOL_H

#include <stdbool.h>
#include <stdint.h>

#include <weir.h>

enum perf_control_type {
	PERF_REQUEST = 1,
	PERF_READY,
	PERF_BUSY,
	PERF_FINISH,
	PERF_RESULT,
	PERF_CHECKED,
	PERF_NO_MEMORY,
};

/*
 * Sent as little-endian words, then the token. Fields that a type does not use are zero
 * and ignored, so later releases may use them.
 */
struct perf_control {
	uint64_t magic;
	uint64_t type;
	/* REQUEST */
	uint64_t client_id;
	uint64_t channels;
	uint64_t channel_index;
	uint64_t kind;
	uint64_t size;
	uint64_t verify;
	uint64_t copy;
	uint64_t op;
	uint64_t depth;
	uint64_t private;
	/* FINISH: messages sent. RESULT and CHECKED: messages received. */
	uint64_t messages;
	/* RESULT */
	uint64_t errors;
	uint64_t rnr;
	/* READY */
	struct weir_token token;
};

struct perf_control_bytes {
	uint8_t bytes[sizeof(struct perf_control)];
};

void perf_control_pack(const struct perf_control *control, struct perf_control_bytes *packed);

/* False if @packed is not a control message. */
bool perf_control_unpack(const struct perf_control_bytes *packed, struct perf_control *control);

/* NULL while the send pool is empty. */
struct rte_mbuf *perf_control_encode(struct weir_poller *poller, const struct perf_control *control,
				     uint32_t data_size);

/* False if @message is not a control message. */
bool perf_control_decode(const struct rte_mbuf *message, struct perf_control *control);

/* Each channel counts from its own start, so a message on the wrong one is noticed. */
static inline uint64_t
perf_first_sequence(uint64_t channel_index)
{
	return channel_index << 48 | channel_index;
}

/* Messages that one end counted and the other did not. */
static inline uint64_t
perf_miscount(uint64_t sent, uint64_t received)
{
	return sent > received ? sent - received : received - sent;
}

#endif /* PERF_PROTOCOL_H */
