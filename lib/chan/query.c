/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a channel tells about itself. Once it has opened, this reads only what is fixed
 * or published, so any thread may run it.
 */

#include <inttypes.h>
#include <stdio.h>

#include "chan/chan.h"

#define COPY_COUNTER(name, help) view->name = weir_count_read(counters->name);

static uint64_t
chan_id(const struct weir_chan *chan)
{
	return chan->rx.open ? chan->hello.id : 0;
}

static void
chan_describe(const struct weir_entry *entry, void *into)
{
	static const char *const states[] = {"requested", "connecting", "open", "ending", "closed"};
	const struct weir_chan *chan = container_of(entry, const struct weir_chan, meter.entry);
	const struct weir_port *port = chan->handle.port;
	bool switching = !chan->rx.open && chan->ways.switching;
	struct weir_chan_view *view = into;
	struct wire_terms out;

	*view = (struct weir_chan_view){
		.id = view->id_digits,
		.name = chan_name(chan),
		.peer = chan->peer,
		.driver = port->driver->name,
		.device = port->dev->name,
		.greeting = chan->conf.greeting,
		.state = states[switching ? CHAN_CONNECTING : weir_count_read(chan->state)],
		.number = entry->number,
		.dev = port->tally.entry.number,
		.rx_lcore = weir_count_read(chan->rx.stage.poller->pace.lcore),
		.tx_lcore = weir_count_read(chan->tx.stage.poller->pace.lcore),
		.rnr = weir_count_read(chan->rnr),
	};
	snprintf(view->id_digits, sizeof(view->id_digits), "%016" PRIx64, chan_id(chan));
	if (!chan->rx.open)
		return;
	out = wire_terms_of(&chan->hello, &chan->peer_hello);
	view->tx_max_message = out.max_message;
	view->rx_max_message = chan->rx.terms.max_message;
	view->tx_frame_size = out.fragment;
	view->rx_frame_size = chan->rx.terms.fragment;
	view->keepalive_ms = chan->keepalive_ms;
}

static void
rx_measure(const struct weir_chan *chan, uint64_t now, struct weir_rx_view *view)
{
	const struct chan_rx *rx = &chan->rx;
	const struct weir_rx_counters *counters = &rx->counters;
	uint64_t frames;

	WEIR_RX_COUNTERS(COPY_COUNTER)
	view->rx_stall_buffers_ns = weir_stall_ns(&rx->stall, WEIR_STALL_BUFFERS, now);
	view->rx_stall_reader_ns = weir_stall_ns(&rx->stall, WEIR_STALL_READER, now);
	if (!rx->open)
		return;
	view->rx_window = weir_count_read(rx->window);
	view->rx_credit = credit_unused(chan_news(chan));
	view->rx_held = weir_count_read(rx->held);
	frames = view->rx_window + CREDIT_CONTROL_RESERVE + weir_count_read(rx->reserved);
	if (weir_count_read(chan->state) != CHAN_CLOSED)
		view->rx_memory = frames * chan->poller->conf.frame_size;
}

/* For a difference of counts that were read a moment apart, while both moved. */
static uint64_t
within(int64_t difference, uint64_t most)
{
	return difference < 0 ? 0 : RTE_MIN((uint64_t)difference, most);
}

/* The windows are derived from counters, so that the stage has nothing more to publish. */
static void
tx_measure(const struct weir_chan *chan, uint64_t now, struct weir_tx_view *view)
{
	const struct chan_tx *tx = &chan->tx;
	const struct weir_tx_counters *counters = &tx->counters;
	struct credit_tx sent = credit_tx_start();
	union credit_news news;
	uint64_t posted;

	WEIR_TX_COUNTERS(COPY_COUNTER)
	news = chan_news(chan);
	view->tx_stall_credit_ns = weir_stall_ns(&tx->stall, WEIR_STALL_CREDIT, now);
	view->tx_stall_sendq_ns = weir_stall_ns(&tx->stall, WEIR_STALL_SENDQ, now);
	view->tx_stall_buffers_ns = weir_stall_ns(&tx->stall, WEIR_STALL_BUFFERS, now);
	if (!chan->rx.open)
		return;
	credit_sent(&sent, news, view->tx_frames, view->tx_control_frames);
	posted = view->tx_frames + view->tx_control_frames + view->tx_retires;
	view->tx_credit =
		within((int16_t)credit_data_room(&sent, news), chan->peer_hello.window_max);
	view->tx_control_in_flight =
		within((int8_t)credit_control_in_flight(&sent, news), CREDIT_CONTROL_RESERVE);
	view->tx_sendq_size = tx->sendq.depth;
	view->tx_sendq_used = within((int64_t)(posted - view->tx_slots_freed), tx->sendq.depth);
	view->tx_queued = weir_count_read(tx->queued);
	view->tx_memory = weir_count_read(tx->queued_bytes) + weir_count_read(tx->slot_bytes);
}

static void
chan_measure(const struct weir_meter *meter, struct weir_traffic *traffic)
{
	const struct weir_chan *chan = container_of(meter, const struct weir_chan, meter);
	uint64_t now = weir_clock_read();

	*traffic = (struct weir_traffic){0};
	rx_measure(chan, now, &traffic->rx);
	tx_measure(chan, now, &traffic->tx);
}

void
chan_meter_init(struct weir_chan *chan)
{
	weir_entry_init(&chan->meter.entry, WEIR_ENTRY_CHAN, chan_describe);
	chan->meter.measure = chan_measure;
}

void
chan_enrol(struct weir_chan *chan)
{
	struct weir_meter *meter = &chan->meter;

	meter->id = chan_id(chan);
	meter->rx_poller = &chan->rx.stage.poller->tally;
	meter->tx_poller = &chan->tx.stage.poller->tally;
	meter->dev = &chan->handle.port->tally;
	weir_registry_add(&meter->entry);
}

int
weir_chan_get_u64(const struct weir_chan *chan, const char *key, uint64_t *value)
{
	struct weir_traffic traffic;
	struct weir_chan_view view;

	if (strcmp(key, "id") == 0) {
		*value = chan_id(chan);
		return 0;
	}
	chan_describe(&chan->meter.entry, &view);
	chan_measure(&chan->meter, &traffic);
	return weir_report_get_u64(&(struct weir_report){&weir_chan_sheet, &view, &traffic}, key,
				   value);
}

int
weir_chan_get(const struct weir_chan *chan, const char *key, char *text, size_t size)
{
	struct weir_traffic traffic;
	struct weir_chan_view view;

	chan_describe(&chan->meter.entry, &view);
	chan_measure(&chan->meter, &traffic);
	return weir_report_get(&(struct weir_report){&weir_chan_sheet, &view, &traffic}, key, text,
			       size);
}

const char *
weir_chan_reason(const struct weir_chan *chan)
{
	return chan->state == CHAN_CLOSED ? chan->reason : "";
}
