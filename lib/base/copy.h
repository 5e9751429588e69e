/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_COPY_H
#define WEIR_COPY_H

#include <stddef.h>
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
 * Short copies stay inline. Long ones go to libc, which picks its vectors at run
 * time, whereas rte_memcpy() is bound to the build's baseline CPU.
 */
static __rte_always_inline void
weir_copy(void *to, const void *from, size_t length)
{
	if (likely(length - 32 <= 32))
		weir_copy_ends(to, from, length, 32);
	else if (length - 16 <= 16)
		weir_copy_ends(to, from, length, 16);
	else if (length - 8 <= 8)
		weir_copy_ends(to, from, length, 8);
	else
		memcpy(to, from, length);
}

#endif /* WEIR_COPY_H */
