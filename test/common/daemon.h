/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_DAEMON_H
#define TEST_DAEMON_H

/*
 * weir-proxyd, from the test's own build and in its $WEIR_RUN_DIR. It dies with the thread
 * that started it. If a test ends with one running, as a failed test does, its log is shown.
 */

#include <sys/types.h>

struct daemon_conf {
	const char *dev;     /* The specification of the device that it owns. */
	const char *options; /* For "-o", or NULL. */
	const char *name;    /* NULL for the default. */
};

struct daemon;

/* Returns once it serves. */
struct daemon *daemon_start(struct daemon_conf conf);

pid_t daemon_pid(const struct daemon *daemon);

/* The end of all that it has printed, valid until the next call. */
const char *daemon_log(const struct daemon *daemon);

/* Both wait for its end and free it. It must have lived until then, and a stop must be clean. */
void daemon_stop(struct daemon *daemon);
void daemon_kill(struct daemon *daemon);

/* For the end of the test's process. */
void daemons_abandon(void);

#endif /* TEST_DAEMON_H */
