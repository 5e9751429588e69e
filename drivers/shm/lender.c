/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Registered memory, and the lending of its files (loan.h). A loan is a short cut, and whatever
 * goes wrong with one leaves the bytes to the ring.
 */

#include <fcntl.h>

#include "session.h"

/* Lending */

void
shm_loans_want(struct shm_loans *loans, uint32_t file_key)
{
	__atomic_store_n(&loans->wanted[SHM_FILE_SLOT(file_key)], file_key, __ATOMIC_RELAXED);
	if (!__atomic_exchange_n(&loans->has_wants, true, __ATOMIC_ACQ_REL))
		hub_raise_alarm(&shm_hub);
}

static void
offer(struct shm_session *session, struct shm_link *link, const struct shm_file *file)
{
	int fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);

	link->loans.offered[SHM_FILE_SLOT(file->mr.lkey)] = file->mr.lkey;
	if (fd < 0)
		return;
	/* The peer declines a file that is not sealed. */
	weir_seal_file(fd);
	shm_session_send(session,
			 (struct shm_packet){
				 .type = SHM_LEND,
				 .link = link->id,
				 .loan = {file->mr.lkey, file->mr.length},
			 },
			 fd);
}

static void
link_lend(struct shm_session *session, struct shm_link *link)
{
	struct shm_loans *loans = &link->loans;

	for (uint32_t slot = 0; slot < SHM_FILES_MAX; slot++) {
		const struct shm_file *file = &shm_link_dev(link)->files[slot];

		if (file->mr.lkey == loans->offered[slot] ||
		    file->mr.lkey != __atomic_load_n(&loans->wanted[slot], __ATOMIC_RELAXED))
			continue;
		/* Each packet that waited would hold a descriptor. */
		if (session->nb_outgoing > 0) {
			__atomic_store_n(&loans->has_wants, true, __ATOMIC_RELAXED);
			return;
		}
		offer(session, link, file);
	}
}

void
shm_session_lend(struct shm_session *session)
{
	struct shm_link *link;

	LIST_FOREACH(link, &session->links, in_session)
		if (__atomic_exchange_n(&link->loans.has_wants, false, __ATOMIC_ACQ_REL))
			link_lend(session, link);
}

void
shm_loan_confirm(struct shm_link *link, uint32_t file_key)
{
	uint32_t slot = SHM_FILE_SLOT(file_key);

	if (link->loans.offered[slot] == file_key)
		__atomic_store_n(&link->loans.lent[slot], file_key, __ATOMIC_RELAXED);
}

static void
link_recall(struct shm_session *session, struct shm_link *link, uint32_t file_key)
{
	uint32_t slot = SHM_FILE_SLOT(file_key);

	if (link->loans.offered[slot] != file_key)
		return;
	link->loans.offered[slot] = 0;
	__atomic_store_n(&link->loans.lent[slot], 0, __ATOMIC_RELAXED);
	shm_session_send(
		session,
		(struct shm_packet){.type = SHM_RECALL, .link = link->id, .loan.key = file_key},
		-1);
}

static void
link_revoke(struct shm_session *session, struct shm_link *link, uint32_t rkey)
{
	RTE_SET_USED(session);
	shm_lease_end(&link->loans, shm_lease_current(&link->loans, SHM_KEY_LEASE(rkey)));
}

static void
for_each_link(const struct shm_dev *dev, uint32_t key,
	      void (*action)(struct shm_session *session, struct shm_link *link, uint32_t key))
{
	struct shm_session *session;
	struct shm_link *link;

	LIST_FOREACH(session, &shm_sessions, link)
		LIST_FOREACH(link, &session->links, in_session)
			if (shm_link_dev(link) == dev)
				action(session, link, key);
}

/* Registration */

struct weir_mr *
shm_reg_file(struct weir_dev *base, void *addr, size_t length, int fd, bool mappable)
{
	struct shm_dev *dev = shm_dev_of(base);

	for (uint32_t slot = 0; mappable && dev->conf.direct && slot < SHM_FILES_MAX; slot++) {
		struct shm_file *file = &dev->files[slot];

		if (file->mr.lkey != 0)
			continue;
		dev->file_serial = dev->file_serial % (UINT32_MAX / SHM_FILES_MAX) + 1;
		*file = (struct shm_file){
			.mr = {base, addr, length, .lkey = dev->file_serial * SHM_FILES_MAX + slot},
			.fd = fd,
		};
		return &file->mr;
	}
	return soft_reg_mr(base, addr, length, WEIR_ACCESS_LOCAL_WRITE);
}

static void
export_match(struct shm_dev *dev, const struct weir_mr *mr)
{
	struct shm_export *export = &dev->exports[SHM_KEY_LEASE(mr->rkey)];

	for (uint32_t slot = 0; slot < SHM_FILES_MAX; slot++) {
		const struct weir_mr *file = &dev->files[slot].mr;

		if (file->lkey != 0 && shm_file_covers(file, mr->addr, mr->length)) {
			export->file_base = file->addr;
			__atomic_store_n(&export->file_key, file->lkey, __ATOMIC_RELEASE);
			return;
		}
	}
}

/* Only a region with a mapping of its own can move into a window's file. */
struct weir_mr *
shm_reg_mr(struct weir_dev *base, void *addr, size_t length, uint32_t access)
{
	struct shm_dev *dev = shm_dev_of(base);
	bool movable = (access & WEIR_ACCESS_SHARED) && dev->conf.direct;
	struct weir_mr *mr = soft_register(base, addr, length, access, movable);

	if (mr != NULL && (access & WEIR_ACCESS_REMOTE_READ))
		export_match(dev, mr);
	return mr;
}

void
shm_dereg_mr(struct weir_mr *mr)
{
	struct shm_dev *dev = shm_dev_of(mr->dev);
	uint32_t rkey = mr->rkey;
	struct shm_export *export = &dev->exports[SHM_KEY_LEASE(rkey)];

	if (mr->lkey != 0) {
		for_each_link(dev, mr->lkey, link_recall);
		mr->lkey = 0;
		return;
	}
	/* After this, no responder can answer with the key's lease. */
	soft_dereg_mr(mr);
	if (rkey != 0 && export->file_key != 0) {
		export->file_key = 0;
		for_each_link(dev, rkey, link_revoke);
	}
}
