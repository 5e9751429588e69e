/* SPDX-License-Identifier: BSD-3-Clause */

/* The proxy driver's table, options and devices. */

#include "base/clock.h"
#include "common/inet.h"
#include "conf/options.h"
#include "proxy.h"

#define OPTION(...) WEIR_OPTION(struct proxy_conf, __VA_ARGS__)

/* It holds any frame of a channel. */
#define BLOCK_MIN (2u * WEIR_FRAME_MAX)

static const struct weir_option options[] = {
	{OPTION(daemon, DEVICE, TEXT), .max = 32, .fallback = PROXY_DEFAULT_NAME,
	 .help = "The --name of the weir-proxyd to use."},
	{OPTION(hugepages, DEVICE, CHOICE), .choices = "off|on", .fallback = "on",
	 .help = "Put staging and stream rings in hugepages when any are free."},
	{OPTION(timeout, DEVICE, TIME_OR_OFF), .min = 500 * WEIR_NS_PER_MS,
	 .max = 3600000 * WEIR_NS_PER_MS, .fallback = "4s",
	 .help = "How long the daemon may stand still before its device counts as removed."},
};

static struct weir_driver proxy_driver;

static void
dev_attend(struct proxy_dev *dev)
{
	struct proxy_cq *cq;
	struct proxy_qp *qp;

	if (__atomic_load_n(&dev->broken, __ATOMIC_RELAXED))
		proxy_session_lose(dev->session, EPROTO, "sent a malformed completion");
	LIST_FOREACH(cq, &dev->cqs, link) {
		proxy_pool_grow(&cq->receive_pool, dev);
		proxy_pool_grow(&cq->stage.pool, dev);
	}
	LIST_FOREACH(qp, &dev->qps, link) {
		if (qp->own_stage != NULL)
			proxy_pool_grow(&qp->own_stage->pool, dev);
		proxy_qp_attend(qp);
	}
}

static void
on_alarm(void)
{
	struct proxy_session *session;
	struct proxy_dev *dev;

	LIST_FOREACH(session, &proxy_sessions, link)
		LIST_FOREACH(dev, &session->devs, link)
			dev_attend(dev);
}

struct hub proxy_hub = HUB_INITIALIZER(proxy_hub, on_alarm);

static bool
proxy_next_event(struct weir_dev_event *event)
{
	return hub_next_event(&proxy_hub, event);
}

static int
proxy_event_fd(void)
{
	return proxy_hub.epoll_fd;
}

/* Only the daemon knows which of the two forms its driver takes. */
static int
proxy_check_address(const char *address)
{
	if (strchr(address, ':') != NULL)
		return weir_inet_check(address);
	return weir_check_name(proxy_driver.name, address);
}

static int
dev_take_terms(struct proxy_dev *dev, const struct proxy_terms *terms)
{
	uint32_t inherited = WEIR_CAP_IMM | WEIR_CAP_CAUSES |
			     (terms->flags & PROXY_TERMS_EAGER ? 0 : WEIR_CAP_ACKED);
	struct weir_caps *caps = &dev->dev.caps;

	if (terms->segment_size == 0 || terms->segment_size > WEIR_RING_MAX ||
	    terms->inline_threshold > WEIR_INLINE_THRESHOLD_MAX)
		return weir_fail(EPROTO, "weir-proxyd offers impossible terms");
	dev->terms = *terms;
	dev->block_size = proxy_chunk_size(RTE_MAX(terms->segment_size, BLOCK_MIN));
	*caps = (struct weir_caps)SOFT_CAPS;
	caps->flags = WEIR_CAP_ANY_MEMORY | WEIR_CAP_FILES_ONLY | (terms->caps & inherited);
	caps->max_copy = terms->segment_size;
	caps->max_recv_depth = RTE_MIN(caps->max_recv_depth, terms->max_recv_depth);
	return 0;
}

static void
proxy_close_dev(struct weir_dev *base)
{
	struct proxy_dev *dev = proxy_dev_of(base);

	if (dev->handle != 0)
		proxy_dev_release(dev, PROXY_CLOSE, 0);
	hub_event_cancel(&proxy_hub, &dev->removal);
	LIST_REMOVE(dev, link);
	proxy_session_put(dev->session);
	free(dev);
}

static struct weir_dev *
proxy_open_dev(const void *given, int socket_id __rte_unused)
{
	const struct proxy_conf *conf = given;
	struct proxy_packet packet = {.type = PROXY_OPEN};
	struct proxy_dev *dev;

	if (proxy_check_daemon_name(conf->daemon) < 0)
		return NULL;
	dev = calloc(1, sizeof(*dev));
	if (dev == NULL)
		return weir_fail_no_memory();
	dev->dev.driver = &proxy_driver;
	dev->conf = *conf;
	dev->session = proxy_session_get(conf->daemon);
	if (dev->session == NULL) {
		free(dev);
		return NULL;
	}
	LIST_INSERT_HEAD(&dev->session->devs, dev, link);
	if (proxy_dev_call(dev, &packet, -1, NULL) == 0) {
		dev->handle = packet.device;
		if (dev_take_terms(dev, &packet.terms) == 0)
			return &dev->dev;
	}
	proxy_close_dev(&dev->dev);
	return NULL;
}

static struct weir_driver proxy_driver = {
	.name = "proxy",
	.options = {options, RTE_DIM(options), sizeof(struct proxy_conf)},
	.check_address = proxy_check_address,
	.open = proxy_open_dev,
	.close = proxy_close_dev,
	.reg_mr = proxy_reg_mr,
	.reg_file = proxy_reg_file,
	.dereg_mr = proxy_dereg_mr,
	.create_cq = proxy_create_cq,
	.destroy_cq = proxy_destroy_cq,
	.create_qp = proxy_create_qp,
	.destroy_qp = proxy_destroy_qp,
	.listen = proxy_listen,
	.unlisten = proxy_unlisten,
	.connect = proxy_connect,
	.accept = proxy_accept,
	.reject = proxy_reject,
	.disconnect = proxy_disconnect,
	.next_event = proxy_next_event,
	.event_fd = proxy_event_fd,
};

WEIR_DRIVER_REGISTER(proxy_driver)
