/* SPDX-License-Identifier: BSD-3-Clause */

/* An ethdev port with one queue each way, driven so that it has no cause to drop a frame. */

#ifndef TESTPMD_PORT_H
#define TESTPMD_PORT_H

#include <weir.h>

#include "testpmd/port_limits.h"
#include "testpmd/queue.h"

#define PORT_REFUSAL_SIZE 256

struct port {
	uint16_t id;
	char name[RTE_ETH_NAME_MAX_LEN];
	struct weir_poller *poller;
	struct rte_mempool *pool;
	struct port_limits limits;
	bool started;

	/* The reader's. It need not be the writer's thread. */
	bool link_seen;
	unsigned int known_free;   /* The pool had at least this many buffers... */
	unsigned int copies_known; /* ...when the writer had taken this many. */

	/* The writer's. */
	unsigned int copies;
	uint64_t last_write;   /* When the port last took a frame. */
	uint64_t stall_notice; /* When to say that it takes none; 0 while it does. */
};

/* Starts EAL's one port. A @max_pkt_len of 0 leaves its MTU alone. Gives an exit status. */
int port_open(struct port *port, struct weir_poller *poller, uint32_t max_pkt_len);

/* Lets the last frames leave. Call it once Weir holds none of the port's mbufs. */
void port_close(struct port *port);

/* False until the link has been up, and while the pool could not hold a burst. */
bool port_can_read(struct port *port);

/* After port_can_read(): reads up to @burst frames into @queue, which is empty. */
uint16_t port_read(struct port *port, struct queue *queue, uint16_t burst);

/* Sends what the port takes now. False, with the reason, if it can never take the next frame. */
bool port_write(struct port *port, struct queue *queue, char refusal[PORT_REFUSAL_SIZE]);

/* Frames that the port itself dropped on receipt. */
uint64_t port_drops(const struct port *port);

#endif /* TESTPMD_PORT_H */
