/* SPDX-License-Identifier: BSD-3-Clause */

/* An app's use of weir.conf. */

#ifndef APP_CONFIG_H
#define APP_CONFIG_H

#include <stdio.h>

#include <rte_common.h>

#include <weir.h>

#include "common/args.h"

bool app_option_is_daemons(const struct weir_key_info *option);

/*
 * Exits if a -o, each of which follows a comma, belongs elsewhere. weir.conf may have the
 * daemon's options for every program, but on another's command line they would only seem to work.
 */
void app_config_check_overrides(const char *overrides, bool is_daemon);

/* Reads the file that --config names, or the usual one. Exits if it is bad. */
void app_config_load(const struct app_args *args);

/* The app's @defaults, the file and the command line, for the caller to free. Exits if bad. */
char *app_config_options(const struct app_args *args, const char *defaults);

/* Writes every option in effect, as a weir.conf. Gives an exit status. */
int app_config_print(const struct app_args *args, FILE *stream);

/* Does --show-config. */
__rte_noreturn void app_config_show(const struct app_args *args);

#endif /* APP_CONFIG_H */
