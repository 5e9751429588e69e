/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef APP_RUNTIME_H
#define APP_RUNTIME_H

#include <weir.h>

#include "common/args.h"

/* The body of an app. Gives the exit status. */
typedef int app_main_fn(struct weir_poller *poller, void *context);

/* Runs @body with EAL started and a poller with its --dev devices, then ends both. */
int app_run(const struct app_args *args, app_main_fn *body, void *context);

/* Runs @body with EAL started under weir_eal_init()'s @flags, for an app with several pollers. */
int app_run_with_eal(const struct app_args *args, unsigned int flags, int (*body)(void *context),
		     void *context);

/* Opens the --dev devices. Gives an exit status. */
int app_open_devs(const struct app_args *args, struct weir_poller *poller);

/* The exit status for a call that failed with @error. */
int app_status_for(int error);

/* Logs weir_last_error() for a call that failed with @error, and gives the exit status. */
int app_report_failure(int error);

#endif /* APP_RUNTIME_H */
