/* SPDX-License-Identifier: BSD-3-Clause */
/* The proxy driver's reading of a real daemon, whose packets and completions are spoiled. */

#include <poll.h>

#include <rte_errno.h>
#include <rte_memory.h>

#include "conf/options.h"
#include "proxy/proxy.h"
#include "rig/inline_daemon.h"
#include "rig/packet.h"
#include "rig/record.h"
#include "rig/victim.h"

#define SPEC "proxy,hugepages=off,timeout=off"
/* A daemon may ask for longer ones, which cost an input most of a second. */
#define SEGMENT_MAX (128 * KIB)

int __real_poll(struct pollfd *fds, nfds_t count, int timeout_ms);
int __wrap_poll(struct pollfd *fds, nfds_t count, int timeout_ms);

static bool daemon_may_lie;

/* A client that waits for a reply gives the daemon a turn, and no time passes. */
int
__wrap_poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
	if (timeout_ms != 0)
		inline_daemon_turn();
	return __real_poll(fds, count, 0);
}

ssize_t
__wrap_local_socket_send(int fd, const void *sound, size_t size, int passed_fd)
{
	static const int32_t errors[] = {-ENOMEM, -ECONNREFUSED, 1, INT32_MIN, INT32_MAX};
	struct proxy_packet packet = *(const struct proxy_packet *)sound;
	bool has_terms = packet.type == PROXY_REPLY && packet.terms.staging == server.terms.staging;

	if (!daemon_may_lie || packet.type < PROXY_REPLY)
		return __real_local_socket_send(fd, sound, size, passed_fd);
	tape_spoil(&packet, offsetof(struct proxy_packet, bytes) + sizeof(packet.terms));
	if (has_terms && packet.terms.segment_size <= WEIR_RING_MAX)
		packet.terms.segment_size = RTE_MIN(packet.terms.segment_size, SEGMENT_MAX);
	if (tape_rarely() && tape_flag()) {
		packet.error = TAPE_PICK(errors);
		memset(packet.text, PEER_BYTE, tape_length(sizeof(packet.text)));
		tape.spoiled = true;
	}
	return packet_send_unreliably(fd, &packet, size, passed_fd);
}

/* Each object is made, or else refused with a reason. */

static bool
was_made(const void *object)
{
	CHECK(object != NULL || (rte_errno > 0 && weir_last_error()[0] != '\0' && tape.spoiled));
	return object != NULL;
}

static void
try_queues(struct weir_dev *dev)
{
	struct weir_cq *cq = dev->driver->create_cq(dev, 16);
	struct weir_qp_conf conf = {.send_cq = cq, .recv_cq = cq, .send_depth = 4, .recv_depth = 4};
	struct weir_qp *qp;

	if (!was_made(cq))
		return;
	qp = dev->driver->create_qp(dev, &conf);
	if (was_made(qp)) {
		CHECK_LE(qp->conf.recv_depth, conf.recv_depth);
		dev->driver->destroy_qp(qp);
	}
	dev->driver->destroy_cq(cq);
}

static void
try_objects(void)
{
	struct weir_dev *dev = weir_dev_open(SPEC, SOCKET_ID_ANY);
	struct weir_mr *mr;

	if (!was_made(dev))
		return;
	CHECK(dev->caps.max_copy > 0);
	try_queues(dev);
	mr = dev->driver->reg_mr(dev, NULL, KIB, ACCESS_ALL);
	if (was_made(mr))
		dev->driver->dereg_mr(mr);
	dev->driver->close(dev);
}

/* Traffic */

static void
forge_completions(void)
{
	const struct proxy_qp *qp = proxy_qp_of(victim.end->qp);
	const struct victim_buffer *receive = victim_oldest(WEIR_OP_RECV);
	struct proxy_completion entries[3];
	uint32_t count = 1 + tape_below(RTE_DIM(entries));
	struct cq *cq = TAILQ_FIRST(&server.workers[0].cqs);
	bool is_send = tape_flag();

	if (cq != NULL && is_send == tape_rarely())
		cq = TAILQ_NEXT(cq, link);
	if (cq == NULL)
		return;
	for (uint32_t i = 0; i < count; i++)
		entries[i] = (struct proxy_completion){
			.qp = qp->handle,
			.count = is_send ? qp->tx.retired +
						   tape_length(qp->tx.commands - qp->tx.retired + 1)
					 : tape_length(receive != NULL ? receive->length + 1 : 1),
			.status =
				tape_rarely() ? tape_below(WEIR_STATUS_COUNT + 1) : WEIR_STATUS_OK,
			.opcode = is_send ? WEIR_OP_SEND : WEIR_OP_RECV + tape_rarely(),
		};
	tape.spoiled = true;
	record_forge(&cq->pipe.out, (struct ring_header){.length = count * sizeof(*entries)},
		     entries, count * sizeof(*entries));
}

static void
forge_event(void)
{
	struct client *client = TAILQ_FIRST(&server.clients);
	struct proxy_packet packet = {
		.type = tape_rarely() ? PROXY_FAREWELL : PROXY_EVENT,
		.device = proxy_dev_of(victim.end->dev)->handle,
		.object = proxy_qp_of(victim.end->qp)->handle,
	};

	packet.event.type = tape_below(WEIR_DEV_REMOVED + 2);
	packet.event.status = tape_below(256);
	packet.event.private.length = tape_below(256);
	tape.spoiled = true;
	if (client != NULL && !client->leaving)
		client_send(client, &packet, -1);
}

static void
peer_act(struct end *peer)
{
	struct weir_recv_wr receive = {0, end_sge(peer, KIB, 70 * KIB)};
	struct weir_sge sge = end_sge(peer, 0, tape_length(KIB));
	struct weir_send_wr send = send_wr(0, WEIR_OP_SEND, &sge);
	const struct victim_buffer *room = victim_oldest(WEIR_OP_RECV);

	peer->sends.taken = peer->sends.added;
	peer->recvs.taken = peer->recvs.added;
	peer->qp->post_recv(peer->qp, &receive, 1);
	if (room != NULL && sge.length <= room->length && tape_flag())
		peer->qp->post_send(peer->qp, &send, 1);
}

static void
meet(struct end *peer)
{
	if (tape_flag()) {
		end_listen(victim.end);
		end_connect(peer, &victim.end->uri);
	} else {
		end_listen(peer);
		end_connect(victim.end, &peer->uri);
		end_accept(peer, end_expect_event(peer, WEIR_DEV_REQUEST).request);
	}
	daemon_may_lie = true;
	STEP_PATIENTLY(victim_step(), victim.established || tape.spoiled);
	for (int i = 0; i < 3; i++)
		victim_step();
}

static void
try_traffic(void)
{
	struct end *peer = end_open((struct end_conf){.memory = 72 * KIB, .beside_pollers = true});

	victim_open((struct end_conf){.spec = SPEC});
	victim.trusting = true;
	victim.remote = peer->mr;
	meet(peer);
	while (tape.left > 0 && victim.established && !victim.ended) {
		uint32_t choice = tape_below(32);

		victim_act();
		if (choice >= 28)
			forge_completions();
		else if (choice == 27)
			forge_event();
		else if (end_event_count(peer) > 0)
			peer_act(peer);
		for (uint32_t left = 3 - tape_below(4); left > 0; left--)
			victim_step();
	}
	victim_close();
}

void
fuzz_one(void)
{
	fuzz_enter("sim");
	inline_daemon_open();
	daemon_may_lie = tape_below(4) == 1;
	if (daemon_may_lie)
		try_objects();
	else
		try_traffic();
	ends_close();
	inline_daemon_close();
	CHECK(LIST_EMPTY(&proxy_sessions));
}
