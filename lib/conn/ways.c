/* SPDX-License-Identifier: BSD-3-Clause */

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "conn/conn.h"

/* An attempt's share of connect_timeout. RDMA gets more once the listener is known to have it. */
#define BLIND_CHECKS (CONN_CONNECT_CHECKS / 4)
#define INVITED_CHECKS (CONN_CONNECT_CHECKS / 2)

/* Only a device that is there, but short of memory, is worth a remedy after the semicolon. */
bool
conn_excuse_preferred(char why[WEIR_DETAIL_MAX])
{
	const char *reason = weir_last_error();

	weir_text_copy(why, WEIR_DETAIL_MAX, reason,
		       rte_errno == ENOMEM ? strlen(reason) : strcspn(reason, ";"));
	return rte_errno != EINVAL && rte_errno != ENOTSUP;
}

struct weir_port *
conn_ways_open(struct conn_ways *ways, struct weir_poller *poller, const char *uri,
	       bool may_fall_back)
{
	const struct weir_driver *fallback = may_fall_back ? weir_driver_fallback(uri) : NULL;
	const char *address;
	const struct weir_driver *driver = weir_driver_for_uri(uri, &address);
	struct weir_port *preferred = weir_port_for_address(poller, driver, address, false);
	struct weir_port *port;

	*ways = (struct conn_ways){0};
	if (fallback == NULL ||
	    (preferred == NULL && !conn_excuse_preferred(ways->preferred_failure)))
		return preferred;
	port = weir_port_for_address(poller, fallback, address, false);
	if (preferred != NULL) {
		ways->preferred = preferred;
		ways->fallback = port;
	}
	return port;
}

static bool
is_on_fallback(const struct weir_conn *conn)
{
	return conn->handle.port == conn->ways.fallback;
}

static bool
preferred_is_usable(const struct conn_ways *ways)
{
	return !__atomic_load_n(&ways->preferred->removed, __ATOMIC_RELAXED);
}

/* A listener is asked until it has named its port. If that fails too, we settle. */
enum wire_code
conn_request_code(const struct weir_conn *conn)
{
	bool asks = is_on_fallback(conn) && conn->ways.named_port == 0 &&
		    preferred_is_usable(&conn->ways);

	return asks ? WIRE_CODE_COULD_RDMA : WIRE_CODE_NONE;
}

const char *
conn_address(const struct weir_conn *conn, char address[WEIR_ADDRESS_MAX])
{
	const char *given = weir_uri_address(conn->uri);

	if (conn->ways.named_port == 0 || is_on_fallback(conn))
		return given;
	snprintf(address, WEIR_ADDRESS_MAX, "%.*s:%u", (int)(strrchr(given, ':') - given), given,
		 conn->ways.named_port);
	return address;
}

bool
conn_take_redirection(struct weir_conn *conn, const char *text)
{
	bool could_rdma =
		is_on_fallback(conn) || conn->handle.port->driver->role == WEIR_ROLE_PREFERRED;
	uint64_t port;

	if (!could_rdma || conn->ways.named_port != 0 ||
	    weir_parse_number("port", text, WEIR_UNIT_COUNT, 1, UINT16_MAX, &port) < 0)
		return false;
	conn->ways.named_port = port;
	conn->ways.redirected = true;
	return true;
}

/* A listener that has named its port has the fallback. Of any other, we ask that once. */
bool
conn_may_seek_room(struct weir_conn *conn)
{
	bool again = conn->ways.found_no_room;

	conn->ways.found_no_room = true;
	return !is_on_fallback(conn) && (conn->ways.named_port != 0 || !again);
}

bool
conn_has_another_way(const struct weir_conn *conn)
{
	return (conn->ways.fallback != NULL || conn->ways.redirected) && !conn->ways.given_up &&
	       !conn->established;
}

/* The fallback is cut short only once, since a listener that accepts by hand may be slow. */
void
conn_check_way(struct weir_conn *conn)
{
	struct conn_ways *ways = &conn->ways;
	bool invited = ways->named_port != 0;

	if (conn->state != CONN_CONNECTING || !conn_has_another_way(conn) ||
	    (is_on_fallback(conn) && ways->preferred_failure[0] != '\0'))
		return;
	if (ways->checks++ == (invited ? INVITED_CHECKS : BLIND_CHECKS))
		conn_fail(conn, ETIMEDOUT, "the peer did not answer");
}

static void
note_failure(struct weir_conn *conn)
{
	struct conn_ways *ways = &conn->ways;

	if (!is_on_fallback(conn)) {
		snprintf(ways->preferred_failure, sizeof(ways->preferred_failure),
			 "the attempt by RDMA failed: %.*s",
			 (int)RTE_MIN(strcspn(conn->reason, ";"), (size_t)WEIR_DETAIL_MAX - 32),
			 conn->reason);
	} else if (conn->status != -ECONNREFUSED && conn->status != -ETIMEDOUT) {
		ways->fallback_error = -conn->status;
		weir_text_copy(ways->fallback_failure, sizeof(ways->fallback_failure), conn->reason,
			       sizeof(conn->reason));
	}
}

static void
conn_on_pause_over(struct weir_timer *timer)
{
	conn_attempt(container_of(timer, struct weir_conn, retry));
}

static struct weir_port *
next_port(const struct weir_conn *conn)
{
	const struct conn_ways *ways = &conn->ways;

	if (is_on_fallback(conn))
		return preferred_is_usable(ways) ? ways->preferred : ways->fallback;
	return ways->redirected ? conn->handle.port : ways->fallback;
}

void
conn_take_another_way(struct weir_conn *conn)
{
	struct conn_ways *ways = &conn->ways;
	struct weir_port *port = next_port(conn);

	note_failure(conn);
	conn->ops->rewind(conn);
	conn_dismiss(conn);
	weir_timer_cancel(&conn->grace);
	ways->switching = false;
	ways->redirected = false;
	ways->checks = 0;
	conn->qp = NULL;
	conn->rank = CONN_CAUSE_NONE;
	conn->spoiled = false;
	conn->teardown = CONN_TEARDOWN_BEGIN;
	conn->state = CONN_CONNECTING;
	conn_bind(conn, port);
	if (conn_admit(conn) < 0)
		conn_fail(conn, ENOBUFS, "%s", weir_last_error());
	else if (!is_on_fallback(conn))
		conn_attempt(conn);
	else
		weir_timer_arm(&conn->poller->wheel, &conn->retry, conn_back_off(conn),
			       conn_on_pause_over);
}

void
conn_log_way(const struct weir_conn *conn)
{
	const struct weir_port *port = conn->handle.port;
	const char *why = conn->ways.preferred_failure;

	if (weir_driver_fallback(conn->uri) == NULL)
		return;
	if (port->driver->role == WEIR_ROLE_PREFERRED)
		WEIR_LOG(NOTICE, "%s: connected by %s, on %s", conn_name(conn), port->driver->name,
			 port->dev->name);
	else if (!conn->is_connector)
		WEIR_LOG(NOTICE, "%s: connected by %s", conn_name(conn), port->driver->name);
	else
		WEIR_LOG(NOTICE, "%s: connected by %s, since %s", conn_name(conn),
			 port->driver->name,
			 is_on_fallback(conn) && conn->ways.named_port == 0
				 ? "the listener has no RDMA there"
				 : why);
}
