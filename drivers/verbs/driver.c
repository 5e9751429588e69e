/* SPDX-License-Identifier: BSD-3-Clause */

/* The verbs driver's table and options. */

#include "verbs.h"

#define OPTION(field, type) WEIR_OPTION(struct verbs_conf, field, DEVICE, type)
#define SWITCH(field) OPTION(field, CHOICE), .choices = "off|on", .fallback = "on"

static const struct weir_option options[] = {
	{OPTION(device, TEXT), .max = 32, .fallback = "",
	 .help = "ADAPTER or ADAPTER:PORT to use. If empty, each address's route chooses."},
	{OPTION(gid_index, COUNT_OR_EMPTY), .max = UINT8_MAX, .fallback = "",
	 .help = "Index of the RoCE GID to connect from. If empty, that of the route's source."},
	{OPTION(traffic_class, COUNT), .max = 255, .fallback = "0",
	 .help = "The traffic class byte: four times the DSCP."},
	{OPTION(ack_timeout, COUNT), .min = 1, .max = 31, .fallback = "14",
	 .help = "A packet is sent again after 4.096 us times 2 to this power. Not on iWARP."},
	{OPTION(retry_count, COUNT), .max = 7, .fallback = "6",
	 .help = "Times that a packet is sent again; rxe takes 7 as for ever. Not on iWARP."},
	{SWITCH(imm), .help = "Use immediates, if the device has them."},
	{SWITCH(paging), .help = "Offer on-demand paging, if the device has it."},
	{OPTION(open_read_sinks, CHOICE), .choices = "off|on", .fallback = "off",
	 .help = "Let peers write to whole regions, as iWARP adapters may demand of a read's."},
	{OPTION(max_inline, BYTES), .max = 1024, .fallback = "512",
	 .help = "Longest inline send to ask the device for."},
	{OPTION(max_sges, COUNT), .min = 1, .max = VERBS_SGES_MAX, .fallback = "16",
	 .help = "Longest gather list to ask the device for."},
	{OPTION(max_send_depth, COUNT), .min = 1, .max = 1 << 16, .fallback = "16384",
	 .help = "Deepest send queue to ask the device for."},
	{OPTION(max_recv_depth, COUNT), .min = 1, .max = 1 << 16, .fallback = "16384",
	 .help = "Deepest receive queue to ask the device for."},
	{OPTION(max_cq_depth, COUNT), .min = 1, .max = 1 << 22, .fallback = "4194304",
	 .help = "Deepest completion queue to ask the device for."},
};

static bool
verbs_next_event(struct weir_dev_event *event)
{
	return hub_next_event(&verbs_hub, event);
}

static int
verbs_event_fd(void)
{
	return verbs_hub.epoll_fd;
}

struct weir_driver verbs_driver = {
	.name = "verbs",
	.role = WEIR_ROLE_PREFERRED,
	.if_silent = "check that it has an RDMA device at that address, of the same RoCE version",
	.options = {options, RTE_DIM(options), sizeof(struct verbs_conf)},
	.check_address = weir_inet_check,
	.route = verbs_route,
	.open = verbs_open,
	.close = verbs_close,
	.reg_mr = verbs_reg_mr,
	.dereg_mr = verbs_dereg_mr,
	.create_cq = verbs_create_cq,
	.destroy_cq = verbs_destroy_cq,
	.create_qp = verbs_create_qp,
	.destroy_qp = verbs_destroy_qp,
	.listen = verbs_listen,
	.unlisten = verbs_unlisten,
	.connect = verbs_connect,
	.accept = verbs_accept,
	.reject = verbs_reject,
	.disconnect = verbs_disconnect,
	.next_event = verbs_next_event,
	.event_fd = verbs_event_fd,
};

WEIR_DRIVER_REGISTER(verbs_driver)
