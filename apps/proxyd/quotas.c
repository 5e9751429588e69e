/* SPDX-License-Identifier: BSD-3-Clause */

/* What a client may hold. A refusal starts with its option: a peer hears only the first words. */

#include <inttypes.h>

#include "proxyd/proxyd.h"

#define KIB 1024

/* A user has no more than it leaves, so some are always left for a newcomer. */
static bool
mappings_allow(uid_t user, uint64_t wanted)
{
	const struct client *client;
	uint64_t of_user = wanted;
	uint64_t of_all = wanted;

	TAILQ_FOREACH(client, &server.clients, link) {
		of_user += client->who.uid == user ? client->held.mappings : 0;
		of_all += client->held.mappings;
	}
	return of_all + of_user <= server.conf.max_mappings;
}

int
client_charge(struct client *client, struct cost cost, const char *what)
{
	struct holdings *held = &client->held;

	if (cost.bytes > server.conf.client_memory - held->memory_bytes)
		return weir_fail(EDQUOT,
				 "client_memory has no room for %s of %" PRIu64 " KiB (%" PRIu64
				 " of its %" PRIu64 " are in use)",
				 what, cost.bytes / KIB, held->memory_bytes / KIB,
				 server.conf.client_memory / KIB);
	if (!mappings_allow(client->who.uid, cost.mappings))
		return weir_fail(
			EDQUOT,
			"max_mappings has no room for %s; user %u has its share of the %" PRIu64,
			what, client->who.uid, server.conf.max_mappings);
	held->memory_bytes += cost.bytes;
	held->mappings += cost.mappings;
	return 0;
}

void
client_refund(struct client *client, struct cost cost)
{
	client->held.memory_bytes -= cost.bytes;
	client->held.mappings -= cost.mappings;
}

int
client_check_qp_quota(const struct client *client)
{
	if (client->held.qps + client->held.listeners < server.conf.client_qps)
		return 0;
	return weir_fail(EDQUOT, "client_qps=%" PRIu64 " is used up", server.conf.client_qps);
}
