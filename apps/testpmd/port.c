/* SPDX-License-Identifier: BSD-3-Clause */

#include "testpmd/port.h"

#include <stdlib.h>

#include <rte_errno.h>

#include "common/clock.h"
#include "common/output.h"

#define POOL_BUFFERS 2047
#define POOL_CACHE 128
#define DESCRIPTORS 512

/* net_memif allocates this many mbufs for any read, and cannot fill more. */
#define READ_BURST 32

/* net_pcap drops a frame that it has no buffers for, and its frames reach 64 KiB. */
#define READ_BUFFERS (READ_BURST * (65536 / PORT_FRAME_MAX))

/* Reading leaves these for flatten(), so that neither direction can block the other. */
#define WRITE_RESERVE BURST_MAX

#define STALL_NOTICE_S 2

/* Ports do not tell when the last frame has been fetched, and stopping one discards the rest. */
#define LAST_FRAME_GRACE APP_SECOND

static int
configure(struct port *port, const struct rte_eth_dev_info *info, uint32_t max_pkt_len)
{
	struct rte_eth_conf conf = {0};

	if (max_pkt_len != 0)
		conf.rxmode.mtu = max_pkt_len - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN;
	port->limits = port_limits_find(info, max_pkt_len != 0 ? conf.rxmode.mtu : RTE_ETHER_MTU);
	if (port->limits.takes_chains)
		conf.txmode.offloads = RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
	return rte_eth_dev_configure(port->id, 1, 1, &conf);
}

static int
start(struct port *port, uint32_t max_pkt_len)
{
	struct rte_eth_dev_info info;
	uint16_t rx_descriptors = DESCRIPTORS;
	uint16_t tx_descriptors = DESCRIPTORS;
	int result = rte_eth_dev_info_get(port->id, &info);

	if (result == 0)
		result = configure(port, &info, max_pkt_len);
	if (result == 0)
		result = rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &rx_descriptors,
							  &tx_descriptors);
	if (result == 0)
		result = rte_eth_rx_queue_setup(port->id, 0, rx_descriptors, rte_socket_id(), NULL,
						port->pool);
	if (result == 0)
		result = rte_eth_tx_queue_setup(port->id, 0, tx_descriptors, rte_socket_id(), NULL);
	if (result == 0)
		result = rte_eth_dev_start(port->id);
	port->started = result == 0;
	/* A port that has no such mode has no filter either. */
	if (port->started)
		rte_eth_promiscuous_enable(port->id);
	return result;
}

static bool
create_pool(struct port *port)
{
	port->pool = rte_pktmbuf_pool_create("testpmd_port", POOL_BUFFERS, POOL_CACHE, 0,
					     RTE_PKTMBUF_HEADROOM + PORT_FRAME_MAX,
					     (int)rte_socket_id());
	if (port->pool == NULL) {
		app_log("cannot create the port's pool: %s; raise the option heap, or EAL's -m",
			rte_strerror(rte_errno));
		return false;
	}
	if (weir_pool_register(port->poller, port->pool) < 0) {
		app_log("%s", weir_last_error());
		rte_mempool_free(port->pool);
		return false;
	}
	return true;
}

int
port_open(struct port *port, struct weir_poller *poller, uint32_t max_pkt_len)
{
	int result;

	*port = (struct port){.id = rte_eth_find_next(0), .poller = poller};
	rte_eth_dev_get_name_by_port(port->id, port->name);
	if (!create_pool(port))
		return EXIT_FAILURE;
	result = start(port, max_pkt_len);
	if (result == 0)
		return EXIT_SUCCESS;
	app_log("cannot start port %s: %s", port->name, rte_strerror(-result));
	port_close(port);
	return EXIT_FAILURE;
}

void
port_close(struct port *port)
{
	uint64_t settled = port->last_write + app_cycles(LAST_FRAME_GRACE);

	while (!port->limits.sends_at_once && rte_rdtsc() < settled)
		rte_delay_us_sleep(1000);
	if (port->started && rte_eth_dev_stop(port->id) < 0)
		app_log("cannot stop port %s", port->name);
	rte_eth_dev_close(port->id);
	weir_pool_unregister(port->poller, port->pool);
	rte_mempool_free(port->pool);
}

static bool
link_is_up(const struct port *port)
{
	struct rte_eth_link link;
	int result = rte_eth_link_get_nowait(port->id, &link);

	return result == -ENOTSUP || (result == 0 && link.link_status == RTE_ETH_LINK_UP);
}

static void
note_allocated(struct port *port, unsigned int buffers)
{
	port->known_free -= RTE_MIN(buffers, port->known_free);
}

/* Counting a pool visits every lcore's cache, so it is put off for as long as possible. */
static bool
pool_has(struct port *port, unsigned int buffers)
{
	unsigned int copies = __atomic_load_n(&port->copies, __ATOMIC_RELAXED);

	note_allocated(port, copies - port->copies_known);
	port->copies_known = copies;
	if (port->known_free < buffers)
		port->known_free = rte_mempool_avail_count(port->pool);
	return port->known_free >= buffers;
}

bool
port_can_read(struct port *port)
{
	if (unlikely(!port->link_seen))
		port->link_seen = link_is_up(port);
	return port->link_seen && pool_has(port, READ_BUFFERS + WRITE_RESERVE);
}

uint16_t
port_read(struct port *port, struct queue *queue, uint16_t burst)
{
	uint16_t count = rte_eth_rx_burst(port->id, 0, queue->mbufs, RTE_MIN(burst, READ_BURST));

	for (uint16_t i = 0; i < count; i++)
		note_allocated(port, queue->mbufs[i]->nb_segs);
	queue_filled(queue, count);
	return count;
}

/* Replaces a chain with one buffer. False if there is none for now. */
static bool
flatten(struct port *port, struct rte_mbuf **frame)
{
	struct rte_mbuf *copy = rte_pktmbuf_copy(*frame, port->pool, 0, UINT32_MAX);

	if (copy == NULL)
		return false;
	__atomic_store_n(&port->copies, port->copies + 1, __ATOMIC_RELAXED);
	rte_pktmbuf_free(*frame);
	*frame = copy;
	return true;
}

/* Gives how many of @frames, from the first on, the port can be offered. */
static uint16_t
prepare(struct port *port, struct rte_mbuf **frames, uint16_t count)
{
	uint16_t i;

	for (i = 0; i < count && port_limits_allow(&port->limits, frames[i]); i++)
		if (frames[i]->nb_segs > 1 && !port->limits.takes_chains &&
		    !flatten(port, &frames[i]))
			break;
	return i;
}

static void
note_progress(struct port *port, bool taken)
{
	uint64_t now = rte_rdtsc();

	if (taken) {
		port->last_write = now;
		port->stall_notice = 0;
	} else if (port->stall_notice == 0) {
		port->stall_notice = now + app_cycles(STALL_NOTICE_S * APP_SECOND);
	} else if (now > port->stall_notice) {
		app_log("port %s has taken nothing for %d s and its link is %s; still waiting",
			port->name, STALL_NOTICE_S, link_is_up(port) ? "up" : "down");
		port->stall_notice = UINT64_MAX;
	}
}

bool
port_write(struct port *port, struct queue *queue, char refusal[PORT_REFUSAL_SIZE])
{
	const struct port_limits *limits = &port->limits;
	struct rte_mbuf **frames = queue_head(queue);
	uint16_t ready;
	uint16_t taken;

	if (unlikely(!port_limits_allow(limits, frames[0]))) {
		snprintf(refusal, PORT_REFUSAL_SIZE,
			 "port %s cannot send a message of %u bytes: it takes %u to %u%s",
			 port->name, frames[0]->pkt_len, limits->min_length, limits->max_length,
			 frames[0]->pkt_len > limits->max_length ? limits->remedy : "");
		return false;
	}
	ready = prepare(port, frames, queue_length(queue));
	taken = ready > 0 ? rte_eth_tx_burst(port->id, 0, frames, ready) : 0;
	queue->next += taken;
	note_progress(port, taken > 0);
	return true;
}

uint64_t
port_drops(const struct port *port)
{
	struct rte_eth_stats stats;

	if (rte_eth_stats_get(port->id, &stats) < 0)
		return 0;
	return stats.imissed + stats.ierrors + stats.rx_nombuf;
}
