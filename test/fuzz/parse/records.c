/* SPDX-License-Identifier: BSD-3-Clause */
/* Two records of fixed layout: weir-perf's control message, and a verbs reply's MTU. */

#include <string.h>

#include "common/verbs/cm.h"
#include "parse.h"
#include "perf/protocol.h"

void
parse_perf_control(const char *text __rte_unused)
{
	struct perf_control_bytes packed;
	struct perf_control_bytes again;
	struct perf_control control;
	bool accepted;

	tape_fill(&packed, sizeof(packed));
	accepted = perf_control_unpack(&packed, &control);
	perf_control_pack(&control, &again);
	CHECK_EQ(accepted, memcmp(&packed, &again, sizeof(packed)) == 0);
}

/* The byte after the reply's end is not part of it, and must not count. */
void
parse_mtu(const char *text __rte_unused)
{
	struct verbs_cm_event event = {.length = tape_below(256)};
	enum ibv_mtu mtu;

	tape_fill(event.data + WEIR_PRIVATE_MAX, sizeof(MTU_TAG));
	mtu = verbs_cm_reply_mtu(&event);
	CHECK(mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096);
	CHECK(mtu == IBV_MTU_4096 || (event.length > MTU_AT && mtu == event.data[MTU_AT]));
	CHECK_EQ(verbs_cm_private(&event).length, RTE_MIN(event.length, WEIR_PRIVATE_MAX));
}

void
records_write_seeds(void)
{
	parse_add_seed(PARSE_PERF_CONTROL, "weirprf1%c", PERF_REQUEST);
	parse_add_seed(PARSE_MTU, "%c" MTU_TAG "%c", (int)MTU_AT + 1, IBV_MTU_1024);
}
