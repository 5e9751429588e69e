/* SPDX-License-Identifier: BSD-3-Clause */

/* The KEY=VALUE words of nbdkit's command line. All are checked before it forks. */

#ifndef NBD_PARAMS_H
#define NBD_PARAMS_H

#include <stdint.h>

#define PARAMS_LIST_MAX 32

struct param_list {
	unsigned int count;
	const char *words[PARAMS_LIST_MAX];
};

struct params {
	const char *uri;
	const char *config;
	uint64_t timeout; /* In nanoseconds. */
	uint64_t buffer;
	char *options; /* The command line's; once complete, on top of the file's and ours. */
	struct param_list devs;
	struct param_list eal; /* Begins with the program's name. */
};

extern struct params params;
extern const char params_help[];

/* These log their error and give -1, as nbdkit's callbacks do. */
int params_set(const char *key, const char *value);
int params_complete(void);

void params_free(void);

#endif /* NBD_PARAMS_H */
