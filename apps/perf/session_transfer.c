/* SPDX-License-Identifier: BSD-3-Clause */

/* The memory that a session's client writes or reads. */

#include "common/output.h"
#include "perf/session.h"
#include "perf/test.h"

/* For all clients together. */
#define REGION_GIB_MAX 4

static bool
has_room(const struct session *session)
{
	uint64_t used = 0;

	weir_poller_get_u64(session->poller, "region_memory", &used);
	return used + slots_length(&session->slots) <= (uint64_t)REGION_GIB_MAX << 30;
}

bool
session_export(struct session *session)
{
	const struct perf_control *request = &session->request;
	bool reads = request->op == PERF_OP_READ;
	struct slots *slots = &session->slots;

	*slots = (struct slots){
		.size = request->size, .depth = request->depth, .verify = request->verify};
	if (!has_room(session)) {
		app_log("cannot export memory: all clients together may have %d GiB",
			REGION_GIB_MAX);
		return false;
	}
	if (!slots_alloc(slots, session->poller, request->private) ||
	    weir_chan_export(session->conn.chan, slots->region, 0, slots_length(slots),
			     reads ? WEIR_RIGHT_READ : WEIR_RIGHT_WRITE, &session->token) < 0) {
		app_log("cannot export memory: %s", weir_last_error());
		return false;
	}
	for (uint32_t i = 0; i < slots->depth; i++)
		(reads ? slots_write : slots_spoil)(slots, i, session->sequence + i);
	return true;
}

void
session_take_notice(struct session *session, const struct weir_notice *notice)
{
	bool reads = session->request.op == PERF_OP_READ;

	if (notice->right != (reads ? WEIR_RIGHT_READ : WEIR_RIGHT_WRITE) ||
	    notice->length != session->slots.size || notice->tag <= session->messages ||
	    notice->tag - session->confirmed > session->slots.depth) {
		session_break_off(session, "it sent a notice that does not fit its test");
		return;
	}
	for (; session->messages < notice->tag; session->messages++, session->sequence++)
		if (!reads && !slots_check(&session->slots, session->messages, session->sequence))
			session->errors++;
}
