/* SPDX-License-Identifier: BSD-3-Clause */
/* The parsers that keep no state. Nothing that they accept is resolved, opened or dialled. */

#include "parse/parse.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void
parse_add_seed(enum parser parser, const char *format, ...)
{
	char seed[5000] = {'0' + parser};
	va_list list;

	va_start(list, format);
	vsnprintf(seed + 1, sizeof(seed) - 1, format, list);
	va_end(list);
	fuzz_add_seed(seed, strlen(seed));
}

void
fuzz_write_seeds(void)
{
	RTE_BUILD_BUG_ON('0' % PARSERS != 0);
	options_write_seeds();
	addresses_write_seeds();
	commands_write_seeds();
	records_write_seeds();
}

void
fuzz_start(void)
{
	commands_open();
}

void
fuzz_one(void)
{
	static void (*const parsers[PARSERS])(const char *text) = {
		[PARSE_OPTIONS] = parse_options,
		[PARSE_SPEC] = parse_spec,
		[PARSE_FILE] = parse_file,
		[PARSE_NUMBER] = parse_number,
		[PARSE_ADDRESS] = parse_address,
		[PARSE_COMMAND] = parse_command,
		[PARSE_PERF_CONTROL] = parse_perf_control,
		[PARSE_MTU] = parse_mtu,
	};
	enum parser parser = tape_below(PARSERS);
	char *text = strndup((const char *)tape.next, tape.left);

	CHECK(text != NULL);
	parsers[parser](text);
	free(text);
}
