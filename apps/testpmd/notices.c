/* SPDX-License-Identifier: BSD-3-Clause */

#include "testpmd/notices.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include <rte_log.h>

#include "common/output.h"

#define BACKLOG_SIZE (1 << 20)

struct backlog {
	size_t used;
	unsigned int left_out;
	char text[BACKLOG_SIZE];
};

/* One fills while the other is printed, so the lock is never held for long. */
static struct backlog backlogs[2];
static struct backlog *filling = &backlogs[0];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int wake_fd = -1;

int
notices_fd(void)
{
	return wake_fd;
}

void
notices_wake(void)
{
	eventfd_write(wake_fd, 1);
}

static void
enqueue(const char *line)
{
	size_t length = strlen(line);

	pthread_mutex_lock(&lock);
	if (length <= sizeof(filling->text) - filling->used) {
		memcpy(filling->text + filling->used, line, length);
		filling->used += length;
	} else {
		filling->left_out++;
	}
	pthread_mutex_unlock(&lock);
	notices_wake();
}

void
notices_print(void (*prepare)(void))
{
	struct backlog *backlog;
	eventfd_t wakes;

	eventfd_read(wake_fd, &wakes);
	pthread_mutex_lock(&lock);
	backlog = filling;
	filling = &backlogs[backlog == &backlogs[0]];
	pthread_mutex_unlock(&lock);
	if (backlog->used > 0 && prepare != NULL)
		prepare();
	fwrite(backlog->text, 1, backlog->used, stderr);
	if (backlog->left_out > 0)
		fprintf(stderr, "%s: %u log lines were left out while the output was blocked\n",
			program_invocation_short_name, backlog->left_out);
	backlog->used = 0;
	backlog->left_out = 0;
}

/* rte_log() flushes after each message. */
static ssize_t
write_dpdk_log(void *cookie __rte_unused, const char *text, size_t size)
{
	for (const char *end = text + size; text < end;) {
		const char *newline = memchr(text, '\n', end - text);
		int length = (newline != NULL ? newline : end) - text;

		app_log("%.*s", length, text);
		text += length + 1;
	}
	return size;
}

int
notices_open(void)
{
	/* It stays open, since DPDK's threads may log at any time. */
	FILE *dpdk_log = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_dpdk_log});

	wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (dpdk_log == NULL || wake_fd < 0)
		return -errno;
	rte_openlog_stream(dpdk_log);
	app_log_divert(enqueue);
	return 0;
}

void
notices_close(void)
{
	app_log_divert(NULL);
	notices_print(NULL);
}
