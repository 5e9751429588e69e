/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Giving up on a host that has stopped answering. Not by TCP_USER_TIMEOUT, which also ends
 * a connection whose peer answers, but has not read for that long.
 */

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "tcp.h"

#define SILENT_CHECKS 4

/* Linux answers a window probe only twice a second, and the first two can come faster. */
#define PROBES_IGNORED_MAX 1

/* Whether a retransmission or a window probe is unanswered, and nothing at all has come for "ms".
 */
static bool
is_silent(int fd, uint32_t ms)
{
	struct tcp_info info;
	socklen_t size = sizeof(info);

	if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) < 0 || info.tcpi_last_ack_recv < ms)
		return false;
	return info.tcpi_probes > PROBES_IGNORED_MAX ||
	       (info.tcpi_retransmits > 0 && info.tcpi_last_data_sent < info.tcpi_last_ack_recv);
}

static void
on_check(struct hub_deadline *deadline)
{
	struct tcp_qp *qp = container_of(deadline, struct tcp_qp, silence);
	bool silent = is_silent(qp->socket.fd, qp->give_up_ms / SILENT_CHECKS);

	qp->silent_checks = silent ? qp->silent_checks + 1 : 0;
	if (qp->silent_checks == SILENT_CHECKS)
		tcp_qp_fault(qp, WEIR_STATUS_PEER_LOST,
			     "its host has acknowledged nothing for too long");
	else
		tcp_silence_watch(qp);
}

void
tcp_silence_watch(struct tcp_qp *qp)
{
	if (qp->give_up_ms != 0)
		hub_deadline_arm(&tcp_hub, &qp->silence,
				 qp->give_up_ms * WEIR_NS_PER_MS / SILENT_CHECKS, on_check);
}
