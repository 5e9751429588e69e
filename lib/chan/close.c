/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The end of a channel, whatever its cause: disconnect, let both queues flush,
 * destroy the QP, have the TX stage let go, and only then tell the application.
 */

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "chan/chan.h"

/* How long a flush waits for the device event that tells its cause. */
#define CAUSE_GRACE_MS 10

void
chan_set_cause(struct weir_chan *chan, enum chan_rank rank, int error, const char *format, ...)
{
	va_list args;

	if (rank <= chan->rank || chan->state == CHAN_CLOSED)
		return;
	chan->rank = rank;
	chan->status = -error;
	va_start(args, format);
	vsnprintf(chan->reason, sizeof(chan->reason), format, args);
	va_end(args);
}

static void
chan_close_for_good(struct weir_chan *chan)
{
	__atomic_store_n(&chan->shared.ending, true, __ATOMIC_RELAXED);
	weir_timer_cancel(&chan->handshake);
}

void
chan_end(struct weir_chan *chan)
{
	if (chan->state >= CHAN_ENDING)
		return;
	weir_publish(chan->state, CHAN_ENDING);
	chan->ways.switching = chan_has_another_way(chan);
	if (!chan->ways.switching)
		chan_close_for_good(chan);
	weir_timer_cancel(&chan->retry);
	weir_stage_schedule(&chan->rx.stage);
}

void
chan_give_up(struct weir_chan *chan)
{
	chan->ways.given_up = true;
	if (!chan->ways.switching)
		return;
	chan->ways.switching = false;
	chan->rank = CHAN_CAUSE_NONE;
	chan_close_for_good(chan);
}

static void
chan_on_grace_over(struct weir_timer *timer)
{
	weir_stage_schedule(&container_of(timer, struct weir_chan, grace)->rx.stage);
}

void
chan_fail_on_status(struct weir_chan *chan, enum weir_status status, const char *detail)
{
	static const int errors[WEIR_STATUS_COUNT] = {
		[WEIR_STATUS_OK] = ECONNRESET,	      [WEIR_STATUS_FLUSHED] = ECONNRESET,
		[WEIR_STATUS_RNR] = EPROTO,	      [WEIR_STATUS_LENGTH] = EPROTO,
		[WEIR_STATUS_LOCAL_ACCESS] = EIO,     [WEIR_STATUS_REMOTE_ACCESS] = EPROTO,
		[WEIR_STATUS_PEER_LOST] = ECONNRESET, [WEIR_STATUS_LARGE_LOST] = ECONNRESET,
		[WEIR_STATUS_PORT_DOWN] = ENETDOWN,   [WEIR_STATUS_BROKEN] = ECONNRESET,
		[WEIR_STATUS_PROTOCOL] = EPROTO,      [WEIR_STATUS_FATAL] = EIO,
	};
	bool vague = status == WEIR_STATUS_OK || status == WEIR_STATUS_FLUSHED;

	/* A connect ends in an event, which tells more than a flush that overtakes it. */
	if (status == WEIR_STATUS_FLUSHED && chan->state == CHAN_CONNECTING && chan->is_connector &&
	    !chan->established)
		return;
	if (status != WEIR_STATUS_FLUSHED && weir_timer_is_armed(&chan->grace)) {
		weir_timer_cancel(&chan->grace);
		chan_on_grace_over(&chan->grace);
	} else if (status == WEIR_STATUS_FLUSHED && chan->state < CHAN_ENDING) {
		weir_timer_arm(&chan->poller->wheel, &chan->grace, CAUSE_GRACE_MS,
			       chan_on_grace_over);
	}
	if (status == WEIR_STATUS_RNR)
		weir_publish(chan->rnr, true);
	chan_set_cause(chan, vague ? CHAN_CAUSE_VAGUE : CHAN_CAUSE_KNOWN, errors[status], "%s%s%s",
		       vague ? "the peer ended the connection without a clean close"
			     : weir_status_text(status),
		       detail[0] != '\0' ? ": " : "", detail);
	chan_end(chan);
}

void
weir_abort(struct weir_chan *chan)
{
	if (weir_check_unforked() < 0 || (chan->state >= CHAN_ENDING && !chan->ways.switching))
		return;
	chan_give_up(chan);
	chan->spoiled = true;
	chan_fail(chan, ECONNABORTED, "aborted by the application");
}

void
weir_release(struct weir_chan *chan)
{
	if (chan == NULL || chan->released || weir_check_unforked() < 0)
		return;
	weir_abort(chan);
	chan->released = true;
	chan_rx_discard(&chan->rx);
	weir_source_clear(&chan->poller->sources, &chan->source, UINT32_MAX);
	/* It is freed in a later turn, so events that the caller still holds do no harm. */
	weir_stage_schedule(&chan->rx.stage);
}

static enum wire_code
refusal_code(int status)
{
	if (status == -ENOBUFS)
		return WIRE_CODE_NO_ROOM;
	return status == -ECONNREFUSED ? WIRE_CODE_NO_LISTENER : WIRE_CODE_REJECTED;
}

static void
job_disconnect(struct weir_mail *mail)
{
	struct weir_chan *chan = container_of(mail, struct weir_chan, job);
	const struct weir_driver *driver = chan->handle.port->driver;

	if (chan->request != NULL) {
		struct weir_private refusal =
			wire_private_encode(refusal_code(chan->job_error), chan->job_reason);

		driver->reject(chan->request, &refusal);
		chan->request = NULL;
	}
	if (chan->qp != NULL)
		driver->disconnect(chan->qp);
	chan_job_return(chan, chan_job_resume);
}

static void
job_destroy(struct weir_mail *mail)
{
	struct weir_chan *chan = container_of(mail, struct weir_chan, job);

	if (chan->qp != NULL)
		chan->handle.port->driver->destroy_qp(chan->qp);
	chan_job_return(chan, chan_job_resume);
}

static void
job_free(struct weir_mail *mail)
{
	struct weir_chan *chan = container_of(mail, struct weir_chan, job);

	weir_registry_remove(&chan->meter.entry);
	chan_tx_free(&chan->tx);
	chan_rx_free(&chan->rx);
	free(chan);
}

static void
chan_on_drain_timeout(struct weir_timer *timer)
{
	weir_stage_schedule(&container_of(timer, struct weir_chan, drain)->rx.stage);
}

static void
chan_disconnect(struct weir_chan *chan)
{
	/* A remedy, after the semicolon, is for this end's operator. */
	int length = chan->status == -EPERM ? WIRE_TEXT_MAX : (int)strcspn(chan->reason, ";");

	chan->job_error = chan->status;
	snprintf(chan->job_reason, sizeof(chan->job_reason), "%.*s", length, chan->reason);
	chan_rx_stop(&chan->rx);
	if (chan->tx_started)
		weir_stage_signal(&chan->rx.stage, &chan->tx.stage, CHAN_TX_STOP);
	chan_job_submit(chan, job_disconnect);
}

static bool
chan_has_drained(const struct weir_chan *chan)
{
	return (!chan->tx_started || chan->tx_drained) && !weir_timer_is_armed(&chan->grace) &&
	       (chan_rx_posted(&chan->rx) == 0 || !weir_timer_is_armed(&chan->drain));
}

static void
chan_finish(struct weir_chan *chan)
{
	if (chan->rx.peer_closed && chan->tx.close_acked && !chan->spoiled) {
		chan->status = 0;
		snprintf(chan->reason, sizeof(chan->reason), "closed cleanly");
	}
	weir_publish(chan->state, CHAN_CLOSED);
	chan_rx_finish(&chan->rx);
	chan_dismiss(chan);
	if (!chan->visible) {
		weir_count(chan->poller->counters.handshakes_failed, 1);
		WEIR_LOG(INFO, "%s: %s did not connect: %s", chan_name(chan), chan->peer,
			 chan->reason);
		chan->released = true;
	}
	if (chan->released)
		return;
	chan->source.status = chan->status;
	chan->source.length = chan->tx.discarded;
	weir_source_raise(&chan->poller->sources, &chan->source, WEIR_EVENT_CLOSED);
}

/* Returns whether the next step can follow at once. */
static bool
chan_teardown_step(struct weir_chan *chan)
{
	switch (chan->teardown) {
	case CHAN_TEARDOWN_BEGIN:
		chan->teardown = CHAN_TEARDOWN_DISCONNECT;
		chan_disconnect(chan);
		return false;
	case CHAN_TEARDOWN_DISCONNECT:
		chan->teardown = CHAN_TEARDOWN_DRAIN;
		weir_timer_arm(&chan->poller->wheel, &chan->drain, CHAN_DRAIN_MS,
			       chan_on_drain_timeout);
		return true;
	case CHAN_TEARDOWN_DRAIN:
		if (!chan_has_drained(chan))
			return false;
		chan->teardown = CHAN_TEARDOWN_DESTROY;
		weir_timer_cancel(&chan->drain);
		chan->rx.deaf = true;
		chan_job_submit(chan, job_destroy);
		return false;
	case CHAN_TEARDOWN_DESTROY:
		chan->teardown = CHAN_TEARDOWN_DETACH;
		if (chan->tx_started)
			weir_stage_signal(&chan->rx.stage, &chan->tx.stage, CHAN_TX_DETACH);
		return true;
	case CHAN_TEARDOWN_DETACH:
		if (chan->ways.switching)
			chan_take_another_way(chan);
		else if (!chan->tx_started || chan->tx_detached)
			chan_finish(chan);
		return false;
	}
	return false;
}

void
chan_teardown(struct weir_chan *chan)
{
	if (chan->job_out)
		return;
	while (chan->state == CHAN_ENDING && chan_teardown_step(chan))
		;
	if (chan->state == CHAN_CLOSED && chan->released) {
		weir_source_clear(&chan->poller->sources, &chan->source, UINT32_MAX);
		weir_stage_detach(&chan->rx.stage);
		LIST_REMOVE(&chan->handle, link);
		chan_job_submit(chan, job_free);
	}
}
