/* SPDX-License-Identifier: BSD-3-Clause */

/* The start and the end of an established connection, and a QP's events. */

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/error.h"
#include "tcp.h"

/* From the data path, which cannot end a connection itself. */
static struct weir_mailbox faults;

struct weir_dev_event *
tcp_qp_report(struct tcp_qp *qp, enum weir_dev_event_type type, const char *detail)
{
	struct hub_event *slot = type == WEIR_DEV_ESTABLISHED ? &qp->established : &qp->ended;

	return hub_event_raise(&tcp_hub, slot, type, qp->qp.conf.context, detail);
}

static void
qp_fail(struct tcp_qp *qp)
{
	qp->state = TCP_QP_DOWN;
	hub_deadline_cancel(&tcp_hub, &qp->silence);
	__atomic_store_n(&qp->takes_sends, true, __ATOMIC_RELAXED);
	tcp_qp_mail_end(qp);
}

void
tcp_qp_report_down(struct tcp_qp *qp, enum weir_status status, const char *detail)
{
	qp_fail(qp);
	tcp_qp_report(qp, WEIR_DEV_DISCONNECTED, detail)->status = status;
}

static int
cq_watch(struct tcp_qp *qp, int operation)
{
	struct epoll_event interest = {.events = EPOLLIN, .data.ptr = qp};

	if (epoll_ctl(tcp_cq_of(qp->qp.conf.recv_cq)->epoll_fd, operation, qp->socket.fd,
		      &interest) < 0)
		return weir_fail(errno, "cannot watch a socket: %s", strerror(errno));
	return 0;
}

/* Takes the socket back from the data path. */
static void
socket_withdraw(struct tcp_qp *qp)
{
	gate_shut(&qp->read_gate);
	gate_shut(&qp->write_gate);
	cq_watch(qp, EPOLL_CTL_DEL);
	if (!tcp_reader_take_rest(qp))
		tcp_qp_fault(qp, WEIR_STATUS_FATAL, "out of memory");
}

/* A peer that has said its own GOODBYE, or hung up, sends no more and needs none. */
static void
socket_close(struct tcp_qp *qp, enum weir_status cause, bool hung_up)
{
	const struct tcp_frame goodbye = {.type = TCP_GOODBYE, .cause = tcp_cause_encode(cause)};
	struct tcp_spill *spill = &qp->spill;

	if (hung_up || qp->reader.heard_goodbye) {
		hub_watch_close(&tcp_hub, &qp->socket);
		return;
	}
	hub_watch_remove(&tcp_hub, &qp->socket);
	spill->end += tcp_frame_encode(&goodbye, spill->bytes + spill->end);
	tcp_close_gently(qp->socket.fd, spill, tcp_conf_of(qp->qp.dev)->close_timeout);
	qp->socket.fd = -1;
}

static const char *
loss_detail(int error)
{
	if (error == 0 || error == ECONNRESET || error == EPIPE)
		return "its process exited or was killed, or the connection was reset";
	return strerror(error);
}

enum ending { ENDED_BY_USER, ENDED_BY_FAULT, ENDED_BY_HANGUP };

static void
connection_end(struct tcp_qp *qp, enum ending ending)
{
	const struct tcp_reader *reader = &qp->reader;
	bool own_fault;

	socket_withdraw(qp);
	own_fault = qp->fault != WEIR_STATUS_OK && qp->fault != WEIR_STATUS_FLUSHED;
	socket_close(qp, own_fault ? qp->fault : WEIR_STATUS_OK, ending == ENDED_BY_HANGUP);
	if (own_fault)
		tcp_qp_report_down(qp, qp->fault, qp->fault_detail);
	else if (ending == ENDED_BY_USER)
		qp_fail(qp);
	else if (reader->heard_goodbye)
		tcp_qp_report_down(
			qp, reader->peer_cause,
			reader->peer_cause == WEIR_STATUS_OK ? "" : "so the other end reports");
	else
		tcp_qp_report_down(qp, WEIR_STATUS_PEER_LOST, loss_detail(qp->socket_error));
}

void
tcp_disconnect(struct weir_qp *base)
{
	struct tcp_qp *qp = tcp_qp_of(base);

	tcp_attempt_cancel(qp);
	if (qp->state == TCP_QP_UP)
		connection_end(qp, ENDED_BY_USER);
	else if (qp->state == TCP_QP_IDLE)
		qp_fail(qp);
}

static void
on_hangup(struct hub_watch *watch)
{
	connection_end(container_of(watch, struct tcp_qp, socket), ENDED_BY_HANGUP);
}

int
tcp_qp_establish(struct tcp_qp *qp, int fd, const struct weir_private *private)
{
	const int on = 1;
	int result;

	RTE_ASSERT(qp->state == TCP_QP_IDLE);
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	qp->socket = (struct hub_watch){fd, on_hangup};
	result = hub_watch_set(&tcp_hub, &qp->socket, EPOLL_CTL_ADD, EPOLLRDHUP);
	if (result == 0)
		result = cq_watch(qp, EPOLL_CTL_ADD);
	if (result < 0) {
		hub_watch_close(&tcp_hub, &qp->socket);
		return result;
	}
	qp->state = TCP_QP_UP;
	gate_open(&qp->write_gate);
	gate_open(&qp->read_gate);
	__atomic_store_n(&qp->takes_sends, true, __ATOMIC_RELAXED);
	tcp_qp_mail_start(qp);
	tcp_silence_watch(qp);
	tcp_qp_report(qp, WEIR_DEV_ESTABLISHED, "")->private = *private;
	return 0;
}

static void
on_fault(struct weir_mail *mail)
{
	struct tcp_qp *qp = container_of(mail, struct tcp_qp, fault_mail);

	if (qp->state == TCP_QP_UP)
		connection_end(qp, ENDED_BY_FAULT);
	hub_object_put(&tcp_hub, &qp->object);
}

void
tcp_qp_fault(struct tcp_qp *qp, enum weir_status status, const char *detail)
{
	uint8_t none = WEIR_STATUS_OK;

	if (!__atomic_compare_exchange_n(&qp->fault, &none, status, false, __ATOMIC_RELAXED,
					 __ATOMIC_RELAXED))
		return;
	qp->fault_detail = detail;
	qp->fault_mail.open = on_fault;
	hub_object_get(&qp->object);
	weir_mailbox_post(&faults, &qp->fault_mail);
	hub_raise_alarm(&tcp_hub);
}

/* A broken connection also shows as a hang-up, but its error is told only to the first caller. */
void
tcp_qp_note_error(struct tcp_qp *qp, int error)
{
	int none = 0;

	if (likely(error == EAGAIN) || error == EINTR || error == ENOBUFS || error == ENOMEM)
		return;
	if (error == EFAULT)
		tcp_qp_fault(qp, WEIR_STATUS_LOCAL_ACCESS, "the kernel cannot reach it");
	else
		__atomic_compare_exchange_n(&qp->socket_error, &none, error, false,
					    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

void
tcp_serve_faults(void)
{
	weir_mailbox_read(&faults);
}
