/* SPDX-License-Identifier: BSD-3-Clause */

/* What goes wrong. Delays must never cost a clean close. The rest harm a connection, and may. */

#include "soak.h"

#define ROUNDS_BETWEEN 20
#define HOLD_ROUNDS_MAX 100
#define FREEZE_LEAPS_MAX 19

/* NULL unless it has one. */
static struct weir_qp *
end_qp(const struct end *end)
{
	const struct weir_conn *conn = end_conn(end);

	return conn != NULL && conn->teardown < CONN_TEARDOWN_DETACH ? conn->qp : NULL;
}

static void
set_quirks(struct end *end, uint32_t quirks)
{
	end->quirks = quirks;
	world_note(end, "quirks", quirks, NULL);
	if (end_qp(end) != NULL)
		weir_sim_set_quirks(end_qp(end), quirks);
}

#define HOLDS (WEIR_SIM_HOLD_SENDS | WEIR_SIM_HOLD_ACKS | WEIR_SIM_HOLD_POLLS)

void
mishaps_lift_hold(void)
{
	if (world.held != NULL)
		set_quirks(world.held, world.held->quirks & ~HOLDS);
	world.held = NULL;
}

/* Once only, and for under half of any keepalive_timeout. Pings pile up meanwhile. */
static void
freeze(struct node *node)
{
	world.leaps_left = between(FREEZE_LEAPS_MAX / 2, FREEZE_LEAPS_MAX);
	world.has_frozen = true;
	world_note(NULL, "frozen: poller", node - world.nodes, NULL);
	if (node->tx_turn.step == NULL || one_in(2))
		node->rx_turn.wakes_in = world.leaps_left;
	if (one_in(2))
		node->tx_turn.wakes_in = world.leaps_left;
}

static void
delay(struct end *end)
{
	static const uint32_t holds[] = {WEIR_SIM_HOLD_SENDS, WEIR_SIM_HOLD_ACKS,
					 WEIR_SIM_HOLD_POLLS};

	if (world.keeps_alive && !world.has_frozen && one_in(2)) {
		freeze(end->actor.node);
	} else if (one_in(4)) {
		set_quirks(end, end->quirks | WEIR_SIM_HURRY_DISCONNECT);
	} else if (one_in(4) && world.keeps_alive) {
		set_quirks(end, end->quirks | WEIR_SIM_DROP_DISCONNECT);
	} else if (world.held == NULL) {
		world.held = end;
		world.held_until = world.round + between(1, HOLD_ROUNDS_MAX);
		set_quirks(end, end->quirks | holds[below(RTE_DIM(holds))]);
	}
}

static bool
is_on(const struct end *end, const struct node *node)
{
	return end->actor.node == node || end->door == node;
}

/* Nothing more starts there. */
static void
doom(const struct node *node)
{
	tally.crashes++;
	FOR_EACH_END(end) {
		end->talk->harmed |= is_on(end, node);
		end->started |= is_on(end, node);
	}
}

static bool
has_visitors(const struct node *node)
{
	FOR_EACH_END(end)
		if (is_on(end, node) && end->door != NULL && end->door != end->actor.node)
			return true;
	return false;
}

static void
destroy_poller(struct node *node)
{
	world_note(NULL, "destroyed: poller", node - world.nodes, NULL);
	mishaps_lift_hold();
	doom(node);
	weir_poller_destroy(node->poller);
	node->poller = NULL;
	FOR_EACH_END(end) {
		if (end->actor.node != node)
			continue;
		end->released = true;
		end->listener = NULL;
	}
}

/* The first node stays, so that some poller is destroyed after every mbuf is back. */
static void
crash(struct node *node)
{
	if (node == world.nodes || node->removed || has_visitors(node))
		return;
	if (!world.keeps_alive) {
		destroy_poller(node);
	} else if (one_in(2)) {
		/* As when a host loses power. */
		weir_sim_remove(node->poller->ports[0]->dev);
		destroy_poller(node);
	} else {
		world_note(NULL, "removed: device", node - world.nodes, NULL);
		doom(node);
		node->removed = true;
		weir_sim_remove(node->poller->ports[0]->dev);
	}
}

static void
fail_device(struct end *end)
{
	uint32_t nth = mostly_low(1, 40);
	uint32_t kind = below(world.keeps_alive ? 5 : 4);

	world_note(end, "device fault of kind", kind, NULL);
	if (kind == 0)
		weir_sim_fail_send(end_qp(end), nth, WEIR_STATUS_FATAL);
	else if (kind == 1)
		weir_sim_refuse_send(end_qp(end), nth, EINVAL);
	else if (kind == 2)
		weir_sim_refuse_recv(end_qp(end), nth, EAGAIN);
	else if (kind == 3)
		weir_sim_fail_qp(end_qp(end), WEIR_STATUS_FATAL);
	else
		set_quirks(end, end->quirks | WEIR_SIM_SILENT);
}

static void
revoke_export(struct end *end)
{
	if (!end->exported || !end_is_open(end))
		return;
	world_note(end, "revokes", 0, NULL);
	EXPECT((end->talk->is_stream ? weir_stream_unmap(end->stream, 0)
				     : weir_chan_revoke(end->chan, &end->token)) != -EINVAL);
}

static void
harm(struct end *end)
{
	uint32_t kind = below(10);

	end->talk->harmed = true;
	if (kind < 2)
		end_abort(end);
	else if (kind < 3)
		end_release(end);
	else if (kind < 4)
		revoke_export(end);
	else if (kind < 6)
		crash(end->actor.node);
	else
		fail_device(end);
}

void
mishaps_step(void)
{
	struct end *end;

	if (world.held != NULL && world.round >= world.held_until)
		mishaps_lift_hold();
	if (world.mishaps_left == 0 || !one_in(ROUNDS_BETWEEN))
		return;
	end = world.talks[below(world.nb_talks)].ends;
	end += below(2);
	if (end_qp(end) == NULL)
		return;
	world.mishaps_left--;
	(world.mishaps_harm && one_in(2) ? harm : delay)(end);
	if (end->actor.node->poller != NULL)
		audit(end->actor.node);
}
