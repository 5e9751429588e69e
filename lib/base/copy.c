/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/copy.h"

void
weir_copy_in_pieces(char *to, const char *from, size_t length)
{
	for (size_t at = 0; at < length; at += WEIR_COPY_PIECE) {
		size_t piece = RTE_MIN(length - at, WEIR_COPY_PIECE);

		/* A compiler that knew this bound would put "rep movsb" here itself. */
		__asm__("" : "+r"(piece));
		memcpy(to + at, from + at, piece);
	}
}
