/* SPDX-License-Identifier: BSD-3-Clause */

#include "cat/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/output.h"

/* Nothing tells a running job that it has come to the foreground, so it keeps looking. */
#define FOREGROUND_CHECK_MS 100

/* The most that Linux gives any user. */
#define PIPE_SIZE (1 << 20)

static int output_fd = -1;
static bool output_is_terminal;

/* A longer pipe means fewer switches between its two processes. It is fine to be refused. */
static void
widen_if_pipe(int fd)
{
	int size = fcntl(fd, F_GETPIPE_SZ);

	if (size > 0 && size < PIPE_SIZE)
		fcntl(fd, F_SETPIPE_SZ, PIPE_SIZE);
}

int
descriptors_claim(void)
{
	/* An input as nohup leaves it, for writing only, counts as closed. */
	if ((fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) == O_WRONLY) {
		close(STDIN_FILENO);
		app_fill_standard_fds();
	}
	output_fd = dup(STDOUT_FILENO);
	if (output_fd < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		return -errno;
	output_is_terminal = isatty(output_fd);
	widen_if_pipe(STDIN_FILENO);
	widen_if_pipe(output_fd);
	return 0;
}

static bool
is_ready(int fd, short events, int timeout_ms)
{
	return poll(&(struct pollfd){.fd = fd, .events = events}, 1, timeout_ms) > 0;
}

/* Whether to repeat a call that failed with @error. A descriptor may come non-blocking. */
static bool
await_retry(int fd, short events, int error)
{
	if (error == EAGAIN)
		is_ready(fd, events, -1);
	return error == EAGAIN || error == EINTR;
}

ssize_t
stdin_read(void *data, size_t length)
{
	for (;;) {
		ssize_t count;
		int error;

		while (stdin_is_in_background())
			poll(NULL, 0, FOREGROUND_CHECK_MS);
		count = read(STDIN_FILENO, data, length);
		if (count >= 0)
			return count;
		error = errno;
		if (error == EIO && stdin_is_in_background())
			continue;
		if (!await_retry(STDIN_FILENO, POLLIN, error))
			return -error;
	}
}

ssize_t
stdout_write(const void *data, size_t length)
{
	for (;;) {
		ssize_t count = write(output_fd, data, length);
		int error = errno;

		if (count >= 0)
			return count;
		if (!await_retry(output_fd, POLLOUT, error))
			return -error;
	}
}

static bool
are_one_socket(int fd, int other_fd)
{
	struct stat one;
	struct stat other;

	return fstat(fd, &one) == 0 && fstat(other_fd, &other) == 0 && S_ISSOCK(one.st_mode) &&
	       one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

int
stdout_close(void)
{
	/* Standard input would keep it open. Any other socket may have writers after us. */
	if (are_one_socket(output_fd, STDIN_FILENO))
		shutdown(output_fd, SHUT_WR);
	return close(output_fd) < 0 ? -errno : 0;
}

bool
stdout_is_terminal(void)
{
	return output_is_terminal;
}

bool
stdin_is_in_background(void)
{
	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	return foreground > 0 && foreground != getpgrp();
}

bool
stderr_has_room(void)
{
	return is_ready(STDERR_FILENO, POLLOUT, 0);
}
