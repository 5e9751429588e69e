/* SPDX-License-Identifier: BSD-3-Clause */

/* From an admitted channel to an open one: the QP, the connection and the hellos. */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_random.h>

#include "base/clock.h"
#include "chan/chan.h"

#define RETRY_MS_MIN 10u
#define RETRY_MS_MAX 400u

/* A refusal comes sooner than this, so an attempt that is still waiting has found someone. */
#define REFUSAL_MS_MAX 500u

static void
chan_try_open(struct weir_chan *chan)
{
	const struct wire_hello *ours = &chan->hello;
	const struct wire_hello *theirs = &chan->peer_hello;
	bool ending = chan->state == CHAN_ENDING;
	uint32_t signals = chan->tx_started ? 0 : CHAN_TX_START;
	char why[WEIR_DETAIL_MAX];

	if (!chan->established || !chan->rx.heard_hello || (ending && !chan->tx_started))
		return;
	if (!wire_hellos_agree(ours, theirs, why, sizeof(why))) {
		chan_set_cause(chan, CHAN_CAUSE_KNOWN, EPROTONOSUPPORT, "%s", why);
		/* An acceptor still answers, so that the connector can name both values too. */
		if (chan->is_connector)
			chan_end(chan);
	} else {
		if (ours->keepalive_ms != 0 && theirs->keepalive_ms != 0)
			chan->keepalive_ms = RTE_MAX(ours->keepalive_ms, theirs->keepalive_ms);
		/* Even a channel that is ending delivers what came before the end. */
		chan_rx_open(&chan->rx);
		chan->visible = true;
		if (!chan->released)
			weir_source_raise(&chan->poller->sources, &chan->source,
					  WEIR_EVENT_CONNECTED);
		if (!ending) {
			chan->state = CHAN_OPEN;
			chan->announcing = true;
			weir_timer_cancel(&chan->handshake);
			chan_log_way(chan);
			weir_stage_schedule(&chan->rx.stage);
			signals |= CHAN_TX_OPEN;
		}
		chan_enrol(chan);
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
	if (!chan->is_connector)
		chan->hello.id = chan->peer_hello.id;
	chan->rx.heard_hello = true;
	chan_try_open(chan);
	return true;
}

static void
chan_on_established(struct weir_mail *mail)
{
	struct weir_chan *chan = container_of(mail, struct weir_chan, established_mail);

	if (chan->state != CHAN_CONNECTING)
		return;
	chan->established = true;
	if (chan->is_connector) {
		chan->tx_started = true;
		weir_stage_signal(&chan->rx.stage, &chan->tx.stage, CHAN_TX_START);
	}
	chan_try_open(chan);
}

/* RNR retry is 0, so that a fault in the accounting shows at once and not as a stall. */
static void
job_connect(struct weir_mail *mail)
{
	struct weir_chan *chan = container_of(mail, struct weir_chan, job);
	const struct weir_driver *driver = chan->handle.port->driver;
	struct weir_request *request = chan->request;
	struct weir_conn_param param = {
		.private = wire_private_encode(chan_request_code(chan),
					       chan->is_connector ? chan->conf.greeting : ""),
	};
	char address[WEIR_ADDRESS_MAX];

	chan->request = NULL;
	if (chan->is_connector)
		driver->connect(chan->qp, chan_address(chan, address), &param);
	else
		driver->accept(chan->qp, request, &param);
	chan_job_return(chan, chan_job_resume);
}

static void
chan_on_retry(struct weir_timer *timer)
{
	struct weir_chan *chan = container_of(timer, struct weir_chan, retry);

	if (chan->job_out)
		weir_timer_arm(&chan->poller->wheel, timer, 0, chan_on_retry);
	else
		chan_job_submit(chan, job_connect);
}

/* With jitter, so that connectors which were refused together spread out. */
uint32_t
chan_back_off(struct weir_chan *chan)
{
	chan->retry_ms = RTE_MIN(RTE_MAX(2 * chan->retry_ms, RETRY_MS_MIN), RETRY_MS_MAX);
	return chan->retry_ms + (WEIR_TAG_INDEX(chan->rx.stage.tag) * 37u + weir_clock_read()) %
					(chan->retry_ms / 4);
}

static void
chan_on_refused(struct weir_chan *chan)
{
	chan->ways.refused = true;
	chan->ways.unanswered_ms = 0;
	if (chan_has_another_way(chan))
		chan_fail(chan, ECONNREFUSED, "nobody listens there");
	else if (chan->state == CHAN_CONNECTING)
		weir_timer_arm(&chan->poller->wheel, &chan->retry, chan_back_off(chan),
			       chan_on_retry);
}

static void
chan_on_rejected(struct weir_chan *chan, const struct weir_private *private)
{
	enum wire_code code = WIRE_CODE_REJECTED;
	char text[WIRE_TEXT_MAX + 1] = "";
	const char *colon;

	wire_private_decode(private, &code, text, sizeof(text));
	colon = text[0] != '\0' ? ": " : "";
	if (code == WIRE_CODE_USE_RDMA && chan_take_redirection(chan, text)) {
		chan_fail(chan, ECONNREFUSED, "the listener asked for RDMA");
		return;
	}
	/* The listener has spoken, and would say the same by another way. */
	if (code != WIRE_CODE_NO_LISTENER)
		chan_give_up(chan);
	if (code == WIRE_CODE_NO_ROOM)
		chan_fail(chan, ENOBUFS, "%s has no room for a channel%s%s", chan->uri, colon,
			  text);
	else if (code == WIRE_CODE_NO_LISTENER)
		chan_fail(chan, ECONNREFUSED, "%s stopped listening%s%s", chan->uri, colon, text);
	else
		chan_fail(chan, EPERM, "%s rejected the request%s%s", chan->uri, colon, text);
}

/* Keeps to the statuses that weir.h lists. */
static int
unreachable_error(int error)
{
	bool listed = error == -EACCES || error == -ENOBUFS || error == -EPROTO ||
		      error == -EPROTONOSUPPORT || error == -ENETUNREACH ||
		      error == -EHOSTUNREACH || error == -ENETDOWN || error == -ETIMEDOUT;

	return listed ? -error : EIO;
}

static void
chan_on_failure(struct weir_mail *mail)
{
	struct weir_chan *chan = container_of(mail, struct weir_chan, failure_mail);
	const struct weir_dev_event *event = &chan->failure;

	if (event->type == WEIR_DEV_DISCONNECTED)
		chan_fail_on_status(chan, event->status, event->detail);
	else if (event->type == WEIR_DEV_REJECTED)
		chan_on_rejected(chan, &event->private);
	else if (event->error != -ECONNREFUSED)
		chan_fail(chan, unreachable_error(event->error), "cannot reach %s: %s", chan->uri,
			  event->detail);
	else
		chan_on_refused(chan);
	__atomic_store_n(&chan->failure_posted, false, __ATOMIC_RELEASE);
}

void
chan_on_dev_event(struct weir_watcher *watcher, const struct weir_dev_event *event)
{
	struct weir_chan *chan = container_of(watcher, struct weir_chan, watcher);

	if (event->type == WEIR_DEV_ESTABLISHED) {
		weir_poller_post(chan->poller, &chan->established_mail, chan_on_established);
	} else if (!__atomic_exchange_n(&chan->failure_posted, true, __ATOMIC_ACQUIRE)) {
		chan->failure = *event;
		weir_poller_post(chan->poller, &chan->failure_mail, chan_on_failure);
	}
}

static void
chan_write_hello(struct weir_chan *chan)
{
	const struct weir_conf *conf = &chan->conf;
	const struct weir_conf *poller_conf = &chan->poller->conf;

	chan->hello = (struct wire_hello){
		.version_min = WIRE_VERSION,
		.version_max = WIRE_VERSION,
		.control_reserve = CREDIT_CONTROL_RESERVE,
		.features = chan->qp->dev->caps.flags & WEIR_CAP_IMM ? WIRE_FEATURE_IMM : 0,
		.id = chan->hello.id,
		.frame_size = poller_conf->frame_size,
		.max_message = conf->max_message,
		.keepalive_ms = conf->keepalive_timeout / WEIR_NS_PER_MS,
		.max_frames = RTE_MIN(chan->poller->budget.message_share + 1,
				      (uint32_t)RTE_MBUF_MAX_NB_SEGS),
		.window_min = chan->rx.window_min,
		.window_max = chan->rx.window_max,
		.pack_max = poller_conf->pack_max,
		.align = poller_conf->rx_align,
		.header = conf->rx_header,
	};
}

static void
chan_on_created(struct weir_mail *mail)
{
	struct weir_chan *chan = chan_job_done(mail);

	if (chan->job_error != 0) {
		chan_fail(chan, chan->job_error == ENOMEM ? ENOBUFS : EIO, "%s", chan->job_reason);
	} else if (chan->state == CHAN_CONNECTING && chan_rx_start(&chan->rx)) {
		chan_write_hello(chan);
		chan_job_submit(chan, job_connect);
	}
}

static int
chan_create_queues(struct weir_chan *chan)
{
	const struct weir_port *port = chan->handle.port;
	const struct weir_qp_conf wanted = {
		.send_cq = port->send_cq,
		.recv_cq = port->recv_cq,
		.send_depth = chan->conf.send_queue,
		.recv_depth = chan->conf.window_max + CREDIT_CONTROL_RESERVE,
		.max_inline = chan->conf.inline_max,
		.max_sges = CHAN_SGES_MAX,
		.context = &chan->watcher,
	};
	uint32_t send_depth;
	uint32_t recv_depth;
	bool has_tx;

	chan->qp = port->driver->create_qp(port->dev, &wanted);
	if (chan->qp == NULL)
		return -rte_errno;
	send_depth = RTE_MIN(chan->qp->conf.send_depth, wanted.send_depth);
	recv_depth = RTE_MIN(chan->qp->conf.recv_depth, wanted.recv_depth);
	if (send_depth <= SENDQ_CONTROL_SLOTS ||
	    recv_depth < WEIR_WINDOW_MIN + CREDIT_CONTROL_RESERVE)
		return weir_fail(EIO,
				 "the device grants queues of %u sends and %u receives; "
				 "a channel needs %u and %u",
				 send_depth, recv_depth, SENDQ_CONTROL_SLOTS + 1,
				 WEIR_WINDOW_MIN + CREDIT_CONTROL_RESERVE);
	chan_tx_free(&chan->tx); /* An earlier attempt's. */
	chan_rx_free(&chan->rx);
	has_tx = chan_tx_alloc(&chan->tx, send_depth);
	if (!chan_rx_alloc(&chan->rx, recv_depth) || !has_tx)
		return weir_fail(ENOMEM, "out of memory");
	return 0;
}

static void
job_create(struct weir_mail *mail)
{
	struct weir_chan *chan = container_of(mail, struct weir_chan, job);

	chan->job_error = -chan_create_queues(chan);
	if (chan->job_error != 0)
		snprintf(chan->job_reason, sizeof(chan->job_reason), "%s", weir_last_error());
	chan_job_return(chan, chan_on_created);
}

void
chan_attempt(struct weir_chan *chan)
{
	chan_job_submit(chan, job_create);
}

static void
chan_time_out(struct weir_chan *chan, uint64_t ms)
{
	const char *remedy = chan->established ? NULL : chan->handle.port->driver->if_silent;

	chan_give_up(chan);
	if (chan->ways.refused && chan->ways.unanswered_ms <= REFUSAL_MS_MAX && !chan->established)
		chan_fail(chan, ECONNREFUSED,
			  "nobody listens at %s (waited %" PRIu64
			  " ms); start the listener, or raise connect_timeout",
			  chan->uri, ms);
	else if (chan->ways.fallback_failure[0] != '\0' && !chan->established)
		chan_fail(chan, chan->ways.fallback_error, "%s", chan->ways.fallback_failure);
	else
		chan_fail(chan, ETIMEDOUT,
			  "the peer at %s did not answer within connect_timeout (%" PRIu64
			  " ms)%s%s",
			  chan->uri, ms, remedy != NULL ? "; " : "", remedy ?: "");
}

static void
chan_check_handshake(struct weir_timer *timer)
{
	struct weir_chan *chan = container_of(timer, struct weir_chan, handshake);
	uint64_t ms = chan->conf.connect_timeout / WEIR_NS_PER_MS;

	/* A blind try by the preferred way may meet silence, whoever listens. */
	if (!weir_timer_is_armed(&chan->retry) && chan->handle.port != chan->ways.preferred)
		chan->ways.unanswered_ms += RTE_MIN(ms / CHAN_CONNECT_CHECKS, REFUSAL_MS_MAX / 2);
	if (chan->connect_checks++ == CHAN_CONNECT_CHECKS) {
		chan_time_out(chan, ms);
		return;
	}
	weir_timer_arm(&chan->poller->wheel, timer, ms / CHAN_CONNECT_CHECKS, chan_check_handshake);
	chan_check_way(chan);
}

void
chan_start(struct weir_chan *chan)
{
	chan_check_handshake(&chan->handshake);
	chan_attempt(chan);
}

struct weir_chan *
weir_connect(struct weir_poller *poller, const char *uri, const char *options, void *context)
{
	struct weir_conf conf = poller->home->conf;
	const char *address;
	const struct weir_driver *driver = weir_driver_for_uri(uri, &address);
	struct chan_ways ways;
	struct weir_port *port;
	struct weir_chan *chan;

	if (driver == NULL ||
	    weir_conf_apply(&conf, WEIR_SCOPE_CONNECTION | WEIR_SCOPE_CHANNEL, options) < 0)
		return NULL;
	port = chan_ways_open(&ways, poller, uri, conf.fallback);
	chan = port == NULL ? NULL : chan_alloc(&conf, uri, context);
	if (chan == NULL)
		return NULL;
	chan_bind(chan, port);
	if (chan_admit(chan) < 0) {
		free(chan);
		return NULL;
	}
	chan->state = CHAN_CONNECTING;
	chan->ways = ways;
	chan->is_connector = true;
	chan->visible = true;
	chan->hello.id = rte_rand() | 1;
	snprintf(chan->peer, sizeof(chan->peer), "%s", uri);
	LIST_INSERT_HEAD(&poller->handles, &chan->handle, link);
	chan_start(chan);
	return chan;
}
