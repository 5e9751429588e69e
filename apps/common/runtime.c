/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/runtime.h"

#include <errno.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_errno.h>

#include "common/output.h"

struct run {
	const struct app_args *args;
	app_main_fn *body;
	void *context;
};

int
app_status_for(int error)
{
	return error == EINVAL || error == EEXIST ? EXIT_USAGE : EXIT_FAILURE;
}

int
app_report_failure(int error)
{
	app_log("%s", weir_last_error());
	return app_status_for(error);
}

int
app_open_devs(const struct app_args *args, struct weir_poller *poller)
{
	int result = 0;

	for (unsigned int i = 0; i < args->dev_count && result == 0; i++)
		result = weir_poller_open_dev(poller, args->devs[i]);
	return result < 0 ? app_report_failure(-result) : EXIT_SUCCESS;
}

int
app_run_with_eal(const struct app_args *args, unsigned int flags, int (*body)(void *context),
		 void *context)
{
	int result = weir_eal_init(args->eal_argc, args->eal_argv, args->options,
				   flags | WEIR_EAL_KEEP_POOLS);
	int status;

	if (result < 0)
		return app_report_failure(-result);
	status = body(context);
	rte_eal_cleanup();
	return app_flush_results(status);
}

static int
run_with_poller(void *context)
{
	const struct run *run = context;
	struct weir_poller *poller = weir_poller_create(run->args->options);
	int status;

	if (poller == NULL)
		return app_report_failure(rte_errno);
	status = app_open_devs(run->args, poller);
	if (status == EXIT_SUCCESS)
		status = run->body(poller, run->context);
	weir_poller_destroy(poller);
	return status;
}

int
app_run(const struct app_args *args, app_main_fn *body, void *context)
{
	return app_run_with_eal(args, args->eal_flags, run_with_poller,
				&(struct run){args, body, context});
}
