/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_SHM_LOAN_H
#define WEIR_SHM_LOAN_H

/*
 * Loans let a request copy each byte once. The end that has the source in a sealed
 * file lends the file to the link's peer, which maps it read-only. A record then carries a
 * reference in place of the bytes, and the end that owns the destination copies them.
 *
 * The lender never waits for that copy. Each reference names a lease, a counter in the lender's
 * file of the link, which it advances before the bytes may change. As with a sequence lock, a
 * copy is good only if the counter is still as named afterwards.
 */

#include <rte_atomic.h>

#include "base/mailbox.h"
#include "common/events.h"
#include "common/region.h"
#include "common/ring.h"
#include "mem/file.h"

/* A file's key is its region's lkey: a serial number and a slot, and never 0. */
#define SHM_FILES_MAX 256
#define SHM_FILE_SLOT(key) ((key) % SHM_FILES_MAX)

/* The bytes of a peer's files that one link maps. */
#define SHM_BORROWED_MAX (UINT64_C(4) << 30)

/* Fewer bytes cross quicker in their record, where they also need no response. */
#define SHM_LENT_WRITE_MIN 2048 /* A SEND too. */
#define SHM_LENT_READ_MIN 512

/*
 * A reference's record is padded to a share of the bytes that it stands for. So a ring's size
 * and the length of a turn bound the copying, as they do for bytes in the ring.
 */
#define SHM_REFERENCE_WEIGHT 4
#define SHM_REFERENCE_MAX (128u << 10)

/* One for each rkey, for READs, and the rest for the sends of the QPs with the lowest indexes. */
#define SHM_LEASES_MAX 8192
#define SHM_KEY_LEASE(rkey) ((rkey) % SOFT_KEYS_MAX)
#define SHM_QP_LEASE(index) (SOFT_KEYS_MAX + (index))

struct shm_leases {
	uint32_t all_ended;
	uint32_t terms[SHM_LEASES_MAX];
};

struct shm_lease {
	uint32_t index;
	uint32_t term;
};

struct shm_reference {
	uint32_t file_key;
	uint32_t length;
	uint64_t offset;
	struct shm_lease lease;
};

/* A region of ours that may be lent. Its slot is free while the lkey is 0. */
struct shm_file {
	struct weir_mr mr;
	int fd;
};

/* The file that an rkey's memory lies in. Stable while the rkey is held. */
struct shm_export {
	uint32_t file_key; /* 0 if there is none. */
	const uint8_t *file_base;
};

/* A file of the peer's, mapped here. Unmapped once both halves of the link have had a letter. */
struct shm_borrowed {
	uint32_t key;
	uint64_t length;
	struct weir_mapping mapping;
	struct shm_loans *loans;
	struct hub_object object;
	struct shm_recall {
		struct weir_mail mail;
		struct shm_borrowed *borrowed;
	} recalls[2];
};

/* A link's loans in both directions. The arrays go by slot, and the first three hold file keys. */
struct shm_loans {
	uint32_t wanted[SHM_FILES_MAX];	 /* By either half. */
	uint32_t offered[SHM_FILES_MAX]; /* The session's. */
	uint32_t lent[SHM_FILES_MAX];	 /* The peer says that it has mapped it. */
	bool has_wants;
	struct shm_leases *own_leases;

	struct shm_borrowed *borrowed[SHM_FILES_MAX];
	uint64_t borrowed_bytes;
	const struct shm_leases *peer_leases;
};

/* The lender's part */

void shm_loans_want(struct shm_loans *loans, uint32_t file_key);

/* Whether references may name the file. If not, it is offered to the peer soon, and only once. */
static inline bool
shm_loans_try(struct shm_loans *loans, uint32_t file_key)
{
	uint32_t slot = SHM_FILE_SLOT(file_key);

	if (file_key == 0)
		return false;
	if (likely(__atomic_load_n(&loans->lent[slot], __ATOMIC_RELAXED) == file_key))
		return true;
	if (__atomic_load_n(&loans->wanted[slot], __ATOMIC_RELAXED) != file_key)
		shm_loans_want(loans, file_key);
	return false;
}

static inline struct shm_lease
shm_lease_current(const struct shm_loans *loans, uint32_t index)
{
	return (struct shm_lease){
		index, __atomic_load_n(&loans->own_leases->terms[index], __ATOMIC_RELAXED)};
}

/* Any thread, any number of times. No copy that sees a later store of ours passes for good. */
static inline void
shm_lease_end(const struct shm_loans *loans, struct shm_lease lease)
{
	uint32_t next = lease.term + 1;

	__atomic_compare_exchange_n(&loans->own_leases->terms[lease.index], &lease.term, next,
				    false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	rte_smp_wmb();
}

/* The payload that a reference to "length" bytes takes up. */
static inline uint32_t
shm_reference_room(uint32_t length)
{
	return RTE_MAX((length + SHM_REFERENCE_WEIGHT - 1) / SHM_REFERENCE_WEIGHT,
		       (uint32_t)sizeof(struct shm_reference));
}

/* The borrower's part */

/* Reads the reference in "room" bytes of the peer's payload. Returns false for nonsense. */
static inline bool
shm_reference_read(struct shm_reference *reference, const uint8_t *payload, uint32_t room)
{
	if (room < sizeof(*reference))
		return false;
	*reference = ring_read_once(struct shm_reference, payload);
	return reference->length > 0 && reference->length <= room * SHM_REFERENCE_WEIGHT &&
	       reference->lease.index < SHM_LEASES_MAX;
}

/* Its bytes, mapped until the caller's poll ends; or NULL if they are in no borrowed file. */
static inline const uint8_t *
shm_reference_find(const struct shm_loans *loans, const struct shm_reference *reference)
{
	const struct shm_borrowed *file = __atomic_load_n(
		&loans->borrowed[SHM_FILE_SLOT(reference->file_key)], __ATOMIC_ACQUIRE);

	if (file == NULL || file->key != reference->file_key || reference->offset > file->length ||
	    reference->length > file->length - reference->offset)
		return NULL;
	return file->mapping.base + reference->offset;
}

/* Whether all that has been read of the lender's memory so far was read in time. */
static inline bool
shm_lease_holds(const struct shm_loans *loans, struct shm_lease lease)
{
	const struct shm_leases *leases = loans->peer_leases;

	rte_smp_rmb();
	return __atomic_load_n(&leases->terms[lease.index], __ATOMIC_RELAXED) == lease.term &&
	       __atomic_load_n(&leases->all_ended, __ATOMIC_RELAXED) == 0;
}

#endif /* WEIR_SHM_LOAN_H */
