/* SPDX-License-Identifier: BSD-3-Clause */

/* The driver's table, its options, and each device's source of chance. */

#include <stdlib.h>

#include <rte_debug.h>

#include "base/clock.h"
#include "base/error.h"
#include "model.h"

#define OPTION(field, type) WEIR_OPTION(struct sim_conf, field, DEVICE, type)
#define SWITCH(field) OPTION(field, CHOICE), .choices = "off|on"
#define SECOND (1000 * WEIR_NS_PER_MS)

struct sim_fabric sim = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.now = SECOND, /* Callers may take a time of 0 to mean none. */
	.busy = TAILQ_HEAD_INITIALIZER(sim.busy),
	.events = TAILQ_HEAD_INITIALIZER(sim.events),
};

static const struct weir_option options[] = {
	{SWITCH(imm), .fallback = "on", .help = "Whether the device has immediates."},
	{SWITCH(paging), .fallback = "on", .help = "Whether the device has on-demand paging."},
	{SWITCH(any_memory), .fallback = "off", .help = "Whether local buffers need no key."},
	{SWITCH(acked), .fallback = "on",
	 .help = "Whether a send's completion carries the verdict of the peer's device."},
	{OPTION(max_inline, BYTES), .max = 4096, .fallback = "256", .help = "Longest inline send."},
	{OPTION(max_sges, COUNT), .min = 1, .max = 64, .fallback = "16",
	 .help = "Longest gather list."},
	{OPTION(max_send_depth, COUNT), .min = 1, .max = 1 << 16, .fallback = "16384",
	 .help = "Deepest send queue."},
	{OPTION(max_recv_depth, COUNT), .min = 1, .max = 1 << 16, .fallback = "16384",
	 .help = "Deepest receive queue."},
	{OPTION(max_cq_depth, COUNT), .min = 1, .max = 1 << 22, .fallback = "4194304",
	 .help = "Deepest completion queue."},
	{OPTION(seed, COUNT), .max = UINT64_MAX, .fallback = "1",
	 .help = "Source of the device's delays and faults."},
	{OPTION(tick, TIME), .min = 1, .max = SECOND, .fallback = "1us",
	 .help = "Simulated time that passes with each poll."},
	{OPTION(delay, TIME), .max = SECOND, .fallback = "4us",
	 .help = "Most time that a request, an acknowledgement or an event spends on its way."},
	{OPTION(rnr_delay, TIME), .min = 1, .max = SECOND, .fallback = "100us",
	 .help = "Wait before a send that found no receive is tried again."},
	{OPTION(retry_timeout, TIME_OR_OFF), .min = 1000, .max = 3600 * SECOND, .fallback = "500ms",
	 .help = "Time after which a request that nobody answers fails."},
	{OPTION(refuse_sends, COUNT), .max = SIM_RATE_SCALE, .fallback = "0",
	 .help = "Sends in a million that are refused as if the queue were full."},
	{OPTION(refuse_recvs, COUNT), .max = SIM_RATE_SCALE, .fallback = "0",
	 .help = "Receives in a million that are refused as if the queue were full."},
	{OPTION(fail_sends, COUNT), .max = SIM_RATE_SCALE, .fallback = "0",
	 .help = "Sends in a million that end in an error completion."},
};

/* The clock is read without the lock. */
void
sim_advance(uint64_t ns)
{
	__atomic_store_n(&sim.now, sim.now + ns, __ATOMIC_RELAXED);
}

/* SplitMix64. Not rte_rand(), whose state is shared with every other caller. */
static uint64_t
draw(struct sim_dev *dev)
{
	uint64_t bits = dev->random_state += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
	return bits ^ (bits >> 31);
}

uint64_t
sim_draw_delay(struct sim_dev *dev)
{
	return draw(dev) % (dev->conf.delay + 1);
}

bool
sim_draw_fault(struct sim_dev *dev, uint64_t rate)
{
	return rate != 0 && draw(dev) % SIM_RATE_SCALE < rate;
}

bool
sim_check_present(struct weir_dev *dev)
{
	if (sim_dev(dev)->removed)
		weir_fail(ENODEV, "the sim device was removed");
	return !sim_dev(dev)->removed;
}

static struct weir_caps
caps_from(const struct sim_conf *conf)
{
	return (struct weir_caps){
		.flags = (conf->imm ? WEIR_CAP_IMM : 0) | (conf->paging ? WEIR_CAP_ON_DEMAND : 0) |
			 (conf->any_memory ? WEIR_CAP_ANY_MEMORY : 0) |
			 (conf->acked ? WEIR_CAP_ACKED : 0),
		.max_inline = conf->max_inline,
		.max_sges = conf->max_sges,
		.max_send_depth = conf->max_send_depth,
		.max_recv_depth = conf->max_recv_depth,
		.max_cq_depth = conf->max_cq_depth,
	};
}

static struct weir_driver sim_driver;

static struct weir_dev *
sim_open(const void *conf, int socket_id __rte_unused)
{
	struct sim_dev *dev = calloc(1, sizeof(*dev));
	SIM_LOCK_SCOPE();

	if (dev == NULL)
		return weir_fail_no_memory();
	dev->conf = *(const struct sim_conf *)conf;
	dev->random_state = dev->conf.seed;
	dev->base.driver = &sim_driver;
	dev->base.caps = caps_from(&dev->conf);
	sim.stats.devs++;
	return &dev->base;
}

static void
sim_close(struct weir_dev *base)
{
	struct sim_dev *dev = sim_dev(base);
	SIM_LOCK_SCOPE();

	RTE_VERIFY(LIST_EMPTY(&dev->mrs) && LIST_EMPTY(&dev->qps) && dev->children == 0);
	sim_event_cancel(&dev->removal);
	sim.stats.devs--;
	free(dev);
}

static int
sim_check_address(const char *address)
{
	return weir_check_name("sim", address);
}

static struct weir_driver sim_driver = {
	.name = "sim",
	.options = {options, RTE_DIM(options), sizeof(struct sim_conf)},
	.check_address = sim_check_address,
	.open = sim_open,
	.close = sim_close,
	.reg_mr = sim_reg_mr,
	.dereg_mr = sim_dereg_mr,
	.create_cq = sim_create_cq,
	.destroy_cq = sim_destroy_cq,
	.create_qp = sim_create_qp,
	.destroy_qp = sim_destroy_qp,
	.listen = sim_listen,
	.unlisten = sim_unlisten,
	.connect = sim_connect,
	.accept = sim_accept,
	.reject = sim_reject,
	.disconnect = sim_disconnect,
	.next_event = sim_next_event,
};

WEIR_DRIVER_REGISTER(sim_driver)
