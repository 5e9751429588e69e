/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_DRIVER_SOCKET_H
#define WEIR_DRIVER_SOCKET_H

/* Unix sockets in $WEIR_RUN_DIR: where they are, who may use them, and their packets. */

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>

/* Who may connect besides this user: names or numbers, or NULL. */
struct local_guests {
	const char *user;
	const char *group;
};

/* A listening socket's file. */
struct local_binding {
	struct sockaddr_un path;
	ino_t inode;
	uid_t user; /* -1 for none, as the group. */
	gid_t group;
};

/* All that can fail return -errno, through weir_fail(). */

/* The place of "name.kind". */
int local_socket_path(const char *name, const char *kind, struct sockaddr_un *path);

/* Returns the descriptor. A socket file that a dead process left is replaced. */
int local_socket_listen(const char *name, const char *kind, struct local_guests guests,
			struct local_binding *binding);
void local_socket_unlink(const struct local_binding *binding);

/* Returns the descriptor; or -ECONNREFUSED, if a listener may yet appear. */
int local_socket_connect(const struct sockaddr_un *path);

/* Whether the process at the other end may connect. Says who it is either way. */
bool local_socket_admits(int fd, const struct local_binding *binding, struct ucred *peer);

/* "passed_fd" is -1 for none. These two return what the system call does, or -errno. */
ssize_t local_socket_send(int fd, const void *packet, size_t size, int passed_fd);
ssize_t local_socket_receive(int fd, void *packet, size_t size, int *passed_fd);

#endif /* WEIR_DRIVER_SOCKET_H */
