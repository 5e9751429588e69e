/* SPDX-License-Identifier: BSD-3-Clause */

/* What a channel tells about itself. */

#include <inttypes.h>
#include <stdio.h>

#include "chan/chan.h"

/* The TX stage's windows are derived from its counters, which any thread may read. */
static struct weir_chan_gauges
chan_gauges(const struct weir_chan *chan)
{
	const struct weir_tx_counters *tx = &chan->tx.counters;
	const struct chan_rx *rx = &chan->rx;
	uint64_t freed = weir_count_read(tx->tx_slots_freed);
	uint64_t data = weir_count_read(tx->tx_frames);
	uint64_t control = weir_count_read(tx->tx_control_frames);
	const struct credit_tx sent = {
		.data_sent = CREDIT_DATA_START + data,
		.control_sent = CREDIT_CONTROL_START + control,
	};
	struct wire_terms out = {0};

	if (!rx->open)
		return (struct weir_chan_gauges){.rnr = chan->rnr};
	out = wire_terms_of(&chan->hello, &chan->peer_hello);
	return (struct weir_chan_gauges){
		.tx_max_message = out.max_message,
		.rx_max_message = rx->terms.max_message,
		.tx_frame_size = out.fragment,
		.rx_frame_size = rx->terms.fragment,
		.keepalive_ms = chan->keepalive_ms,
		.rx_window = rx->window,
		.rx_credit = credit_unused(rx->news),
		.rx_held = rx->held,
		.tx_credit = credit_data_room(&sent, rx->news),
		.tx_control_in_flight = credit_control_in_flight(&sent, rx->news),
		.tx_sendq_used = data + control + weir_count_read(tx->tx_retires) - freed,
		.rnr = chan->rnr,
	};
}

int
weir_chan_get_u64(const struct weir_chan *chan, const char *key, uint64_t *value)
{
	struct weir_chan_gauges gauges = chan_gauges(chan);

	if (strcmp(key, "id") == 0) {
		*value = chan->rx.open ? chan->hello.id : 0;
		return 0;
	}
	if (weir_key_read(WEIR_KEYS_CHAN_GAUGES, &gauges, key, value) == 0 ||
	    weir_key_read(WEIR_KEYS_RX, &chan->rx.counters, key, value) == 0 ||
	    weir_key_read(WEIR_KEYS_TX, &chan->tx.counters, key, value) == 0)
		return 0;
	return weir_fail(ENOENT, "a channel has no number called '%.48s'", key);
}

int
weir_chan_get(const struct weir_chan *chan, const char *key, char *text, size_t size)
{
	static const char *const states[] = {"requested", "connecting", "open", "ending", "closed"};
	char id[sizeof("0123456789abcdef")];
	/* In the order of WEIR_CHAN_TEXTS. */
	const char *const texts[] = {
		id,
		chan_name(chan),
		chan->peer,
		chan->handle.port->driver->name,
		chan->handle.port->dev->name,
		chan->conf.greeting,
		states[chan->ways.switching ? CHAN_CONNECTING : chan->state],
	};
	int index = weir_key_index(WEIR_KEYS_CHAN_TEXTS, key);
	uint64_t value;

	if (index >= 0) {
		snprintf(id, sizeof(id), "%016" PRIx64, chan->rx.open ? chan->hello.id : 0);
		return snprintf(text, size, "%s", texts[index]);
	}
	if (weir_chan_get_u64(chan, key, &value) < 0)
		return weir_fail(ENOENT, "a channel has nothing called '%.48s'", key);
	return snprintf(text, size, "%" PRIu64, value);
}

const char *
weir_chan_reason(const struct weir_chan *chan)
{
	return chan->state == CHAN_CLOSED ? chan->reason : "";
}
