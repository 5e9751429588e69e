/* SPDX-License-Identifier: BSD-3-Clause */

/* The /weir/proxy commands. DPDK runs them on a thread for each reader. */

#include <inttypes.h>

#include "base/lcores.h"
#include "proxyd/proxyd.h"
#include "telemetry/reply.h"

#define ADD(name) sum->name += weir_count_read(more->name);
#define REPLY(name) weir_reply_number(reply, #name, values->name);

void
traffic_add(struct traffic *sum, const struct traffic *more)
{
	TRAFFIC(ADD)
}

static void
holdings_add(struct holdings *sum, const struct holdings *more)
{
	HOLDINGS(ADD)
}

static void
reply_traffic(struct rte_tel_data *reply, const struct traffic *values)
{
	TRAFFIC(REPLY)
}

static void
reply_holdings(struct rte_tel_data *reply, const struct holdings *values)
{
	HOLDINGS(REPLY)
}

static void
reply_options(struct rte_tel_data *reply)
{
	const struct weir_conf *conf = &server.conf;

	weir_reply_text(reply, "name", server.name);
	weir_reply_text(reply, "device", server.spec);
	weir_reply_number(reply, "pollers", conf->pollers);
	weir_reply_number(reply, "inline_threshold", server.terms.inline_threshold);
	weir_reply_number(reply, "segment_size", server.terms.segment_size);
	weir_reply_number(reply, "signal_rate", conf->signal_rate);
	weir_reply_number(reply, "eager_completion", conf->eager_completion);
	weir_reply_number(reply, "staging", conf->staging);
	weir_reply_text(reply, "staging_scope",
			conf->staging_scope == WEIR_STAGING_PRIVATE ? "private" : "shared");
	weir_reply_number(reply, "max_clients", conf->max_clients);
	weir_reply_number(reply, "user_clients", conf->user_clients);
	weir_reply_number(reply, "max_mappings", conf->max_mappings);
	weir_reply_number(reply, "client_memory", conf->client_memory);
	weir_reply_number(reply, "client_qps", conf->client_qps);
}

static void
info(struct rte_tel_data *reply, const char *text __rte_unused)
{
	struct holdings held = {0};
	const struct client *client;

	TAILQ_FOREACH(client, &server.clients, link)
		holdings_add(&held, &client->held);
	reply_options(reply);
	weir_reply_number(reply, "clients", server.nb_clients);
	weir_reply_number(reply, "admitted", server.admitted);
	weir_reply_number(reply, "refused", server.refused);
	weir_reply_number(reply, "dropped", server.dropped);
	reply_holdings(reply, &held);
}

static void
list(struct rte_tel_data *reply, const char *text)
{
	struct weir_page page = {0};
	const struct client *client;
	uint64_t from = 0;

	if (*text != '\0' && !weir_reply_parse_number(reply, text, &from))
		return;
	TAILQ_FOREACH(client, &server.clients, link)
		if (client->number >= from && !weir_page_add(&page, client->number))
			break;
	weir_reply_page(reply, &page, server.nb_clients);
}

static void
reply_client(struct rte_tel_data *reply, const struct client *client)
{
	struct traffic traffic = client->past;
	const struct device *device;

	HANDLES_FOREACH(device, &client->objects, KIND_DEVICE)
		traffic_add(&traffic, &device->traffic);
	weir_reply_number(reply, "pid", client->who.pid);
	weir_reply_number(reply, "uid", client->who.uid);
	reply_holdings(reply, &client->held);
	reply_traffic(reply, &traffic);
}

static void
one_client(struct rte_tel_data *reply, const char *text)
{
	const struct client *client;
	uint64_t number;

	if (!weir_reply_parse_number(reply, text, &number))
		return;
	TAILQ_FOREACH(client, &server.clients, link) {
		if (client->number == number) {
			reply_client(reply, client);
			return;
		}
	}
	weir_reply_error(reply, "there is no client %" PRIu64 "; see /weir/proxy/list", number);
}

static const struct command {
	const char *name;
	void (*answer)(struct rte_tel_data *reply, const char *text);
	const char *help;
} commands[] = {
	{"/weir/proxy/info", info,
	 "Returns the daemon's device, options and totals. Takes no parameters"},
	{"/weir/proxy/list", list,
	 "Returns a page of client numbers. Parameters: optional int next"},
	{"/weir/proxy/client", one_client,
	 "Returns what a client holds, and its counters. Parameters: int number"},
};

static int
dispatch(const char *name, const char *text, struct rte_tel_data *reply)
{
	const struct command *command = commands;

	while (strcmp(command->name, name) != 0)
		command++;
	weir_use_idle_lcores();
	rte_tel_data_start_dict(reply);
	pthread_mutex_lock(&server.lock);
	if (server.spec != NULL)
		command->answer(reply, text ?: "");
	else
		weir_reply_error(reply, "the daemon is starting or stopping");
	pthread_mutex_unlock(&server.lock);
	return 0;
}

RTE_INIT(proxyd_commands_register)
{
	for (unsigned int i = 0; i < RTE_DIM(commands); i++)
		rte_telemetry_register_cmd(commands[i].name, dispatch, commands[i].help);
}
