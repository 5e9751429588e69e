/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef FUZZ_PARSE_H
#define FUZZ_PARSE_H

#include "fuzz/rig/fuzz.h"

/* An input's first byte, modulo their number, chooses the parser of the rest. */
enum parser {
	PARSE_OPTIONS,
	PARSE_SPEC,
	PARSE_FILE,
	PARSE_NUMBER,
	PARSE_ADDRESS,
	PARSE_COMMAND,
	PARSE_PERF_CONTROL,
	PARSE_MTU,
	PARSERS,
};

__rte_format_printf(2, 3) void parse_add_seed(enum parser parser, const char *format, ...);

/* Each gets the rest of the tape up to its first NUL, and may read the tape itself instead. */
void parse_options(const char *text);
void parse_spec(const char *text);
void parse_file(const char *text);
void parse_number(const char *text);
void parse_address(const char *text);
void parse_command(const char *text);
void parse_perf_control(const char *text);
void parse_mtu(const char *text);

void options_write_seeds(void);
void addresses_write_seeds(void);
void commands_write_seeds(void);
void records_write_seeds(void);

void commands_open(void);

#endif /* FUZZ_PARSE_H */
