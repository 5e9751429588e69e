/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/socket.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <weir.h>

#include "base/error.h"

#define SOCKET_TYPE (SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK)
#define NOBODY ((id_t)-1)
#define ENTRY_SIZE (1 << 16)
#define LOCK_SUFFIX ".lock"

/* The default folder is in /tmp, where another user could have made it first. */
static int
run_dir(char *dir, size_t size)
{
	const char *chosen = secure_getenv("WEIR_RUN_DIR");
	struct stat status;

	if (chosen != NULL && chosen[0] != '\0') {
		snprintf(dir, size, "%s", chosen);
		return 0;
	}
	snprintf(dir, size, "/tmp/weir-%u", geteuid());
	mkdir(dir, S_IRWXU);
	if (lstat(dir, &status) < 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
	    (status.st_mode & (S_IWGRP | S_IWOTH)))
		return weir_fail(EACCES,
				 "%s is not a folder that only this user can write; "
				 "remove it, or set WEIR_RUN_DIR",
				 dir);
	return 0;
}

int
local_socket_path(const char *name, const char *kind, struct sockaddr_un *path)
{
	char dir[PATH_MAX];
	int result = run_dir(dir, sizeof(dir));

	if (result < 0)
		return result;
	*path = (struct sockaddr_un){.sun_family = AF_UNIX};
	if (snprintf(path->sun_path, sizeof(path->sun_path), "%s/%s.%s", dir, name, kind) >=
	    (int)sizeof(path->sun_path))
		return weir_fail(ENAMETOOLONG,
				 "a socket's path has at most %zu bytes; shorten WEIR_RUN_DIR or "
				 "the name in %s/%s.%s",
				 sizeof(path->sun_path) - 1, dir, name, kind);
	return 0;
}

/* Returns the descriptor, or -errno. */
static int
dial(const struct sockaddr_un *path)
{
	int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
	int error;

	if (fd >= 0 && connect(fd, (const struct sockaddr *)path, sizeof(*path)) == 0)
		return fd;
	error = errno;
	if (fd >= 0)
		close(fd);
	return -error;
}

int
local_socket_connect(const struct sockaddr_un *path)
{
	int fd = dial(path);

	if (fd >= 0)
		return fd;
	if (fd == -ENOENT || fd == -ECONNREFUSED || fd == -EAGAIN)
		return weir_fail(ECONNREFUSED, "nobody listens at %s", path->sun_path);
	if (fd == -EACCES)
		return weir_fail(
			EACCES,
			"permission denied for %s; another user's listener needs allow_group",
			path->sun_path);
	return weir_fail(-fd, "%s: %s", path->sun_path, strerror(-fd));
}

static bool
id_parse(const char *text, id_t *id)
{
	uint64_t number;

	if (weir_parse_number("an ID", text, WEIR_UNIT_COUNT, 0, NOBODY - 1, &number) < 0)
		return false;
	*id = number;
	return true;
}

static int
group_find(const char *name, gid_t *gid)
{
	char buffer[ENTRY_SIZE];
	struct group *found = NULL;
	struct group entry;

	*gid = NOBODY;
	if (name == NULL)
		return 0;
	getgrnam_r(name, &entry, buffer, sizeof(buffer), &found);
	if (found != NULL)
		*gid = found->gr_gid;
	else if (!id_parse(name, gid))
		return weir_fail(EINVAL, "allow_group '%s' is not a group's name or number", name);
	return 0;
}

static int
user_find(const char *name, uid_t *uid)
{
	char buffer[ENTRY_SIZE];
	struct passwd *found = NULL;
	struct passwd entry;

	*uid = NOBODY;
	if (name == NULL)
		return 0;
	getpwnam_r(name, &entry, buffer, sizeof(buffer), &found);
	if (found != NULL)
		*uid = found->pw_uid;
	else if (!id_parse(name, uid))
		return weir_fail(EINVAL, "allow_user '%s' is not a user's name or number", name);
	return 0;
}

static int
name_in_use(const char *name, const char *path)
{
	return weir_fail(EADDRINUSE,
			 "the name '%s' is in use (%s); stop what listens there, or pick another",
			 name, path);
}

/*
 * Keeps two listeners from each taking the other's new socket for a stale one. Only those who
 * could take the name can hold its lock, and nobody waits for it. The holder unlinks the file.
 */
static int
name_lock(const char *name, const char *file)
{
	char dir[PATH_MAX];
	struct stat status;
	int fd = -1;
	int error;

	snprintf(dir, sizeof(dir), "%.*s", (int)(strrchr(file, '/') - file), file);
	if (mkdir(dir, S_IRWXU) == 0 || errno == EEXIST)
		fd = open(file, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
			  S_IRUSR | S_IWUSR);
	error = errno;
	if (fd < 0 && lstat(file, &status) < 0)
		return weir_fail(error, "cannot use the socket folder %s: %s; check WEIR_RUN_DIR",
				 dir, strerror(error));
	if (fd >= 0 && (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
	    fstat(fd, &status) == 0 && status.st_nlink > 0)
		return fd;
	if (fd >= 0)
		close(fd);
	return name_in_use(name, file);
}

static int
name_claim(const char *name, const struct sockaddr_un *path)
{
	struct stat status;
	int probe;

	if (lstat(path->sun_path, &status) < 0)
		return 0;
	probe = S_ISSOCK(status.st_mode) ? dial(path) : -ENOTSOCK;
	if (probe >= 0)
		close(probe);
	if (probe == -ECONNREFUSED && unlink(path->sun_path) == 0)
		return 0;
	return name_in_use(name, path->sun_path);
}

/* A mode cannot name a second user, so local_socket_admits() alone keeps the others out then. */
static mode_t
socket_mode(const struct local_binding *binding)
{
	if (binding->user != NOBODY)
		return DEFFILEMODE;
	return S_IRUSR | S_IWUSR | (binding->group != NOBODY ? S_IRGRP | S_IWGRP : 0);
}

/* Nobody can connect before listen(), so the mode is in place in time. */
static int
socket_bind(struct local_binding *binding)
{
	const char *file = binding->path.sun_path;
	int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
	bool bound =
		fd >= 0 && bind(fd, (struct sockaddr *)&binding->path, sizeof(binding->path)) == 0;
	struct stat status;
	int result;

	if (bound && lchown(file, -1, binding->group) < 0) {
		result = weir_fail(errno,
				   "cannot give %s to group %u (%s); allow_group must be "
				   "one of this user's groups",
				   file, binding->group, strerror(errno));
	} else if (bound && chmod(file, socket_mode(binding)) == 0 && lstat(file, &status) == 0 &&
		   listen(fd, SOMAXCONN) == 0) {
		binding->inode = status.st_ino;
		return fd;
	} else {
		result = weir_fail(errno, "cannot listen at %s: %s", file, strerror(errno));
	}
	if (bound)
		unlink(file);
	if (fd >= 0)
		close(fd);
	return result;
}

int
local_socket_listen(const char *name, const char *kind, struct local_guests guests,
		    struct local_binding *binding)
{
	int result =
		group_find(guests.group, &binding->group) ?: user_find(guests.user, &binding->user);
	char lock_file[sizeof(binding->path.sun_path) + sizeof(LOCK_SUFFIX)];
	int lock;

	if (result == 0)
		result = local_socket_path(name, kind, &binding->path);
	if (result < 0)
		return result;
	snprintf(lock_file, sizeof(lock_file), "%s" LOCK_SUFFIX, binding->path.sun_path);
	lock = name_lock(name, lock_file);
	if (lock < 0)
		return lock;
	result = name_claim(name, &binding->path);
	if (result == 0)
		result = socket_bind(binding);
	unlink(lock_file);
	close(lock);
	return result;
}

void
local_socket_unlink(const struct local_binding *binding)
{
	struct stat status;

	if (lstat(binding->path.sun_path, &status) == 0 && status.st_ino == binding->inode)
		unlink(binding->path.sun_path);
}

static bool
peer_has_group(int fd, gid_t group)
{
	socklen_t size = 0;
	bool found = false;
	gid_t *groups;

	getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
	groups = size == 0 ? NULL : malloc(size);
	if (groups != NULL && getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0)
		for (size_t i = 0; i < size / sizeof(*groups); i++)
			found |= groups[i] == group;
	free(groups);
	return found;
}

bool
local_socket_admits(int fd, const struct local_binding *binding, struct ucred *peer)
{
	socklen_t length = sizeof(*peer);
	gid_t group = binding->group;

	*peer = (struct ucred){0, NOBODY, NOBODY};
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &length) < 0)
		return false;
	return peer->uid == geteuid() || (binding->user != NOBODY && peer->uid == binding->user) ||
	       (group != NOBODY && (peer->gid == group || peer_has_group(fd, group)));
}

union passed {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

ssize_t
local_socket_send(int fd, const void *packet, size_t size, int passed_fd)
{
	struct iovec data = {(void *)(uintptr_t)packet, size};
	struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
	union passed passed;
	ssize_t sent;

	if (passed_fd >= 0) {
		memset(&passed, 0, sizeof(passed));
		passed.header.cmsg_len = CMSG_LEN(sizeof(int));
		passed.header.cmsg_level = SOL_SOCKET;
		passed.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&passed.header), &passed_fd, sizeof(int));
		message.msg_control = &passed;
		message.msg_controllen = sizeof(passed);
	}
	sent = sendmsg(fd, &message, MSG_NOSIGNAL);
	return sent < 0 ? -errno : sent;
}

ssize_t
local_socket_receive(int fd, void *packet, size_t size, int *passed_fd)
{
	struct iovec data = {packet, size};
	union passed passed;
	struct msghdr message = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &passed,
		/* Exactly one descriptor's worth, so that the kernel closes any others. */
		.msg_controllen = CMSG_LEN(sizeof(int)),
	};
	ssize_t received = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);

	*passed_fd = -1;
	if (received < 0)
		return -errno;
	if (message.msg_controllen >= CMSG_LEN(sizeof(int)) &&
	    passed.header.cmsg_level == SOL_SOCKET && passed.header.cmsg_type == SCM_RIGHTS)
		memcpy(passed_fd, CMSG_DATA(&passed.header), sizeof(int));
	return received;
}
