/* SPDX-License-Identifier: BSD-3-Clause */

/* A channel's place on its poller: its memory, its share of the resources, and its turns. */

#include "chan/chan.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void
chan_on_dev_removed(struct weir_handle *handle, const struct weir_port *port)
{
	struct weir_chan *chan = container_of(handle, struct weir_chan, handle);

	if (handle->port == port && chan->state != CHAN_REQUESTED)
		chan_fail(chan, ENODEV, "%s", port->removal_reason);
}

static void
chan_on_release(struct weir_handle *handle)
{
	weir_release(container_of(handle, struct weir_chan, handle));
}

static const struct weir_handle_ops chan_handle_ops = {chan_on_dev_removed, chan_on_release};

static void
chan_take_signals(struct weir_chan *chan)
{
	uint32_t signals = chan->rx.stage.signals;
	const struct chan_tx_failure *failure = &chan->tx.failure;

	chan->rx.stage.signals = 0;
	chan->tx_drained |= (signals & CHAN_RX_DRAINED) != 0;
	chan->tx_detached |= (signals & CHAN_RX_DETACHED) != 0;
	if (!(signals & CHAN_RX_TX_DONE))
		return;
	if (failure->error != 0)
		chan_fail(chan, failure->error, "%s", failure->reason);
	else
		chan_fail_on_status(chan, failure->status, "");
}

/* The TX thread hears of the channel a turn after this one, so with its context set. */
static void
chan_announce(struct weir_chan *chan)
{
	if (weir_source_is_pending(&chan->source, WEIR_EVENT_CONNECTED)) {
		weir_stage_schedule(&chan->rx.stage);
		return;
	}
	chan->announcing = false;
	weir_stage_signal(&chan->rx.stage, &chan->tx.stage, CHAN_TX_ANNOUNCE);
}

static void
chan_work(struct weir_stage *stage)
{
	struct weir_chan *chan = container_of(stage, struct weir_chan, rx.stage);

	if (unlikely(stage->signals != 0))
		chan_take_signals(chan);
	if (likely(chan->state == CHAN_OPEN)) {
		chan_rx_refill(&chan->rx);
		if (unlikely(chan->announcing) && chan->state == CHAN_OPEN)
			chan_announce(chan);
	} else if (chan->state >= CHAN_ENDING) {
		chan_teardown(chan);
	}
}

struct weir_chan *
chan_alloc(const struct weir_conf *conf, const char *uri, void *context)
{
	struct weir_chan *chan = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof(*chan));

	if (chan == NULL)
		return weir_fail_no_memory();
	memset(chan, 0, sizeof(*chan));
	chan->conf = *conf;
	chan->context = context;
	chan->source = (struct weir_source){.handle = chan, .context = &chan->context};
	chan->tx.own_source = chan->source;
	chan->handle.ops = &chan_handle_ops;
	chan->watcher.on_event = chan_on_dev_event;
	chan->rx.news = credit_news_start();
	chan->shared.news = chan->rx.news.word;
	chan_meter_init(chan);
	snprintf(chan->uri, sizeof(chan->uri), "%s", uri);
	return chan;
}

void
chan_bind(struct weir_chan *chan, struct weir_port *port)
{
	chan->poller = port->poller;
	chan->handle.port = port;
	chan->rx.stage = (struct weir_stage){
		.complete = chan_rx_complete,
		.work = chan_work,
		.poller = port->poller,
		.kind = WEIR_STAGE_RX,
	};
	chan->tx.stage = (struct weir_stage){
		.complete = chan_tx_complete,
		.work = chan_tx_work,
		.poller = port->poller->tx_poller,
		.kind = WEIR_STAGE_TX,
	};
}

static int
chan_find_room(struct weir_chan *chan, uint32_t frames, uint32_t entries)
{
	struct weir_poller *poller = chan->poller;
	const struct weir_port *port = chan->handle.port;
	uint32_t cq_depth = RTE_MIN(port->recv_cq->depth, port->send_cq->depth);

	if (poller->channels == poller->conf.max_channels)
		return weir_fail(ENOBUFS, "max_channels=%u is reached", poller->channels);
	if (entries > cq_depth - port->cq_promised)
		return weir_fail(ENOBUFS,
				 "the completion queue is full (%u entries); "
				 "lower send_queue or window_max",
				 cq_depth);
	if (!budget_admit(&poller->budget, frames))
		return weir_fail(ENOBUFS,
				 "memory has no room for %u more frames; "
				 "raise it, or lower window_min or max_message",
				 frames);
	return 0;
}

int
chan_admit(struct weir_chan *chan)
{
	struct weir_port *port = chan->handle.port;
	const struct weir_caps *caps = &port->dev->caps;
	const struct weir_conf *conf = &chan->conf;
	uint32_t recv_depth =
		RTE_MIN(conf->window_max + CREDIT_CONTROL_RESERVE, (uint64_t)caps->max_recv_depth);
	uint32_t frames = RTE_MIN(conf->window_min + CREDIT_CONTROL_RESERVE, (uint64_t)recv_depth);
	/* In a flush every request completes, signalled or not. */
	uint32_t entries = RTE_MIN(conf->send_queue, (uint64_t)caps->max_send_depth) + recv_depth;

	if (chan_find_room(chan, frames, entries) < 0) {
		weir_count(chan->poller->counters.channels_refused, 1);
		return -ENOBUFS;
	}
	weir_count(chan->poller->channels, 1);
	port->cq_promised += entries;
	chan->admitted_frames = frames;
	chan->admitted_entries = entries;
	weir_stage_attach(&chan->rx.stage);
	return 0;
}

void
chan_dismiss(struct weir_chan *chan)
{
	if (chan->rx.stage.tag != 0) {
		weir_count(chan->poller->channels, -1);
		chan->handle.port->cq_promised -= chan->admitted_entries;
		budget_dismiss(&chan->poller->budget, chan->admitted_frames);
		chan_rx_serve_waiters(chan->poller);
	}
	weir_stage_detach(&chan->rx.stage);
}

void
chan_job_submit(struct weir_chan *chan, void (*job)(struct weir_mail *mail))
{
	RTE_ASSERT(!chan->job_out);
	chan->job_out = true;
	weir_control_submit(chan->handle.port->driver, &chan->job, job);
}

void
chan_job_return(struct weir_chan *chan, void (*done)(struct weir_mail *mail))
{
	weir_poller_post(chan->poller, &chan->job, done);
}

struct weir_chan *
chan_job_done(struct weir_mail *mail)
{
	struct weir_chan *chan = container_of(mail, struct weir_chan, job);

	chan->job_out = false;
	weir_stage_schedule(&chan->rx.stage);
	return chan;
}

void
chan_job_resume(struct weir_mail *mail)
{
	chan_job_done(mail);
}

void
weir_chan_set_context(struct weir_chan *chan, void *context)
{
	__atomic_store_n(&chan->context, context, __ATOMIC_RELAXED);
}
