/* SPDX-License-Identifier: BSD-3-Clause */

#include "conf/parse.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <rte_debug.h>

#include <weir.h>

#include "base/error.h"
#include "conf/draft.h"

struct suffix {
	const char *text;
	uint64_t scale;
};

/* Largest first, ending with a scale of 0. */
static const struct suffix count_suffixes[] = {{"", 1}, {NULL, 0}};
static const struct suffix byte_suffixes[] = {
	{"G", 1 << 30}, {"M", 1 << 20}, {"K", 1 << 10}, {"", 1}, {NULL, 0}};
static const struct suffix time_suffixes[] = {
	{"s", 1000000000}, {"ms", 1000000}, {"us", 1000}, {"ns", 1}, {NULL, 0}};

static const struct suffix *
option_suffixes(const struct weir_option *option)
{
	if (option->type == WEIR_OPTION_COUNT || option->type == WEIR_OPTION_COUNT_OR_EMPTY)
		return count_suffixes;
	return option->type == WEIR_OPTION_BYTES ? byte_suffixes : time_suffixes;
}

/* Accepts a fraction where the suffix makes it whole: 1.5K and 0.25s, but not 1.5. */
static bool
scan_number(const char *text, const struct suffix *suffix, uint64_t *value)
{
	unsigned __int128 digits = 0;
	uint64_t divisor = 1;
	bool in_fraction = false;

	if (!isdigit((unsigned char)*text))
		return false;
	for (;; text++) {
		if (*text == '.' && !in_fraction && isdigit((unsigned char)text[1])) {
			in_fraction = true;
			continue;
		}
		if (!isdigit((unsigned char)*text))
			break;
		digits = digits * 10 + (*text - '0');
		if (digits > UINT64_MAX ||
		    (in_fraction && __builtin_mul_overflow(divisor, 10, &divisor)))
			return false;
	}
	if (digits == 0 && *text == '\0') {
		*value = 0;
		return true;
	}
	while (suffix->scale != 0 && strcasecmp(text, suffix->text) != 0)
		suffix++;
	digits *= suffix->scale;
	*value = digits / divisor;
	return suffix->scale != 0 && digits % divisor == 0 && digits / divisor <= UINT64_MAX;
}

static void
format_number(char *text, size_t size, const struct suffix *suffix, uint64_t value)
{
	while (value % suffix->scale != 0)
		suffix++;
	snprintf(text, size, "%" PRIu64 "%s", value / suffix->scale,
		 value == 0 ? "" : suffix->text);
}

static bool
scan_choice(const char *text, const char *choices, uint64_t *index)
{
	for (*index = 0;; ++*index) {
		size_t length = strcspn(choices, "|");

		if (strlen(text) == length && strncasecmp(text, choices, length) == 0)
			return true;
		if (choices[length] == '\0')
			return false;
		choices += length + 1;
	}
}

void
weir_option_allowed(const struct weir_option *option, char *text, size_t size)
{
	char min[24];
	char max[24];

	if (option->type == WEIR_OPTION_TEXT) {
		snprintf(text, size, "text of up to %" PRIu64 " bytes", option->max);
	} else if (option->type == WEIR_OPTION_CHOICE) {
		const char *bar = strrchr(option->choices, '|');

		snprintf(text, size, "%.*s or %s", (int)(bar - option->choices), option->choices,
			 bar + 1);
	} else {
		format_number(min, sizeof(min), option_suffixes(option), option->min);
		format_number(max, sizeof(max), option_suffixes(option), option->max);
		snprintf(text, size, "%s to %s%s%s", min, max,
			 option->type == WEIR_OPTION_TIME_OR_OFF ? ", or off" : "",
			 option->type == WEIR_OPTION_COUNT_OR_EMPTY ? ", or empty" : "");
	}
}

static bool
option_scan(const struct weir_option *option, const char *text, void *field)
{
	uint64_t value = 0;

	if (option->type == WEIR_OPTION_TEXT) {
		if (strlen(text) > option->max)
			return false;
		snprintf(field, WEIR_TEXT_SIZE, "%s", text);
		return true;
	}
	if (option->type == WEIR_OPTION_CHOICE) {
		if (!scan_choice(text, option->choices, &value))
			return false;
	} else if (option->type == WEIR_OPTION_COUNT_OR_EMPTY && *text == '\0') {
		value = WEIR_COUNT_EMPTY;
	} else if (option->type != WEIR_OPTION_TIME_OR_OFF || strcasecmp(text, "off") != 0) {
		if (!scan_number(text, option_suffixes(option), &value) || value < option->min ||
		    value > option->max)
			return false;
	}
	*(uint64_t *)field = value;
	return true;
}

int
weir_option_set(const struct weir_option *option, const char *text, void *conf)
{
	static const char *const hints[] = {
		[WEIR_OPTION_COUNT] = "a whole number from ",
		[WEIR_OPTION_COUNT_OR_EMPTY] = "a whole number from ",
		[WEIR_OPTION_BYTES] = "a size (K, M, G) from ",
		[WEIR_OPTION_TIME] = "a time (us, ms, s) from ",
		[WEIR_OPTION_TIME_OR_OFF] = "a time (us, ms, s) from ",
		[WEIR_OPTION_CHOICE] = "",
		[WEIR_OPTION_TEXT] = "",
	};
	char allowed[96];

	if (text != NULL && option_scan(option, text, RTE_PTR_ADD(conf, option->offset)))
		return 0;
	weir_option_allowed(option, allowed, sizeof(allowed));
	if (text == NULL)
		return weir_fail(EINVAL, "%s needs '=' and a value: %s", option->name, allowed);
	return weir_fail(EINVAL, "%s cannot be '%.64s': it takes %s%s", option->name, text,
			 hints[option->type], allowed);
}

/* What parse_pair() would not give back as it is. */
static bool
breaks_pair(const char *text)
{
	size_t length = strlen(text);

	return strchr(text, ',') != NULL || isblank((unsigned char)text[0]) ||
	       (length > 0 && isblank((unsigned char)text[length - 1]));
}

int
weir_option_check(const struct weir_option *option, const char *text)
{
	struct weir_option alone = *option;
	uint64_t field[WEIR_TEXT_SIZE / sizeof(uint64_t) + 1];

	alone.offset = 0;
	if (weir_option_set(&alone, text, field) < 0)
		return -EINVAL;
	if (text != NULL && breaks_pair(text))
		return weir_fail(EINVAL,
				 "%s cannot be '%s': it takes text with no comma, "
				 "and no blank at either end",
				 option->name, text);
	return 0;
}

static void
format_choice(char *text, size_t size, const char *choices, uint64_t index)
{
	for (; index > 0; index--)
		choices += strcspn(choices, "|") + 1;
	snprintf(text, size, "%.*s", (int)strcspn(choices, "|"), choices);
}

void
weir_option_format(const struct weir_option *option, const void *conf, char text[WEIR_TEXT_SIZE])
{
	const void *field = RTE_PTR_ADD(conf, option->offset);
	const uint64_t *number = field;

	if (option->type == WEIR_OPTION_TEXT)
		snprintf(text, WEIR_TEXT_SIZE, "%s", (const char *)field);
	else if (option->type == WEIR_OPTION_CHOICE)
		format_choice(text, WEIR_TEXT_SIZE, option->choices, *number);
	else if (option->type == WEIR_OPTION_TIME_OR_OFF && *number == 0)
		snprintf(text, WEIR_TEXT_SIZE, "off");
	else if (option->type == WEIR_OPTION_COUNT_OR_EMPTY && *number == WEIR_COUNT_EMPTY)
		text[0] = '\0';
	else
		format_number(text, WEIR_TEXT_SIZE, option_suffixes(option), *number);
}

int
weir_parse_number(const char *name, const char *text, enum weir_unit unit, uint64_t min,
		  uint64_t max, uint64_t *value)
{
	struct weir_option option = {.name = name, .min = min, .max = max};

	if (unit == WEIR_UNIT_COUNT)
		option.type = WEIR_OPTION_COUNT;
	else if (unit == WEIR_UNIT_BYTES)
		option.type = WEIR_OPTION_BYTES;
	else if (unit == WEIR_UNIT_NS)
		option.type = WEIR_OPTION_TIME;
	else
		return weir_fail(EINVAL, "unit %u is none of WEIR_UNIT_*", unit);
	return weir_option_set(&option, text, value);
}

const struct weir_option *
weir_option_find(const struct weir_option_table *table, const char *name)
{
	for (unsigned int i = 0; i < table->count; i++)
		if (strcasecmp(table->options[i].name, name) == 0)
			return &table->options[i];
	return NULL;
}

const char *
weir_scope_name(unsigned int scope)
{
	static const char *const names[] = {"poller", "listener", "connection", "channel",
					    "stream", "proxyd",	  "device"};

	return names[__builtin_ctz(scope)];
}

void
weir_options_list(const struct weir_option_table *table, unsigned int scopes, FILE *stream)
{
	const char *separator = "";

	for (unsigned int i = 0; i < table->count; i++) {
		if (table->options[i].scope & scopes) {
			fprintf(stream, "%s%s", separator, table->options[i].name);
			separator = ", ";
		}
	}
}

static int
fail_unknown(const struct weir_option_table *table, unsigned int scopes, const char *name)
{
	struct weir_draft draft;

	if (weir_draft_open(&draft) < 0)
		return -ENOMEM;
	fprintf(draft.stream, "unknown option '%.48s'; the options are ", name);
	weir_options_list(table, scopes, draft.stream);
	return weir_draft_fail(&draft);
}

static char *
trim(char *text)
{
	size_t length;

	text += strspn(text, " \t");
	for (length = strlen(text); length > 0 && isblank((unsigned char)text[length - 1]);)
		text[--length] = '\0';
	return text;
}

static int
parse_pair(const struct weir_option_table *table, unsigned int scopes, char *pair, void *conf)
{
	const char *name = trim(strsep(&pair, "="));
	const struct weir_option *option = weir_option_find(table, name);

	if (*name == '\0' && pair == NULL)
		return 0;
	if (option == NULL)
		return fail_unknown(table, scopes, name);
	if ((option->scope & scopes) == 0)
		return weir_fail(EINVAL, "%s is an option of the %s; give it when creating that",
				 option->name, weir_scope_name(option->scope));
	return weir_option_set(option, pair == NULL ? NULL : trim(pair), conf);
}

/* Not rte_kvargs, which cannot say which pair it refused and stops at 32 of them. */
int
weir_options_parse(const struct weir_option_table *table, unsigned int scopes, const char *text,
		   void *conf)
{
	char *copy;
	int result = 0;

	if (text == NULL)
		return 0;
	copy = strdup(text);
	if (copy == NULL)
		return weir_fail(ENOMEM, "out of memory");
	for (char *rest = copy; rest != NULL && result == 0;)
		result = parse_pair(table, scopes, strsep(&rest, ","), conf);
	free(copy);
	return result;
}

void
weir_options_default(const struct weir_option_table *table, void *conf)
{
	for (unsigned int i = 0; i < table->count; i++)
		RTE_VERIFY(weir_option_set(&table->options[i], table->options[i].fallback, conf) ==
			   0);
}
