/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/signals.h"

#include <pthread.h>
#include <signal.h>
#include <stdint.h>

#include "common/clock.h"

/* timeout(1) and service managers signal a process and then its group. That is one request. */
#define SAME_REQUEST_MS 1000

bool app_stop_flag;

static int64_t first_signal_ms;
static void (*before_death)(void);

static void
on_signal(int number)
{
	int64_t now_ms = (int64_t)(app_now_ns() / APP_MS);
	int64_t first_ms = 0;

	if (__atomic_compare_exchange_n(&first_signal_ms, &first_ms, now_ms, false,
					__ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
		__atomic_store_n(&app_stop_flag, true, __ATOMIC_RELAXED);
	} else if (now_ms - first_ms >= SAME_REQUEST_MS) {
		void (*function)(void) = __atomic_load_n(&before_death, __ATOMIC_ACQUIRE);

		if (function != NULL)
			function();
		signal(number, SIG_DFL);
		raise(number);
	}
}

void
app_signals_before_death(void (*function)(void))
{
	__atomic_store_n(&before_death, function, __ATOMIC_RELEASE);
}

/*
 * If one of DPDK's threads took a signal, the main thread could go on before the flag is set,
 * and take an end of input that the same signal caused for a true one.
 */
static void
keep_signals_from_new_threads(void)
{
	pthread_attr_t defaults;
	sigset_t stops;

	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGHUP);
	if (pthread_getattr_default_np(&defaults) != 0)
		return;
	pthread_attr_setsigmask_np(&defaults, &stops);
	pthread_setattr_default_np(&defaults);
	pthread_attr_destroy(&defaults);
}

void
app_signals_install(void)
{
	struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
	struct sigaction hangup;

	keep_signals_from_new_threads();
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	/* Under nohup it stays ignored. */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaction(SIGHUP, &action, NULL);
	/* A reader of our output that goes away must not take the channels with it. */
	signal(SIGPIPE, SIG_IGN);
}
