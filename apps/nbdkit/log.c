/* SPDX-License-Identifier: BSD-3-Clause */

#include "log.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_common.h>
#include <rte_log.h>

#include "nbdkit.h"

static int first_stderr = -1;

/* rte_log() flushes after each message. */
static ssize_t
forward(void *cookie __rte_unused, const char *text, size_t size)
{
	int length = (int)size - (size > 0 && text[size - 1] == '\n');

	if (rte_log_cur_msg_loglevel() <= (int)RTE_LOG_WARNING)
		nbdkit_error("%.*s", length, text);
	else
		nbdkit_debug("%.*s", length, text);
	return (ssize_t)size;
}

int
log_open(void)
{
	FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = forward});

	if (stream == NULL) {
		nbdkit_error("cannot open a stream for the log: %s", strerror(errno));
		return -1;
	}
	rte_openlog_stream(stream);
	first_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	return 0;
}

static bool
stderr_was_replaced(void)
{
	struct stat first;
	struct stat now;

	return fstat(first_stderr, &first) == 0 && fstat(STDERR_FILENO, &now) == 0 &&
	       (first.st_dev != now.st_dev || first.st_ino != now.st_ino);
}

void
log_start_outcome(const char *failure)
{
	if (first_stderr < 0)
		return;
	if (failure != NULL && stderr_was_replaced())
		dprintf(first_stderr, "nbdkit: error: %s\n", failure);
	close(first_stderr);
	first_stderr = -1;
}
