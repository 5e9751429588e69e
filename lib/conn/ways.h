/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_WAYS_H
#define WEIR_WAYS_H

/*
 * The two ways to an "rdma://" address. A host with no RDMA answers an RDMA request with
 * silence, so a connector that has both asks by the fallback first, saying that it could
 * do better. A listener that has both turns that away and names its RDMA port. After a
 * failure by one way the other is tried, until connect_timeout.
 */

#include "conn/private.h"
#include "poller/poller.h"

struct weir_conn;

struct conn_ways {
	struct weir_port *preferred; /* Both are NULL unless the connector has both. */
	struct weir_port *fallback;
	bool switching;	 /* The teardown under way leads to the other way. */
	bool redirected; /* That way is the preferred one, at named_port. */
	bool given_up;
	bool found_no_room;
	bool refused;		/* An attempt found nobody listening. */
	uint32_t unanswered_ms; /* For which attempts have waited since that. */
	uint16_t named_port;	/* By the listener; 0 until it has. */
	uint8_t checks;		/* Of the handshake's timer, during this attempt. */
	int fallback_error;
	char fallback_failure[WEIR_DETAIL_MAX];
	char preferred_failure[WEIR_DETAIL_MAX];
};

/* Copies why the preferred driver failed just now. False if the caller's options are to blame. */
bool conn_excuse_preferred(char why[WEIR_DETAIL_MAX]);

/* Opens the ports that connecting to a checked address may need, and returns the first. */
struct weir_port *conn_ways_open(struct conn_ways *ways, struct weir_poller *poller,
				 const char *uri, bool may_fall_back);

/* What the current attempt says, and where it goes. */
enum wire_code conn_request_code(const struct weir_conn *conn);
const char *conn_address(const struct weir_conn *conn, char address[WEIR_ADDRESS_MAX]);

/* Returns false if the connection cannot follow one, or the text is no port. */
bool conn_take_redirection(struct weir_conn *conn, const char *text);

/* After a refusal for lack of room: whether the fallback is worth a try. */
bool conn_may_seek_room(struct weir_conn *conn);

/* Ends an attempt that has had its share of connect_timeout. */
void conn_check_way(struct weir_conn *conn);

bool conn_has_another_way(const struct weir_conn *conn);

/* Once the failed attempt's QP is gone. */
void conn_take_another_way(struct weir_conn *conn);

void conn_log_way(const struct weir_conn *conn);

#endif /* WEIR_WAYS_H */
