/* SPDX-License-Identifier: BSD-3-Clause */

#include "telemetry/reply.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "dpdk_compat.h"

/* Ends a text that is too long for DPDK. */
#define ELLIPSIS "%E2%80%A6"

void
weir_reply_number(struct rte_tel_data *reply, const char *name, uint64_t value)
{
	rte_tel_data_add_dict_uint(reply, name, value);
}

void
weir_reply_text(struct rte_tel_data *reply, const char *name, const char *text)
{
	char encoded[RTE_TEL_MAX_STRING_LEN + sizeof("%00")] = "";
	size_t length = 0;
	size_t cut = 0;

	for (; *text != '\0' && length < RTE_TEL_MAX_STRING_LEN; text++) {
		unsigned char byte = *text;

		if (length + sizeof(ELLIPSIS) <= RTE_TEL_MAX_STRING_LEN)
			cut = length;
		if (byte < ' ' || byte > '~' || byte == '%')
			length += sprintf(encoded + length, "%%%02X", byte);
		else
			encoded[length++] = (char)byte;
	}
	if (length >= RTE_TEL_MAX_STRING_LEN)
		memcpy(encoded + cut, ELLIPSIS, sizeof(ELLIPSIS));
	rte_tel_data_add_dict_string(reply, name, encoded);
}

void
weir_reply_view(struct rte_tel_data *reply, const struct weir_sheet *sheet, const void *view)
{
	WEIR_SHEET_FOREACH(key, sheet) {
		if (key->kind == WEIR_KEY_TEXT)
			weir_reply_text(reply, key->name, weir_key_text(key, view));
		else
			weir_reply_number(reply, key->name, weir_key_number(key, view));
	}
}

void
weir_reply_traffic(struct rte_tel_data *reply, const struct weir_traffic *traffic)
{
	weir_reply_view(reply, &weir_rx_sheet, &traffic->rx);
	weir_reply_view(reply, &weir_tx_sheet, &traffic->tx);
}

void
weir_reply_error(struct rte_tel_data *reply, const char *format, ...)
{
	char sentence[2 * RTE_TEL_MAX_STRING_LEN];
	va_list args;

	va_start(args, format);
	vsnprintf(sentence, sizeof(sentence), format, args);
	va_end(args);
	weir_reply_text(reply, "error", sentence);
}

bool
weir_reply_parse_number(struct rte_tel_data *reply, const char *text, uint64_t *number)
{
	if (weir_parse_number("it", text, WEIR_UNIT_COUNT, 0, UINT64_MAX, number) == 0)
		return true;
	weir_reply_error(reply, "a whole number must follow the comma, not '%s'", text);
	return false;
}

bool
weir_page_add(struct weir_page *page, uint64_t number)
{
	page->has_next = page->count == RTE_DIM(page->numbers);
	if (page->has_next)
		page->next = number;
	else
		page->numbers[page->count++] = number;
	return !page->has_next;
}

void
weir_reply_page(struct rte_tel_data *reply, const struct weir_page *page, uint64_t total)
{
	struct rte_tel_data *list = rte_tel_data_alloc();

	if (list == NULL) {
		weir_reply_error(reply, "out of memory");
		return;
	}
	rte_tel_data_start_array(list, RTE_TEL_UINT_VAL);
	for (unsigned int i = 0; i < page->count; i++)
		rte_tel_data_add_array_uint(list, page->numbers[i]);
	rte_tel_data_add_dict_container(reply, "list", list, 0);
	weir_reply_number(reply, "total", total);
	if (page->has_next)
		weir_reply_number(reply, "next", page->next);
}
