/* SPDX-License-Identifier: BSD-3-Clause */

/* The packets on an shm session's socket. */

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "shm.h"

#define OPTIONS "ring_size=256K,hugepages=off"
#define AT_SPARE 97

struct shm_side shm_sides[2];

static tap_forward *forward;

static void
forward_as_later(enum way way __rte_unused, int socket, uint8_t *packet, size_t size, int fd)
{
	memset(packet + AT_SPARE, 0xee, size - AT_SPARE);
	tap_forward_as_later(socket, packet, size, fd, true);
}

static void
run_once(void (*body)(void))
{
	body();
	for (enum way way = FORTH; way <= BACK; way++) {
		struct end *end = shm_sides[way].end;

		end_destroy_qp(end);
		if (end->param.shared != NULL)
			end->driver->dereg_mr((struct weir_mr *)end->param.shared);
	}
	ends_close();
	tap_close();
}

void
shm_run(void (*body)(void))
{
	forward = tap_forward_plainly;
	run_once(body);
	forward = forward_as_later;
	run_once(body);
}

static struct weir_request *
request_through_tap(bool windows)
{
	struct weir_dev_event request;
	char file[WEIR_ADDRESS_MAX];
	const uint8_t *packet;

	for (enum way way = FORTH; way <= BACK; way++) {
		struct end *end = end_open((struct end_conf){.options = OPTIONS});

		shm_sides[way].end = end;
		if (windows)
			end->param.shared =
				end->driver->reg_mr(end->dev, NULL, SHM_WINDOW_SIZE,
						    WEIR_ACCESS_REMOTE_WRITE | WEIR_ACCESS_SHARED);
	}
	end_listen(acceptor);
	snprintf(file, sizeof(file), "%s.sock", uri_address(&acceptor->uri));
	tap_open_local("tap.sock", file, forward);
	connector->param.private = private_of(RECORDED("'ask'"));
	end_connect(connector, &(struct uri){"shm://tap"});
	packet = tap_expect(FORTH, RECORDED(SHM "01 00 00*4 ..*4 @40 03 'ask' @104"));
	shm_sides[FORTH].qpn = number_at(packet + 12, 4);
	request = end_expect_event(acceptor, WEIR_DEV_REQUEST);
	expect_private(request.private, RECORDED("'ask'"));
	return request.request;
}

static void
expect_link_and_window(enum way way)
{
	struct shm_side *side = &shm_sides[way];
	const struct weir_mr *shared = side->end->param.shared;
	const uint8_t *packet = tap_expect(
		way, RECORDED(SHM "07 00 @16 <00000001 @24 ..*8 <0000000000040000 @104"));

	side->key = number_at(packet + 24, 8);
	side->file = tap_take_file(way);
	if (shared == NULL)
		return;
	packet = tap_expect(way, RECORDED(SHM "0a 00 ..*4 @20 <%08x <%016" PRIx64
					      " <0000000000002000 @104",
					  shared->rkey, shared->remote_addr));
	CHECK_EQ(number_at(packet + 8, 4), shm_sides[!way].qpn);
	CHECK_EQ(tap_take_file(way).size, SHM_WINDOW_SIZE);
}

void
shm_join(bool windows)
{
	struct weir_request *request = request_through_tap(windows);
	const uint8_t *packet;

	acceptor->param.private = private_of(RECORDED("'sure'"));
	end_accept(acceptor, request);
	expect_link_and_window(BACK);
	packet = tap_expect(BACK, RECORDED(SHM "02 00 <%08x ..*4 <00000001 @40 04 'sure' @104",
					   shm_sides[FORTH].qpn));
	shm_sides[BACK].qpn = number_at(packet + 12, 4);
	expect_link_and_window(FORTH);
	tap_expect(FORTH, RECORDED(SHM "03 00 <%08x @104", shm_sides[BACK].qpn));
	expect_private(end_expect_event(connector, WEIR_DEV_ESTABLISHED).private,
		       RECORDED("'sure'"));
	end_expect_event(acceptor, WEIR_DEV_ESTABLISHED);
}

SHM_TEST(shm_socket, connection_with_windows_from_start_to_end)
{
	shm_join(true);
	acceptor->driver->disconnect(acceptor->qp);
	tap_expect(BACK, RECORDED(SHM "09 00 <%08x @104", shm_sides[FORTH].qpn));
	CHECK_EQ(end_expect_event(connector, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_OK);
	end_destroy_qp(acceptor);
	tap_expect(BACK, RECORDED(SHM "08 00 @16 <00000001 @104"));
	end_create_qp(acceptor);
}

SHM_TEST(shm_socket, disconnect_gives_its_cause)
{
	shm_join(false);
	end_send(connector, 0, 0, 1);
	tap_expect(BACK, RECORDED(SHM "09 02 <%08x @104", shm_sides[FORTH].qpn));
	CHECK_EQ(end_expect_event(connector, WEIR_DEV_DISCONNECTED).status, WEIR_STATUS_RNR);
}

SHM_TEST(shm_socket, rejection)
{
	struct weir_request *request = request_through_tap(false);
	struct weir_private why = private_of(RECORDED("'no'"));

	acceptor->driver->reject(request, &why);
	tap_expect(BACK, RECORDED(SHM "04 00 <%08x @40 02 'no' @104", shm_sides[FORTH].qpn));
	expect_private(end_expect_event(connector, WEIR_DEV_REJECTED).private, RECORDED("'no'"));
}

SHM_TEST(shm_socket, refusal)
{
	struct weir_request *request = request_through_tap(false);

	acceptor->driver->reject(request, &(struct weir_private){0});
	tap_expect(BACK, RECORDED(SHM "05 01 <%08x @104", shm_sides[FORTH].qpn));
	CHECK_EQ(end_expect_event(connector, WEIR_DEV_UNREACHABLE).error, -ECONNREFUSED);
}
