/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The data path: from a client's command ring to the device, and from the device's CQ to its
 * completion ring. Each field of a command is read once, and checked before it is used.
 */

#include "base/copy.h"
#include "proxyd/proxyd.h"

/* What one CQ gets in a turn. */
#define TURN_COMMANDS 64
#define TURN_BYTES (256 << 10)

/* Turns between two looks for garbage. */
#define AUDIT_TURNS 4096

/*
 * A request's ID is the QP's handle, what kind of request it is, and the low bits of the
 * number of commands before it. No client chooses any of it.
 */
enum id_kind { ID_COMMAND, ID_PROBE, ID_MARKER, ID_RECEIVE };

static inline uint64_t
id_make(const struct qp *qp, enum id_kind kind)
{
	return (uint64_t)qp->object.handle << 32 | kind << 16 | (uint16_t)qp->commands;
}

/* Consecutive sends of one QP, which share a doorbell. */
struct chain {
	struct qp *qp;
	uint16_t count;
	struct weir_send_wr wrs[TURN_COMMANDS];
	struct weir_sge sges[TURN_COMMANDS];
};

/* One turn's reading of a command ring. */
struct reading {
	struct cq *cq;
	struct device *device;
	uint64_t bytes;
	bool blocked; /* The next command waits for a receive in another ring. */
	struct chain chain;
};

/* These return NULL, or the client's offence. */

/* The window leaves the queue room, so the device refuses only what is wrong in itself. */
static inline const char *
chain_post(struct chain *chain)
{
	struct qp *qp = chain->qp;
	uint16_t count = chain->count;

	if (count == 0)
		return NULL;
	chain->count = 0;
	weir_count(qp->object.device->traffic.tx_doorbells, 1);
	if (unlikely(qp->qp->post_send(qp->qp, chain->wrs, count) != count))
		return "a request that the device refuses";
	return NULL;
}

static inline const char *
buffer_find(const struct qp *qp, struct proxy_buffer buffer, struct weir_sge *sge)
{
	const struct memory *area;

	*sge = (struct weir_sge){0};
	if (buffer.length == 0)
		return NULL;
	area = handles_find(&qp->object.device->objects, buffer.area, KIND_AREA);
	/* Any other area could be freed while this QP's device still uses it. */
	if (unlikely(area == NULL ||
		     (area->owner != &qp->send_cq->object && area->owner != &qp->recv_cq->object &&
		      area->owner != &qp->object)))
		return "a buffer in no area of its queue pair";
	if (unlikely((uint64_t)buffer.offset + buffer.length > area->mr->length ||
		     buffer.length > WEIR_RING_MAX))
		return "a buffer that is not within its area";
	*sge = (struct weir_sge){area->mapping.base + buffer.offset, buffer.length, area->mr->lkey};
	return NULL;
}

static const char *
take_receives(struct reading *reading, struct qp *qp, uint32_t length, const uint8_t *payload)
{
	uint32_t count = length / sizeof(struct proxy_buffer);
	struct weir_recv_wr wrs[PROXY_BATCH];

	if (unlikely(count == 0 || count > PROXY_BATCH ||
		     length % sizeof(struct proxy_buffer) != 0))
		return "receives of an impossible length";
	if (unlikely(qp->recv_cq != reading->cq))
		return "a receive in the wrong ring";
	for (uint32_t i = 0; i < count; i++) {
		struct proxy_buffer buffer =
			ring_read_once(struct proxy_buffer, payload + i * sizeof(buffer));
		const char *offence = buffer_find(qp, buffer, &wrs[i].sge);

		if (unlikely(offence != NULL))
			return offence;
		wrs[i].id = id_make(qp, ID_RECEIVE);
	}
	if (unlikely(qp->qp->post_recv(qp->qp, wrs, count) != count))
		return "more receives than its queue holds";
	qp->recvs += count;
	weir_count(reading->device->traffic.rx_posts, count);
	return NULL;
}

static inline const char *
send_check(const struct reading *reading, const struct qp *qp, struct ring_header header,
	   const struct proxy_command *command)
{
	uint32_t length = command->buffer.length;
	bool in_ring = header.flags & WEIR_WR_INLINE;

	if (unlikely(header.flags & ~(WEIR_WR_SIGNAL | WEIR_WR_IMM | WEIR_WR_INLINE)))
		return "a command with unknown flags";
	if (unlikely(header.length != sizeof(*command) + (in_ring ? (uint64_t)length : 0) ||
		     (in_ring && (length == 0 || header.opcode == WEIR_OP_READ))))
		return "a command whose length does not fit it";
	if (unlikely(length > (in_ring			       ? server.terms.inline_threshold
			       : header.opcode == WEIR_OP_SEND ? PROXY_SEND_MAX
							       : server.terms.segment_size)))
		return "a request that is too long for its kind";
	if (unlikely(qp->send_cq != reading->cq))
		return "a send in the wrong ring";
	return NULL;
}

/* A slot of the slab is free again by the time the window has come round to it. */
static inline void
send_place_inline(struct qp *qp, struct weir_send_wr *wr, struct weir_sge *sge)
{
	uint8_t *slot;

	if (likely(sge->length <= qp->qp->conf.max_inline))
		return;
	slot = RTE_PTR_ADD(qp->slab->addr, (size_t)qp->slab_next * server.terms.inline_threshold);
	qp->slab_next = qp->slab_next + 1 == qp->window ? 0 : qp->slab_next + 1;
	weir_copy(slot, sge->addr, sge->length);
	*sge = (struct weir_sge){slot, sge->length, qp->slab->lkey};
	wr->flags &= ~WEIR_WR_INLINE;
}

static inline void
send_count(struct qp *qp, struct weir_send_wr *wr, uint32_t length, bool in_ring)
{
	struct traffic *traffic = &qp->object.device->traffic;

	if (in_ring || length == 0)
		weir_count(traffic->tx_inline, 1);
	else
		weir_count(traffic->tx_staged, 1);
	if (wr->opcode == WEIR_OP_READ)
		weir_count(traffic->read_bytes, length);
	else
		weir_count(traffic->tx_bytes, length);
	if (wr->flags & WEIR_WR_SIGNAL) {
		weir_count(traffic->signals_asked, 1);
	} else if (qp->unsignalled + 1 >= qp->signal_interval) {
		weir_count(traffic->signals_own, 1);
		wr->flags |= WEIR_WR_SIGNAL;
	}
	qp->unsignalled = wr->flags & WEIR_WR_SIGNAL ? 0 : qp->unsignalled + 1;
	weir_count(qp->commands, 1);
}

static inline const char *
take_send(struct reading *reading, struct qp *qp, struct ring_header header, const uint8_t *payload)
{
	struct proxy_command command = ring_read_once(struct proxy_command, payload);
	const char *offence = send_check(reading, qp, header, &command);
	bool in_ring = header.flags & WEIR_WR_INLINE;
	struct chain *chain = &reading->chain;
	struct weir_send_wr *wr;
	struct weir_sge *sge;

	if (unlikely(offence != NULL || qp->closed))
		return offence;
	if (unlikely((int32_t)(command.recvs - qp->recvs) > 0)) {
		reading->blocked = true;
		return qp->recv_cq == qp->send_cq ? "a send after receives that never came" : NULL;
	}
	if (unlikely(qp->commands - qp->retired == qp->window))
		return "more commands than its window";
	if (chain->qp != qp && unlikely((offence = chain_post(chain)) != NULL))
		return offence;
	chain->qp = qp;
	wr = &chain->wrs[chain->count];
	sge = &chain->sges[chain->count];
	*wr = (struct weir_send_wr){
		id_make(qp, ID_COMMAND), sge,	       command.buffer.length > 0,
		header.opcode,		 header.flags, header.imm,
		command.remote_addr,	 command.rkey};
	if (in_ring) {
		*sge = (struct weir_sge){(void *)(uintptr_t)(payload + sizeof(command)),
					 command.buffer.length, 0};
		send_place_inline(qp, wr, sge);
	} else if (unlikely((offence = buffer_find(qp, command.buffer, sge)) != NULL)) {
		return offence;
	}
	send_count(qp, wr, command.buffer.length, in_ring);
	reading->bytes += command.buffer.length;
	chain->count++;
	return NULL;
}

static inline const char *
take_command(struct reading *reading, struct ring_header header, const uint8_t *payload)
{
	const struct handles *objects = &reading->device->objects;
	struct qp *qp = handles_find(objects, header.qpn, KIND_QP);

	if (unlikely(header.length > sizeof(struct proxy_command) + WEIR_INLINE_THRESHOLD_MAX))
		return "a record of an impossible length";
	if (unlikely(header.opcode > WEIR_OP_RECV))
		return "an unknown command";
	/* A poll of the client's may overlap its destroy_qp. */
	if (unlikely(qp == NULL))
		return handles_is_stale(objects, header.qpn) ? NULL : "a handle that it never had";
	if (header.opcode == WEIR_OP_RECV)
		return take_receives(reading, qp, header.length, payload);
	return take_send(reading, qp, header, payload);
}

/* "record" is the ring's next. Returns whether it took any. */
static bool
commands_relay(struct cq *cq, const struct ring_record *record)
{
	struct ring_reader *ring = &cq->pipe.in;
	uint64_t start = ring->position;
	unsigned int left = TURN_COMMANDS;
	struct reading reading;
	const char *offence;

	reading.cq = cq;
	reading.device = cq->object.device;
	reading.bytes = 0;
	reading.blocked = false;
	reading.chain.qp = NULL;
	reading.chain.count = 0;
	do {
		struct ring_header header = ring_read_once(struct ring_header, &record->header);

		offence = take_command(&reading, header, record->payload);
		if (unlikely(offence != NULL || reading.blocked))
			break;
		ring_reader_advance(ring, header.length);
	} while (--left > 0 && reading.bytes < TURN_BYTES &&
		 (record = ring_reader_peek(ring)) != NULL);
	/* Inline bytes are in the ring until the post has copied them. */
	offence = offence ?: chain_post(&reading.chain);
	if (unlikely(offence != NULL))
		device_condemn(reading.device, offence);
	ring_reader_publish(ring);
	return ring->position != start;
}

/* Returns whether the client is to hear of it. */
static inline bool
send_complete(struct qp *qp, const struct weir_wc *wc, struct proxy_completion *entry)
{
	enum id_kind kind = (uint32_t)wc->id >> 16;
	uint8_t status = kind == ID_MARKER ? WEIR_STATUS_FLUSHED : wc->status;
	uint16_t before = wc->id - qp->retired;

	if (unlikely(qp->fault != WEIR_STATUS_OK))
		return false;
	weir_count(qp->retired, before + (kind == ID_COMMAND && status == WEIR_STATUS_OK));
	*entry = (struct proxy_completion){qp->object.handle, qp->retired, .status = status,
					   .opcode = WEIR_OP_SEND};
	if (likely(status == WEIR_STATUS_OK))
		return true;
	qp->closed = true;
	weir_publish(qp->fault, status);
	weir_count(qp->object.device->traffic.tx_failures, 1);
	if (server.conf.eager_completion && status != WEIR_STATUS_FLUSHED)
		hub_raise_alarm(&server.hub);
	return true;
}

static inline struct proxy_completion
receive_complete(const struct qp *qp, const struct weir_wc *wc)
{
	struct traffic *traffic = &qp->object.device->traffic;

	if (unlikely(wc->status != WEIR_STATUS_OK))
		return (struct proxy_completion){qp->object.handle, .status = wc->status,
						 .opcode = WEIR_OP_RECV};
	weir_count(traffic->rx_completions, 1);
	weir_count(traffic->rx_bytes, wc->opcode == WEIR_OP_RECV ? wc->length : 0);
	return (struct proxy_completion){qp->object.handle, wc->length,
					 wc->flags & WEIR_WR_IMM ? wc->imm : 0,
					 .opcode = wc->opcode, .flags = wc->flags};
}

/* A full ring leaves the completions with the device, whose CQ has room for them all. */
static bool
completions_relay(struct cq *cq)
{
	struct device *device = cq->object.device;
	struct ring_record *record =
		ring_writer_reserve(&cq->pipe.out, PROXY_BATCH * sizeof(struct proxy_completion));
	struct proxy_completion *entries;
	struct weir_wc wcs[PROXY_BATCH];
	uint32_t count = 0;
	uint16_t polled;

	if (unlikely(record == NULL)) {
		weir_count(device->traffic.blocked_polls, 1);
		if (ring_writer_is_corrupt(&cq->pipe.out))
			device_condemn(device, "an impossible count of completions read");
		return false;
	}
	entries = (struct proxy_completion *)record->payload;
	polled = cq->cq->poll(cq->cq, wcs, PROXY_BATCH);
	for (const struct weir_wc *wc = wcs; wc < wcs + polled; wc++) {
		struct qp *qp = handles_find(&device->objects, wc->id >> 32, KIND_QP);

		if (unlikely(qp == NULL))
			continue;
		if ((uint32_t)wc->id >> 16 == ID_RECEIVE)
			entries[count++] = receive_complete(qp, wc);
		else
			count += send_complete(qp, wc, &entries[count]);
	}
	if (count > 0) {
		ring_writer_commit(&cq->pipe.out, record,
				   (struct ring_header){.length = count * sizeof(*entries)});
		weir_count(device->traffic.batches, 1);
	}
	return polled > 0;
}

bool
relay_turn(struct cq *cq)
{
	struct device *device = cq->object.device;
	const struct ring_record *record = ring_reader_peek(&cq->pipe.in);
	bool busy = false;

	weir_publish(*cq->pipe.pulse, ++cq->turns);
	if (unlikely(device->offence != NULL))
		return false;
	if (record != NULL)
		busy = commands_relay(cq, record);
	else if (unlikely(cq->turns % AUDIT_TURNS == 0) && ring_reader_is_corrupt(&cq->pipe.in))
		device_condemn(device, "garbage in its command ring");
	busy |= completions_relay(cq) | cq->cq->moved_bytes;
	cq->cq->moved_bytes = false;
	return busy;
}

void
relay_catch_up(struct device *device)
{
	uint64_t ends[DEVICE_CQS_MAX] = {0};
	bool moved = true;

	for (unsigned int i = 0; i < DEVICE_CQS_MAX; i++)
		if (device->cqs[i] != NULL)
			ends[i] = ring_reader_end(&device->cqs[i]->pipe.in);
	/* A send in one ring may wait for a receive in another. */
	while (moved) {
		moved = false;
		for (unsigned int i = 0; i < DEVICE_CQS_MAX && device->offence == NULL; i++) {
			struct cq *cq = device->cqs[i];
			const struct ring_record *record;

			if (cq != NULL && cq->pipe.in.position < ends[i] &&
			    (record = ring_reader_peek(&cq->pipe.in)) != NULL)
				moved |= commands_relay(cq, record);
		}
	}
}

static void
post_own(struct qp *qp, enum id_kind kind)
{
	struct weir_send_wr wr = {
		.id = id_make(qp, kind), .opcode = WEIR_OP_WRITE, .flags = WEIR_WR_SIGNAL};

	if (qp->fault == WEIR_STATUS_OK)
		qp->qp->post_send(qp->qp, &wr, 1);
}

void
relay_post_probe(struct qp *qp)
{
	post_own(qp, ID_PROBE);
}

void
relay_post_marker(struct qp *qp)
{
	post_own(qp, ID_MARKER);
}
