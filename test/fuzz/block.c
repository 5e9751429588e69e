/* SPDX-License-Identifier: BSD-3-Clause */
/* weir-blk's messages, as the target and as the client read them. */

#include "block/block.h"
#include "common/output.h"

void
fuzz_one(void)
{
	app_log_divert(ignore_log_line);
	scene_run(tape_flag() ? fuzz_client : fuzz_target, (struct world){.kind = WEIR_KIND_CHAN});
}
