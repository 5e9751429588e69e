/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The shm driver's packets, files, rings and loans. The peer is a real end, whose packets are
 * spoiled on their way, and whose rings are written for it.
 */

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "rig/packet.h"
#include "rig/record.h"
#include "rig/victim.h"
#include "shm/session.h"

#define OPTIONS "ring_size=128K,hugepages=off"
#define LOAN_SIZE (8 * KIB)
/* What follows it in the file is not lent. */
#define LOAN_LENGTH (LOAN_SIZE - 100)
#define LOAN_KEY 0x101

static struct end *suspect;
static bool suspect_has_accepted;

struct lent_file {
	struct weir_mapping mapping;
	int fd;
};

static struct lent_file
lent_file_open(uint8_t filling)
{
	struct lent_file file;

	file.fd = weir_sealed_file_create(&file.mapping, "fuzz", LOAN_SIZE, false);
	CHECK_GE(file.fd, 0);
	memset(file.mapping.base, SECRET_BYTE, LOAN_SIZE);
	memset(file.mapping.base, filling, LOAN_LENGTH);
	return file;
}

static void
lent_file_close(struct lent_file *file)
{
	weir_mapping_close(&file->mapping);
	close(file->fd);
}

/* Packets */

/* Of any size and with any seals, and all a hole. */
static int
draw_file(void)
{
	int fd = memfd_create("fuzz", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	CHECK(ftruncate(fd, tape_length(512 * KIB)) == 0);
	CHECK(fcntl(fd, F_ADD_SEALS, WEIR_FILE_SEALS & ~(1 << tape_below(8))) == 0);
	return fd;
}

ssize_t
__wrap_local_socket_send(int fd, const void *sound, size_t size, int passed_fd)
{
	struct shm_packet packet = *(const struct shm_packet *)sound;
	int other_fd = -1;
	ssize_t result;

	tape_spoil(&packet, offsetof(struct shm_packet, private.data));
	if (passed_fd >= 0 && tape_rarely())
		passed_fd = other_fd = draw_file();
	result = packet_send_unreliably(fd, &packet, size, passed_fd);
	if (other_fd >= 0)
		close(other_fd);
	return result;
}

static void
forge_packet(struct shm_qp *qp, uint8_t type)
{
	struct shm_packet packet = {
		.type = type,
		.code = tape_below(WEIR_STATUS_COUNT + 1),
		.to = shm_qp_of(victim.end->qp)->qpn,
		.from = qp->qpn,
		.link = qp->link != NULL ? qp->link->id : 0,
		.loan = {LOAN_KEY, LOAN_LENGTH},
	};
	struct lent_file file;

	if (qp->session == NULL)
		return;
	file = lent_file_open(PEER_BYTE);
	shm_session_send(qp->session, packet, dup(file.fd));
	lent_file_close(&file);
}

/* Records */

/* Returns the size of the reference that it stored, if it chose to lend the piece. */
static uint32_t
maybe_lend(struct ring_header *header, uint32_t length, void *to)
{
	struct shm_reference reference = {
		.file_key = LOAN_KEY, .length = length, .lease = {SHM_QP_LEASE(100), 0}};

	if (length > LOAN_LENGTH || tape_below(4) != 1)
		return 0;
	reference.offset = tape_length(LOAN_LENGTH - length) + (tape_rarely() ? tape_number() : 0);
	header->flags |= SHM_RECORD_LENT;
	header->length += shm_reference_room(length) - length;
	memcpy(to, &reference, sizeof(reference));
	return sizeof(reference);
}

/* In as many pieces as the tape chooses. */
static void
forge_bytes(struct ring_writer *ring, struct ring_header whole, const struct soft_range *range)
{
	uint32_t prefix = range != NULL ? sizeof(*range) : 0;
	uint32_t left = whole.length;

	do {
		uint8_t head[sizeof(*range) + sizeof(struct shm_reference)];
		uint32_t length = RTE_MIN(left, RING_PAYLOAD_MAX - prefix);
		struct ring_header header = whole;
		uint32_t size = prefix;

		length = tape_below(4) == 1 ? tape_length(length) : length;
		left -= length;
		header.length = prefix + length;
		header.flags |= left > 0 ? SHM_RECORD_MORE : 0;
		if (range != NULL)
			memcpy(head, range, prefix);
		size += maybe_lend(&header, length, head + prefix);
		record_forge(ring, header, head, size);
	} while (left > 0 && !tape_rarely());
}

static void
forge_records(struct shm_link *link, const struct weir_mr *lent)
{
	static const uint8_t flags[] = {0, 0, SHM_RECORD_IMM, SHM_RECORD_ACK, SHM_RECORD_PLACED};
	struct ring_header header = {.qpn = shm_qp_of(victim.end->qp)->qpn};
	struct soft_range range = victim_draw_range(tape_length(VICTIM_REGION));
	const struct victim_buffer *buffer;
	uint32_t choice = tape_below(8);

	if (choice < 2 && (buffer = victim_oldest(WEIR_OP_RECV)) != NULL) {
		header.length = tape_length(buffer->length);
		header.flags = tape_rarely() ? SHM_RECORD_ACK : 0;
		forge_bytes(&link->requester.requests, header, NULL);
	} else if (choice < 4 && (buffer = victim_oldest(WEIR_OP_READ)) != NULL) {
		header.opcode = WEIR_OP_READ;
		header.length = buffer->length;
		forge_bytes(&link->responder.responses, header, NULL);
	} else if (choice < 6) {
		header.opcode = WEIR_OP_WRITE;
		header.length = range.length;
		header.flags = TAPE_PICK(flags);
		forge_bytes(&link->requester.requests, header, &range);
	} else {
		if (choice == 7)
			range = (struct soft_range){lent->remote_addr, lent->rkey,
						    tape_length(LOAN_LENGTH)};
		header.opcode = WEIR_OP_READ;
		header.length = sizeof(range);
		record_forge(&link->requester.requests, header, &range, sizeof(range));
	}
}

static void
suspect_act(const struct weir_mr *lent)
{
	struct shm_qp *qp = shm_qp_of(suspect->qp);
	struct shm_link *link = qp->link;
	struct weir_wc wcs[END_DEPTH];
	uint32_t choice = tape_below(64);

	if (choice == 63 || link == NULL || link->peer.base == NULL)
		forge_packet(qp, tape_below(SHM_RECALL + 2));
	else if (choice == 62)
		tape_spoil(tape_flag() ? link->responder.requests.consumed
				       : link->requester.responses.consumed,
			   sizeof(uint64_t));
	else if (choice == 61)
		shm_cq_of(victim.end->recvs.cq)->turns = AUDIT_TURNS - 1;
	else if (choice == 60)
		link->loans.own_leases->all_ended ^= 1;
	else if (choice == 59)
		shm_cq_poll(suspect->sends.cq, wcs, RTE_DIM(wcs));
	else if (choice >= 54 && (choice == 58 || victim_oldest(WEIR_OP_WRITE) != NULL))
		record_forge(&link->responder.responses,
			     (struct ring_header){qp->peer_qpn, .opcode = WEIR_OP_WRITE}, "", 0);
	else
		forge_records(link, lent);
}

static uint16_t
poll_nothing(struct weir_cq *cq __rte_unused, struct weir_wc *wcs __rte_unused,
	     uint16_t max __rte_unused)
{
	return 0;
}

static void
suspect_take_events(void)
{
	while (end_event_count(suspect) != 0) {
		struct weir_dev_event *event =
			&suspect->events[suspect->events_taken++ % END_EVENTS];

		if (event->type != WEIR_DEV_REQUEST)
			continue;
		if (suspect_has_accepted || tape_rarely())
			suspect->driver->reject(event->request, &suspect->param.private);
		else
			end_accept(suspect, event->request);
		suspect_has_accepted = true;
	}
}

static void
meet(void)
{
	struct end *listening = tape_flag() ? suspect : victim.end;

	suspect_has_accepted = false;
	ends_step_hook = suspect_take_events;
	suspect->param.private.length = victim.end->param.private.length = tape_below(2);
	end_listen(listening);
	end_connect(listening == suspect ? victim.end : suspect, &listening->uri);
	if (tape_rarely())
		forge_packet(shm_qp_of(suspect->qp), tape_below(SHM_RECALL + 2));
	for (int i = 0; i < 3; i++)
		victim_step();
	if (tape_below(4) != 1)
		forge_packet(shm_qp_of(suspect->qp), SHM_LEND);
	victim_step();
}

static void
check_victim_kept_its_secrets(void)
{
	const struct shm_link *link = shm_qp_of(victim.end->qp)->link;

	CHECK(link == NULL || !holds_secret(link->own.base, link->own.size));
}

void
fuzz_one(void)
{
	const struct weir_driver *shm = weir_driver_for_spec("shm");
	struct lent_file file = lent_file_open('f');
	struct weir_mr *window;
	struct weir_mr *whole;
	struct weir_mr *lent;

	fuzz_enter("shm");
	victim_open((struct end_conf){.options = OPTIONS});
	victim_export_regions();
	whole = shm->reg_file(victim.end->dev, file.mapping.base, LOAN_SIZE, file.fd, true);
	lent = shm->reg_mr(victim.end->dev, file.mapping.base, LOAN_LENGTH,
			   WEIR_ACCESS_REMOTE_READ);
	suspect = end_open((struct end_conf){.options = OPTIONS, .memory = KIB, .one_cq = true});
	suspect->sends.cq->poll = poll_nothing;
	window = shm->reg_mr(suspect->dev, NULL, 8 * KIB, ACCESS_ALL | WEIR_ACCESS_SHARED);
	CHECK(whole != NULL && lent != NULL && window != NULL);
	victim.remote = window;
	suspect->param.shared = tape_flag() ? window : NULL;

	victim_post_recv();
	meet();
	while (tape.left > 0 && victim.established && !victim.ended) {
		if (tape_below(8) == 1)
			victim_write_from((struct weir_sge){whole->addr, LOAN_LENGTH, whole->lkey});
		else
			victim_act();
		suspect_act(lent);
		if (tape_below(4) != 1)
			victim_step();
	}
	victim_step();
	check_victim_kept_its_secrets();

	if (suspect->listener != NULL)
		end_unlisten(suspect);
	victim_close();
	end_destroy_qp(suspect);
	shm->dereg_mr(window);
	shm->dereg_mr(lent);
	shm->dereg_mr(whole);
	ends_close();
	lent_file_close(&file);
	CHECK(LIST_EMPTY(&shm_sessions));
}
