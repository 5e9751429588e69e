/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_CONNECTX_H
#define TEST_CONNECTX_H

/*
 * A model of a ConnectX adapter and of the kernel in front of it, on which the installed
 * libibverbs, libmlx5 and librdmacm run unchanged. It is the device mlx5_0, has all of 127/8, and
 * reaches only this process. It shares no code and no layout with the driver, not even mlx5dv.h,
 * and ends the process at anything that an adapter would not put up with.
 *
 * It has no thread, and works only within these calls. Any thread may make them.
 */

#include <stdbool.h>
#include <stdint.h>

#define CONNECTX_DEVICE "mlx5_0"
#define CONNECTX_HOST "127.0.0.1"

/* Before libibverbs first looks for devices. "folder" gets a small sysfs. Repeats do nothing. */
void connectx_start(const char *folder);

/* Around each post: the second call takes the doorbell, and sees that it is right. */
void connectx_before_post(void);
void connectx_after_post(uint32_t qp_number);

/* Carries out a seeded few of each QP's requests. Returns whether any are left. */
bool connectx_step(void);

/* All zeroes is a current adapter, at work. */
extern struct connectx_settings {
	bool paused;		   /* Steps do nothing. */
	bool has_no_own_registers; /* Thread domains fail, as without write combining. */
	bool cqe_version_0;	   /* For devices that are opened from now on. */
	bool heeds_memlock;	   /* No one region may exceed RLIMIT_MEMLOCK. */
	uint8_t port_mtu; /* An enum ibv_mtu, in place of the 4096 that routes still have. */
} connectx;

struct connectx_doorbell {
	const void *at;
	uint32_t bytes;
	uint32_t count; /* How many were seen in that post. */
};

/* What the QP's latest post rang. */
struct connectx_doorbell connectx_doorbell(uint32_t qp_number);

/* What a QP was told on its way to being ready, in the codes of the specification. */
struct connectx_path {
	uint8_t mtu;
	uint8_t rnr_timer;
	uint8_t rnr_retries;
};

struct connectx_path connectx_path(uint32_t qp_number);

/* A completion entry to write as it is, for the oldest request of a queue. */
struct connectx_entry {
	bool receives;
	uint8_t kind;
	uint8_t format;
	uint8_t syndrome;
	uint32_t length;
	uint32_t imm;	   /* In host order. */
	const void *bytes; /* For the formats that carry some; 64 are read. */
	uint32_t qp_error; /* These two are added to the true values. */
	uint16_t counter_error;
};

void connectx_inject(uint32_t qp_number, const struct connectx_entry *entry);

/* Tells the context that has this QP that the adapter has died, and pauses it. */
void connectx_fail_device(uint32_t qp_number);

/* Has the QP's receive CQ, which is empty, go on as if that many entries had been written. */
void connectx_set_entry_count(uint32_t qp_number, uint32_t count);

/* Entries that the consumer has not given back, in all CQs. */
uint32_t connectx_unread_entries(void);

/* Entries that carried their message, so far. */
uint64_t connectx_scattered(void);

#endif /* TEST_CONNECTX_H */
