/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/pace.h"

#include <sched.h>

#include <rte_memory.h>

#include "common/target.h"
#include "poller/control.h"
#include "proxy/proxy.h"

/* It has been disconnected, so the daemon hands each receive straight back. */
static struct weir_qp *echo;

static void
ignore_event(struct weir_watcher *watcher __rte_unused,
	     const struct weir_dev_event *event __rte_unused)
{
}

static struct weir_qp *
echo_open(void)
{
	static struct weir_watcher watcher = {.on_event = ignore_event};
	struct weir_qp_conf conf = {.send_depth = 1, .recv_depth = 1, .context = &watcher};
	struct weir_dev *dev = weir_dev_open(target->spec, SOCKET_ID_ANY);
	struct weir_qp *qp;

	CHECK(dev != NULL);
	dev->context = &watcher;
	conf.send_cq = conf.recv_cq = dev->driver->create_cq(dev, 2);
	CHECK(conf.send_cq != NULL);
	qp = dev->driver->create_qp(dev, &conf);
	CHECK(qp != NULL);
	dev->driver->disconnect(qp);
	return qp;
}

void
pace_keep(void)
{
	const struct weir_recv_wr wr = {0};
	struct weir_wc wc;
	struct weir_cq *cq;

	/* The control thread holds its lock from before it clears the alarm until it has answered.
	 */
	STEP_UNTIL(sched_yield(), !__atomic_load_n(&proxy_hub.alarm, __ATOMIC_ACQUIRE), PATIENCE);
	weir_control_lock();
	echo = echo ?: echo_open();
	weir_control_unlock();
	cq = echo->conf.recv_cq;
	CHECK_EQ(echo->post_recv(echo, &wr, 1), 1);
	STEP_UNTIL(sched_yield(), cq->poll(cq, &wc, 1) == 1, PATIENCE);
}

void
pace_end(void)
{
	struct weir_dev *dev;
	struct weir_cq *cq;

	if (echo == NULL)
		return;
	dev = echo->dev;
	cq = echo->conf.recv_cq;
	weir_control_lock();
	dev->driver->destroy_qp(echo);
	dev->driver->destroy_cq(cq);
	dev->driver->close(dev);
	weir_control_unlock();
	echo = NULL;
}
