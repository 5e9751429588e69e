/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_VERBS_CM_H
#define WEIR_VERBS_CM_H

/* The process's one rdma_cm event channel, and the owners of its IDs. */

#include <rdma/rdma_cma.h>

#include "dev/dev.h"

/* An event that has been acknowledged already, so that its handler may destroy the ID. */
struct verbs_cm_event {
	enum rdma_cm_event_type type;
	int status;
	struct rdma_cm_id *id;
	uint8_t length;
	uint8_t data[UINT8_MAX];
};

struct verbs_endpoint {
	struct rdma_cm_id *id; /* Or NULL. Its context points back here. */
	void (*on_event)(struct verbs_endpoint *endpoint, const struct verbs_cm_event *event);
};

/* Counted: once for each device, and for each request, which may outlive them all. */
int verbs_cm_open(void);
void verbs_cm_close(void);

int verbs_endpoint_open(struct verbs_endpoint *endpoint, uint8_t traffic_class);
void verbs_endpoint_close(struct verbs_endpoint *endpoint);

struct weir_private verbs_cm_private(const struct verbs_cm_event *event);
/*
 * rdma_cm gives both ends the connector's MTU, even where the acceptor's is smaller. So
 * a reply, which has room for more private data than a request, ends with a tag and the
 * acceptor's choice. Other software pads that place with zeroes.
 */
#define MTU_TAG "MTU"
#define MTU_AT (WEIR_PRIVATE_MAX + sizeof(MTU_TAG) - 1)
#define VERBS_CM_REPLY_SIZE (MTU_AT + 1)

void verbs_cm_reply_encode(uint8_t reply[VERBS_CM_REPLY_SIZE], const struct weir_private *private,
			   enum ibv_mtu mtu);

/* The largest MTU that a reply allows. */
enum ibv_mtu verbs_cm_reply_mtu(const struct verbs_cm_event *event);

#endif /* WEIR_VERBS_CM_H */
