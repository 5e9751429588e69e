/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/args.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_string_fns.h>

#include <weir.h>

#include "common/config.h"
#include "common/help.h"
#include "common/output.h"

#define ADDRESS_FLAGS "--listen, --once, --connect, "
#define COMMON_FLAGS "--dev, -o, --config, --show-config, --help, --version"

/*
 * The arguments that are left, and the one in hand. getopt_long() would take any prefix of a
 * flag, so that adding a flag could break a script.
 */
struct cursor {
	char **rest;
	char name[64];
	const char *attached; /* The value in "--name=value" or "-ovalue", or NULL. */
};

static void
require(int result)
{
	if (result < 0)
		app_bad_usage("%s", weir_last_error());
}

static bool
cursor_next(struct cursor *cursor)
{
	const char *word = *cursor->rest;
	int length;

	if (word == NULL)
		return false;
	cursor->rest++;
	length = (int)(strncmp(word, "--", 2) == 0 ? strcspn(word, "=") : strlen(word));
	cursor->attached = word[length] == '=' ? word + length + 1 : NULL;
	if (strncmp(word, "-o", 2) == 0 && length > 2) {
		length = 2;
		cursor->attached = word + length;
	}
	snprintf(cursor->name, sizeof(cursor->name), "%.*s", length, word);
	return true;
}

static bool
cursor_is(const struct cursor *cursor, const char *name)
{
	return strcmp(cursor->name, name) == 0;
}

static bool
cursor_names(const struct cursor *cursor, const struct app_flag *flag)
{
	if (strncmp(cursor->name, "--", 2) == 0)
		return strcmp(cursor->name + 2, flag->name) == 0;
	return flag->letter != 0 && cursor_is(cursor, (char[]){'-', flag->letter, '\0'});
}

static const char *
take_value(struct cursor *cursor)
{
	if (cursor->attached != NULL)
		return cursor->attached;
	if (*cursor->rest == NULL)
		app_bad_usage("%s needs a value; --help says which", cursor->name);
	return *cursor->rest++;
}

static bool
take_switch(const struct cursor *cursor)
{
	if (cursor->attached != NULL)
		app_bad_usage("%s cannot be '%s': it takes no value", cursor->name,
			      cursor->attached);
	return true;
}

static const char *
take_address(struct cursor *cursor, const char *same, const char *opposite, bool both)
{
	const char *uri = take_value(cursor);

	if (same != NULL || (opposite != NULL && !both))
		app_bad_usage("%s %s is one address too many: give one --listen or one --connect%s",
			      cursor->name, uri, both ? ", or one of each" : "");
	require(weir_address_check(uri));
	return uri;
}

static void
take_dev(struct cursor *cursor, struct app_args *args)
{
	const char *spec = take_value(cursor);

	require(weir_dev_check(spec));
	if (args->dev_count == APP_DEVS_MAX)
		app_bad_usage("--dev %s is one too many: at most %d are allowed", spec,
			      APP_DEVS_MAX);
	args->devs[args->dev_count++] = spec;
}

void
app_args_override(struct app_args *args, const char *options)
{
	char *joined;

	if (asprintf(&joined, "%s,%s", args->overrides ?: "", options) < 0)
		joined = NULL;
	free(args->overrides);
	args->overrides = app_need(joined);
}

static void
take_config(struct cursor *cursor, struct app_args *args)
{
	const char *path = take_value(cursor);

	if (args->config != NULL)
		app_bad_usage("--config %s is one file too many: give one --config", path);
	args->config = path;
}

static bool
parse_common_flag(struct cursor *cursor, struct app_args *args, const struct app_usage *usage)
{
	if (cursor_is(cursor, "--listen")) {
		args->listen =
			take_address(cursor, args->listen, args->connect, usage->both_addresses);
	} else if (cursor_is(cursor, "--connect")) {
		args->connect =
			take_address(cursor, args->connect, args->listen, usage->both_addresses);
	} else if (cursor_is(cursor, "--once")) {
		args->once = take_switch(cursor);
	} else if (cursor_is(cursor, "--dev")) {
		take_dev(cursor, args);
	} else if (cursor_is(cursor, "-o")) {
		app_args_override(args, take_value(cursor));
	} else if (cursor_is(cursor, "--config")) {
		take_config(cursor, args);
	} else if (cursor_is(cursor, "--show-config")) {
		args->show_config = take_switch(cursor);
	} else if (cursor_is(cursor, "--help") || cursor_is(cursor, "-h")) {
		app_print_help(usage);
		exit(app_flush_results(EXIT_SUCCESS));
	} else if (cursor_is(cursor, "--version")) {
		printf("%s %s\n", program_invocation_short_name, weir_version());
		exit(app_flush_results(EXIT_SUCCESS));
	} else {
		return false;
	}
	return true;
}

static uint64_t
parse_choice(const char *name, const char *text, const char *const *choices)
{
	char allowed[128] = "";

	for (unsigned int i = 0; choices[i] != NULL; i++) {
		if (strcmp(text, choices[i]) == 0)
			return i;
		if (i > 0)
			strlcat(allowed, choices[i + 1] != NULL ? ", " : " or ", sizeof(allowed));
		strlcat(allowed, choices[i], sizeof(allowed));
	}
	app_bad_usage("%s cannot be '%s': it takes %s", name, text, allowed);
}

static uint64_t
parse_number(const char *name, const char *text, enum weir_unit unit, const struct app_flag *flag)
{
	uint64_t value = 0;

	require(weir_parse_number(name, text, unit, flag->min, flag->max, &value));
	return value;
}

static uint64_t
parse_time(const char *name, const char *text, const struct app_flag *flag)
{
	char seconds[32];
	uint64_t value = 0;

	if (text[strspn(text, "0123456789.")] == '\0' &&
	    snprintf(seconds, sizeof(seconds), "%ss", text) < (int)sizeof(seconds) &&
	    weir_parse_number(name, seconds, WEIR_UNIT_NS, flag->min, flag->max, &value) == 0)
		return value;
	return parse_number(name, text, WEIR_UNIT_NS, flag);
}

static uint64_t
take_flag(struct cursor *cursor, const struct app_flag *flag)
{
	switch (flag->kind) {
	case APP_FLAG_COUNT:
		return parse_number(cursor->name, take_value(cursor), WEIR_UNIT_COUNT, flag);
	case APP_FLAG_BYTES:
		return parse_number(cursor->name, take_value(cursor), WEIR_UNIT_BYTES, flag);
	case APP_FLAG_TIME:
		return parse_time(cursor->name, take_value(cursor), flag);
	case APP_FLAG_CHOICE:
		return parse_choice(cursor->name, take_value(cursor), flag->choices);
	default:
		return take_switch(cursor);
	}
}

static void
parse_own_flag(struct cursor *cursor, const struct app_usage *usage)
{
	char known[512] = "";

	for (unsigned int i = 0; i < usage->flag_count; i++) {
		struct app_flag *flag = &usage->flags[i];
		size_t used = strlen(known);

		if (cursor_names(cursor, flag)) {
			if (flag->kind == APP_FLAG_TEXT)
				*flag->text = take_value(cursor);
			else
				*flag->value = take_flag(cursor, flag);
			flag->given = true;
			return;
		}
		snprintf(known + used, sizeof(known) - used, "--%s, ", flag->name);
	}
	app_bad_usage("unknown argument '%s'; the flags are %s%s" COMMON_FLAGS
		      ", and EAL's go before a '--'",
		      cursor->name, known, usage->is_daemon ? "" : ADDRESS_FLAGS);
}

/* Gives the app's own arguments. */
static char **
split_eal_args(struct app_args *args, int argc, char **argv)
{
	args->eal_argv = argv;
	args->eal_argc = 1;
	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "--") == 0) {
			args->eal_argc = i;
			return argv + i + 1;
		}
	}
	return argv + 1;
}

void
app_args_parse(struct app_args *args, const struct app_usage *usage, int argc, char **argv)
{
	struct cursor cursor = {0};

	memset(args, 0, sizeof(*args));
	cursor.rest = split_eal_args(args, argc, argv);
	while (cursor_next(&cursor))
		if (!parse_common_flag(&cursor, args, usage))
			parse_own_flag(&cursor, usage);
	if (args->once && args->listen == NULL)
		app_bad_usage("--once is allowed only with --listen");
	if (usage->is_daemon && (args->listen != NULL || args->connect != NULL))
		app_bad_usage("--listen and --connect are for its clients; give it --dev DRIVER");
	if (args->overrides != NULL)
		app_config_check_overrides(args->overrides, usage->is_daemon);
	app_config_load(args);
}

void
app_args_default_options(struct app_args *args, const char *defaults)
{
	free(args->options);
	args->options = app_config_options(args, defaults);
	if (args->show_config)
		app_config_show(args);
}

void
app_args_free(struct app_args *args)
{
	free(args->overrides);
	free(args->options);
	args->overrides = NULL;
	args->options = NULL;
}
