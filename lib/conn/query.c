/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a connection tells about itself. Once it has opened, this reads only what is fixed
 * or published, so any thread may run it.
 */

#include <inttypes.h>
#include <stdio.h>

#include "conn/conn.h"

static void
conn_describe(const struct weir_entry *entry, void *into)
{
	static const char *const states[] = {"requested", "connecting", "open", "ending", "closed"};
	const struct weir_conn *conn = container_of(entry, const struct weir_conn, meter.entry);
	const struct weir_port *port = conn->handle.port;
	bool switching = !conn->opened && conn->ways.switching;
	struct weir_chan_view *view = into;

	*view = (struct weir_chan_view){
		.id = view->id_digits,
		.kind = conn->ops->noun,
		.name = conn_name(conn),
		.peer = conn->peer,
		.driver = port->driver->name,
		.device = port->dev->name,
		.greeting = conn->conf.greeting,
		.state = states[switching ? CONN_CONNECTING : weir_count_read(conn->state)],
		.number = entry->number,
		.dev = port->tally.entry.number,
		.rx_lcore = weir_count_read(conn->stage->poller->pace.lcore),
		.tx_lcore = weir_count_read(conn->tx_stage->poller->pace.lcore),
		.rnr = weir_count_read(conn->rnr),
	};
	snprintf(view->id_digits, sizeof(view->id_digits), "%016" PRIx64, conn->meter.id);
	if (conn->opened)
		conn->ops->describe(conn, view);
}

static void
conn_measure(const struct weir_meter *meter, struct weir_traffic *traffic)
{
	const struct weir_conn *conn = container_of(meter, const struct weir_conn, meter);

	*traffic = (struct weir_traffic){0};
	conn->ops->measure(conn, traffic);
}

void
conn_meter_init(struct weir_conn *conn)
{
	weir_entry_init(&conn->meter.entry, WEIR_ENTRY_CHAN, conn_describe);
	conn->meter.measure = conn_measure;
}

void
conn_enrol(struct weir_conn *conn, uint64_t id)
{
	struct weir_meter *meter = &conn->meter;

	meter->id = id;
	meter->rx_poller = &conn->stage->poller->tally;
	meter->tx_poller = &conn->tx_stage->poller->tally;
	meter->dev = &conn->handle.port->tally;
	weir_registry_add(&meter->entry);
}

int
conn_get_u64(const struct weir_conn *conn, const char *key, uint64_t *value)
{
	struct weir_traffic traffic;
	struct weir_chan_view view;

	if (weir_check_unforked() < 0)
		return -ECHILD;
	if (strcmp(key, "id") == 0) {
		*value = conn->meter.id;
		return 0;
	}
	conn_describe(&conn->meter.entry, &view);
	conn_measure(&conn->meter, &traffic);
	return weir_report_get_u64(&(struct weir_report){&weir_chan_sheet, &view, &traffic}, key,
				   value);
}

int
conn_get(const struct weir_conn *conn, const char *key, char *text, size_t size)
{
	struct weir_traffic traffic;
	struct weir_chan_view view;

	if (weir_check_unforked() < 0)
		return -ECHILD;
	conn_describe(&conn->meter.entry, &view);
	conn_measure(&conn->meter, &traffic);
	return weir_report_get(&(struct weir_report){&weir_chan_sheet, &view, &traffic}, key, text,
			       size);
}
