/* SPDX-License-Identifier: BSD-3-Clause */

/* A control thread that loses its CPU in the middle of the handshake, while pollers go on. */

#include "common/cases.h"
#include "common/end.h"
#include "shm/session.h"

static struct pair pair;
static bool interrupted;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
ssize_t __real_local_socket_send(int fd, const void *packet, size_t size, int passed_fd);
ssize_t __wrap_local_socket_send(int fd, const void *packet, size_t size, int passed_fd);

ssize_t
__wrap_local_socket_send(int fd, const void *packet, size_t size, int passed_fd)
{
	ssize_t result = __real_local_socket_send(fd, packet, size, passed_fd);
	struct wc_inbox *inbox;

	if (pair.a == NULL || ((const struct shm_packet *)packet)->type != SHM_READY)
		return result;
	end_send(pair.b, 2, 0, 8);
	inbox = &pair.a->recvs;
	inbox->added += inbox->cq->poll(inbox->cq, inbox->wcs, 1);
	interrupted = true;
	return result;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void
run(void (*body)(void))
{
	body();
	ends_close();
	pair = (struct pair){0};
}

TEST_CASE(handshake, a_send_right_behind_ready_arrives, "shm", run)
{
	pair = (struct pair){end_open((struct end_conf){0}), end_open((struct end_conf){0})};
	end_recv(pair.a, 1, 0, 8);
	ends_join(pair.a, pair.b, pair.b);
	CHECK(interrupted);
	inbox_expect(&pair.a->recvs, 1, WEIR_STATUS_OK);
}
