/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/config.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <rte_errno.h>

#include <weir.h>

#include "common/output.h"

/* Not app_log(), whose line is too short for a path and a list of all keys. */
static int
report_failure(void)
{
	int status = rte_errno == ENOMEM ? EXIT_FAILURE : EXIT_USAGE;

	fprintf(stderr, "%s: %s\n", program_invocation_short_name, weir_last_error());
	return status;
}

bool
app_option_is_daemons(const struct weir_key_info *option)
{
	return strcmp(option->scope, "proxyd") == 0;
}

/* The library's options come first, so one of them hides a driver's of the same name. */
static bool
find_option(const char *key, struct weir_key_info *option)
{
	for (unsigned int i = 0; weir_option_describe(i, option) == 0; i++)
		if (strcasecmp(option->name, key) == 0)
			return true;
	return false;
}

static void
check_override(const char *pair, bool is_daemon)
{
	struct weir_key_info option;
	char key[64];

	if (sscanf(pair, " %63[^=, \t]", key) != 1 || !find_option(key, &option))
		return;
	if (!is_daemon && app_option_is_daemons(&option))
		app_bad_usage("%s is an option of weir-proxyd; give it to the daemon", option.name);
	if (weir_dev_check(option.scope) == 0)
		app_bad_usage("%s is an option of a driver; give it as --dev DRIVER,%s=VALUE",
			      option.name, option.name);
}

void
app_config_check_overrides(const char *overrides, bool is_daemon)
{
	for (const char *comma = overrides; (comma = strchr(comma, ',')) != NULL; comma++)
		check_override(comma + 1, is_daemon);
}

void
app_config_load(const struct app_args *args)
{
	if (weir_config_load(args->config, NULL) < 0)
		exit(report_failure());
}

char *
app_config_options(const struct app_args *args, const char *defaults)
{
	char *options = weir_config_options(defaults, args->overrides);

	if (options == NULL)
		exit(report_failure());
	return options;
}

int
app_config_print(const struct app_args *args, FILE *stream)
{
	if (weir_config_dump(stream, args->options, args->devs, args->dev_count) < 0)
		return report_failure();
	return EXIT_SUCCESS;
}

void
app_config_show(const struct app_args *args)
{
	if (args->config == NULL && weir_config_path() != NULL)
		app_log("read %s", weir_config_path());
	exit(app_flush_results(app_config_print(args, stdout)));
}
