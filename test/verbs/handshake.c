/* SPDX-License-Identifier: BSD-3-Clause */

/* Handshakes that stall or are malformed. The peer is a bare queue pair or socket. */

#include <sys/socket.h>
#include <unistd.h>

#include "chan/chan.h"
#include "common/inet.h"
#include "common/pattern.h"
#include "suite.h"

struct stranger {
	struct weir_watcher watcher;
	bool established;
	bool rejected;
};

static void
stranger_on_event(struct weir_watcher *watcher, const struct weir_dev_event *event)
{
	struct stranger *stranger = container_of(watcher, struct stranger, watcher);

	if (event->type == WEIR_DEV_ESTABLISHED)
		__atomic_store_n(&stranger->established, true, __ATOMIC_RELEASE);
	if (event->type == WEIR_DEV_REJECTED)
		__atomic_store_n(&stranger->rejected, true, __ATOMIC_RELEASE);
}

/* It borrows the listener's device, and gets its events from the control thread. */
static struct weir_qp *
stranger_connect(struct stranger *stranger, struct node *node, struct weir_private private)
{
	struct weir_dev *dev = node_dev(node);
	struct weir_qp_conf conf = {.send_depth = 4, .recv_depth = 4, .max_inline = 64};
	struct weir_qp *qp;

	*stranger = (struct stranger){.watcher = {stranger_on_event}};
	conf.max_sges = 1;
	conf.context = &stranger->watcher;
	weir_control_lock();
	conf.send_cq = conf.recv_cq = dev->driver->create_cq(dev, 8);
	qp = dev->driver->create_qp(dev, &conf);
	dev->driver->connect(qp, uri_address(&node->uri),
			     &(struct weir_conn_param){.private = private});
	weir_control_unlock();
	return qp;
}

static void
stranger_leave(struct weir_qp *qp)
{
	struct weir_cq *cq = qp->conf.send_cq;

	weir_control_lock();
	cq->dev->driver->destroy_qp(qp);
	cq->dev->driver->destroy_cq(cq);
	weir_control_unlock();
}

static void
expect_handshake_to_fail(struct node *node, const void *frame, uint32_t length, const char *reason)
{
	uint64_t failures = node_get(node, "handshakes_failed");
	struct weir_sge sge = {(void *)(uintptr_t)frame, length, 0};
	struct weir_send_wr wr = send_wr(0, WEIR_OP_SEND, &sge);
	size_t log_length = strlen(logged());
	struct stranger stranger;
	struct weir_qp *qp =
		stranger_connect(&stranger, node, wire_private_encode(WIRE_CODE_NONE, ""));

	wr.flags |= WEIR_WR_INLINE;
	WAIT(__atomic_load_n(&stranger.established, __ATOMIC_ACQUIRE));
	if (frame != NULL)
		CHECK_EQ(qp->post_send(qp, &wr, 1), 1);
	WAIT(node_get(node, "handshakes_failed") == failures + 1);
	CHECK_MENTIONS(logged() + log_length, reason);
	CHECK(node->arrival == NULL);
	stranger_leave(qp);
}

static uint32_t
hello_frame(uint8_t *frame, uint8_t version, uint32_t length)
{
	const struct wire_hello hello = {
		.version_min = version,
		.version_max = version,
		.control_reserve = CREDIT_CONTROL_RESERVE,
		.frame_size = FRAME,
		.max_frames = 2,
		.window_min = 2,
		.window_max = 2,
	};

	wire_hello_encode(&hello, frame);
	wire_put32(frame + length, wire_word_typed(wire_word(credit_news_start()), WIRE_HELLO));
	return length + WIRE_WORD_SIZE;
}

VERBS_TEST(handshake, each_bad_greeting_ends_with_its_own_reason_and_the_listener_goes_on)
{
	struct node *node = node_open("");
	uint8_t frame[64];

	node_listen(node, "connect_timeout=1s");
	expect_handshake_to_fail(node, NULL, 0, "connect_timeout");
	expect_handshake_to_fail(node, frame, hello_frame(frame, 1, WIRE_HELLO_SIZE / 2),
				 "a malformed hello");
	expect_handshake_to_fail(node, frame, hello_frame(frame, 200, WIRE_HELLO_SIZE), "version");
	pattern_fill(frame, sizeof(frame), 1, 0);
	expect_handshake_to_fail(node, frame, sizeof(frame), "broke the protocol");
	exchange(link_between(node_open(""), node), 10);
}

VERBS_TEST(handshake, request_of_other_software_is_rejected)
{
	struct node *node = node_open("");
	struct stranger stranger;
	struct weir_qp *qp;

	node_listen(node, NULL);
	qp = stranger_connect(&stranger, node, (struct weir_private){4, "ping"});
	WAIT(__atomic_load_n(&stranger.rejected, __ATOMIC_ACQUIRE));
	CHECK_EQ(node_get(node, "channels"), 0);
	stranger_leave(qp);
}

static int
listen_by_tcp(const struct uri *uri)
{
	union inet_address found[INET_CHOICES_MAX];
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

	CHECK(weir_inet_resolve(uri->text + strlen("verbs://"), found) > 0);
	CHECK(bind(fd, &found->any, inet_length(found)) == 0 && listen(fd, 8) == 0);
	return fd;
}

/* Reads it, and passes over connections that end without one. */
static bool
has_request(int listener, int *fd)
{
	char request[256];
	ssize_t got;

	if (*fd < 0 && (*fd = accept(listener, NULL, NULL)) < 0)
		return false;
	got = recv(*fd, request, sizeof(request), MSG_DONTWAIT);
	if (got == 0 || (got < 0 && errno != EAGAIN)) {
		close(*fd);
		*fd = -1;
	}
	return got > 0;
}

/* Answers as the kernel of a closing listener does. An empty reply is a hang-up. */
static void
expect_refusal(const char *reply, size_t size)
{
	struct uri uri = target_fresh_uri();
	int listener = listen_by_tcp(&uri);
	struct probe *probe = probe_connect(node_open(""), &uri, "connect_timeout=60s");
	int fd = -1;

	WAIT(has_request(listener, &fd));
	if (size > 0)
		CHECK_EQ(write(fd, reply, size), size);
	else
		shutdown(fd, SHUT_WR);
	EXPECT_CLOSED(probe, -ECONNREFUSED);
	CHECK_MENTIONS(weir_chan_reason(probe->chan), "stopped listening");
	close(fd);
	close(listener);
}

SIW_TEST(handshake, listener_that_closes_before_it_reads_the_request_refuses)
{
	expect_refusal("", 0);
}

SIW_TEST(handshake, listener_that_closes_before_it_answers_refuses)
{
	/* MPA's key, its reject flag, its revision, and no private data. */
	static const char blank_rejection[] = "MPA ID Rep Frame\x20\x02\x00\x00";

	expect_refusal(blank_rejection, sizeof(blank_rejection) - 1);
}

/* The hello arrives while the acceptor's poller has not yet heard that it is connected. */
VERBS_TEST(handshake, what_comes_before_the_accept_has_finished_is_kept)
{
	struct node *b = node_open("");
	struct probe *request;
	struct probe *probe;

	node_listen(b, "accept=manual");
	probe = probe_connect(node_open(""), &b->uri, NULL);
	request = node_await_arrival(b);
	CHECK_EQ(weir_chan_accept(request->chan, b->poller, NULL, request), 0);
	WAIT(chan_rx_posted(&request->chan->rx) > 0);
	b->frozen = true;
	WAIT(probe_get(probe, "tx_control_frames") == 1);
	settle();
	CHECK(!request->chan->conn.established);
	b->frozen = false;
	exchange(link_up(probe, request), 10);
}
