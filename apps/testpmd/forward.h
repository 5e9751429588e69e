/* SPDX-License-Identifier: BSD-3-Clause */

/* Forward modes: where a channel's messages go, and where those that it sends come from. */

#ifndef TESTPMD_FORWARD_H
#define TESTPMD_FORWARD_H

#include <stdbool.h>
#include <stdint.h>

#define TXPKTS_MAX (64 << 20)
#define RATE_MAX 1000000000
#define HOLD_MAX (1 << 24)
#define CHANNELS_MAX 32768

struct stream;

enum forward_mode { FORWARD_IO, FORWARD_TXONLY, FORWARD_RXONLY, FORWARD_ECHO, FORWARD_RELAY };

/* By mode, and then NULL. */
extern const char *const forward_mode_names[];

/* Each worker has a copy. */
struct forward_settings {
	uint64_t mode;
	uint64_t burst;
	uint64_t txpkts;
	uint64_t rate;	/* Messages a second, for each channel and direction; 0 for no limit. */
	uint64_t count; /* Messages that txonly sends on each channel; 0 for no end. */
	uint64_t hold;	/* Messages of each channel that rxonly keeps. */
	bool started;
	bool closes_after_count;
	unsigned int starts;	 /* Times that forwarding was started. */
	unsigned int counts_set; /* Times that "count" was set. */
};

/* On the RX thread: reads at most one burst, and disposes of it. */
typedef void forward_receive_fn(struct stream *stream);

/*
 * On the TX thread: puts up to @limit messages in "outgoing", which is empty.
 * False if there will be no more until the settings change.
 */
typedef bool forward_generate_fn(struct stream *stream, uint16_t limit);

struct forward_ops {
	forward_receive_fn *receive;
	forward_generate_fn *generate; /* NULL for a mode that sends nothing of its own. */
};

/* By mode. */
extern const struct forward_ops forward_ops[];

forward_receive_fn io_receive, rxonly_receive, echo_receive, relay_receive;
forward_generate_fn io_generate, txonly_generate;

/* Offers "incoming" to the port. RX thread. */
void io_write(struct stream *stream);

/* Frees all but @keep of the messages that rxonly holds. RX thread. */
void rxonly_let_go(struct stream *stream, uint32_t keep);

#endif /* TESTPMD_FORWARD_H */
