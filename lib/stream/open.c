/* SPDX-License-Identifier: BSD-3-Clause */

/* A stream's memory, and its handshake. */

#include <stdlib.h>

#include <rte_bitops.h>
#include <rte_random.h>

#include "base/clock.h"
#include "stream/stream.h"

#define RECV_DEPTH_MIN (STREAM_CONTROL_RECEIVES + 1)

enum wire_code
stream_screen(const struct weir_private *request, const char **why)
{
	struct stream_terms terms;
	bool is_channel =
		request->length >= sizeof(uint32_t) && wire_get32(request->data) == WIRE_MAGIC;

	*why = is_channel ? "the listener takes streams alone"
			  : stream_terms_decode(&terms, request);
	if (*why != NULL)
		return WIRE_CODE_MISMATCH;
	return terms.code == WIRE_CODE_COULD_RDMA ? terms.code : WIRE_CODE_NONE;
}

static void
region_free(struct weir_mr **mr)
{
	if (*mr != NULL)
		(*mr)->dev->driver->dereg_mr(*mr);
	*mr = NULL;
}

void
stream_free(struct weir_conn *conn)
{
	struct weir_stream *stream = stream_of(conn, conn);

	region_free(&stream->exported);
	region_free(&stream->private);
	free(stream->tx.slots);
	free(stream->maps.theirs);
	free(stream->maps.ours);
	stream->tx.slots = NULL;
	stream->maps = (struct stream_maps){0};
}

/* The driver allocates it, so that any device can reach it. */
static int
export_memory(struct weir_stream *stream, struct weir_dev *dev)
{
	struct stream_rx *rx = &stream->rx;
	uint32_t map_size = stream_map_size_round(stream->conn.conf.map_size);
	uint32_t ring_size = rte_align32pow2(stream->conn.conf.rx_ring);
	size_t size = ring_size + STREAM_SLOTS * sizeof(struct stream_buffer) +
		      map_size * sizeof(struct stream_entry);
	struct weir_mr *mr =
		dev->driver->reg_mr(dev, NULL, size, WEIR_ACCESS_REMOTE_WRITE | WEIR_ACCESS_SHARED);

	if (mr == NULL)
		return -rte_errno;
	stream->exported = mr;
	rx->ring = mr->addr;
	rx->size = ring_size;
	stream->tx.table = RTE_PTR_ADD(mr->addr, ring_size);
	stream->maps.table = (struct stream_entry *)(stream->tx.table + STREAM_SLOTS);
	stream->terms.map_size = map_size;
	stream->terms.nb_slots = STREAM_SLOTS;
	stream->terms.table_rkey = mr->rkey;
	stream->terms.table_addr = mr->remote_addr + ring_size;
	stream->terms.first = (struct stream_buffer){mr->remote_addr, mr->rkey, ring_size / 2};
	return 0;
}

static int
keep_memory(struct weir_stream *stream, struct weir_dev *dev, uint32_t slots, uint32_t words)
{
	struct stream_tx *tx = &stream->tx;
	uint32_t ring_size = rte_align32pow2(stream->conn.conf.tx_ring);
	size_t size = ring_size + slots * sizeof(struct stream_staging) + words * sizeof(uint32_t);

	stream->private = dev->driver->reg_mr(dev, NULL, size, WEIR_ACCESS_LOCAL_WRITE);
	if (stream->private == NULL)
		return -rte_errno;
	tx->ring = stream->private->addr;
	tx->size = ring_size;
	tx->lkey = stream->private->lkey;
	tx->staging = RTE_PTR_ADD(tx->ring, ring_size);
	tx->slot_mask = slots - 1;
	stream->rx.words = (uint32_t *)(tx->staging + slots);
	stream->rx.word_mask = words - 1;
	tx->slots = calloc(slots, sizeof(*tx->slots));
	stream->maps.theirs = calloc(stream->terms.map_size + 1, sizeof(struct stream_entry));
	if (tx->slots == NULL || stream->maps.theirs == NULL)
		return weir_fail(ENOMEM, "out of memory");
	return 0;
}

int
stream_equip(struct weir_conn *conn, uint32_t send_depth, uint32_t recv_depth)
{
	struct weir_stream *stream = stream_of(conn, conn);
	struct weir_dev *dev = conn->qp->dev;
	bool has_imm = dev->caps.flags & WEIR_CAP_IMM;
	uint32_t message_slots = has_imm ? 1 : 2;

	if (send_depth < SENDQ_CONTROL_SLOTS + message_slots || recv_depth < RECV_DEPTH_MIN)
		return weir_fail(EIO,
				 "the queues have %u sends and %u receives, and a stream on this "
				 "device needs %u and %u; see send_queue",
				 send_depth, recv_depth, SENDQ_CONTROL_SLOTS + message_slots,
				 RECV_DEPTH_MIN);
	stream_free(conn); /* An earlier attempt's. */
	stream->terms = (struct stream_terms){
		.big_endian = STREAM_HOST_IS_BIG_ENDIAN,
		.credits = recv_depth - STREAM_CONTROL_RECEIVES,
		.has_imm = has_imm,
	};
	stream->tx.message_slots = message_slots;
	stream->tx.sendq = sendq_start(send_depth, conn->conf.signal_interval);
	if (export_memory(stream, dev) < 0)
		return -rte_errno;
	return keep_memory(stream, dev, rte_align32pow2(send_depth), rte_align32pow2(recv_depth));
}

/* Returns false once it has failed the stream. */
static bool
take_terms(struct weir_stream *stream)
{
	const char *fault = stream_terms_decode(&stream->peer, &stream->conn.peer_private);

	if (fault != NULL)
		conn_fail_on_violation(&stream->conn, fault);
	else if (stream->peer.is_weir && stream->peer.has_imm != stream->terms.has_imm)
		conn_fail(&stream->conn, EPROTONOSUPPORT, "only one of the devices has immediates");
	return stream->conn.state == CONN_CONNECTING;
}

/* rsocket keeps no receives for control messages, and relies on its peer's RNR retries. */
void
stream_prepare(struct weir_conn *conn)
{
	struct weir_stream *stream = stream_of(conn, conn);
	struct stream_terms *terms = &stream->terms;
	struct stream_rx *rx = &stream->rx;

	if (!conn->is_connector && !take_terms(stream))
		return;
	terms->code = conn_request_code(conn);
	terms->id = stream->peer.is_weir ? stream->peer.id : rte_rand() | 1;
	rx->window = rx->limit = terms->credits;
	rx->offered = terms->first.length;
	rx->next_slot = 1;
	conn->param = (struct weir_conn_param){
		.private = stream_terms_encode(terms),
		.rnr_retry = WEIR_RNR_RETRY_FOREVER,
		.give_up_ms = conn->conf.keepalive_timeout / WEIR_NS_PER_MS,
		.shared = stream->exported,
	};
	stream_rx_refill(stream);
}

void
stream_open(struct weir_conn *conn)
{
	struct weir_stream *stream = stream_of(conn, conn);

	if (conn->is_connector && !take_terms(stream))
		return;
	if (conn->state == CONN_CONNECTING)
		stream_tx_open(stream);
	conn_open(conn, stream->terms.id);
	stream_rx_hear(stream);
}
