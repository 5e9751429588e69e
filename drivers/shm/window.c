/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A window is a QP's shared region as its peer maps it, so that a long WRITE is copied once.
 * It is a short cut, and whatever goes wrong with one leaves the WRITEs on the link.
 *
 * Both ends can write to the file, so both can punch holes in it. That is why it is never in
 * hugepages, where a hole is a bus error, and is shared only within one user.
 */

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "session.h"

#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

/* A peer's file costs us page tables. */
#define WINDOW_MAX (32 << 20)

static bool
may_share(const struct shm_qp *qp, size_t length)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return shm_dev_of(qp->qp.dev)->conf.direct && length <= WINDOW_MAX &&
	       getsockopt(qp->session->watch.fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	       peer.uid == geteuid();
}

/* The region is still all zeroes, so the file's pages can take its place. */
static bool
move_into_file(const struct weir_mr *mr, int fd)
{
	struct weir_mapping file;

	if (ftruncate(fd, (off_t)mr->length) < 0 || fcntl(fd, F_ADD_SEALS, SEALS) < 0 ||
	    !weir_mapping_open(&file, fd, mr->length, true))
		return false;
	if (mremap(file.base, file.size, file.size, MREMAP_MAYMOVE | MREMAP_FIXED, mr->addr) !=
	    MAP_FAILED)
		return true;
	weir_mapping_close(&file);
	return false;
}

void
shm_window_offer(struct shm_qp *qp, uint32_t peer_qpn)
{
	const struct weir_mr *mr = qp->shared;
	int fd;

	/* Each packet that waited would hold a descriptor. */
	if (mr == NULL || qp->session->nb_outgoing > 0 || !may_share(qp, mr->length))
		return;
	fd = memfd_create("weir-window", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return;
	if (!move_into_file(mr, fd)) {
		close(fd);
		return;
	}
	shm_session_send(qp->session,
			 (struct shm_packet){
				 .type = SHM_WINDOW,
				 .to = peer_qpn,
				 .rkey = mr->rkey,
				 .window = {(uintptr_t)mr->addr, mr->length},
			 },
			 fd);
}

static bool
file_is_sound(int fd, uint64_t length)
{
	struct stat status;

	return weir_file_is_sealed(fd, SEALS, &status) && weir_file_is_on_tmpfs(fd) &&
	       (uint64_t)status.st_size >= length;
}

void
shm_window_take(struct shm_qp *qp, const struct shm_packet *packet, int fd)
{
	struct shm_window *window = &qp->requester.window;
	uint64_t length = packet->window.length;

	if (window->file.base != NULL || !may_share(qp, length) || !file_is_sound(fd, length) ||
	    !weir_mapping_open(&window->file, fd, length, true))
		return;
	window->addr = packet->window.addr;
	window->rkey = packet->rkey;
}
