/* SPDX-License-Identifier: BSD-3-Clause */

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "chan/chan.h"

/* An attempt's share of connect_timeout. RDMA gets more once the listener is known to have it. */
#define BLIND_CHECKS (CHAN_CONNECT_CHECKS / 4)
#define INVITED_CHECKS (CHAN_CONNECT_CHECKS / 2)

/* Only a device that is there, but short of memory, is worth a remedy after the semicolon. */
bool
chan_excuse_preferred(char why[WEIR_DETAIL_MAX])
{
	const char *reason = weir_last_error();

	weir_text_copy(why, WEIR_DETAIL_MAX, reason,
		       rte_errno == ENOMEM ? strlen(reason) : strcspn(reason, ";"));
	return rte_errno != EINVAL && rte_errno != ENOTSUP;
}

struct weir_port *
chan_ways_open(struct chan_ways *ways, struct weir_poller *poller, const char *uri,
	       bool may_fall_back)
{
	const struct weir_driver *fallback = may_fall_back ? weir_driver_fallback(uri) : NULL;
	const char *address;
	const struct weir_driver *driver = weir_driver_for_uri(uri, &address);
	struct weir_port *preferred = weir_port_for_address(poller, driver, address, false);
	struct weir_port *port;

	*ways = (struct chan_ways){0};
	if (fallback == NULL ||
	    (preferred == NULL && !chan_excuse_preferred(ways->preferred_failure)))
		return preferred;
	port = weir_port_for_address(poller, fallback, address, false);
	if (preferred != NULL) {
		ways->preferred = preferred;
		ways->fallback = port;
	}
	return port;
}

static bool
is_on_fallback(const struct weir_chan *chan)
{
	return chan->handle.port == chan->ways.fallback;
}

static bool
preferred_is_usable(const struct chan_ways *ways)
{
	return !__atomic_load_n(&ways->preferred->removed, __ATOMIC_RELAXED);
}

/* A listener is asked until it has named its port. If that fails too, we settle. */
enum wire_code
chan_request_code(const struct weir_chan *chan)
{
	bool asks = is_on_fallback(chan) && chan->ways.named_port == 0 &&
		    preferred_is_usable(&chan->ways);

	return asks ? WIRE_CODE_COULD_RDMA : WIRE_CODE_NONE;
}

const char *
chan_address(const struct weir_chan *chan, char address[WEIR_ADDRESS_MAX])
{
	const char *given = weir_uri_address(chan->uri);

	if (chan->ways.named_port == 0 || is_on_fallback(chan))
		return given;
	snprintf(address, WEIR_ADDRESS_MAX, "%.*s:%u", (int)(strrchr(given, ':') - given), given,
		 chan->ways.named_port);
	return address;
}

bool
chan_take_redirection(struct weir_chan *chan, const char *text)
{
	bool could_rdma =
		is_on_fallback(chan) || chan->handle.port->driver->role == WEIR_ROLE_PREFERRED;
	uint64_t port;

	if (!could_rdma || chan->ways.named_port != 0 ||
	    weir_parse_number("port", text, WEIR_UNIT_COUNT, 1, UINT16_MAX, &port) < 0)
		return false;
	chan->ways.named_port = port;
	chan->ways.redirected = true;
	return true;
}

bool
chan_has_another_way(const struct weir_chan *chan)
{
	return (chan->ways.fallback != NULL || chan->ways.redirected) && !chan->ways.given_up &&
	       !chan->established;
}

/* The fallback is cut short only once, since a listener that accepts by hand may be slow. */
void
chan_check_way(struct weir_chan *chan)
{
	struct chan_ways *ways = &chan->ways;
	bool invited = ways->named_port != 0;

	if (chan->state != CHAN_CONNECTING || !chan_has_another_way(chan) ||
	    (is_on_fallback(chan) && ways->preferred_failure[0] != '\0'))
		return;
	if (ways->checks++ == (invited ? INVITED_CHECKS : BLIND_CHECKS))
		chan_fail(chan, ETIMEDOUT, "the peer did not answer");
}

static void
note_failure(struct weir_chan *chan)
{
	struct chan_ways *ways = &chan->ways;

	if (!is_on_fallback(chan)) {
		snprintf(ways->preferred_failure, sizeof(ways->preferred_failure),
			 "the attempt by RDMA failed: %.*s",
			 (int)RTE_MIN(strcspn(chan->reason, ";"), (size_t)WEIR_DETAIL_MAX - 32),
			 chan->reason);
	} else if (chan->status != -ECONNREFUSED && chan->status != -ETIMEDOUT) {
		ways->fallback_error = -chan->status;
		weir_text_copy(ways->fallback_failure, sizeof(ways->fallback_failure), chan->reason,
			       sizeof(chan->reason));
	}
}

static void
chan_on_pause_over(struct weir_timer *timer)
{
	chan_attempt(container_of(timer, struct weir_chan, retry));
}

static struct weir_port *
next_port(const struct weir_chan *chan)
{
	const struct chan_ways *ways = &chan->ways;

	if (is_on_fallback(chan))
		return preferred_is_usable(ways) ? ways->preferred : ways->fallback;
	return ways->redirected ? chan->handle.port : ways->fallback;
}

void
chan_take_another_way(struct weir_chan *chan)
{
	struct chan_ways *ways = &chan->ways;
	struct weir_port *port = next_port(chan);

	note_failure(chan);
	chan_rx_finish(&chan->rx);
	chan_rx_rewind(&chan->rx);
	chan_dismiss(chan);
	weir_timer_cancel(&chan->grace);
	ways->switching = false;
	ways->redirected = false;
	ways->checks = 0;
	chan->qp = NULL;
	chan->rank = CHAN_CAUSE_NONE;
	chan->spoiled = false;
	chan->teardown = CHAN_TEARDOWN_BEGIN;
	chan->state = CHAN_CONNECTING;
	chan_bind(chan, port);
	if (chan_admit(chan) < 0)
		chan_fail(chan, ENOBUFS, "%s", weir_last_error());
	else if (!is_on_fallback(chan))
		chan_attempt(chan);
	else
		weir_timer_arm(&chan->poller->wheel, &chan->retry, chan_back_off(chan),
			       chan_on_pause_over);
}

void
chan_log_way(const struct weir_chan *chan)
{
	const struct weir_port *port = chan->handle.port;
	const char *why = chan->ways.preferred_failure;

	if (weir_driver_fallback(chan->uri) == NULL)
		return;
	if (port->driver->role == WEIR_ROLE_PREFERRED)
		WEIR_LOG(NOTICE, "%s: connected by %s, on %s", chan_name(chan), port->driver->name,
			 port->dev->name);
	else if (!chan->is_connector)
		WEIR_LOG(NOTICE, "%s: connected by %s", chan_name(chan), port->driver->name);
	else
		WEIR_LOG(NOTICE, "%s: connected by %s, since %s", chan_name(chan),
			 port->driver->name,
			 is_on_fallback(chan) && chan->ways.named_port == 0
				 ? "the listener has no RDMA there"
				 : why);
}
