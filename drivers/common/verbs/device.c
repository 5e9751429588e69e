/* SPDX-License-Identifier: BSD-3-Clause */

/* Finding and opening a port of an adapter, and learning what it can do. */

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <weir.h>

#include "base/text.h"
#include "verbs.h"

#define NODES "/dev/infiniband"

#define SIW_VENDOR 0x626d74
#define SIW_SPACER_ENTRIES 32768 /* Of 32 bytes each. */

/* A container's list of devices refuses with EPERM. */
static bool
node_is_denied(const char *path)
{
	return eaccess(path, R_OK | W_OK) < 0 && (errno == EACCES || errno == EPERM);
}

int
verbs_check_access(void)
{
	bool denied = node_is_denied(NODES "/rdma_cm");
	glob_t nodes;

	if (!denied && glob(NODES "/uverbs*", 0, NULL, &nodes) == 0) {
		denied = true;
		for (size_t i = 0; i < nodes.gl_pathc; i++)
			denied &= node_is_denied(nodes.gl_pathv[i]);
		globfree(&nodes);
	}
	return denied ? weir_fail(EACCES,
				  "cannot open any RDMA device; give this user access to " NODES)
		      : 0;
}

/* The caller frees the list. */
static struct ibv_device **
adapters_list(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	if (list != NULL && list[0] != NULL)
		return list;
	if (list != NULL)
		ibv_free_device_list(list);
	if (verbs_check_access() < 0)
		return NULL;
	weir_fail(ENODEV,
		  "this machine has no RDMA device; load the adapter's kernel driver and "
		  "install ibverbs-providers, or use a tcp:// address (for verbs://, "
		  "'rdma link add rxe0 type rxe netdev INTERFACE' makes a software device)");
	return NULL;
}

int
verbs_check_present(void)
{
	struct ibv_device **list = adapters_list();

	if (list == NULL)
		return -rte_errno;
	ibv_free_device_list(list);
	return 0;
}

void
verbs_name_port(char name[WEIR_DEV_NAME_SIZE], struct ibv_context *context, uint8_t port)
{
	snprintf(name, WEIR_DEV_NAME_SIZE, "%s:%u", ibv_get_device_name(context->device), port);
}

/* The port that is asked for, or with 0 the first that is up. */
static int
port_choose(struct ibv_context *context, uint8_t wanted)
{
	const char *name = ibv_get_device_name(context->device);
	struct ibv_port_attr port;

	if (wanted != 0 && ibv_query_port(context, wanted, &port) != 0)
		return weir_fail(ENODEV, "RDMA device %s has no port %u; see 'rdma link'", name,
				 wanted);
	if (wanted != 0 && port.state == IBV_PORT_ACTIVE)
		return wanted;
	for (uint8_t i = 1; wanted == 0 && i != 0 && ibv_query_port(context, i, &port) == 0; i++)
		if (port.state == IBV_PORT_ACTIVE)
			return i;
	return weir_fail(ENETDOWN,
			 "RDMA device %s is down; check its cable, its interface ('rdma link') "
			 "and, on InfiniBand, the subnet manager",
			 name);
}

static int
adapter_open(struct verbs_dev *dev, struct ibv_device *adapter, uint8_t wanted_port)
{
	struct ibv_context *context;
	int port;

	if (dev->ops->check_adapter(adapter) < 0)
		return -rte_errno;
	context = ibv_open_device(adapter);
	if (context == NULL)
		return weir_fail(EACCES,
				 "cannot open RDMA device %s (%s); give this user access to "
				 "/dev/infiniband",
				 ibv_get_device_name(adapter), strerror(errno));
	port = port_choose(context, wanted_port);
	if (port < 0) {
		ibv_close_device(context);
		return port;
	}
	dev->context = context;
	dev->port = port;
	dev->is_iwarp = adapter->transport_type == IBV_TRANSPORT_IWARP;
	verbs_name_port(dev->dev.name, context, port);
	return 0;
}

/* With no name, the first adapter that suits and has a port up. */
static int
device_find(struct verbs_dev *dev)
{
	const char *name = dev->conf.device;
	size_t length = strcspn(name, ":");
	struct ibv_device **list;
	char known[160] = "";
	uint64_t port = 0;
	int result = 1;

	if (name[length] == ':' && weir_parse_number("a device's port", name + length + 1,
						     WEIR_UNIT_COUNT, 1, UINT8_MAX, &port) < 0)
		return -EINVAL;
	list = adapters_list();
	if (list == NULL)
		return -ENODEV;
	for (struct ibv_device **adapter = list; *adapter != NULL && result != 0; adapter++) {
		weir_text_list_add(known, sizeof(known), ibv_get_device_name(*adapter));
		if (name[0] == '\0' || weir_text_is(name, length, ibv_get_device_name(*adapter)))
			result = adapter_open(dev, *adapter, port);
	}
	ibv_free_device_list(list);
	if (result > 0)
		return weir_fail(ENODEV, "there is no RDMA device '%.*s'; there is %s", (int)length,
				 name, known);
	return result;
}

static bool
has_implicit_paging(const struct ibv_odp_caps *odp)
{
	return (odp->general_caps & IBV_ODP_SUPPORT_IMPLICIT) &&
	       (odp->per_transport_caps.rc_odp_caps & IBV_ODP_SUPPORT_SEND);
}

static void
device_take_caps(struct verbs_dev *dev, const struct ibv_device_attr_ex *extended)
{
	const struct ibv_device_attr *attr = &extended->orig_attr;
	const struct verbs_conf *conf = &dev->conf;
	bool paging = conf->paging && has_implicit_paging(&extended->odp_caps);

	dev->dev.caps = (struct weir_caps){
		.flags = (conf->imm && !dev->is_iwarp ? WEIR_CAP_IMM : 0) |
			 (dev->is_iwarp ? 0 : WEIR_CAP_ACKED) | (paging ? WEIR_CAP_ON_DEMAND : 0),
		.max_inline = conf->max_inline,
		.max_sges = RTE_MIN(conf->max_sges, (uint64_t)attr->max_sge),
		.max_send_depth = RTE_MIN(conf->max_send_depth, (uint64_t)attr->max_qp_wr),
		.max_recv_depth = RTE_MIN(conf->max_recv_depth, (uint64_t)attr->max_qp_wr),
	};
	dev->max_part_depth = RTE_MIN(conf->max_cq_depth, (uint64_t)attr->max_cqe);
	dev->dev.caps.max_cq_depth = dev->max_part_depth * VERBS_CQ_PARTS_MAX;
	dev->max_read_depth =
		RTE_MIN(RTE_MIN(attr->max_qp_rd_atom, attr->max_qp_init_rd_atom), UINT8_MAX - 1);
	dev->max_read_sges = RTE_MIN(RTE_MAX(attr->max_sge_rd, 1), VERBS_SGES_MAX);
	dev->signal_from = UINT32_MAX;
}

/*
 * siw gives TCP the pages of a long unsignalled request instead of a copy, so a later
 * completion would not make them safe to reuse. It also takes the mapping offset
 * 0x90000 to mean failure; a first mapping that spans it keeps any queue from getting it.
 */
static void
device_allow_for_siw(struct verbs_dev *dev)
{
	dev->signal_from = getpagesize();
	dev->connect_blocks = true;
	dev->spacer = ibv_create_cq(dev->context, SIW_SPACER_ENTRIES, NULL, NULL, 0);
}

static int
device_start(struct verbs_dev *dev)
{
	struct ibv_device_attr_ex attr = {0};
	int error = ibv_query_device_ex(dev->context, NULL, &attr);

	if (error == 0) {
		dev->pd = ibv_alloc_pd(dev->context);
		error = dev->pd == NULL ? errno : 0;
	}
	if (error != 0)
		return weir_fail(EIO, "cannot set up RDMA device %s: %s", dev->dev.name,
				 strerror(error));
	device_take_caps(dev, &attr);
	if (attr.orig_attr.vendor_id == SIW_VENDOR)
		device_allow_for_siw(dev);
	if (verbs_apply_gid_index(dev) < 0 || verbs_probe_inline(dev) < 0)
		return -rte_errno;
	return verbs_async_open(dev);
}

static void
device_free(struct verbs_dev *dev)
{
	if (dev->spacer != NULL)
		ibv_destroy_cq(dev->spacer);
	if (dev->pd != NULL)
		ibv_dealloc_pd(dev->pd);
	if (dev->context != NULL)
		ibv_close_device(dev->context);
	free(dev);
}

struct weir_dev *
verbs_open(struct verbs_dev *dev)
{
	dev->logged_gid = -1;
	if (device_find(dev) == 0 && verbs_cm_open() == 0) {
		if (device_start(dev) == 0)
			return &dev->dev;
		verbs_cm_close();
	}
	device_free(dev);
	return NULL;
}

void
verbs_close(struct weir_dev *dev)
{
	verbs_async_close(verbs_dev_of(dev));
	device_free(verbs_dev_of(dev));
	verbs_cm_close();
}
