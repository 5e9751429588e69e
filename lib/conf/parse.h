/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_PARSE_H
#define WEIR_PARSE_H

/* Table-driven parsing of "key=value,..." into a struct. */

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define WEIR_TEXT_SIZE 33 /* A text option's field: 32 bytes and a NUL. */
#define WEIR_COUNT_EMPTY UINT64_MAX

/* Every field is a uint64_t, except that text is a char[WEIR_TEXT_SIZE]. */
enum weir_option_type {
	WEIR_OPTION_COUNT,
	WEIR_OPTION_COUNT_OR_EMPTY, /* "" is WEIR_COUNT_EMPTY. */
	WEIR_OPTION_BYTES,
	WEIR_OPTION_TIME,	 /* In nanoseconds. */
	WEIR_OPTION_TIME_OR_OFF, /* "off" is 0. */
	WEIR_OPTION_CHOICE,	 /* The index of a word in "choices". */
	WEIR_OPTION_TEXT,
};

/* What an option belongs to. A call accepts a mask of these. */
#define WEIR_SCOPE_POLLER (1u << 0)
#define WEIR_SCOPE_LISTENER (1u << 1)
#define WEIR_SCOPE_CONNECTION (1u << 2) /* Channels and streams alike. */
#define WEIR_SCOPE_CHANNEL (1u << 3)
#define WEIR_SCOPE_STREAM (1u << 4)
#define WEIR_SCOPE_DAEMON (1u << 5)
#define WEIR_SCOPE_DEVICE (1u << 6)
#define WEIR_SCOPES_LIBRARY (WEIR_SCOPE_DEVICE - 1)

struct weir_option {
	const char *name;
	size_t offset;
	unsigned int scope;
	enum weir_option_type type;
	uint64_t min;
	uint64_t max;
	const char *choices; /* Words between '|', such as "off|on". */
	const char *fallback;
	const char *help;
};

/* Starts an entry whose key is the name of its field. */
#define WEIR_OPTION(conf, field, scope_, type_)                                                    \
	.name = #field, .offset = offsetof(conf, field), .scope = WEIR_SCOPE_##scope_,             \
	.type = WEIR_OPTION_##type_

struct weir_option_table {
	const struct weir_option *options;
	unsigned int count;
	size_t conf_size;
};

void weir_options_default(const struct weir_option_table *table, void *conf);

/* "text" may be NULL. On failure, -EINVAL, "conf" may be partly changed. */
int weir_options_parse(const struct weir_option_table *table, unsigned int scopes, const char *text,
		       void *conf);

const struct weir_option *weir_option_find(const struct weir_option_table *table, const char *name);

/* Writes the names of the options that have one of the scopes, between commas. */
void weir_options_list(const struct weir_option_table *table, unsigned int scopes, FILE *stream);

/* Sets one option. NULL, for a key that came with no value, is refused. 0 or -EINVAL. */
int weir_option_set(const struct weir_option *option, const char *text, void *conf);

/* Whether "text" is a value of the option, and one that "key=value,..." can carry. */
int weir_option_check(const struct weir_option *option, const char *text);

/* The option's value in "conf", as weir_option_set() takes it. */
void weir_option_format(const struct weir_option *option, const void *conf,
			char text[WEIR_TEXT_SIZE]);

/* Says in words what the option takes. */
void weir_option_allowed(const struct weir_option *option, char *text, size_t size);

const char *weir_scope_name(unsigned int scope);

#endif /* WEIR_PARSE_H */
