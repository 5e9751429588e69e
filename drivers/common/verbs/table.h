/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_VERBS_TABLE_H
#define WEIR_VERBS_TABLE_H

/* The rows that both drivers' tables have. Each one's options start with a struct verbs_conf. */

#include "verbs.h"

#define VERBS_OPTION(field, type) WEIR_OPTION(struct verbs_conf, field, DEVICE, type)
#define VERBS_ON_OR_OFF .choices = "off|on", .fallback = "on"

/* clang-format off */
#define VERBS_SHARED_OPTIONS \
	{VERBS_OPTION(device, TEXT), .max = 32, .fallback = "", \
	 .help = "ADAPTER or ADAPTER:PORT to use. If empty, each address's route chooses."}, \
	{VERBS_OPTION(gid_index, COUNT_OR_EMPTY), .max = UINT8_MAX, .fallback = "", \
	 .help = "Index of the RoCE GID to connect from. If empty, that of the route's source."}, \
	{VERBS_OPTION(traffic_class, COUNT), .max = 255, .fallback = "0", \
	 .help = "The traffic class byte: four times the DSCP."}, \
	{VERBS_OPTION(ack_timeout, COUNT), .min = 1, .max = 31, .fallback = "14", \
	 .help = "A packet is sent again after 4.096 us times 2 to this power (InfiniBand, RoCE)."}, \
	{VERBS_OPTION(retry_count, COUNT), .max = 7, .fallback = "6", \
	 .help = "Times that a packet is sent again (InfiniBand, RoCE). rxe takes 7 as for ever."}, \
	{VERBS_OPTION(paging, CHOICE), VERBS_ON_OR_OFF, \
	 .help = "Offer on-demand paging, if the device has it."}, \
	{VERBS_OPTION(max_inline, BYTES), .max = 1024, .fallback = "512", \
	 .help = "Longest inline send to ask the device for. It may grant less."}, \
	{VERBS_OPTION(max_sges, COUNT), .min = 1, .max = VERBS_SGES_MAX, .fallback = "16", \
	 .help = "Longest gather list to ask the device for."}, \
	{VERBS_OPTION(max_send_depth, COUNT), .min = 1, .max = 1 << 16, .fallback = "16384", \
	 .help = "Deepest send queue to ask the device for."}, \
	{VERBS_OPTION(max_recv_depth, COUNT), .min = 1, .max = 1 << 16, .fallback = "16384", \
	 .help = "Deepest receive queue to ask the device for."}, \
	{VERBS_OPTION(max_cq_depth, COUNT), .min = 1, .max = 1 << 22, .fallback = "4194304", \
	 .help = "Deepest completion queue to ask the device for."}

#define VERBS_SHARED_OPERATIONS \
	.if_silent = "check that it has an RDMA device at that address, of the same RoCE version", \
	.check_address = weir_inet_check, \
	.route = verbs_route, \
	.close = verbs_close, \
	.reg_mr = verbs_reg_mr, \
	.dereg_mr = verbs_dereg_mr, \
	.destroy_qp = verbs_destroy_qp, \
	.listen = verbs_listen, \
	.unlisten = verbs_unlisten, \
	.connect = verbs_connect, \
	.accept = verbs_accept, \
	.reject = verbs_reject, \
	.disconnect = verbs_disconnect, \
	.next_event = verbs_next_event, \
	.event_fd = verbs_event_fd
/* clang-format on */

#endif /* WEIR_VERBS_TABLE_H */
