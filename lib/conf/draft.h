/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_DRAFT_H
#define WEIR_DRAFT_H

/* A string that grows as its stream is written to, so that no list in it is cut. */

#include <stdio.h>

struct weir_draft {
	FILE *stream;
	char *text;
	size_t length;
};

/* 0 or -ENOMEM. One of the two calls below ends it. */
int weir_draft_open(struct weir_draft *draft);

/* Gives the string, for the caller to free; or NULL and ENOMEM. */
char *weir_draft_close(struct weir_draft *draft);

/* Fails with EINVAL, and the string as the sentence. */
int weir_draft_fail(struct weir_draft *draft);

#endif /* WEIR_DRAFT_H */
