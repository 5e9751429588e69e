/* SPDX-License-Identifier: BSD-3-Clause */

/* A transfer's way in and out: the checks that accept it, and its done event. */

#include <inttypes.h>
#include <stdlib.h>

#include "chan/chan.h"
#include "chan/token.h"

#define SLICES_PER_TRANSFER 2 /* On average, in a full queue. */
#define COUNT_START (UINT32_MAX - 7)

static const struct weir_conf *
conf_of(const struct chan_tx *tx)
{
	return &container_of(tx, const struct weir_chan, tx)->conn.conf;
}

/* The source's "report". A handle that was released reports nothing, but for a second poller. */
static uint16_t
transfers_report(struct weir_source *source, struct weir_event *events, uint16_t max)
{
	struct chan_tx *tx = container_of(source, struct chan_tx, transfers.source);
	struct chan_transfers *transfers = &tx->transfers;
	const struct weir_conn *conn = &chan_of_tx(tx)->conn;
	uint16_t count = 0;

	if (tx->stage.poller == conn->poller && conn->released)
		weir_publish(transfers->reported, transfers->finished);
	for (; count < max && transfers->reported != transfers->finished; count++) {
		const struct transfer *transfer = transfer_at(transfers, transfers->reported);

		weir_source_describe(source, WEIR_EVENT_DONE, &events[count]);
		events[count].status = transfer->status;
		events[count].cookie = transfer->cookie;
		events[count].length = transfer->length;
		weir_count(transfers->reported, 1);
	}
	if (transfers->reported == transfers->finished)
		source->pending = 0;
	if (tx->duties & TX_DUTY_TRANSFER_ROOM)
		weir_stage_schedule(&tx->stage);
	return count;
}

/* The rings are not cleared, so they cost little memory until they are used. */
bool
chan_transfers_alloc(struct chan_tx *tx)
{
	struct chan_transfers *transfers = &tx->transfers;
	uint32_t size = rte_align32pow2(conf_of(tx)->transfer_queue);
	uint32_t slices = RTE_MAX(size * SLICES_PER_TRANSFER, WEIR_SLICES_MAX);

	transfers->mask = size - 1;
	transfers->slice_mask = slices - 1;
	transfers->ring = reallocarray(NULL, size, sizeof(*transfers->ring));
	transfers->slices = reallocarray(NULL, slices, sizeof(*transfers->slices));
	transfers->slots = calloc(tx->slot_mask + 1, sizeof(*transfers->slots));
	return transfers->ring != NULL && transfers->slices != NULL && transfers->slots != NULL;
}

void
chan_transfers_init(struct chan_transfers *transfers, const struct weir_source *source)
{
	*transfers = (struct chan_transfers){
		.accepted = COUNT_START,
		.finished = COUNT_START,
		.reported = COUNT_START,
		.progress = {.transfer = COUNT_START, .slice = COUNT_START},
		.slices_accepted = COUNT_START,
		.slices_freed = COUNT_START,
		.source = *source,
	};
	transfers->source.report = transfers_report;
}

void
chan_transfers_free(struct chan_transfers *transfers)
{
	free(transfers->ring);
	free(transfers->slices);
	free(transfers->slots);
}

static void
transfer_finish(struct chan_tx *tx, int status)
{
	struct chan_transfers *transfers = &tx->transfers;
	struct transfer *transfer = transfer_at(transfers, transfers->finished++);

	transfer->status = status;
	while (transfers->slices_freed != transfer->slices_end)
		transfer_slice_at(transfers, transfers->slices_freed++)->region->slices_in_use--;
	weir_source_raise(&tx->stage.poller->sources, &transfers->source, WEIR_EVENT_DONE);
}

void
chan_transfers_complete(struct chan_tx *tx, uint16_t first, uint16_t count)
{
	struct chan_transfers *transfers = &tx->transfers;

	for (uint16_t i = 0; i < count; i++) {
		struct transfer_slot *slot = &transfers->slots[(first + i) & tx->slot_mask];

		transfers->progress.bytes_in_flight -= slot->bytes;
		transfers->progress.reads_in_flight -= slot->is_read;
		if (slot->is_last)
			transfer_finish(tx, 0);
		*slot = (struct transfer_slot){0};
	}
	tx->stage.poller->pace.moved_data = true;
}

void
chan_transfers_end(struct chan_tx *tx, int status)
{
	while (chan_transfers_are_unfinished(&tx->transfers))
		transfer_finish(tx, status);
}

bool
chan_transfers_have_room(const struct chan_tx *tx, uint32_t slices)
{
	const struct chan_transfers *transfers = &tx->transfers;

	return transfers->accepted - transfers->reported < conf_of(tx)->transfer_queue &&
	       transfers->slices_accepted - transfers->slices_freed + slices <=
		       transfers->slice_mask + 1;
}

/* Returns the length of the whole, or -errno. */
static int64_t
slices_check(const struct weir_chan *chan, const struct weir_transfer *request)
{
	uint64_t length = 0;

	if (request->nb_slices > WEIR_SLICES_MAX)
		return weir_fail(EMSGSIZE, "a transfer has at most %u slices, not %u",
				 WEIR_SLICES_MAX, request->nb_slices);
	for (uint32_t i = 0; i < request->nb_slices; i++) {
		const struct weir_slice *slice = &request->slices[i];

		if (slice->region == NULL || slice->region->poller != chan->conn.poller)
			return weir_fail(EINVAL, "slice %u has no region of the channel's poller",
					 i);
		if (!weir_range_is_within(slice->offset, slice->length, slice->region->length))
			return weir_fail(ERANGE,
					 "slice %u, %" PRIu64 " bytes at offset %" PRIu64
					 ", is not within its region of %zu",
					 i, slice->length, slice->offset, slice->region->length);
		if (slice->length > WEIR_TRANSFER_MAX - length)
			return weir_fail(EMSGSIZE, "a transfer moves at most %u bytes",
					 WEIR_TRANSFER_MAX);
		length += slice->length;
	}
	return (int64_t)length;
}

/* Fills in all that does not depend on the queue. */
static int
transfer_check(const struct weir_chan *chan, const struct weir_transfer *request,
	       struct transfer *transfer)
{
	bool reads = transfer->opcode == WEIR_OP_READ;
	struct token token;
	int64_t length;

	if (request->token == NULL || (request->flags & ~WEIR_TRANSFER_NOTIFY))
		return weir_fail(EINVAL,
				 "a transfer needs a token, and only WEIR_TRANSFER_* flags");
	length = slices_check(chan, request);
	if (length < 0)
		return (int)length;
	if (token_decode(request->token, &token) < 0)
		return -EINVAL;
	if (!(token.rights & (reads ? WEIR_RIGHT_READ : WEIR_RIGHT_WRITE)))
		return weir_fail(EACCES, "the token gives no right to %s",
				 reads ? "read" : "write");
	if (!weir_range_is_within(request->offset, length, token.length))
		return weir_fail(ERANGE,
				 "%" PRId64 " bytes at offset %" PRIu64
				 " are not within the token's range of %" PRIu64,
				 length, request->offset, token.length);
	transfer->cookie = request->cookie;
	transfer->tag = request->tag;
	transfer->remote_addr = token.addr + request->offset;
	transfer->rkey = token.key;
	transfer->length = length;
	transfer->notifies = request->flags & WEIR_TRANSFER_NOTIFY;
	return 0;
}

static void
slices_enqueue(struct chan_tx *tx, const struct weir_slice *slices, uint32_t count)
{
	struct chan_transfers *transfers = &tx->transfers;

	for (const struct weir_slice *slice = slices; count-- > 0; slice++) {
		struct weir_region *region = slice->region;

		if (slice->length == 0)
			continue;
		*transfer_slice_at(transfers, transfers->slices_accepted++) =
			(struct transfer_slice){
				{region->addr + slice->offset, slice->length,
				 region->lkeys[tx->port->index]},
				region,
			};
		region->slices_in_use++;
	}
}

static int
transfer_accept(struct weir_chan *chan, const struct weir_transfer *request,
		enum weir_opcode opcode)
{
	struct chan_tx *tx = &chan->tx;
	struct chan_transfers *transfers = &tx->transfers;
	struct transfer transfer = {.opcode = opcode};
	int result = weir_check_unforked() ?: transfer_check(chan, request, &transfer);

	if (unlikely(result < 0))
		return result;
	if (unlikely(!tx->accepting || chan_is_ending(chan)))
		return chan_tx_refuse(tx);
	if (unlikely(!chan_transfers_have_room(tx, request->nb_slices))) {
		transfers->slices_wanted = request->nb_slices;
		tx->duties |= TX_DUTY_TRANSFER_ROOM;
		rte_errno = EAGAIN;
		return -EAGAIN;
	}
	slices_enqueue(tx, request->slices, request->nb_slices);
	transfer.slices_end = transfers->slices_accepted;
	transfer.messages_before = tx->counters.tx_messages + tx->queued;
	*transfer_at(transfers, transfers->accepted) = transfer;
	weir_count(transfers->accepted, 1);
	tx->duties |= TX_DUTY_TRANSFERS;
	weir_stage_schedule(&tx->stage);
	return 0;
}

int
weir_transfer_write(struct weir_chan *chan, const struct weir_transfer *transfer)
{
	return transfer_accept(chan, transfer, WEIR_OP_WRITE);
}

int
weir_transfer_read(struct weir_chan *chan, const struct weir_transfer *transfer)
{
	return transfer_accept(chan, transfer, WEIR_OP_READ);
}
