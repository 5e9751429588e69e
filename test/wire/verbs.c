/* SPDX-License-Identifier: BSD-3-Clause */

/* What the verbs and mlx5 drivers add to rdma_cm's reply. */

#include <string.h>

#include "common/cases.h"
#include "common/verbs/cm.h"
#include "tap.h"

static struct verbs_cm_event
event_of(struct recording reply)
{
	struct verbs_cm_event event = {.length = reply.size};

	memcpy(event.data, reply.bytes, reply.size);
	return event;
}

/* It needs no device, and tcp has the fewest targets to repeat it on. */
TEST_CASE(verbs, reply_ends_with_the_mtu, "tcp", tap_run)
{
	struct recording recorded = RECORDED("'sure' @56 'MTU' 03");
	struct weir_private private = private_of(RECORDED("'sure'"));
	struct verbs_cm_event event = event_of(recorded);
	uint8_t reply[VERBS_CM_REPLY_SIZE];

	verbs_cm_reply_encode(reply, &private, IBV_MTU_1024);
	expect_bytes(reply, sizeof(reply), recorded);
	CHECK_EQ(verbs_cm_reply_mtu(&event), IBV_MTU_1024);
	expect_private(verbs_cm_private(&event), RECORDED("'sure' @56"));

	event = event_of(RECORDED("'sure' @56 'MTU' 01 'later' @196"));
	CHECK_EQ(verbs_cm_reply_mtu(&event), IBV_MTU_256);
	event = event_of(RECORDED("'sure' @196"));
	CHECK_EQ(verbs_cm_reply_mtu(&event), IBV_MTU_4096);
}
