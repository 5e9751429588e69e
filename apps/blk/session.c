/* SPDX-License-Identifier: BSD-3-Clause */

#include "blk/session.h"

#include <stdlib.h>

#include <rte_errno.h>
#include <rte_mbuf.h>

#include "common/output.h"

/* Few, so that clients take turns, and each works on its replies while we do the next. */
#define STARTS_PER_TURN 8

static struct request *
request_of(struct io *io)
{
	return container_of(io, struct request, io);
}

static void
free_buffer(struct session *session, struct io *io)
{
	if (io->buffer != NULL)
		buffers_give(&session->buffers, io->buffer);
	io->buffer = NULL;
}

static void
let_go(struct session *session, struct io *io)
{
	if (--request_of(io)->holds > 0)
		return;
	free_buffer(session, io);
	STAILQ_INSERT_HEAD(&session->spare, io, next);
	session->spare_count++;
}

static void
answer(struct session *session, struct io *io, int status)
{
	io->status = status;
	STAILQ_INSERT_TAIL(&session->to_answer, io, next);
}

void
session_halt(struct session *session)
{
	session->state = SESSION_HALTED;
	session->user.cancelled = true;
}

static void
drop(struct session *session, const char *why)
{
	if (!session->closed && !session->failed) {
		app_log("dropping %s: %s", session->peer, why);
		session->failed = true;
		weir_chan_abort(session->chan);
	}
	session_halt(session);
}

/* A message that finds no buffer or no room is made again in the next turn. */
static bool
send_message(struct session *session, const void *bytes, uint32_t length)
{
	int result = blk_send(session->service->poller, session->chan, bytes, length);

	if (result == -EMSGSIZE)
		drop(session, "its max_message is too small");
	else if (result == -EPIPE)
		session_halt(session);
	return result == 0;
}

/* The hello and the welcome */

static bool
is_same_client(const struct session *a, const struct session *b)
{
	return a != b && a->greeted &&
	       memcmp(&a->hello.client_id, &b->hello.client_id, sizeof(struct blk_id)) == 0;
}

static int
admit(struct session *session)
{
	struct service *service = session->service;
	struct session *other;

	if (rte_be_to_cpu_16(session->hello.min_version) > BLK_VERSION ||
	    rte_be_to_cpu_16(session->hello.max_version) < BLK_VERSION) {
		app_log("refusing %s: it does not speak version %d", session->peer, BLK_VERSION);
		return -EPROTONOSUPPORT;
	}
	if (weir_token_inspect(&session->hello.buffers, NULL, NULL) < 0) {
		app_log("refusing %s: its hello has no token", session->peer);
		return -EINVAL;
	}
	if (!buffers_init(&session->buffers, service->poller)) {
		app_log("refusing %s: %s", session->peer, weir_last_error());
		return -ENOMEM;
	}
	disk_pin(service->disk, &session->user, session->buffers.base, BUFFERS_SIZE);
	session->greeted = true;
	LIST_FOREACH(other, &service->sessions, link)
		if (is_same_client(other, session))
			drop(other, "it has connected again");
	return 0;
}

/* A write from the client's last channel must not land on top of one from this. */
static bool
is_fenced(const struct session *session)
{
	const struct session *other;

	LIST_FOREACH(other, &session->service->sessions, link)
		if (is_same_client(other, session) && other->user.running > 0)
			return true;
	return false;
}

static void
on_hello(struct session *session, const struct rte_mbuf *message)
{
	if (!blk_read_head(message, &session->hello, sizeof(session->hello)) ||
	    session->hello.magic != RTE_BE32(BLK_MAGIC)) {
		drop(session, "it is not a block client");
		return;
	}
	session->refusal = admit(session);
	session->state = SESSION_OWES_WELCOME;
	if (is_fenced(session))
		app_log("holding back the welcome of %s until its earlier I/O has ended",
			session->peer);
}

static void
send_welcome(struct session *session)
{
	const struct file *file = session->service->file;
	struct blk_wire_welcome welcome = {
		.magic = RTE_BE32(BLK_MAGIC),
		.version = RTE_BE16(BLK_VERSION),
		.status = rte_cpu_to_be_16(blk_status_encode(session->refusal)),
		.flags = rte_cpu_to_be_32(file->read_only ? BLK_DISK_READ_ONLY : 0),
		.depth = RTE_BE32(SESSION_DEPTH),
		.size = rte_cpu_to_be_64(file->size),
		.block_size = rte_cpu_to_be_32(RTE_MAX(file->sector, FILE_PAGE)),
		.max_length = RTE_BE32(SESSION_MAX_LENGTH),
		.run_id = session->service->run_id,
		.disk_id = file->id,
	};

	if (is_fenced(session) || !send_message(session, &welcome, sizeof(welcome)))
		return;
	session->state = SESSION_SERVING;
	if (session->refusal != 0) {
		session->failed = true;
		session_halt(session);
		weir_chan_close(session->chan);
	}
}

/* Requests */

static int
check_request(const struct file *file, unsigned int op, unsigned int flags, uint64_t offset,
	      uint64_t length)
{
	static const uint16_t allowed_flags[] = {
		[BLK_OP_WRITE] = BLK_FLAG_FUA,
		[BLK_OP_TRIM] = BLK_FLAG_FUA,
		[BLK_OP_ZERO] = BLK_FLAG_FUA | BLK_FLAG_MAY_TRIM,
	};

	if (op < BLK_OP_READ || op > BLK_OP_ZERO)
		return -EOPNOTSUPP;
	if ((flags & ~allowed_flags[op]) || (blk_op_moves_data(op) && length > SESSION_MAX_LENGTH))
		return -EINVAL;
	if (op == BLK_OP_FLUSH)
		return offset == 0 && length == 0 ? 0 : -EINVAL;
	if (op != BLK_OP_READ && file->read_only)
		return -EROFS;
	if (offset > file->size || length > file->size - offset)
		return op == BLK_OP_WRITE || op == BLK_OP_ZERO ? -ENOSPC : -EINVAL;
	return 0;
}

static void
on_request(struct session *session, const struct blk_wire_request *wire)
{
	struct io *io = io_pop(&session->spare);
	struct request *request = request_of(io);
	uint64_t length = rte_be_to_cpu_64(wire->length);
	int error;

	session->spare_count--;
	request->holds = 1;
	request->id = wire->id;
	request->remote = rte_be_to_cpu_64(wire->buffer);
	io->op = rte_be_to_cpu_16(wire->op);
	io->flags = rte_be_to_cpu_16(wire->flags);
	io->offset = rte_be_to_cpu_64(wire->offset);
	io->end = io->offset + length;
	error = check_request(session->service->file, io->op, io->flags, io->offset, length);
	if (error != 0 || (length == 0 && io->op != BLK_OP_FLUSH))
		answer(session, io, error);
	else
		STAILQ_INSERT_TAIL(&session->waiting, io, next);
}

static void
on_requests(struct session *session, const struct rte_mbuf *message)
{
	struct blk_wire_request batch[BLK_BATCH];
	uint32_t count = blk_read_batch(message, batch, sizeof(batch[0]));

	if (count == 0)
		drop(session, "it sent a message that is not a request");
	for (uint32_t i = 0; i < count; i++)
		on_request(session, &batch[i]);
}

/* What there is no place for stays in the channel, whose credits then hold the client back. */
static void
receive(struct session *session)
{
	struct rte_mbuf *messages[SESSION_REQUESTS / BLK_BATCH];
	uint16_t count = session->state == SESSION_HALTED ? RTE_DIM(messages)
							  : session->spare_count / BLK_BATCH;

	count = weir_rx_burst(session->chan, messages, count);
	for (uint16_t i = 0; i < count; i++) {
		if (session->state == SESSION_SERVING)
			on_requests(session, messages[i]);
		else if (session->state == SESSION_AWAITS_HELLO)
			on_hello(session, messages[i]);
		else if (session->state == SESSION_OWES_WELCOME)
			drop(session, "it did not wait for the welcome");
	}
	rte_pktmbuf_free_bulk(messages, count);
}

/* In order, so that small requests cannot keep a large one from its buffer. */
void
session_start_requests(struct session *session)
{
	for (unsigned int i = 0; i < STARTS_PER_TURN && session->state == SESSION_SERVING; i++) {
		struct io *io = STAILQ_FIRST(&session->waiting);
		uint32_t size;

		if (io == NULL)
			return;
		size = io_buffer_size(io, session->service->file);
		io->buffer = size > 0 ? buffers_take(&session->buffers, size) : NULL;
		if (size > 0 && io->buffer == NULL)
			return;
		STAILQ_REMOVE_HEAD(&session->waiting, next);
		if (io->op == BLK_OP_WRITE)
			STAILQ_INSERT_TAIL(&session->to_transfer, io, next);
		else
			disk_submit(session->service->disk, &session->user, io);
	}
}

static void
take_finished(struct session *session)
{
	struct io *io;

	while ((io = io_pop(&session->user.finished)) != NULL) {
		if (io->status == -ECANCELED && session->user.cancelled)
			let_go(session, io);
		else if (io->op == BLK_OP_READ && io->status == 0)
			STAILQ_INSERT_TAIL(&session->to_transfer, io, next);
		else
			answer(session, io, io->status);
	}
}

/* Transfers */

static int
post_transfer(struct session *session, struct io *io)
{
	struct weir_slice slice = {
		.region = session->buffers.region,
		.offset = io_payload(io, session->service->file) - session->buffers.base,
		.length = io->end - io->offset,
	};
	struct weir_transfer transfer = {
		.slices = &slice,
		.nb_slices = 1,
		.token = &session->hello.buffers,
		.offset = request_of(io)->remote,
		.cookie = request_of(io) - session->requests,
	};

	return io->op == BLK_OP_READ ? weir_transfer_write(session->chan, &transfer)
				     : weir_transfer_read(session->chan, &transfer);
}

static void
post_transfers(struct session *session)
{
	struct io *io;

	while ((io = STAILQ_FIRST(&session->to_transfer)) != NULL) {
		int result = post_transfer(session, io);

		if (result == -EPIPE)
			session_halt(session);
		if (result == -EAGAIN || result == -EPIPE)
			return;
		STAILQ_REMOVE_HEAD(&session->to_transfer, next);
		if (result < 0) {
			answer(session, io, result == -EACCES ? -EPERM : -EINVAL);
		} else if (io->op == BLK_OP_READ) {
			/* The reply cannot pass the bytes, so it need not wait for them. */
			request_of(io)->holds++;
			answer(session, io, 0);
		}
	}
}

static void
on_transfer_done(struct session *session, struct io *io, int status)
{
	if (status < 0)
		session_halt(session);
	if (io->op == BLK_OP_WRITE && session->state == SESSION_SERVING) {
		disk_submit(session->service->disk, &session->user, io);
		return;
	}
	free_buffer(session, io);
	let_go(session, io);
}

static void
send_replies(struct session *session)
{
	while (!STAILQ_EMPTY(&session->to_answer)) {
		struct blk_wire_reply batch[BLK_BATCH];
		struct io *io = STAILQ_FIRST(&session->to_answer);
		uint32_t count = 0;

		for (; io != NULL && count < BLK_BATCH; io = STAILQ_NEXT(io, next)) {
			batch[count].id = request_of(io)->id;
			batch[count++].status = rte_cpu_to_be_32(blk_status_encode(io->status));
		}
		if (!send_message(session, batch, count * sizeof(batch[0])))
			return;
		while (count-- > 0)
			let_go(session, io_pop(&session->to_answer));
	}
}

void
session_send(struct session *session)
{
	if (session->closed)
		return;
	if (unlikely(session->state == SESSION_OWES_WELCOME))
		send_welcome(session);
	take_finished(session);
	post_transfers(session);
	send_replies(session);
}

static void
on_closed(struct session *session, int status)
{
	if (status < 0 && !session->failed)
		app_log("lost %s: %s", session->peer, weir_chan_reason(session->chan));
	session->failed |= status < 0;
	session->closed = true;
	session_halt(session);
}

void
session_on_event(struct session *session, const struct weir_event *event)
{
	if (event->type == WEIR_EVENT_DONE)
		on_transfer_done(session, &session->requests[event->cookie].io, event->status);
	else if (event->type == WEIR_EVENT_READABLE)
		receive(session);
	else if (event->type == WEIR_EVENT_CLOSED)
		on_closed(session, event->status);
}

struct session *
session_create(struct service *service, struct weir_chan *chan)
{
	struct session *session = calloc(1, sizeof(*session));

	if (session == NULL) {
		app_log("refusing a client: out of memory");
		return NULL;
	}
	session->service = service;
	session->chan = chan;
	weir_chan_get(chan, "peer", session->peer, sizeof(session->peer));
	weir_chan_set_context(chan, session);
	disk_user_init(&session->user);
	STAILQ_INIT(&session->spare);
	STAILQ_INIT(&session->waiting);
	STAILQ_INIT(&session->to_transfer);
	STAILQ_INIT(&session->to_answer);
	for (; session->spare_count < SESSION_REQUESTS; session->spare_count++)
		STAILQ_INSERT_TAIL(&session->spare, &session->requests[session->spare_count].io,
				   next);
	LIST_INSERT_HEAD(&service->sessions, session, link);
	return session;
}

void
session_destroy(struct session *session)
{
	LIST_REMOVE(session, link);
	weir_chan_release(session->chan);
	disk_unpin(session->service->disk, &session->user);
	buffers_fini(&session->buffers);
	free(session);
}
