/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing frames to a socket, many in one system call. */

#include <sys/socket.h>

#include "tcp.h"

/* Up to this, copying a run costs less than having the kernel visit it. */
#define STAGED_RUN_MAX 256

/* So that one QP does not keep its poller in the kernel for long. */
#define BATCH_BYTES (512u << 10)

#define SEND_FLAGS (MSG_DONTWAIT | MSG_NOSIGNAL)

void
tcp_batch_init(struct tcp_batch *batch)
{
	batch->nb_frames = 0;
	batch->nb_iovs = 0;
	batch->size = 0;
	batch->staged = 0;
}

bool
tcp_batch_has_room(const struct tcp_batch *batch)
{
	return batch->nb_frames < TCP_BATCH_FRAMES && batch->size < BATCH_BYTES &&
	       batch->nb_iovs + 1 + SOFT_SGES_MAX <= TCP_BATCH_IOVS &&
	       batch->staged + TCP_HEAD_MAX + SOFT_SGES_MAX * STAGED_RUN_MAX <= TCP_BATCH_STAGE;
}

static void
batch_refer(struct tcp_batch *batch, void *bytes, uint32_t length)
{
	struct iovec *next = &batch->iovs[batch->nb_iovs];

	batch->size += length;
	if (batch->nb_iovs > 0 && RTE_PTR_ADD(next[-1].iov_base, next[-1].iov_len) == bytes) {
		next[-1].iov_len += length;
		return;
	}
	*next = (struct iovec){bytes, length};
	batch->nb_iovs++;
}

/* "length" bytes have been put at the end of the stage. */
static void
batch_stage(struct tcp_batch *batch, uint32_t length)
{
	batch_refer(batch, batch->stage + batch->staged, length);
	batch->staged += length;
}

void
tcp_batch_add(struct tcp_batch *batch, const struct tcp_frame *frame, const struct weir_sge *sges,
	      uint32_t offset)
{
	batch_stage(batch, tcp_frame_encode(frame, batch->stage + batch->staged));
	for (uint32_t at = 0; at < frame->length;) {
		struct weir_sge run = soft_sges_run(sges, offset + at, frame->length - at);

		if (run.length <= STAGED_RUN_MAX) {
			weir_copy(batch->stage + batch->staged, run.addr, run.length);
			batch_stage(batch, run.length);
		} else {
			batch_refer(batch, run.addr, run.length);
		}
		at += run.length;
	}
	batch->frames[batch->nb_frames].end = batch->size;
	batch->frames[batch->nb_frames++].payload = frame->length;
}

/* Returns how many bytes the socket took. */
static uint32_t
socket_write(struct tcp_qp *qp, const struct iovec *iovs, unsigned int count)
{
	const struct msghdr message = {.msg_iov = (struct iovec *)iovs, .msg_iovlen = count};
	ssize_t sent = count == 1 ? send(qp->socket.fd, iovs->iov_base, iovs->iov_len, SEND_FLAGS)
				  : sendmsg(qp->socket.fd, &message, SEND_FLAGS);

	if (likely(sent >= 0))
		return sent;
	tcp_qp_note_error(qp, errno);
	return 0;
}

bool
tcp_writer_enter(struct tcp_qp *qp)
{
	struct tcp_spill *spill = &qp->spill;

	if (!gate_enter(&qp->write_gate))
		return false;
	if (likely(tcp_spill_is_empty(spill)))
		return true;
	spill->start += socket_write(
		qp, &(struct iovec){spill->bytes + spill->start, spill->end - spill->start}, 1);
	if (tcp_spill_is_empty(spill))
		return true;
	gate_leave(&qp->write_gate);
	return false;
}

/*
 * The copy is what lets another writer follow, and a region be deregistered or a
 * send flushed, with the stream still whole.
 */
static void
spill_fill(struct tcp_spill *spill, const struct iovec *iov, size_t offset, uint32_t length)
{
	spill->start = 0;
	for (spill->end = 0; spill->end < length; iov++) {
		size_t skipped = RTE_MIN(offset, iov->iov_len);
		size_t run = RTE_MIN(iov->iov_len - skipped, (size_t)length - spill->end);

		memcpy(spill->bytes + spill->end, RTE_PTR_ADD(iov->iov_base, skipped), run);
		spill->end += run;
		offset -= skipped;
	}
}

unsigned int
tcp_writer_send(struct tcp_qp *qp, const struct tcp_batch *batch)
{
	uint32_t sent = socket_write(qp, batch->iovs, batch->nb_iovs);
	unsigned int last = 0;

	if (likely(sent == batch->size))
		return batch->nb_frames;
	if (sent == 0)
		return 0;
	while (batch->frames[last].end < sent)
		last++;
	spill_fill(&qp->spill, batch->iovs, sent, batch->frames[last].end - sent);
	return last + 1;
}
