/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_MEM_FILE_H
#define WEIR_MEM_FILE_H

/* Memory in a file that other processes can safely map. */

#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#define WEIR_FILE_SIZE_SEALS (F_SEAL_SHRINK | F_SEAL_GROW)

/*
 * Without FUTURE_WRITE a peer could punch holes in a hugepage file, and our next
 * read of it would be a bus error.
 */
#define WEIR_FILE_SEALS (WEIR_FILE_SIZE_SEALS | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL)

struct weir_mapping {
	uint8_t *base;
	size_t size;
};

/* Every page is faulted in now, where a shortage is an error and not a signal. */
bool weir_mapping_open(struct weir_mapping *mapping, int fd, size_t size, bool writable);
void weir_mapping_close(struct weir_mapping *mapping);

/* In bytes. Ordinary pages are not reserved, so a larger file would end in the OOM killer. */
size_t weir_host_memory(void);

/* Makes and maps whole pages, and seals their number. Returns the descriptor, or -1 and errno. */
int weir_sized_file_create(struct weir_mapping *mapping, const char *name, size_t size,
			   bool try_hugepages);

/* Whether a peer's file has all of these seals. If so, "status" is its own. */
bool weir_file_is_sealed(int fd, int seals, struct stat *status);

/* Whether it is in ordinary pages, where reading a hole raises no signal. */
bool weir_file_is_on_tmpfs(int fd);

/* From here on, only the mappings that exist can write to it. */
static inline bool
weir_seal_file(int fd)
{
	return fcntl(fd, F_ADD_SEALS, WEIR_FILE_SEALS) == 0;
}

/* Both of those. */
int weir_sealed_file_create(struct weir_mapping *mapping, const char *name, size_t size,
			    bool try_hugepages);

#endif /* WEIR_MEM_FILE_H */
