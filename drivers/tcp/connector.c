/* SPDX-License-Identifier: BSD-3-Clause */

/* The connecting end of a handshake. */

#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <weir.h>

#include "base/clock.h"
#include "base/error.h"
#include "common/inet.h"
#include "greeting.h"
#include "tcp.h"

struct tcp_attempt {
	struct tcp_qp *qp;
	struct hub_watch watch;
	struct hub_deadline deadline;
	struct weir_private private;
	union inet_address choices[INET_CHOICES_MAX];
	int nb_choices;
	int tried;
	bool is_named; /* The caller did not give the choices in numbers. */
	bool refused;  /* At one of the choices, so waiting may help whatever the others said. */
	struct tcp_hearing hearing;
};

void
tcp_attempt_cancel(struct tcp_qp *qp)
{
	if (qp->attempt == NULL)
		return;
	hub_deadline_cancel(&tcp_hub, &qp->attempt->deadline);
	hub_watch_close(&tcp_hub, &qp->attempt->watch);
	free(qp->attempt);
	qp->attempt = NULL;
}

/* "error" has come from weir_fail(). */
static void
give_up(struct tcp_qp *qp, int error)
{
	tcp_qp_report(qp, WEIR_DEV_UNREACHABLE, weir_last_error())->error = error;
	tcp_attempt_cancel(qp);
}

static const char *
remedy_for(int error)
{
	switch (error) {
	case ENETUNREACH:
		return "there is no route to it; check the address, and 'ip route'";
	case EHOSTUNREACH:
	case ETIMEDOUT:
		return "check the address, that the host is up, and any firewall on the way";
	case EAFNOSUPPORT:
	case EADDRNOTAVAIL:
		return "this host has no address or free port to reach it from; check 'ip address'";
	case EMFILE:
		return "each channel takes a descriptor; raise 'ulimit -n'";
	default:
		return "check the address, and any firewall";
	}
}

static int
explain(const struct tcp_attempt *attempt, int error)
{
	char text[INET_TEXT_SIZE];

	if (attempt->refused)
		return weir_fail(ECONNREFUSED, "nobody listens there");
	if (!attempt->is_named)
		return weir_fail(error, "%s; %s", strerror(error), remedy_for(error));
	return weir_fail(error, "%s: %s; %s",
			 weir_inet_format(&attempt->choices[attempt->tried - 1], text),
			 strerror(error), remedy_for(error));
}

static void
on_silence(struct hub_deadline *deadline)
{
	const struct tcp_attempt *attempt = container_of(deadline, struct tcp_attempt, deadline);
	const struct tcp_conf *conf = tcp_conf_of(attempt->qp->qp.dev);

	if (attempt->hearing.size == 0)
		weir_fail(ETIMEDOUT, "no answer within answer_timeout (%" PRIu64 " ms)",
			  conf->answer_timeout / WEIR_NS_PER_MS);
	else
		weir_fail(
			ETIMEDOUT,
			"the peer's greeting stopped after %u bytes, for greeting_timeout (%" PRIu64
			" ms)",
			attempt->hearing.size, conf->greeting_timeout / WEIR_NS_PER_MS);
	give_up(attempt->qp, -ETIMEDOUT);
}

static int
take_acceptance(struct tcp_attempt *attempt, const struct weir_private *private)
{
	int fd = attempt->watch.fd;

	hub_watch_remove(&tcp_hub, &attempt->watch);
	attempt->watch.fd = -1;
	return tcp_qp_establish(attempt->qp, fd, private);
}

static int
take_answer(struct tcp_attempt *attempt)
{
	struct weir_private private = tcp_greeting_private(&attempt->hearing);

	switch (attempt->hearing.greeting.kind) {
	case TCP_ACCEPT:
		return take_acceptance(attempt, &private);
	case TCP_REJECT:
		tcp_qp_report(attempt->qp, WEIR_DEV_REJECTED, "")->private = private;
		return 0;
	case TCP_TRY_LATER:
		return weir_fail(ECONNREFUSED, "the listener is closed or busy");
	case TCP_REQUEST:
		/* TCP joins a socket to itself if it draws the very port that it is aimed at. */
		return weir_fail(ECONNREFUSED, "our own greeting came back");
	default:
		return weir_fail(EPROTO, "the peer's greeting is of kind %u, which is no answer",
				 attempt->hearing.greeting.kind);
	}
}

static void
on_answer(struct hub_watch *watch)
{
	struct tcp_attempt *attempt = container_of(watch, struct tcp_attempt, watch);
	struct tcp_qp *qp = attempt->qp;
	bool begun = attempt->hearing.size > 0;
	int result = tcp_greeting_hear(watch->fd, &attempt->hearing);

	if (result == 0) {
		if (!begun && attempt->hearing.size > 0)
			hub_deadline_arm(&tcp_hub, &attempt->deadline,
					 tcp_conf_of(qp->qp.dev)->greeting_timeout, on_silence);
		return;
	}
	if (result > 0)
		result = take_answer(attempt);
	if (result < 0)
		give_up(qp, result);
	else
		tcp_attempt_cancel(qp);
}

static void on_connected(struct hub_watch *watch);

/* Returns 0 or errno. */
static int
dial(struct tcp_attempt *attempt, const union inet_address *peer)
{
	int fd = socket(peer->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	attempt->watch = (struct hub_watch){fd, on_connected};
	if (fd < 0 || (connect(fd, &peer->any, inet_length(peer)) < 0 && errno != EINPROGRESS))
		return errno;
	return -hub_watch_set(&tcp_hub, &attempt->watch, EPOLL_CTL_ADD, EPOLLOUT);
}

/* "error" is the errno that the last choice failed with, if one has been tried. */
static void
dial_next(struct tcp_attempt *attempt, int error)
{
	do {
		attempt->refused |= error == ECONNREFUSED || error == ECONNRESET || error == EPIPE;
		hub_watch_close(&tcp_hub, &attempt->watch);
		if (attempt->tried == attempt->nb_choices) {
			give_up(attempt->qp, explain(attempt, error));
			return;
		}
		error = dial(attempt, &attempt->choices[attempt->tried++]);
	} while (error != 0);
}

/* If the connection failed, so does the greeting, with the same error. */
static void
on_connected(struct hub_watch *watch)
{
	struct tcp_attempt *attempt = container_of(watch, struct tcp_attempt, watch);
	int result = tcp_greeting_send(watch->fd, TCP_REQUEST, &attempt->private);

	watch->on_ready = on_answer;
	if (result == 0)
		result = hub_watch_set(&tcp_hub, watch, EPOLL_CTL_MOD, EPOLLIN);
	if (result < 0)
		dial_next(attempt, -result);
}

void
tcp_connect(struct weir_qp *base, const char *address, const struct weir_conn_param *param)
{
	struct tcp_qp *qp = tcp_qp_of(base);
	struct tcp_attempt *attempt = calloc(1, sizeof(*attempt));

	if (attempt == NULL) {
		give_up(qp, weir_fail(ENOBUFS, "out of memory"));
		return;
	}
	qp->give_up_ms = param->give_up_ms;
	qp->attempt = attempt;
	attempt->qp = qp;
	attempt->watch.fd = -1;
	attempt->private = param->private;
	attempt->is_named = !weir_inet_is_numeric(address);
	attempt->nb_choices = weir_inet_resolve(address, attempt->choices);
	if (attempt->nb_choices < 0) {
		give_up(qp, attempt->nb_choices);
		return;
	}
	hub_deadline_arm(&tcp_hub, &attempt->deadline, tcp_conf_of(base->dev)->answer_timeout,
			 on_silence);
	dial_next(attempt, 0);
}
