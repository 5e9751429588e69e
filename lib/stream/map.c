/* SPDX-License-Identifier: BSD-3-Clause */

/* Direct placement: the memory that we let the peer write to. */

#include <inttypes.h>
#include <stdlib.h>

#include "stream/stream.h"

static void
mapping_changed(struct weir_stream *stream, struct stream_mapping *mapping)
{
	if (mapping->untold || stream->conn.state != CONN_OPEN)
		return;
	mapping->untold = true;
	stream->maps.nb_untold++;
	weir_stage_schedule(&stream->tx.stage);
}

/* A mapping that has ended is told as an empty entry, so that the peer's next write fails there. */
static bool
mapping_tell(struct weir_stream *stream, uint32_t index)
{
	const struct stream_mapping *mapping = &stream->maps.ours[index];
	const struct weir_mr *mr = mapping->mr;
	struct stream_entry entry = {0};

	if (mr != NULL)
		entry = (struct stream_entry){mapping->offset,
					      {mr->remote_addr, mr->rkey, mr->length}};
	if (stream_peer_is_swapped(stream))
		entry = (struct stream_entry){rte_bswap64(entry.offset),
					      stream_buffer_swap(entry.buffer)};
	return stream_post_control(stream, stream_word(STREAM_OP_MAP, index), &entry, sizeof(entry),
				   stream->peer.nb_slots * sizeof(struct stream_buffer) +
					   index * sizeof(entry));
}

/* rsocket never returns the credit for a map message, so towards it we spend none. */
void
stream_maps_tell(struct weir_stream *stream)
{
	struct stream_maps *maps = &stream->maps;
	struct stream_tx *tx = &stream->tx;

	for (uint32_t index = 0; maps->nb_untold > 0 && stream->conn.state == CONN_OPEN; index++) {
		if (!maps->ours[index].untold)
			continue;
		if (stream_tx_obstacle(tx) != WEIR_STALL_NONE || !mapping_tell(stream, index))
			return;
		maps->ours[index].untold = false;
		maps->nb_untold--;
		if (stream->peer.is_weir)
			weir_count(tx->sent, 1);
		else if (tx->uncounted < stream->peer.credits)
			tx->uncounted++;
	}
}

static void
mapping_end(struct stream_mapping *mapping)
{
	if (mapping->mr != NULL)
		mapping->mr->dev->driver->dereg_mr(mapping->mr);
	mapping->mr = NULL;
}

void
stream_maps_clear(struct weir_conn *conn)
{
	struct weir_stream *stream = stream_of(conn, conn);

	for (uint32_t i = 0; stream->maps.ours != NULL && i < stream->peer.map_size; i++)
		mapping_end(&stream->maps.ours[i]);
}

/* The lowest free entry, or NULL through weir_fail(). */
static struct stream_mapping *
mapping_find_free(struct weir_stream *stream, uint64_t offset, size_t length)
{
	struct stream_mapping *found = NULL;

	for (uint32_t i = stream->peer.map_size; i-- > 0;) {
		struct stream_mapping *mapping = &stream->maps.ours[i];

		if (mapping->mr == NULL) {
			found = mapping;
		} else if (offset < mapping->offset + mapping->mr->length &&
			   mapping->offset < offset + length) {
			weir_fail(EEXIST, "those offsets overlap the mapping at %" PRIu64,
				  mapping->offset);
			return NULL;
		}
	}
	if (found == NULL)
		weir_fail(ENOSPC, "the peer takes %u mappings; raise its map_size (RDMA_IOMAPSIZE)",
			  stream->peer.map_size);
	return found;
}

static int
mapping_add(struct weir_stream *stream, void *addr, size_t length, uint64_t offset)
{
	struct weir_dev *dev = stream->conn.qp->dev;
	struct stream_mapping *mapping;

	if (weir_range_check_exposable(addr, length) < 0)
		return -EPERM;
	if (stream->maps.ours == NULL)
		stream->maps.ours = calloc(stream->peer.map_size + 1, sizeof(*mapping));
	if (stream->maps.ours == NULL)
		return weir_fail(ENOMEM, "out of memory");
	mapping = mapping_find_free(stream, offset, length);
	if (mapping == NULL)
		return -rte_errno;
	mapping->mr = dev->driver->reg_mr(dev, addr, length, WEIR_ACCESS_REMOTE_WRITE);
	if (mapping->mr == NULL)
		return -rte_errno;
	mapping->offset = offset;
	mapping_changed(stream, mapping);
	return 0;
}

int
weir_stream_map(struct weir_stream *stream, void *addr, size_t length, uint64_t offset)
{
	int result;

	if (weir_check_unforked() < 0)
		return -ECHILD;
	if (weir_range_check(addr, length) < 0)
		return -EINVAL;
	if (length > UINT32_MAX || offset > INT64_MAX - length)
		return weir_fail(EINVAL, "a mapping has under 4 GiB, at offsets below 2^63");
	if (stream->conn.state != CONN_OPEN)
		return weir_fail(ENOTCONN, "only an open stream can map memory");
	weir_control_lock();
	result = mapping_add(stream, addr, length, offset);
	weir_control_unlock();
	return result;
}

static int
mapping_remove(struct weir_stream *stream, uint64_t offset)
{
	for (uint32_t i = 0; stream->maps.ours != NULL && i < stream->peer.map_size; i++) {
		struct stream_mapping *mapping = &stream->maps.ours[i];

		if (mapping->mr == NULL || mapping->offset != offset)
			continue;
		mapping_end(mapping);
		mapping_changed(stream, mapping);
		return 0;
	}
	return weir_fail(ENOENT, "no mapping starts at offset %" PRIu64, offset);
}

int
weir_stream_unmap(struct weir_stream *stream, uint64_t offset)
{
	int result;

	if (weir_check_unforked() < 0)
		return -ECHILD;
	weir_control_lock();
	result = mapping_remove(stream, offset);
	weir_control_unlock();
	return result;
}
