/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_PROXY_MOCK_H
#define TEST_PROXY_MOCK_H

/* A client of the test's daemon that speaks proxy/wire.h by hand. Its waits step the world. */

#include "lender.h"
#include "proxy/pipe.h"
#include "proxy/wire.h"

#define MOCK_AREA (256 * KIB)
#define MOCK_WINDOW 8
#define MOCK_RECVS 8

struct mock_cq {
	uint32_t handle;
	struct proxy_pipe pipe;
};

struct mock {
	int socket;
	uint32_t device;
	struct mock_cq cq;
	struct mock_cq other_cq;
	uint32_t qp;   /* Both its queues complete on "cq". */
	uint32_t area; /* Of "cq". */

	struct proxy_packet reply; /* The latest, as the next. */
	uint32_t request;
	uint32_t events[WEIR_DEV_REMOVED + 1];
	struct proxy_packet farewell; /* Of type 0 until there is one. */
	bool hung_up;
};

struct mock *mock_dial(void);
struct mock *mock_open(void); /* With a device, and all the objects above but "other_cq". */
void mock_close(struct mock *mock);

/* The socket */

/* A sound packet for the mock's device. */
struct proxy_packet mock_packet(const struct mock *mock, uint8_t type, uint32_t object);
struct proxy_packet mock_qp_packet(const struct mock *mock);
struct proxy_packet mock_address_packet(const struct mock *mock, uint8_t type, const char *address);
struct proxy_packet mock_area_packet(const struct mock *mock, uint32_t owner);
struct proxy_packet mock_export_packet(const struct mock *mock, uint64_t length);

/* These three take over "fd", which may be -1. */
void mock_send(const struct mock *mock, struct proxy_packet packet, int fd);
int mock_call(struct mock *mock, struct proxy_packet packet, int fd); /* -EPIPE for a hang-up. */
uint32_t mock_make(struct mock *mock, struct proxy_packet packet, int fd); /* Must succeed. */

/* Takes a packet if there is one. Returns whether that is a reply. */
bool mock_read(struct mock *mock);

void mock_expect_refusal(struct mock *mock, struct proxy_packet packet, int fd, int error,
			 const char *cause);
void mock_expect_farewell(struct mock *mock, int error, const char *cause);
void mock_expect_drop(struct mock *mock, const char *offence);

/* Objects */

int file_with_seals(size_t size, int seals);
int file_of_size(size_t size); /* Fit for an area or an export. */

void mock_open_device(struct mock *mock);
int mock_create_cq(struct mock *mock, struct mock_cq *cq);

/* Connects its QP to a new direct end. */
struct end *mock_join(struct mock *mock);

/* The rings */

void mock_record(struct mock_cq *cq, struct ring_header header, const void *payload, size_t size);
void mock_command(struct mock *mock, uint8_t opcode, uint8_t flags, struct proxy_command command);
void mock_receives(struct mock_cq *cq, uint32_t qp, struct proxy_buffer buffer, uint32_t count);

static inline bool
mock_cq_is_read(const struct mock_cq *cq)
{
	return __atomic_load_n(cq->pipe.out.consumed, __ATOMIC_ACQUIRE) == cq->pipe.out.position;
}

/* Takes the next record of completions, if any. Returns how many it had. */
uint32_t mock_reap(struct mock_cq *cq);

#endif /* TEST_PROXY_MOCK_H */
