/* SPDX-License-Identifier: BSD-3-Clause */

#include "mover.h"

#include <errno.h>
#include <string.h>

#include "common/pattern.h"
#include "common/require.h"

#define SEED 1

/* The source has a part for the peer to read, and the same again to write from. */
enum { FOR_READS = 0, FOR_WRITES = MOVER_INBOX, SINK = 2 * MOVER_INBOX, LENGTH = 3 * MOVER_INBOX };

static bool
is_read(uint32_t number)
{
	return number % 2 == 1;
}

static bool
has_arrived(const uint8_t *bytes, uint32_t number)
{
	size_t offset = number * MOVE_LENGTH;

	return pattern_matches(bytes + offset, MOVE_LENGTH, SEED, offset);
}

/* The channel may be ending already. */
static void
offer_make(struct offer *offer, struct weir_chan *chan, struct weir_region *region, size_t offset,
	   unsigned int right)
{
	int result = weir_chan_export(chan, region, offset, MOVER_INBOX, right, &offer->token);

	REQUIRE(result == 0 || result == -ENOTCONN);
	__atomic_store_n(&offer->made, result == 0, __ATOMIC_RELEASE);
}

void
mover_offer_inbox(struct mover *mover, struct weir_chan *chan, struct weir_region *inboxes,
		  size_t index)
{
	mover->inbox = (uint8_t *)weir_region_addr(inboxes) + index * MOVER_INBOX;
	offer_make(&mover->to_write, chan, inboxes, index * MOVER_INBOX, WEIR_RIGHT_WRITE);
}

void
mover_check_notice(const struct mover *mover, const struct rte_mbuf *mbuf, uint32_t number)
{
	struct weir_notice notice;

	REQUIRE(weir_notice_get(mbuf, &notice) == 1);
	REQUIRE(notice.tag == number && notice.length == MOVE_LENGTH);
	REQUIRE(notice.right == (is_read(number) ? WEIR_RIGHT_READ : WEIR_RIGHT_WRITE));
	REQUIRE(is_read(number) || has_arrived(mover->inbox, number));
}

void
mover_open(struct mover *mover, struct weir_poller *poller, struct weir_chan *chan, bool mappable)
{
	uint8_t *bytes;

	mover->region = weir_region_alloc(poller, LENGTH, mappable ? WEIR_REGION_MAPPABLE : 0);
	REQUIRE(mover->region != NULL);
	bytes = weir_region_addr(mover->region);
	pattern_fill(bytes + FOR_READS, MOVER_INBOX, SEED, 0);
	memcpy(bytes + FOR_WRITES, bytes + FOR_READS, MOVER_INBOX);
	offer_make(&mover->to_read, chan, mover->region, FOR_READS, WEIR_RIGHT_READ);
}

bool
mover_start(struct mover *mover, const struct mover *peer, struct weir_chan *chan)
{
	const uint32_t number = mover->started;
	const struct offer *offer = is_read(number) ? &peer->to_read : &peer->to_write;
	const uint64_t own = (is_read(number) ? SINK : FOR_WRITES) + number * MOVE_LENGTH;
	const struct weir_slice slices[] = {{mover->region, own, 100},
					    {mover->region, own + 100, MOVE_LENGTH - 100}};
	const struct weir_transfer transfer = {
		.slices = slices,
		.nb_slices = 2,
		.flags = WEIR_TRANSFER_NOTIFY,
		.token = &offer->token,
		.offset = number * MOVE_LENGTH,
		.cookie = number,
		.tag = number,
	};
	int result;

	if (!__atomic_load_n(&offer->made, __ATOMIC_ACQUIRE))
		return false;
	result = (is_read(number) ? weir_transfer_read : weir_transfer_write)(chan, &transfer);
	REQUIRE(result == 0 || result == -EAGAIN || result == -EPIPE);
	mover->started += result == 0;
	return result == 0;
}

void
mover_done(struct mover *mover, const struct weir_event *event)
{
	const uint8_t *bytes = weir_region_addr(mover->region);
	uint32_t number = mover->done++;

	REQUIRE(event->cookie == number && event->length == MOVE_LENGTH);
	REQUIRE(mover->status == 0 || mover->status == event->status);
	mover->status = event->status;
	REQUIRE(event->status != 0 || !is_read(number) || has_arrived(bytes + SINK, number));
}

/* A read that came after the wiping would be a race, and would bring the wrong bytes. */
void
mover_revoke(struct mover *mover, struct weir_chan *chan)
{
	int result;

	if (mover->revoked || !mover->to_read.made)
		return;
	result = weir_chan_revoke(chan, &mover->to_read.token);
	REQUIRE(result == 0 || result == -ENOENT);
	memset((uint8_t *)weir_region_addr(mover->region) + FOR_READS, 0, MOVER_INBOX);
	mover->revoked = true;
}

void
mover_close(struct mover *mover)
{
	REQUIRE(mover->done == mover->started);
	REQUIRE(weir_region_free(mover->region) == 0);
	mover->region = NULL;
}
