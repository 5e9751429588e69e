/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_COPY_H
#define WEIR_COPY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <rte_branch_prediction.h>
#include <rte_common.h>

/* Copies from "width" to twice that many bytes, as two moves that may overlap. */
static __rte_always_inline void
weir_copy_ends(char *to, const char *from, size_t length, size_t width)
{
	memcpy(to, from, width);
	memcpy(to + length - width, from + length - width, width);
}

/*
 * Past this length libc may use "rep movsb". On AMD's Zen 3 that runs at a fifteenth of
 * its speed if the target is 1 to 31 bytes past the source, modulo a page.
 */
#define WEIR_COPY_PIECE ((size_t)2048)

static inline bool
weir_copy_would_crawl(const void *to, const void *from, size_t length)
{
	return length > WEIR_COPY_PIECE && ((uintptr_t)to - (uintptr_t)from) % 4096 - 1 < 31;
}

void weir_copy_in_pieces(char *to, const char *from, size_t length);

static inline bool
weir_copy_is_short(size_t length)
{
	return length >= 8 && length <= 128;
}

/* For such a length. */
static __rte_always_inline void
weir_copy_short(void *to, const void *from, size_t length)
{
	if (likely(length - 32 <= 32))
		weir_copy_ends(to, from, length, 32);
	else if (length > 64)
		weir_copy_ends(to, from, length, 64);
	else if (length >= 16)
		weir_copy_ends(to, from, length, 16);
	else
		weir_copy_ends(to, from, length, 8);
}

/*
 * Short copies stay inline. Long ones go to libc, which picks its way at run time, whereas
 * rte_memcpy() is bound to the build's baseline CPU.
 */
static __rte_always_inline void
weir_copy(void *to, const void *from, size_t length)
{
	if (likely(length - 32 <= 32))
		weir_copy_ends(to, from, length, 32);
	else if (weir_copy_is_short(length))
		weir_copy_short(to, from, length);
	else if (unlikely(weir_copy_would_crawl(to, from, length)))
		weir_copy_in_pieces(to, from, length);
	else
		memcpy(to, from, length);
}

#endif /* WEIR_COPY_H */
