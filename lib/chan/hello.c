/* SPDX-License-Identifier: BSD-3-Clause */

/* A channel's handshake: the greeting in its request, and then the hellos. */

#include <rte_random.h>

#include "base/clock.h"
#include "chan/chan.h"

/* A device lowers this to what it has, and holds further READs back by itself. */
#define READ_DEPTH 16

enum wire_code
chan_screen(const struct weir_private *request, const char **why)
{
	char greeting[WEIR_TEXT_SIZE];
	enum wire_code code;

	*why = "the listener takes Weir channels alone";
	return wire_private_decode(request, &code, greeting, sizeof(greeting)) ? code
									       : WIRE_CODE_MISMATCH;
}

static void
chan_write_hello(struct weir_chan *chan)
{
	const struct weir_conf *conf = &chan->conn.conf;
	const struct weir_conf *poller_conf = &chan->conn.poller->conf;

	chan->hello = (struct wire_hello){
		.version_min = WIRE_VERSION,
		.version_max = WIRE_VERSION,
		.control_reserve = CREDIT_CONTROL_RESERVE,
		.features = chan->conn.qp->dev->caps.flags & WEIR_CAP_IMM ? WIRE_FEATURE_IMM : 0,
		.id = chan->conn.is_connector ? rte_rand() | 1 : 0,
		.frame_size = poller_conf->frame_size,
		.max_message = conf->max_message,
		.keepalive_ms = conf->keepalive_timeout / WEIR_NS_PER_MS,
		.max_frames = RTE_MIN(chan->conn.poller->budget.message_share + 1,
				      (uint32_t)RTE_MBUF_MAX_NB_SEGS),
		.window_min = chan->rx.window_min,
		.window_max = chan->rx.window_max,
		.pack_max = poller_conf->pack_max,
		.align = poller_conf->rx_align,
		.header = conf->rx_header,
	};
}

/* RNR retry is 0, so that a fault in the accounting shows at once and not as a stall. */
void
chan_prepare(struct weir_conn *conn)
{
	struct weir_chan *chan = chan_of_conn(conn);

	chan_rx_start(&chan->rx);
	chan_write_hello(chan);
	conn->param.read_depth = READ_DEPTH;
	conn->param.private = wire_private_encode(conn_request_code(conn),
						  conn->is_connector ? conn->conf.greeting : "");
}

static void
chan_try_open(struct weir_chan *chan)
{
	const struct wire_hello *ours = &chan->hello;
	const struct wire_hello *theirs = &chan->peer_hello;
	bool ending = chan->conn.state == CONN_ENDING;
	uint32_t signals = chan->tx_started ? 0 : CHAN_TX_START;
	char why[WEIR_DETAIL_MAX];

	if (!chan->conn.established || !chan->rx.heard_hello || (ending && !chan->tx_started))
		return;
	if (!wire_hellos_agree(ours, theirs, why, sizeof(why))) {
		conn_set_cause(&chan->conn, CONN_CAUSE_KNOWN, EPROTONOSUPPORT, "%s", why);
		/* An acceptor still answers, so that the connector can name both values too. */
		if (chan->conn.is_connector)
			conn_end(&chan->conn);
	} else {
		if (ours->keepalive_ms != 0 && theirs->keepalive_ms != 0)
			chan->keepalive_ms = RTE_MAX(ours->keepalive_ms, theirs->keepalive_ms);
		chan_rx_open(&chan->rx);
		conn_open(&chan->conn, ours->id);
		if (!ending) {
			chan->announcing = true;
			weir_stage_schedule(&chan->rx.stage);
			signals |= CHAN_TX_OPEN;
		}
	}
	if (signals != 0) {
		chan->tx_started = true;
		weir_stage_signal(&chan->rx.stage, &chan->tx.stage, signals);
	}
}

bool
chan_hear_hello(struct weir_chan *chan, const uint8_t *bytes, uint32_t length)
{
	if (!wire_hello_decode(&chan->peer_hello, bytes, length))
		return false;
	if (!chan->conn.is_connector)
		chan->hello.id = chan->peer_hello.id;
	chan->rx.heard_hello = true;
	chan_try_open(chan);
	return true;
}

void
chan_on_established(struct weir_conn *conn)
{
	struct weir_chan *chan = chan_of_conn(conn);

	if (conn->is_connector) {
		chan->tx_started = true;
		weir_stage_signal(&chan->rx.stage, &chan->tx.stage, CHAN_TX_START);
	}
	chan_try_open(chan);
}
