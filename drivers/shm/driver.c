/* SPDX-License-Identifier: BSD-3-Clause */

/* The shm driver's table, options and devices. */

#include <stdlib.h>

#include <rte_bitops.h>

#include "session.h"

#define OPTION(...) WEIR_OPTION(struct shm_conf, __VA_ARGS__)

static const struct weir_option options[] = {
	{OPTION(ring_size, DEVICE, BYTES), .min = SHM_RING_MIN, .max = SHM_RING_MAX,
	 .fallback = "1M", .help = "Each link's outgoing ring, rounded up to a power of two."},
	{OPTION(hugepages, DEVICE, CHOICE), .choices = "off|on", .fallback = "on",
	 .help = "Put rings in hugepages when any are free."},
	{OPTION(direct, DEVICE, CHOICE), .choices = "off|on", .fallback = "on",
	 .help = "Copy once: from mappable regions, and into the rings of one user's streams."},
};

static struct weir_driver shm_driver;

struct hub shm_hub = HUB_INITIALIZER(shm_hub, shm_sessions_on_alarm);

static bool
shm_next_event(struct weir_dev_event *event)
{
	return hub_next_event(&shm_hub, event);
}

static int
shm_event_fd(void)
{
	return shm_hub.epoll_fd;
}

static int
shm_check_address(const char *address)
{
	return weir_check_name(shm_driver.name, address);
}

static struct weir_dev *
shm_open_dev(const void *conf, int socket_id)
{
	struct shm_dev *dev = calloc(1, sizeof(*dev));

	RTE_SET_USED(socket_id);
	if (dev == NULL)
		return weir_fail_no_memory();
	dev->soft.dev = (struct weir_dev){.driver = &shm_driver, .caps = SOFT_CAPS};
	dev->soft.dev.caps.max_copy = SHM_COPY_MAX;
	dev->conf = *(const struct shm_conf *)conf;
	dev->conf.ring_size = rte_align64pow2(dev->conf.ring_size);
	if (hub_open(&shm_hub) < 0) {
		free(dev);
		return NULL;
	}
	return &dev->soft.dev;
}

static void
shm_close_dev(struct weir_dev *dev)
{
	hub_close(&shm_hub);
	free(shm_dev_of(dev));
}

static struct weir_driver shm_driver = {
	.name = "shm",
	.options = {options, RTE_DIM(options), sizeof(struct shm_conf)},
	.check_address = shm_check_address,
	.open = shm_open_dev,
	.close = shm_close_dev,
	.reg_mr = shm_reg_mr,
	.reg_file = shm_reg_file,
	.dereg_mr = shm_dereg_mr,
	.create_cq = shm_create_cq,
	.destroy_cq = shm_destroy_cq,
	.create_qp = shm_create_qp,
	.destroy_qp = shm_destroy_qp,
	.listen = shm_listen,
	.unlisten = shm_unlisten,
	.connect = shm_connect,
	.accept = shm_accept,
	.reject = shm_reject,
	.disconnect = shm_disconnect,
	.next_event = shm_next_event,
	.event_fd = shm_event_fd,
};

WEIR_DRIVER_REGISTER(shm_driver)
