/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/copy.h"

#include "common/check.h"
#include "common/pattern.h"

Test(copy, every_path_moves_its_bytes_and_no_others)
{
	static const size_t lengths[] = {0, 7, 8, 16, 17, 32, 33, 64, 65, 2048, 2049, 4096, 9000};
	static uint8_t from[12288] __rte_aligned(4096);
	static uint8_t to[12288] __rte_aligned(4096);

	pattern_fill(from, sizeof(from), 1, 0);
	for (size_t shift = 0; shift <= 32; shift++) {
		for (size_t i = 0; i < RTE_DIM(lengths); i++) {
			memset(to, 0, sizeof(to));
			weir_copy(to + shift, from, lengths[i]);
			CHECK(pattern_matches(to + shift, lengths[i], 1, 0));
			CHECK(is_all_zero(to, shift) && is_all_zero(to + shift + lengths[i], 2048));
		}
	}
}
