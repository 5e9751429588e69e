/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/runtime.h"

#include <errno.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_errno.h>

#include "common/output.h"

int
app_report_failure(int error)
{
	app_log("%s", weir_last_error());
	return error == EINVAL || error == EEXIST ? EXIT_USAGE : EXIT_FAILURE;
}

static int
run_with_poller(const struct app_args *args, app_main_fn *body, void *context)
{
	struct weir_poller *poller = weir_poller_create(args->options);
	int result = 0;
	int status;

	if (poller == NULL)
		return app_report_failure(rte_errno);
	for (unsigned int i = 0; i < args->dev_count && result == 0; i++)
		result = weir_poller_open_dev(poller, args->devs[i]);
	status = result < 0 ? app_report_failure(-result) : body(poller, context);
	weir_poller_destroy(poller);
	return status;
}

int
app_run(const struct app_args *args, app_main_fn *body, void *context)
{
	int result = weir_eal_init(args->eal_argc, args->eal_argv, args->options, 0);
	int status;

	if (result < 0)
		return app_report_failure(-result);
	status = run_with_poller(args, body, context);
	rte_eal_cleanup();
	return app_flush_results(status);
}
