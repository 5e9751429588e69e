/* SPDX-License-Identifier: BSD-3-Clause */

#include "shm/loans.h"

#include <string.h>
#include <unistd.h>

struct end *lender;
struct end *borrower;
struct file file;
struct weir_mr *export;

struct file
file_open(size_t size)
{
	struct file made;

	made.fd = weir_sealed_file_create(&made.mapping, FILE_NAME, size, false);
	CHECK_GE(made.fd, 0);
	pattern_fill(made.mapping.base, size, 1, 0);
	made.mr = lender->driver->reg_file(lender->dev, made.mapping.base, size, made.fd, true);
	CHECK(made.mr != NULL);
	return made;
}

void
file_close(struct file *closing)
{
	if (closing->mr == NULL)
		return;
	lender->driver->dereg_mr(closing->mr);
	weir_mapping_close(&closing->mapping);
	close(closing->fd);
	closing->mr = NULL;
}

struct weir_mr *
file_export(const struct file *of, size_t offset, size_t length, uint32_t access)
{
	struct weir_mr *mr =
		lender->driver->reg_mr(lender->dev, of->mapping.base + offset, length, access);

	CHECK(mr != NULL);
	return mr;
}

void
loans_start(const char *lender_options, const char *borrower_options, size_t size)
{
	lender = end_open((struct end_conf){.options = lender_options});
	borrower = end_open((struct end_conf){.options = borrower_options, .memory = size + KIB});
	ends_join(lender, borrower, borrower);
	file = file_open(size);
	export = file_export(&file, 0, size, WEIR_ACCESS_REMOTE_READ);
}

void
loans_run(void (*body)(void))
{
	unsigned int files_before = test_process_open_files();

	body();
	if (export != NULL)
		lender->driver->dereg_mr(export);
	file_close(&file);
	ends_close();
	CHECK_EQ(count_mappings("memfd:" FILE_NAME), 0);
	CHECK_EQ(count_ring_mappings(), 0);
	CHECK_EQ(test_process_open_files(), files_before);
}

void
post_write(uint64_t id, size_t offset, uint32_t length)
{
	struct weir_sge sge = file_sge(&file, offset, length);

	end_post(lender, remote_wr(id, WEIR_OP_WRITE, &sge, borrower->mr, 0));
}

void
post_read(uint64_t id, size_t offset, uint32_t length)
{
	struct weir_sge sge = end_sge(borrower, 0, length);

	end_post(borrower, remote_wr(id, WEIR_OP_READ, &sge, export, offset));
}

void
fence(void)
{
	const uint64_t id = 0xfe9ce;

	end_recv(borrower, id, 0, 1);
	end_send(lender, id, 0, 0);
	inbox_expect(&borrower->recvs, id, WEIR_STATUS_OK);
	inbox_expect(&lender->sends, id, WEIR_STATUS_OK);
}

void
lend(const struct file *lent)
{
	struct weir_sge sge = file_sge(lent, 0, SHM_LENT_WRITE_MIN);

	end_post(lender, remote_wr(0, WEIR_OP_WRITE, &sge, borrower->mr, 0));
	inbox_expect(&lender->sends, 0, WEIR_STATUS_OK);
	fence();
	ENDS_WAIT(link_of(lender)->loans.lent[SHM_FILE_SLOT(sge.lkey)] == sge.lkey);
	memset(borrower->memory, 0, sge.length);
}

bool
poll_once(struct wc_inbox *inbox)
{
	struct weir_wc wcs[END_DEPTH];
	uint16_t count;

	inbox->cq->moved_bytes = false;
	count = inbox->cq->poll(inbox->cq, wcs, RTE_DIM(wcs));
	for (uint16_t i = 0; i < count; i++)
		inbox->wcs[inbox->added++ % END_INBOX] = wcs[i];
	return inbox->cq->moved_bytes;
}
