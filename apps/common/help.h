/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef APP_HELP_H
#define APP_HELP_H

#include "common/args.h"

void app_print_help(const struct app_usage *usage);

#endif /* APP_HELP_H */
