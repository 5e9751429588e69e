/* SPDX-License-Identifier: BSD-3-Clause */

/* Notices. The mbuf that one arrives in keeps its bytes, and its packet type tells it apart. */

#include <rte_mbuf_ptype.h>

#include "chan/chan.h"

/* Offsets. The last three bytes are sent as zeroes, and ignored. */
enum { NOTICE_TAG = 0, NOTICE_LENGTH = 8, NOTICE_RIGHT = 12 };

/*
 * Bits that no protocol layer uses. DPDK would keep a dynamic flag's record on its heap for good,
 * and with it the hugepage files that the pools had given back.
 */
#define NOTICE_PACKET_TYPE (~(uint32_t)RTE_PTYPE_ALL_MASK)

void
chan_notice_encode(const struct transfer *transfer, uint8_t bytes[WIRE_NOTICE_SIZE])
{
	memset(bytes, 0, WIRE_NOTICE_SIZE);
	wire_put64(bytes + NOTICE_TAG, transfer->tag);
	wire_put32(bytes + NOTICE_LENGTH, transfer->length);
	bytes[NOTICE_RIGHT] = transfer->opcode == WEIR_OP_READ ? WEIR_RIGHT_READ : WEIR_RIGHT_WRITE;
}

static struct weir_notice
notice_decode(const struct rte_mbuf *frame)
{
	const uint8_t *bytes = rte_pktmbuf_mtod(frame, const uint8_t *);

	return (struct weir_notice){.tag = wire_get64(bytes + NOTICE_TAG),
				    .length = wire_get32(bytes + NOTICE_LENGTH),
				    .right = bytes[NOTICE_RIGHT]};
}

bool
chan_notice_mark(struct rte_mbuf *frame, uint32_t length)
{
	struct weir_notice notice = notice_decode(frame);

	if (length != WIRE_NOTICE_SIZE || notice.length > WEIR_TRANSFER_MAX ||
	    (notice.right != WEIR_RIGHT_READ && notice.right != WEIR_RIGHT_WRITE))
		return false;
	frame->data_len = length;
	frame->pkt_len = length;
	frame->packet_type = NOTICE_PACKET_TYPE;
	return true;
}

int
weir_notice_get(const struct rte_mbuf *mbuf, struct weir_notice *notice)
{
	if (mbuf->packet_type != NOTICE_PACKET_TYPE)
		return 0;
	*notice = notice_decode(mbuf);
	return 1;
}
