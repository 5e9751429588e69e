/* SPDX-License-Identifier: BSD-3-Clause */

/* The files that a peer lends us (loan.h): vetting, mapping and dropping them. */

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "session.h"

/* They cost us page tables and mappings. Past these, a peer's bytes go through the ring. */
#define PROCESS_BYTES_MAX (UINT64_C(64) << 30)
#define PROCESS_FILES_MAX 4096

static struct {
	uint64_t bytes;
	unsigned int files;
} in_process;

/* The size of the file, or 0 if reading it could raise a signal or allocate pages at our cost. */
static uint64_t
file_sound_size(int fd)
{
	struct stat status;

	/* Blocks may lie past the end, and hugetlbfs reports no holes: it takes both checks. */
	if (!weir_file_is_sealed(fd, WEIR_FILE_SEALS, &status) ||
	    status.st_blocks < status.st_size / S_BLKSIZE ||
	    lseek(fd, 0, SEEK_HOLE) != status.st_size)
		return 0;
	return status.st_size;
}

static bool
has_room(const struct shm_loans *loans, uint64_t size)
{
	return size <= SHM_BORROWED_MAX - loans->borrowed_bytes &&
	       size <= PROCESS_BYTES_MAX - in_process.bytes && in_process.files < PROCESS_FILES_MAX;
}

static void
borrowed_free(struct weir_mail *mail)
{
	struct shm_borrowed *file = container_of(mail, struct shm_borrowed, object.mail);
	struct shm_link *link = container_of(file->loans, struct shm_link, loans);

	link->loans.borrowed_bytes -= file->mapping.size;
	in_process.bytes -= file->mapping.size;
	in_process.files--;
	weir_mapping_close(&file->mapping);
	hub_object_put(&shm_hub, &link->object);
	free(file);
}

bool
shm_borrow(struct shm_link *link, uint32_t file_key, uint64_t length, int fd)
{
	struct shm_loans *loans = &link->loans;
	struct shm_borrowed **slot = &loans->borrowed[SHM_FILE_SLOT(file_key)];
	struct shm_borrowed *file;
	uint64_t size;

	if (!shm_link_dev(link)->conf.direct || *slot != NULL)
		return false;
	size = file_sound_size(fd);
	if (length == 0 || length > size || !has_room(loans, size))
		return false;
	file = malloc(sizeof(*file));
	if (file == NULL)
		return false;
	*file = (struct shm_borrowed){
		.key = file_key,
		.length = length,
		.loans = loans,
		.object = {.references = RTE_DIM(file->recalls), .mail.open = borrowed_free},
		.recalls = {{.borrowed = file}, {.borrowed = file}},
	};
	if (!weir_mapping_open(&file->mapping, fd, size, false)) {
		free(file);
		return false;
	}
	loans->borrowed_bytes += size;
	in_process.bytes += size;
	in_process.files++;
	hub_object_get(&link->object);
	__atomic_store_n(slot, file, __ATOMIC_RELEASE);
	return true;
}

static void
on_recall(struct weir_mail *mail)
{
	hub_object_put(&shm_hub, &container_of(mail, struct shm_recall, mail)->borrowed->object);
}

void
shm_give_back(struct shm_link *link, uint32_t file_key)
{
	struct shm_borrowed **slot = &link->loans.borrowed[SHM_FILE_SLOT(file_key)];
	struct shm_borrowed *file = *slot;

	if (file == NULL || file->key != file_key)
		return;
	__atomic_store_n(slot, NULL, __ATOMIC_RELAXED);
	shm_cq_post(link->send_cq, &file->recalls[0].mail, on_recall);
	shm_cq_post(link->recv_cq, &file->recalls[1].mail, on_recall);
}

void
shm_give_back_all(struct shm_link *link)
{
	for (uint32_t slot = 0; slot < SHM_FILES_MAX; slot++)
		if (link->loans.borrowed[slot] != NULL)
			shm_give_back(link, link->loans.borrowed[slot]->key);
}
