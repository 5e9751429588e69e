/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_CONNECTX_MODEL_H
#define TEST_CONNECTX_MODEL_H

/* The model's own state. One lock covers all of it. */

#include <endian.h>
#include <stddef.h>
#include <string.h>
#include <sys/queue.h>

#include <infiniband/verbs.h>

#include "connectx.h"

#define NODE_GUID UINT64_C(0x0002c90300000001)
#define HANDLES_MAX 16384
#define UAR_PAGE 4096
#define REGISTER_SIZE 512
#define BLOCK 64
#define SEGMENT 16

enum entry_kind {
	ENTRY_SENT = 0,
	ENTRY_WRITE_IMM = 1,
	ENTRY_SEND = 2,
	ENTRY_SEND_IMM = 3,
	ENTRY_SEND_FAILED = 13,
	ENTRY_RECV_FAILED = 14,
};

/* An open uverbs or rdma_cm node. Its descriptor is an eventfd. */
struct file {
	int fd;
	bool is_cm;
	bool cqe_version_1;
	int async_in;  /* The user's end of a pipe... */
	int async_out; /* ...and ours. */
};

/* Objects by handle. A freed handle is the first to be used again. */
struct table {
	void *objects[HANDLES_MAX];
};

struct region {
	uint32_t key;
	uint32_t pd;
	uint32_t access;
	uint64_t start;
	uint64_t length;
};

struct uar {
	uint8_t *page;
};

struct cq {
	uint8_t *entries;
	const volatile uint32_t *record;
	uint32_t count;
	uint32_t entry_size;
	uint32_t produced;
	uint32_t users;
};

struct qp {
	struct file *file;
	uint64_t user_handle;
	uint32_t async_events;
	uint32_t number;
	uint32_t user_index;
	uint32_t pd;
	bool is_signed;
	bool scatters;
	const volatile uint32_t *records;
	const struct uar *uar;

	enum ibv_qp_state state;
	bool was_ready;
	uint32_t access;
	uint32_t peer;
	uint32_t send_psn;
	uint32_t recv_psn;
	uint8_t timeout;
	uint8_t retries;
	uint8_t rnr_retries;
	uint8_t rnr_timer;
	uint8_t mtu;

	struct cq *send_cq;
	const uint8_t *blocks;
	uint32_t nb_blocks;
	uint16_t blocks_rung;
	uint16_t blocks_done;
	struct connectx_doorbell doorbell;
	uint8_t rnrs;
	uint64_t unanswered_since;

	struct cq *recv_cq;
	const uint8_t *receives;
	uint32_t nb_receives;
	uint32_t receive_size;
	uint16_t receives_done;

	bool is_busy;
	TAILQ_ENTRY(qp) busy_link;
};

extern struct table cqs, qps, regions;

static inline uint32_t
get_be32(const uint8_t *at)
{
	uint32_t value;

	memcpy(&value, at, sizeof(value));
	return be32toh(value);
}

static inline uint64_t
get_be64(const uint8_t *at)
{
	return (uint64_t)get_be32(at) << 32 | get_be32(at + 4);
}

static inline void
put_be32(uint8_t *at, uint32_t value)
{
	value = htobe32(value);
	memcpy(at, &value, sizeof(value));
}

static inline void *
user_pointer(uint64_t address)
{
	return (void *)(uintptr_t)address;
}

/* model.c */

void model_lock(void);
void model_unlock(void);
__attribute__((noreturn, format(printf, 1, 2))) void model_fault(const char *format, ...);

#define INSIST(condition, ...)                                                                     \
	do {                                                                                       \
		if (!(condition))                                                                  \
			model_fault(__VA_ARGS__);                                                  \
	} while (0)

/* Returns a new object of zeroes. */
void *table_add(struct table *table, size_t size, uint32_t *handle);
void *table_find(const struct table *table, uint32_t handle); /* Or NULL. */
void *table_get(const struct table *table, uint32_t handle);
void table_remove(struct table *table, uint32_t handle);

/* Numbers use all 24 bits, and many have the same low ones. */
uint32_t qp_number_of(uint32_t handle);
struct qp *qp_find(uint32_t number); /* Or NULL. */
struct qp *qp_get(uint32_t number);

/* uverbs.c and cm.c. Commands return 0 or an errno. */

int uverbs_write(struct file *file, const void *command);
int uverbs_ioctl(void *command);
void uverbs_close(struct file *file);
void uverbs_note_mapping(uint64_t offset, void *page);
void uverbs_raise(struct qp *qp, enum ibv_event_type type);
int cm_write(struct file *file, const void *command);

/* doorbell.c */

void uar_clear(const struct uar *uar);

/* wqe.c */

enum opcode {
	OP_WRITE = 0x08,
	OP_WRITE_IMM = 0x09,
	OP_SEND = 0x0a,
	OP_SEND_IMM = 0x0b,
	OP_READ = 0x10,
};

#define PIECES_MAX 64

struct piece {
	uint64_t address;
	uint32_t length;
	uint32_t key;
};

struct pieces {
	uint32_t count;
	uint64_t length;
	struct piece list[PIECES_MAX];
};

struct request {
	uint8_t opcode;
	uint8_t nb_blocks;
	bool signalled;
	bool is_inline; /* Its one piece is then within "wqe". */
	uint32_t imm;
	struct piece remote;
	struct pieces local;
	uint8_t wqe[PIECES_MAX * SEGMENT];
};

void request_read(const struct qp *qp, uint16_t counter, struct request *request);
uint16_t receives_waiting(const struct qp *qp);
void receive_read(const struct qp *qp, struct pieces *pieces);

/* cqe.c: each uses up the oldest request of its queue. */

void complete_send(struct qp *qp, const struct request *request, struct connectx_entry entry);
void complete_receive(struct qp *qp, struct connectx_entry entry);

/* engine.c */

void qp_wake(struct qp *qp);
void qp_rest(struct qp *qp);

#endif /* TEST_CONNECTX_MODEL_H */
