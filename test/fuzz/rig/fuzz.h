/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef FUZZ_H
#define FUZZ_H

/*
 * What every fuzzer shares. Each input starts from nothing, and must leave no descriptor or
 * simulated object behind. No wait follows a real clock.
 */

#include "common/target.h"
#include "tape.h"

/* What the peer sends, and what fills memory that it must neither see nor change. */
#define PEER_BYTE 'p'
#define SECRET_BYTE 0xa5

/* Each fuzzer's own. It plays the tape. */
void fuzz_one(void);

/* Likewise, if it has anything to set up once. */
void fuzz_start(void);

/* Likewise, or noise.c's. It calls fuzz_add_seed(). */
void fuzz_write_seeds(void);
void fuzz_add_seed(const void *bytes, size_t size);

/* Makes a target of that driver the current one. The tape chooses among several. */
void fuzz_enter(const char *driver);

/* Enough steps of every end for a short message to arrive and be answered. */
void fuzz_steps(void);

/* For app_log_divert(). */
static inline void
ignore_log_line(const char *line __rte_unused)
{
}

bool is_all(const void *bytes, size_t length, uint8_t value);
/* Whether there is a longer run of SECRET_BYTE than tape_spoil() can make. */
bool holds_secret(const void *bytes, size_t length);
/* Whether no terminal would act on it. */
bool is_plain(const char *text);

#define CHECK_AMONG(value, ...)                                                                    \
	do {                                                                                       \
		const int among_value = (value);                                                   \
		const int among[] = {__VA_ARGS__};                                                 \
		size_t among_index = 0;                                                            \
                                                                                                   \
		while (among_index < RTE_DIM(among) && among[among_index] != among_value)          \
			among_index++;                                                             \
		if (among_index == RTE_DIM(among))                                                 \
			FAIL("%s is %d, and none of %s", #value, among_value, #__VA_ARGS__);       \
	} while (0)

#endif /* FUZZ_H */
