/* SPDX-License-Identifier: BSD-3-Clause */

/* How many system calls the data path makes. The linker routes them through here. */

#include <sys/epoll.h>
#include <sys/socket.h>

#include "mock.h"

#define BURST 32
#define IDLE_QPS 1000

static __thread unsigned int calls;

#define COUNTED(type, name, parameters, arguments)                                                 \
	type real_##name parameters __asm__("__real_" #name);                                      \
	type counted_##name parameters __asm__("__wrap_" #name);                                   \
	type counted_##name parameters                                                             \
	{                                                                                          \
		calls++;                                                                           \
		return real_##name arguments;                                                      \
	}

COUNTED(ssize_t, send, (int fd, const void *from, size_t size, int flags), (fd, from, size, flags))
COUNTED(ssize_t, recv, (int fd, void *to, size_t size, int flags), (fd, to, size, flags))
COUNTED(ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags), (fd, message, flags))
COUNTED(ssize_t, recvmsg, (int fd, struct msghdr *message, int flags), (fd, message, flags))
COUNTED(int, epoll_wait, (int fd, struct epoll_event *to, int max, int ms), (fd, to, max, ms))

static unsigned int
calls_to_poll(struct weir_cq *cq, uint16_t expected)
{
	struct weir_wc wcs[2 * BURST];

	calls = 0;
	CHECK_EQ(cq->poll(cq, wcs, RTE_DIM(wcs)), expected);
	return calls;
}

/* Loopback delivers before the send returns. */
static unsigned int
calls_to_post_burst(struct pair pair, uint32_t length)
{
	struct weir_sge sge = end_sge(pair.a, 0, length);
	struct weir_send_wr wrs[BURST];

	end_recv_many(pair.b, BURST, length);
	for (uint32_t i = 0; i < BURST; i++)
		wrs[i] = send_wr(i, WEIR_OP_SEND, &sge);
	calls = 0;
	CHECK_EQ(pair.a->qp->post_send(pair.a->qp, wrs, BURST), BURST);
	return calls;
}

TCP_TEST(batching, burst_takes_one_call_to_send_and_one_to_receive)
{
	struct pair pair = pair_open((struct end_conf){.depth = BURST});

	ends_settle();
	for (uint32_t length = 64; length <= 320; length += 256) {
		CHECK_EQ(calls_to_post_burst(pair, length), 1);
		CHECK_EQ(calls_to_poll(pair.a->sends.cq, BURST), 0);
		CHECK_EQ(calls_to_poll(pair.b->recvs.cq, BURST), 1);
		CHECK_EQ(calls_to_poll(pair.b->recvs.cq, 0), 1);
	}
}

TCP_TEST(batching, first_post_goes_at_once_and_those_behind_it_share_a_call)
{
	struct pair pair = pair_open((struct end_conf){.depth = BURST});

	ends_settle();
	end_recv_many(pair.b, BURST, 64);
	calls = 0;
	for (uint64_t id = 0; id < BURST; id++)
		end_send(pair.a, id, 0, 64);
	CHECK_EQ(calls, 1);
	CHECK_EQ(calls_to_poll(pair.b->recvs.cq, 1), 1);
	CHECK_EQ(calls_to_poll(pair.a->sends.cq, BURST), 1);
	CHECK_EQ(calls_to_poll(pair.b->recvs.cq, BURST - 1), 1);
}

TCP_TEST(batching, idle_qps_add_one_call_to_a_poll_however_many_they_are)
{
	struct pair pair = pair_open((struct end_conf){.depth = BURST});

	for (unsigned int i = 0; i < IDLE_QPS; i++)
		mock_join(end_open((struct end_conf){.host = pair.b}));
	CHECK_EQ(calls_to_poll(pair.b->recvs.cq, 0), 1);
	CHECK_EQ(calls_to_post_burst(pair, 64), 1);
	CHECK_EQ(calls_to_poll(pair.b->recvs.cq, BURST), 2);
}
