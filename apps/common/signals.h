/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef APP_SIGNALS_H
#define APP_SIGNALS_H

#include <stdbool.h>

extern bool app_stop_flag;

/*
 * From here on SIGINT, SIGTERM and SIGHUP only ask the program to stop. Another one,
 * a second or more later, kills it.
 */
void app_signals_install(void);

/* Has that second signal call @function, which is async-signal-safe, first. NULL for none. */
void app_signals_before_death(void (*function)(void));

static inline bool
app_stop_requested(void)
{
	return __atomic_load_n(&app_stop_flag, __ATOMIC_RELAXED);
}

#endif /* APP_SIGNALS_H */
