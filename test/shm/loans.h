/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_LOANS_H
#define TEST_LOANS_H

/* Two ends on the raw driver interface, one of which has a file to lend. */

#include "common/cases.h"
#include "common/end.h"
#include "common/pattern.h"
#include "common/process.h"
#include "shm/host.h"

#define FILE_NAME "lent-file"

struct file {
	struct weir_mapping mapping;
	int fd;
	struct weir_mr *mr;
};

/* The lender's file is the source of every transfer, and the borrower's memory the target. */
extern struct end *lender;
extern struct end *borrower;
extern struct file file;
extern struct weir_mr *export; /* All of the file, for reading. */

/* The options are those of each end's device. The file holds pattern 1. */
void loans_start(const char *lender_options, const char *borrower_options, size_t size);

/* Closes all that after the test, and checks that no mapping or descriptor is left. */
void loans_run(void (*body)(void));

#define LOAN_TEST(suite, name) TEST_CASE(suite, name, "shm", loans_run)

struct file file_open(size_t size);
void file_close(struct file *closing);
struct weir_mr *file_export(const struct file *of, size_t offset, size_t length, uint32_t access);

static inline struct weir_sge
file_sge(const struct file *of, size_t offset, uint32_t length)
{
	return (struct weir_sge){of->mapping.base + offset, length, of->mr->lkey};
}

/* From an offset in the file to the start of the borrower's memory. */
void post_write(uint64_t id, size_t offset, uint32_t length);
void post_read(uint64_t id, size_t offset, uint32_t length);

/* Uses the file until it is lent, and leaves the borrower's memory all zeroes. */
void lend(const struct file *lent);

static inline struct shm_link *
link_of(const struct end *end)
{
	return shm_qp_of(end->qp)->link;
}

/* One poll of one CQ, with no control operation. Returns whether it moved bytes. */
bool poll_once(struct wc_inbox *inbox);

/* A SEND from the lender that has arrived shows that all its earlier requests have. */
void fence(void);

#endif /* TEST_LOANS_H */
