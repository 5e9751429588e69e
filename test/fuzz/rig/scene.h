/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef FUZZ_SCENE_H
#define FUZZ_SCENE_H

/* For fuzzers in the fixture of chan/world.h, which checks every event and looks for leaks. */

#include "chan/world.h"
#include "fuzz.h"

/* Each input makes its own pools, and most of their cost is their size. */
#define SMALL_POOLS                                                                                \
	"max_message=8K,memory=64K,send_memory=32K,bounce_memory=16K,unpack_buffers=16,"           \
	"window_max=8,send_queue=16,max_channels=2,connect_timeout=2ms,linger=2ms,"

static inline void
scene_run(void (*body)(void), struct world how)
{
	fuzz_enter("sim");
	how.device_may_object = true;
	world_run_as(body, how);
}

/* If it has ended, that was with a status that weir.h gives a peer, and in plain words. */
static inline void
probe_check_end(const struct probe *probe)
{
	if (!probe_is_closed(probe))
		return;
	CHECK_AMONG(probe->status, 0, -ECONNREFUSED, -EPERM, -ENOBUFS, -EPROTONOSUPPORT, -ETIMEDOUT,
		    -ECONNRESET, -ECONNABORTED, -ETIME, -EPROTO, -EKEYREJECTED);
	CHECK(probe->status == 0 || probe_reason(probe)[0] != '\0');
	CHECK(is_plain(probe_reason(probe)));
}

/* Offers a message of up to a frame, and drops it if there is no room. Returns whether it went. */
static inline bool
probe_offer(const struct probe *probe, const void *bytes, uint32_t length)
{
	struct rte_mbuf *message = weir_alloc(probe->node->poller, length);

	if (message == NULL)
		return false;
	memcpy(rte_pktmbuf_mtod(message, void *), bytes, length);
	if (weir_tx_burst(probe->chan, &message, 1) == 1)
		return true;
	rte_pktmbuf_free(message);
	return false;
}

static inline void
private_spoil(struct weir_private *private)
{
	if (tape_spoil(private, sizeof(*private)))
	private->length %= WEIR_PRIVATE_MAX + 1;
}

/* Has the node connect to the end, which takes that one request and no other. */
static inline struct probe *
end_await_connector(struct end *end, struct node *node, struct weir_dev_event *request)
{
	struct probe *probe;

	end_listen(end);
	probe = probe_connect(node, &end->uri, NULL);
	*request = end_expect_event(end, WEIR_DEV_REQUEST);
	end_unlisten(end);
	return probe;
}

/* Waits for what comes of the end's connect or accept. Returns whether it is established. */
static inline bool
end_await_outcome(struct end *end, struct weir_dev_event *outcome)
{
	WAIT(end_event_count(end) != 0);
	*outcome = end->events[end->events_taken++ % END_EVENTS];
	return outcome->type == WEIR_DEV_ESTABLISHED;
}

#endif /* FUZZ_SCENE_H */
