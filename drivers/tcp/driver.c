/* SPDX-License-Identifier: BSD-3-Clause */

/* The tcp driver's table, options and devices. */

#include "base/clock.h"
#include "base/error.h"
#include "common/inet.h"
#include "tcp.h"

#define TIMEOUT(field)                                                                             \
	WEIR_OPTION(struct tcp_conf, field, DEVICE, TIME), .min = WEIR_NS_PER_MS,                  \
							   .max = 3600000 * WEIR_NS_PER_MS

static const struct weir_option options[] = {
	{TIMEOUT(greeting_timeout), .fallback = "5s",
	 .help = "Time in which a peer that has connected, or begun to answer, must finish its "
		 "greeting."},
	{TIMEOUT(answer_timeout), .fallback = "60s",
	 .help = "Time that a connector waits to be accepted or rejected."},
	{TIMEOUT(close_timeout), .fallback = "10s",
	 .help = "Time that a socket stays open after a disconnect, for the peer to take what was "
		 "sent."},
};

static struct weir_driver tcp_driver;

struct hub tcp_hub = HUB_INITIALIZER(tcp_hub, tcp_serve_faults);

static bool
tcp_next_event(struct weir_dev_event *event)
{
	return hub_next_event(&tcp_hub, event);
}

static int
tcp_event_fd(void)
{
	return tcp_hub.epoll_fd;
}

static struct weir_dev *
tcp_open_dev(const void *conf, int socket_id __rte_unused)
{
	struct tcp_dev *dev = calloc(1, sizeof(*dev));

	if (dev == NULL)
		return weir_fail_no_memory();
	dev->soft.dev = (struct weir_dev){.driver = &tcp_driver, .caps = SOFT_CAPS};
	dev->conf = *(const struct tcp_conf *)conf;
	if (hub_open(&tcp_hub) < 0) {
		free(dev);
		return NULL;
	}
	return &dev->soft.dev;
}

static void
tcp_close_dev(struct weir_dev *dev)
{
	if (tcp_hub.users == 1)
		tcp_closers_finish();
	hub_close(&tcp_hub);
	free(container_of(dev, struct tcp_dev, soft.dev));
}

static struct weir_driver tcp_driver = {
	.name = "tcp",
	.role = WEIR_ROLE_FALLBACK,
	.if_silent = "check the address, that the host is up, and any firewall",
	.options = {options, RTE_DIM(options), sizeof(struct tcp_conf)},
	.check_address = weir_inet_check,
	.open = tcp_open_dev,
	.close = tcp_close_dev,
	.reg_mr = soft_reg_mr,
	.dereg_mr = soft_dereg_mr,
	.create_cq = tcp_create_cq,
	.destroy_cq = tcp_destroy_cq,
	.create_qp = tcp_create_qp,
	.destroy_qp = tcp_destroy_qp,
	.listen = tcp_listen,
	.unlisten = tcp_unlisten,
	.connect = tcp_connect,
	.accept = tcp_accept,
	.reject = tcp_reject,
	.disconnect = tcp_disconnect,
	.next_event = tcp_next_event,
	.event_fd = tcp_event_fd,
};

WEIR_DRIVER_REGISTER(tcp_driver)
