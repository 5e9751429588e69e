/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/config.h"

#include <errno.h>
#include <stdlib.h>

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
