/* SPDX-License-Identifier: BSD-3-Clause */

/* Listeners, and the accepting end of a handshake. */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <weir.h>

#include "base/clock.h"
#include "base/error.h"
#include "common/door.h"
#include "common/inet.h"
#include "greeting.h"
#include "mpa.h"
#include "tcp.h"

/* Of one listener. The oldest gives way, so that silent peers cannot lock others out. */
#define UNHEARD_MAX 256

/* In the process, since a request may outlive its listener. */
#define UNANSWERED_MAX 1024

TAILQ_HEAD(request_list, weir_request);

struct tcp_listener {
	struct weir_dev_listener listener;
	struct hub_door door;
	struct request_list unheard; /* Their greetings are not yet whole. */
	struct request_list heard;
	unsigned int nb_unheard;
	char uri[sizeof("tcp://") + INET_TEXT_SIZE];
};

struct weir_request {
	TAILQ_ENTRY(weir_request) link;
	struct tcp_listener *listener; /* NULL once that has closed. */
	struct hub_watch watch;	       /* Watched until it is heard. */
	struct hub_deadline deadline;
	bool heard;
	char peer[INET_TEXT_SIZE];
	struct hub_event event;
	struct tcp_hearing hearing;
};

static unsigned int nb_unanswered;

static void
request_stop_hearing(struct weir_request *request)
{
	TAILQ_REMOVE(&request->listener->unheard, request, link);
	request->listener->nb_unheard--;
	hub_deadline_cancel(&tcp_hub, &request->deadline);
	hub_watch_remove(&tcp_hub, &request->watch);
}

/* Returns its socket. */
static int
request_free(struct weir_request *request)
{
	int fd = request->watch.fd;

	if (!request->heard)
		request_stop_hearing(request);
	else if (request->listener != NULL)
		TAILQ_REMOVE(&request->listener->heard, request, link);
	nb_unanswered -= request->heard;
	hub_event_cancel(&tcp_hub, &request->event);
	free(request);
	return fd;
}

static void
turn_away(int fd, enum tcp_greeting_kind kind, const struct weir_private *private)
{
	tcp_greeting_send(fd, kind, private);
	close(fd);
}

/* "error" has come from weir_fail(). What does not speak our wire gets no greeting. */
static void
request_drop(struct weir_request *request, int error)
{
	const struct weir_private *refusal = &request->listener->listener.iwarp_refusal;

	WEIR_LOG(INFO, "%s: dropped %s: %s", request->listener->uri, request->peer,
		 weir_last_error());
	if (error == -EPROTO && refusal->length > 0)
		tcp_mpa_reject(request->watch.fd, request->hearing.bytes, request->hearing.size,
			       refusal);
	if (error == -EPROTO)
		close(request_free(request));
	else
		turn_away(request_free(request),
			  error == -EPROTONOSUPPORT ? TCP_NO_VERSION : TCP_TRY_LATER, NULL);
}

static int
request_announce(struct weir_request *request)
{
	struct weir_dev_event *event;

	if (request->hearing.greeting.kind != TCP_REQUEST)
		return weir_fail(EPROTO, "the peer's greeting is of kind %u, which is no request",
				 request->hearing.greeting.kind);
	if (nb_unanswered == UNANSWERED_MAX)
		return weir_fail(EBUSY, "%d requests wait for an answer already", UNANSWERED_MAX);
	request_stop_hearing(request);
	request->heard = true;
	nb_unanswered++;
	TAILQ_INSERT_TAIL(&request->listener->heard, request, link);
	event = hub_event_raise(&tcp_hub, &request->event, WEIR_DEV_REQUEST,
				request->listener->listener.context, request->peer);
	event->request = request;
	event->private = tcp_greeting_private(&request->hearing);
	return 0;
}

static void
request_on_ready(struct hub_watch *watch)
{
	struct weir_request *request = container_of(watch, struct weir_request, watch);
	int result = tcp_greeting_hear(watch->fd, &request->hearing);

	if (result > 0)
		result = request_announce(request);
	if (result < 0)
		request_drop(request, result);
}

static void
request_on_silence(struct hub_deadline *deadline)
{
	struct weir_request *request = container_of(deadline, struct weir_request, deadline);
	uint64_t timeout = tcp_conf_of(request->listener->listener.dev)->greeting_timeout;

	request_drop(request,
		     weir_fail(ETIMEDOUT,
			       "its greeting stopped after %u bytes, for greeting_timeout (%" PRIu64
			       " ms)",
			       request->hearing.size, timeout / WEIR_NS_PER_MS));
}

static void
listener_admit(struct hub_door *door, int fd, const struct sockaddr_storage *peer)
{
	struct tcp_listener *listener = container_of(door, struct tcp_listener, door);
	struct weir_request *request = calloc(1, sizeof(*request));
	int result;

	if (request == NULL) {
		turn_away(fd, TCP_TRY_LATER, NULL);
		return;
	}
	if (listener->nb_unheard == UNHEARD_MAX)
		request_drop(TAILQ_FIRST(&listener->unheard),
			     weir_fail(EBUSY, "it is the oldest of %d unfinished greetings",
				       UNHEARD_MAX));
	request->listener = listener;
	request->watch = (struct hub_watch){fd, request_on_ready};
	weir_inet_format((const union inet_address *)peer, request->peer);
	TAILQ_INSERT_TAIL(&listener->unheard, request, link);
	listener->nb_unheard++;
	hub_deadline_arm(&tcp_hub, &request->deadline,
			 tcp_conf_of(listener->listener.dev)->greeting_timeout, request_on_silence);
	result = hub_watch_set(&tcp_hub, &request->watch, EPOLL_CTL_ADD, EPOLLIN);
	if (result < 0)
		request_drop(request, result);
	else
		request_on_ready(&request->watch);
}

static const char *
remedy_for(int error)
{
	switch (error) {
	case EADDRINUSE:
		return "; stop what listens there, or choose another port";
	case EADDRNOTAVAIL:
	case EAFNOSUPPORT:
		return "; give one of this host's addresses, which 'ip address' lists";
	case EACCES:
		return "; choose a port above 1023";
	default:
		return "";
	}
}

static int
listener_open(struct tcp_listener *listener, const char *address)
{
	union inet_address choices[INET_CHOICES_MAX];
	const union inet_address *local = &choices[0];
	int result = weir_inet_resolve(address, choices);
	char text[INET_TEXT_SIZE];
	const int on = 1;
	int fd;

	if (result < 0)
		return result;
	snprintf(listener->uri, sizeof(listener->uri), "tcp://%s", weir_inet_format(local, text));
	fd = socket(local->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
	    (local->any.sa_family != AF_INET6 ||
	     setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on)) == 0) &&
	    bind(fd, &local->any, inet_length(local)) == 0 && listen(fd, SOMAXCONN) == 0)
		return hub_door_open(&listener->door, fd);
	result = weir_fail(errno, "cannot listen at tcp://%s: %s%s", address, strerror(errno),
			   remedy_for(errno));
	if (fd >= 0)
		close(fd);
	return result;
}

struct weir_dev_listener *
tcp_listen(struct weir_dev *dev, const char *address, const struct weir_listen_param *param)
{
	struct tcp_listener *listener = calloc(1, sizeof(*listener));

	if (listener == NULL)
		return weir_fail_no_memory();
	listener->listener = (struct weir_dev_listener){.dev = dev, .context = param->context};
	listener->door =
		(struct hub_door){.hub = &tcp_hub, .name = listener->uri, .admit = listener_admit};
	TAILQ_INIT(&listener->unheard);
	TAILQ_INIT(&listener->heard);
	if (listener_open(listener, address) < 0) {
		free(listener);
		return NULL;
	}
	return &listener->listener;
}

static void
requests_orphan(struct request_list *list)
{
	struct weir_request *next;

	for (struct weir_request *request = TAILQ_FIRST(list); request != NULL; request = next) {
		next = TAILQ_NEXT(request, link);
		if (request->heard && !request->event.queued)
			request->listener = NULL;
		else
			turn_away(request_free(request), TCP_TRY_LATER, NULL);
	}
}

/* Those in the backlog are answered too, since a bare reset would look like another protocol. */
void
tcp_unlisten(struct weir_dev_listener *base)
{
	struct tcp_listener *listener = container_of(base, struct tcp_listener, listener);

	for (int i = 0; i < SOMAXCONN; i++) {
		int fd = accept4(listener->door.watch.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (fd < 0)
			break;
		turn_away(fd, TCP_TRY_LATER, NULL);
	}
	hub_door_close(&listener->door);
	requests_orphan(&listener->unheard);
	requests_orphan(&listener->heard);
	free(listener);
}

void
tcp_accept(struct weir_qp *base, struct weir_request *request, const struct weir_conn_param *param)
{
	struct tcp_qp *qp = tcp_qp_of(base);
	int fd = request_free(request);

	qp->give_up_ms = param->give_up_ms;
	if (tcp_greeting_send(fd, TCP_ACCEPT, &param->private) < 0) {
		close(fd);
		tcp_qp_report_down(qp, WEIR_STATUS_PEER_LOST, "it gave up connecting");
	} else if (tcp_qp_establish(qp, fd, &(struct weir_private){0}) < 0) {
		tcp_qp_report_down(qp, WEIR_STATUS_FATAL, weir_last_error());
	}
}

void
tcp_reject(struct weir_request *request, const struct weir_private *private)
{
	turn_away(request_free(request), private->length == 0 ? TCP_TRY_LATER : TCP_REJECT,
		  private);
}
