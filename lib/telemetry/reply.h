/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_REPLY_H
#define WEIR_REPLY_H

/* Telemetry replies, kept within what DPDK can carry. Each is a dictionary. */

#include <stdbool.h>

#include <rte_telemetry.h>

#include "telemetry/view.h"

void weir_reply_number(struct rte_tel_data *reply, const char *name, uint64_t value);

/* Percent-encoded, because DPDK drops control characters and garbles bytes over 127. */
void weir_reply_text(struct rte_tel_data *reply, const char *name, const char *text);

void weir_reply_view(struct rte_tel_data *reply, const struct weir_sheet *sheet, const void *view);
void weir_reply_traffic(struct rte_tel_data *reply, const struct weir_traffic *traffic);

__rte_format_printf(2, 3) void weir_reply_error(struct rte_tel_data *reply, const char *format,
						...);

/* A command's parameter. If it is no number, the reply says so. */
bool weir_reply_parse_number(struct rte_tel_data *reply, const char *text, uint64_t *number);

/* One page of a list of numbers, which are added in ascending order. */
struct weir_page {
	uint64_t numbers[RTE_TEL_MAX_ARRAY_ENTRIES];
	unsigned int count;
	bool has_next;
	uint64_t next;
};

/* Returns false, having noted where the next page starts, if this one is full. */
bool weir_page_add(struct weir_page *page, uint64_t number);

void weir_reply_page(struct rte_tel_data *reply, const struct weir_page *page, uint64_t total);

#endif /* WEIR_REPLY_H */
