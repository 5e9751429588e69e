/* SPDX-License-Identifier: BSD-3-Clause */

/* Notices. The mbuf that one arrives in keeps its bytes, and a dynamic flag tells it apart. */

#include <rte_mbuf_dyn.h>

#include "chan/chan.h"

/* Offsets. The last three bytes are sent as zeroes, and ignored. */
enum { NOTICE_TAG = 0, NOTICE_LENGTH = 8, NOTICE_RIGHT = 12 };

static uint64_t notice_flag;

int
chan_notices_init(void)
{
	static const struct rte_mbuf_dynflag flag = {.name = "weir_notice"};
	int bit;

	if (__atomic_load_n(&notice_flag, __ATOMIC_RELAXED) != 0)
		return 0;
	bit = rte_mbuf_dynflag_register(&flag);
	if (bit < 0)
		return weir_fail(EIO, "cannot register an mbuf flag: %s", rte_strerror(rte_errno));
	__atomic_store_n(&notice_flag, UINT64_C(1) << bit, __ATOMIC_RELAXED);
	return 0;
}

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

	return (struct weir_notice){wire_get64(bytes + NOTICE_TAG),
				    wire_get32(bytes + NOTICE_LENGTH), bytes[NOTICE_RIGHT]};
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
	frame->ol_flags |= __atomic_load_n(&notice_flag, __ATOMIC_RELAXED);
	return true;
}

int
weir_notice_get(const struct rte_mbuf *mbuf, struct weir_notice *notice)
{
	if (!(mbuf->ol_flags & __atomic_load_n(&notice_flag, __ATOMIC_RELAXED)))
		return 0;
	*notice = notice_decode(mbuf);
	return 1;
}
