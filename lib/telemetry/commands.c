/* SPDX-License-Identifier: BSD-3-Clause */

/* The /weir commands. DPDK runs them on a thread for each client. */

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rte_lcore.h>

#include "base/clock.h"
#include "base/lcores.h"
#include "telemetry/registry.h"
#include "telemetry/reply.h"

#define ID_DIGITS 16
#define NO_LCORE UINT64_MAX

static bool
parse_page_start(struct rte_tel_data *reply, const char *text, uint64_t *from)
{
	*from = 0;
	return *text == '\0' || weir_reply_parse_number(reply, text, from);
}

static struct weir_entry *
find_entry(struct rte_tel_data *reply, enum weir_entry_kind kind, const char *text)
{
	const char *noun = kind == WEIR_ENTRY_CHAN ? "chan" : "dev";
	struct weir_entry *entry;
	uint64_t number;

	if (!weir_reply_parse_number(reply, text, &number))
		return NULL;
	entry = weir_registry_seek(kind, number);
	if (entry != NULL && entry->number == number)
		return entry;
	weir_reply_error(reply, "there is no %s %" PRIu64 "; see /weir/%s/list", noun, number,
			 noun);
	return NULL;
}

static void
list_entries(struct rte_tel_data *reply, enum weir_entry_kind kind, const char *text)
{
	struct weir_page page = {0};
	uint64_t from;

	if (!parse_page_start(reply, text, &from))
		return;
	WEIR_REGISTRY_FOREACH(entry, kind, from)
		if (!weir_page_add(&page, entry->number))
			break;
	weir_reply_page(reply, &page, weir_registry_count(kind));
}

/* Lcores */

static const struct weir_tally *
tally_of(const struct weir_entry *entry)
{
	return container_of(entry, const struct weir_tally, entry);
}

/* The lowest lcore, from "from" up, that runs a poller. */
static uint64_t
next_lcore(uint64_t from)
{
	uint64_t lowest = NO_LCORE;

	WEIR_REGISTRY_FOREACH(entry, WEIR_ENTRY_POLLER, 0) {
		uint64_t lcore = weir_count_read(*tally_of(entry)->lcore);

		if (lcore >= from)
			lowest = RTE_MIN(lowest, lcore);
	}
	return lowest;
}

static uint64_t
count_lcores(void)
{
	uint64_t count = 0;

	for (uint64_t lcore = next_lcore(0); lcore != NO_LCORE; lcore = next_lcore(lcore + 1))
		count++;
	return count;
}

static void
lcore_list(struct rte_tel_data *reply, const char *text)
{
	struct weir_page page = {0};
	uint64_t lcore;

	if (!parse_page_start(reply, text, &lcore))
		return;
	while ((lcore = next_lcore(lcore)) != NO_LCORE && weir_page_add(&page, lcore))
		lcore++;
	weir_reply_page(reply, &page, count_lcores());
}

static void
lcore_stats(struct rte_tel_data *reply, const char *text)
{
	struct weir_poller_view total = {0};
	struct weir_traffic traffic = {0};
	uint64_t lcore;

	if (!weir_reply_parse_number(reply, text, &lcore))
		return;
	WEIR_REGISTRY_FOREACH(entry, WEIR_ENTRY_POLLER, 0) {
		struct weir_poller_view view;

		if (weir_count_read(*tally_of(entry)->lcore) != lcore)
			continue;
		entry->describe(entry, &view);
		weir_view_add(&weir_poller_sheet, &total, &view);
		weir_tally_add(tally_of(entry), &traffic);
		total.tid = view.tid;
	}
	if (total.poller_count == 0) {
		weir_reply_error(reply, "lcore %" PRIu64 " runs no poller; see /weir/lcore/list",
				 lcore);
		return;
	}
	weir_reply_view(reply, &weir_poller_sheet, &total);
	weir_reply_traffic(reply, &traffic);
}

/* Devices */

static void
dev_list(struct rte_tel_data *reply, const char *text)
{
	list_entries(reply, WEIR_ENTRY_DEV, text);
}

static void
dev_info(struct rte_tel_data *reply, const char *text)
{
	const struct weir_entry *entry = find_entry(reply, WEIR_ENTRY_DEV, text);
	struct weir_dev_view view;

	if (entry == NULL)
		return;
	entry->describe(entry, &view);
	weir_reply_view(reply, &weir_dev_sheet, &view);
}

static void
dev_xstats(struct rte_tel_data *reply, const char *text)
{
	const struct weir_entry *entry = find_entry(reply, WEIR_ENTRY_DEV, text);
	struct weir_traffic traffic = {0};

	if (entry == NULL)
		return;
	weir_tally_add(tally_of(entry), &traffic);
	weir_reply_traffic(reply, &traffic);
}

/* Channels */

/* By number, or by connection ID, which is longer than any number. */
static struct weir_entry *
find_chan(struct rte_tel_data *reply, const char *text)
{
	uint64_t id;

	if (strlen(text) != ID_DIGITS || strspn(text, "0123456789abcdefABCDEF") != ID_DIGITS)
		return find_entry(reply, WEIR_ENTRY_CHAN, text);
	id = strtoull(text, NULL, 16);
	WEIR_REGISTRY_FOREACH(entry, WEIR_ENTRY_CHAN, 0)
		if (container_of(entry, struct weir_meter, entry)->id == id)
			return entry;
	weir_reply_error(reply, "no chan has the connection ID %s", text);
	return NULL;
}

static void
chan_list(struct rte_tel_data *reply, const char *text)
{
	list_entries(reply, WEIR_ENTRY_CHAN, text);
}

static void
chan_info(struct rte_tel_data *reply, const char *text)
{
	const struct weir_entry *entry = find_chan(reply, text);
	struct weir_chan_view view;

	if (entry == NULL)
		return;
	entry->describe(entry, &view);
	weir_reply_view(reply, &weir_chan_sheet, &view);
}

static void
chan_stats(struct rte_tel_data *reply, const char *text)
{
	struct weir_entry *entry = find_chan(reply, text);
	struct weir_traffic traffic;

	if (entry == NULL)
		return;
	weir_meter_read(container_of(entry, struct weir_meter, entry), &traffic);
	weir_reply_traffic(reply, &traffic);
}

/* The process, and the keys themselves */

static void
info(struct rte_tel_data *reply, const char *text __rte_unused)
{
	weir_reply_text(reply, "version", weir_version());
	weir_reply_number(reply, "pid", getpid());
	weir_reply_text(reply, "program", program_invocation_short_name);
	weir_reply_number(reply, "cycles_per_s", weir_clock_per_ms() * MS_PER_S);
	weir_reply_number(reply, "lcores", count_lcores());
	weir_reply_number(reply, "devs", weir_registry_count(WEIR_ENTRY_DEV));
	weir_reply_number(reply, "chans", weir_registry_count(WEIR_ENTRY_CHAN));
}

static const char *const kind_names[] = {
	[WEIR_KEY_TEXT] = "text", [WEIR_KEY_GAUGE] = "gauge", [WEIR_KEY_COUNTER] = "counter"};

/* Gives the index of the first key of that name, or -ENOENT. */
static int
find_key(const char *name, struct weir_key_info *key)
{
	for (int i = 0; weir_counter_describe(i, key) == 0; i++)
		if (strcmp(key->name, name) == 0)
			return i;
	return -ENOENT;
}

static void
key_list(struct rte_tel_data *reply, const char *text __rte_unused)
{
	struct weir_key_info first;
	struct weir_key_info key;

	for (int i = 0; weir_counter_describe(i, &key) == 0; i++)
		if (find_key(key.name, &first) == i)
			weir_reply_text(reply, key.name, kind_names[key.kind]);
}

static void
key_info(struct rte_tel_data *reply, const char *text)
{
	struct weir_key_info key;

	if (find_key(text, &key) < 0) {
		weir_reply_error(reply, "there is no key '%.32s'; see /weir/key/list", text);
		return;
	}
	weir_reply_text(reply, "kind", kind_names[key.kind]);
	weir_reply_text(reply, "help", key.help);
}

static const struct command {
	const char *name;
	void (*answer)(struct rte_tel_data *reply, const char *text);
	const char *help;
} commands[] = {
	{"/weir/info", info, "Returns Weir's version and object counts. Takes no parameters"},
	{"/weir/lcore/list", lcore_list,
	 "Returns a page of the lcores that run pollers. Parameters: optional int next"},
	{"/weir/lcore/stats", lcore_stats,
	 "Returns an lcore's cycles, memory and traffic. Parameters: int lcore_id"},
	{"/weir/dev/list", dev_list,
	 "Returns a page of device numbers. Parameters: optional int next"},
	{"/weir/dev/info", dev_info, "Returns a device's name and limits. Parameters: int number"},
	{"/weir/dev/xstats", dev_xstats,
	 "Returns the traffic of a device's channels. Parameters: int number"},
	{"/weir/chan/list", chan_list,
	 "Returns a page of channel numbers. Parameters: optional int next"},
	{"/weir/chan/info", chan_info,
	 "Returns a channel's names, lcores and terms. Parameters: int number, or connection ID"},
	{"/weir/chan/stats", chan_stats,
	 "Returns a channel's windows, counts and stalls. Parameters: int number, or connection ID"},
	{"/weir/key/list", key_list, "Returns the kind of every key. Takes no parameters"},
	{"/weir/key/info", key_info, "Returns a key's kind and meaning. Parameters: key"},
};

static int
dispatch(const char *name, const char *text, struct rte_tel_data *reply)
{
	const struct command *command = commands;

	while (strcmp(command->name, name) != 0)
		command++;
	weir_use_idle_lcores();
	rte_tel_data_start_dict(reply);
	weir_registry_lock();
	command->answer(reply, text ?: "");
	weir_registry_unlock();
	return 0;
}

RTE_INIT(weir_commands_register)
{
	for (unsigned int i = 0; i < RTE_DIM(commands); i++)
		rte_telemetry_register_cmd(commands[i].name, dispatch, commands[i].help);
}
