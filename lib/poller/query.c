/* SPDX-License-Identifier: BSD-3-Clause */

/* What a poller and its devices tell about themselves, to any thread. */

#include "poller/poller.h"

static void
poller_describe(const struct weir_entry *entry, void *into)
{
	const struct weir_poller *poller =
		container_of(entry, const struct weir_poller, tally.entry);
	const struct weir_poller_counters *counters = &poller->counters;
	struct weir_poller_view *view = into;

	*view = (struct weir_poller_view){.poller_count = 1,
					  .tid = weir_count_read(poller->pace.tid)};
	WEIR_POLLER_COUNTERS(WEIR_COPY_COUNTER)
	if (poller != poller->home)
		return;
	view->channels = weir_count_read(poller->channels);
	view->rx_buffers = poller->budget.total;
	view->rx_buffers_windows = weir_count_read(poller->budget.windows);
	view->rx_buffers_reserved = weir_count_read(poller->budget.reserved);
	view->buffers_in_use = weir_pools_in_use(&poller->pools);
	view->regions = weir_count_read(poller->nb_regions);
	view->region_memory = weir_count_read(poller->region_bytes);
	view->exports = weir_count_read(poller->nb_exports);
	view->pool_memory = weir_pools_bytes(&poller->pools);
}

void
weir_poller_enrol(struct weir_poller *poller)
{
	weir_pace_init(poller);
	poller->tally.lcore = &poller->pace.lcore;
	weir_entry_init(&poller->tally.entry, WEIR_ENTRY_POLLER, poller_describe);
	weir_registry_add(&poller->tally.entry);
}

static void
port_describe(const struct weir_entry *entry, void *into)
{
	const struct weir_port *port = container_of(entry, const struct weir_port, tally.entry);
	const struct weir_caps *caps = &port->dev->caps;

	*(struct weir_dev_view *)into = (struct weir_dev_view){
		.driver = port->driver->name,
		.device = port->dev->name,
		.state = weir_count_read(port->removed) ? "removed" : "open",
		.number = entry->number,
		.lcore = weir_count_read(*port->tally.lcore),
		.imm = (caps->flags & WEIR_CAP_IMM) != 0,
		.paging = (caps->flags & WEIR_CAP_ON_DEMAND) != 0,
		.max_inline = caps->max_inline,
		.max_sges = caps->max_sges,
		.max_send_depth = caps->max_send_depth,
		.max_recv_depth = caps->max_recv_depth,
		.cq_depth = port->recv_cq->depth,
	};
}

void
weir_port_enrol(struct weir_port *port)
{
	port->tally.lcore = &port->poller->pace.lcore;
	weir_entry_init(&port->tally.entry, WEIR_ENTRY_DEV, port_describe);
	weir_registry_add(&port->tally.entry);
}

static void
tally_read(const struct weir_tally *tally, void *view, struct weir_traffic *traffic)
{
	*traffic = (struct weir_traffic){0};
	weir_registry_lock();
	tally->entry.describe(&tally->entry, view);
	weir_tally_add(tally, traffic);
	weir_registry_unlock();
}

int
weir_poller_get_u64(const struct weir_poller *poller, const char *key, uint64_t *value)
{
	const struct weir_option *option = weir_option_find(&weir_conf_table, key);
	struct weir_traffic traffic;
	struct weir_poller_view view;

	if (weir_check_unforked() < 0)
		return -ECHILD;
	if (option != NULL && option->type != WEIR_OPTION_TEXT) {
		*value = *(const uint64_t *)RTE_PTR_ADD(&poller->home->conf, option->offset);
		return 0;
	}
	tally_read(&poller->tally, &view, &traffic);
	return weir_report_get_u64(&(struct weir_report){&weir_poller_sheet, &view, &traffic}, key,
				   value);
}

int
weir_dev_get(const struct weir_poller *poller, unsigned int index, const char *key, char *text,
	     size_t size)
{
	const struct weir_poller *home = poller->home;
	struct weir_traffic traffic;
	struct weir_dev_view view;

	if (weir_check_unforked() < 0)
		return -ECHILD;
	if (index >= __atomic_load_n(&home->nb_cqs, __ATOMIC_ACQUIRE))
		return weir_fail(ENODEV, "the poller has no device at index %u", index);
	tally_read(&home->ports[index]->tally, &view, &traffic);
	return weir_report_get(&(struct weir_report){&weir_dev_sheet, &view, &traffic}, key, text,
			       size);
}
