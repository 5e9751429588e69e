/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_MOVER_H
#define TEST_MOVER_H

/*
 * The transfers of one end of a channel. In turn, it writes to the peer's inbox and reads
 * from the peer's source, each time with a notice. Both of its threads export memory.
 */

#include <stdbool.h>

#include <weir.h>

#define MOVES 20
#define MOVE_LENGTH 2500
#define MOVER_INBOX (MOVES * MOVE_LENGTH)

/* A token, as handed to the peer's TX thread. */
struct offer {
	struct weir_token token;
	bool made;
};

struct mover {
	/* The RX thread's. */
	const uint8_t *inbox;
	struct offer to_write;

	/* The TX thread's. The region holds the source, and then a place for each read. */
	struct weir_region *region;
	struct offer to_read;
	bool revoked;
	uint32_t started;
	uint32_t done;
	int status;
};

/* RX thread */
void mover_offer_inbox(struct mover *mover, struct weir_chan *chan, struct weir_region *inboxes,
		       size_t index);
void mover_check_notice(const struct mover *mover, const struct rte_mbuf *mbuf, uint32_t number);

/* TX thread */
void mover_open(struct mover *mover, struct weir_poller *poller, struct weir_chan *chan,
		bool mappable);
bool mover_start(struct mover *mover, const struct mover *peer, struct weir_chan *chan);
void mover_done(struct mover *mover, const struct weir_event *event);
void mover_revoke(struct mover *mover, struct weir_chan *chan);
void mover_close(struct mover *mover);

#endif /* TEST_MOVER_H */
