/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_SHM_SOCKET_H
#define WEIR_SHM_SOCKET_H

/* The Unix sockets behind shm addresses: where they are, who may use them, and their packets. */

#include <stdbool.h>
#include <sys/types.h>
#include <sys/un.h>

#define SHM_NO_GROUP ((gid_t)-1)

/* A listening socket's file. */
struct shm_binding {
	struct sockaddr_un path;
	ino_t inode;
	gid_t group;
};

/* All that can fail return -errno, through weir_fail(). */

int shm_socket_path(const char *name, struct sockaddr_un *path);

/* Returns the descriptor. A socket file that a dead process left is replaced. */
int shm_socket_listen(const char *name, const char *group, struct shm_binding *binding);
void shm_socket_unlink(const struct shm_binding *binding);

/* Returns the descriptor; or -ECONNREFUSED, if a listener may yet appear. */
int shm_socket_connect(const struct sockaddr_un *path);

/* Whether the process at the other end may connect. Describes it either way. */
bool shm_socket_admits(int fd, gid_t group, char *peer, size_t size);

/* "passed_fd" is -1 for none. These two return what the system call does, or -errno. */
ssize_t shm_socket_send(int fd, const void *packet, size_t size, int passed_fd);
ssize_t shm_socket_receive(int fd, void *packet, size_t size, int *passed_fd);

#endif /* WEIR_SHM_SOCKET_H */
