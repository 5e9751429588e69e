/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading frames from a socket and carrying them out. Nothing in them is trusted. */

#include <sys/ioctl.h>
#include <sys/socket.h>

#include "tcp.h"

/* This much of a payload is worth having the kernel put in its place. */
#define DIRECT_MIN (4u << 10)

/* After a frame this long, a system call for each costs less than copying them all again. */
#define LONG_FRAME (48u << 10)

/* Where the next bytes of a payload go. They are dropped if there is no address. */
struct target {
	struct soft_hold hold;
	uint32_t length;
};

/* Returns false, for its callers' convenience. */
static __rte_cold bool
reader_stop(struct tcp_qp *qp, enum weir_status status, const char *detail)
{
	qp->reader.stopped = true;
	if (!qp->responder.ended)
		tcp_qp_fault(qp, status, detail);
	return false;
}

static bool
malformed(struct tcp_qp *qp, const char *detail)
{
	return reader_stop(qp, WEIR_STATUS_PROTOCOL, detail);
}

/* The oldest READ of ours that waits for data, or NULL. */
static const struct soft_deferred *
awaited_read(const struct tcp_qp *qp)
{
	const struct tcp_reads *reads = &qp->reads;

	if (reads->answered == __atomic_load_n(&reads->asked, __ATOMIC_ACQUIRE))
		return NULL;
	return soft_deferred_at(&qp->requester.sq, reads->sends[reads->answered % TCP_READS_MAX]);
}

static bool
response_begin(struct tcp_qp *qp, const struct tcp_frame *frame)
{
	const struct soft_deferred *read = awaited_read(qp);

	if (read == NULL)
		return malformed(qp, "a response to no READ");
	qp->reader.response_sges = read->sges;
	return soft_piece_fits(&read->range, qp->reader.response_offset, frame->length,
			       frame->flags & TCP_FRAME_MORE) ||
	       malformed(qp, "a response that does not fit its READ");
}

/* The key is checked now as well, so that nothing behind a refused READ is carried out. */
static bool
read_begin(struct tcp_qp *qp, const struct tcp_frame *frame)
{
	struct tcp_debts *debts = &qp->responder.debts;
	struct soft_hold hold;

	if (frame->length != 0 || (frame->flags & (TCP_FRAME_IMM | TCP_FRAME_MORE)))
		return malformed(qp, "a READ with data");
	if (!soft_hold(qp->qp.dev, &frame->range, 0, WEIR_ACCESS_REMOTE_READ, &hold))
		return reader_stop(qp, WEIR_STATUS_REMOTE_ACCESS, "");
	soft_release(&hold);
	if (qp->responder.ended)
		return true;
	if (debts->added - debts->paid == TCP_READS_MAX)
		return malformed(qp, "too many READs at once");
	debts->ranges[debts->added++ % TCP_READS_MAX] = frame->range;
	return true;
}

static bool
request_begin(struct tcp_qp *qp, const struct tcp_frame *frame)
{
	struct tcp_reader *reader = &qp->reader;

	if (unlikely(reader->in_request && frame->type != reader->request_type))
		return malformed(qp, "a request in the middle of another");
	reader->in_request = frame->flags & TCP_FRAME_MORE;
	reader->request_type = frame->type;
	return frame->type != TCP_READ || read_begin(qp, frame);
}

static void
hear_goodbye(struct tcp_reader *reader, const struct tcp_frame *frame)
{
	reader->heard_goodbye = true;
	reader->peer_cause = tcp_cause_decode(frame->cause);
}

/* Returns whether the reader is now in a frame. */
static bool
frame_begin(struct tcp_qp *qp)
{
	struct tcp_reader *reader = &qp->reader;
	struct tcp_frame *frame = &reader->frame;
	uint32_t size =
		tcp_frame_decode(frame, reader->bytes + reader->start, reader->end - reader->start);

	if (size == 0)
		return false;
	reader->start += size;
	reader->left = frame->length;
	reader->in_frame = true;
	if (unlikely(frame->length > TCP_PAYLOAD_MAX))
		return malformed(qp, "a frame of over 64 KiB");
	if (likely(frame->type <= TCP_READ))
		return request_begin(qp, frame);
	if (frame->type == TCP_RESPONSE)
		return qp->responder.ended || response_begin(qp, frame);
	if (frame->type != TCP_GOODBYE)
		return frame->type >= TCP_SKIPPABLE || malformed(qp, "a frame of an unknown type");
	hear_goodbye(reader, frame);
	return reader_stop(qp, WEIR_STATUS_FLUSHED, "");
}

/* Once the connection has ended, READs are being flushed and their buffers are not ours. */
static bool
is_live_response(const struct tcp_qp *qp)
{
	return qp->reader.frame.type == TCP_RESPONSE && !qp->responder.ended;
}

static bool
target_find(struct tcp_qp *qp, struct target *target)
{
	const struct tcp_reader *reader = &qp->reader;
	const struct tcp_frame *frame = &reader->frame;
	enum weir_status status = WEIR_STATUS_OK;

	*target = (struct target){.length = reader->left};
	if (likely(frame->type == TCP_SEND)) {
		status = soft_place_send(&qp->responder.rq, reader->left, &target->hold.addr);
	} else if (frame->type == TCP_WRITE) {
		status = soft_place_write(&qp->responder.rq, qp->qp.dev, &frame->range,
					  reader->left, reader->in_request, &target->hold);
	} else if (is_live_response(qp) && reader->left > 0) {
		struct weir_sge run =
			soft_sges_run(reader->response_sges, reader->response_offset, reader->left);

		*target = (struct target){.hold.addr = run.addr, .length = run.length};
	}
	if (status == WEIR_STATUS_PROTOCOL)
		return malformed(qp, "a WRITE that does not fit its range");
	return likely(status == WEIR_STATUS_OK) || reader_stop(qp, status, "");
}

static void
target_filled(struct tcp_qp *qp, const struct target *target, uint32_t length)
{
	soft_release(&target->hold);
	qp->reader.left -= length;
	if (qp->reader.frame.type != TCP_SEND && length > 0 && target->hold.addr != NULL)
		qp->qp.conf.recv_cq->moved_bytes = true;
	if (qp->reader.frame.type <= TCP_WRITE)
		qp->responder.rq.offset += length;
	else if (qp->reader.frame.type == TCP_RESPONSE)
		qp->reader.response_offset += length;
}

/* Returns how many completions it stored. */
static uint16_t
frame_end(struct tcp_qp *qp, struct weir_wc *wc)
{
	const struct tcp_frame *frame = &qp->reader.frame;
	int completions = 0;

	qp->reader.in_frame = false;
	if (frame->flags & TCP_FRAME_MORE)
		return 0;
	if (likely(frame->type <= TCP_WRITE)) {
		completions = soft_rq_finish(&qp->responder.rq, frame->type,
					     frame->flags & TCP_FRAME_IMM, frame->imm, wc);
	} else if (is_live_response(qp)) {
		qp->reader.response_offset = 0;
		__atomic_store_n(&qp->reads.answered, qp->reads.answered + 1, __ATOMIC_RELEASE);
	}
	if (unlikely(completions < 0))
		reader_stop(qp, WEIR_STATUS_RNR, "");
	return completions > 0;
}

/* Places what the reader holds of the payload, and returns whether that was all. */
static bool
payload_take(struct tcp_qp *qp)
{
	struct tcp_reader *reader = &qp->reader;
	struct target target;

	do {
		uint32_t length;

		if (!target_find(qp, &target))
			return false;
		length = RTE_MIN(target.length, reader->end - reader->start);
		if (target.hold.addr != NULL)
			weir_copy(target.hold.addr, reader->bytes + reader->start, length);
		reader->start += length;
		target_filled(qp, &target, length);
	} while (reader->left > 0 && reader->start < reader->end);
	return reader->left == 0;
}

uint16_t
tcp_reader_execute(struct tcp_qp *qp, struct weir_wc *wcs, uint16_t max)
{
	const struct tcp_reader *reader = &qp->reader;
	uint16_t count = 0;

	while (count < max && !reader->stopped && (reader->in_frame || frame_begin(qp)) &&
	       payload_take(qp))
		count += frame_end(qp, &wcs[count]);
	return count;
}

/* Returns how many bytes came. The end of the stream is for the control side to notice. */
static uint32_t
socket_read(struct tcp_qp *qp, struct iovec *iovs, unsigned int count)
{
	struct msghdr message = {.msg_iov = iovs, .msg_iovlen = count};
	ssize_t got = count == 1 ? recv(qp->socket.fd, iovs->iov_base, iovs->iov_len, MSG_DONTWAIT)
				 : recvmsg(qp->socket.fd, &message, MSG_DONTWAIT);

	if (got >= 0)
		return got;
	tcp_qp_note_error(qp, errno);
	return 0;
}

/* The reader is empty. The payload goes straight to its place, and what follows to the reader. */
static bool
fill_directly(struct tcp_qp *qp)
{
	struct tcp_reader *reader = &qp->reader;
	uint32_t ahead = reader->frame.length >= LONG_FRAME ? TCP_HEAD_MAX : TCP_READER_SIZE;
	struct target target;
	uint32_t placed;
	uint32_t got;

	if (!target_find(qp, &target))
		return false;
	got = socket_read(
		qp, (struct iovec[]){{target.hold.addr, target.length}, {reader->bytes, ahead}}, 2);
	placed = RTE_MIN(got, target.length);
	target_filled(qp, &target, placed);
	reader->end = got - placed;
	return reader->end == ahead;
}

bool
tcp_reader_fill(struct tcp_qp *qp)
{
	struct tcp_reader *reader = &qp->reader;
	uint32_t kept = reader->end - reader->start;

	if (kept > 0)
		memmove(reader->bytes, reader->bytes + reader->start, kept);
	reader->start = 0;
	reader->end = kept;
	if (reader->in_frame && reader->left >= DIRECT_MIN && reader->frame.type < TCP_SKIPPABLE)
		return fill_directly(qp);
	reader->end +=
		socket_read(qp, &(struct iovec){reader->bytes + kept, TCP_READER_SIZE - kept}, 1);
	return reader->end == TCP_READER_SIZE;
}

static void
find_goodbye(struct tcp_reader *reader)
{
	size_t at = (size_t)reader->start + (reader->in_frame ? reader->left : 0);
	struct tcp_frame frame;

	while (at < reader->end && !reader->heard_goodbye) {
		uint32_t size = tcp_frame_decode(&frame, reader->bytes + at, reader->end - at);

		if (size == 0)
			return;
		if (frame.type == TCP_GOODBYE)
			hear_goodbye(reader, &frame);
		at += (size_t)size + frame.length;
	}
}

/* The socket's receive buffer bounds what this allocates. */
bool
tcp_reader_take_rest(struct tcp_qp *qp)
{
	struct tcp_reader *reader = &qp->reader;
	int waiting = 0;
	uint32_t size;
	uint32_t got;

	if (reader->stopped)
		return true;
	ioctl(qp->socket.fd, FIONREAD, &waiting);
	/* One more, to meet the socket's error if it has one. */
	size = reader->end + (uint32_t)waiting + 1;
	if (size > TCP_READER_SIZE) {
		uint8_t *bytes = realloc(reader->bytes, size);

		if (bytes == NULL)
			return false;
		reader->bytes = bytes;
	}
	do {
		got = socket_read(
			qp, &(struct iovec){reader->bytes + reader->end, size - reader->end}, 1);
		reader->end += got;
	} while (got > 0 && reader->end < size);
	find_goodbye(reader);
	return true;
}
