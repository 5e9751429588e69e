/* SPDX-License-Identifier: BSD-3-Clause */

#include "fuzz.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#include <rte_log.h>
#include <rte_random.h>

#include "base/error.h"
#include "base/text.h"
#include "common/cases.h"
#include "common/end.h"
#include "common/pattern.h"
#include "common/process.h"
#include "sim/sim.h"

#define SEEDS_FLAG "--write-seeds="
#define SECRET_RUN 16
#define TARGETS_MAX 32
#define READING_NS 10000

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
ssize_t __wrap_getrandom(void *bytes, size_t size, unsigned int flags);

const char *test_variant;

static const char *seed_folder;
static uint32_t random_draws;

/* So that an input meets the same keys when it is replayed. */
ssize_t
__wrap_getrandom(void *bytes, size_t size, unsigned int flags __rte_unused)
{
	pattern_fill(bytes, size, ++random_draws, 0);
	return size;
}

static uint64_t
count_readings(void)
{
	static uint64_t now;

	return now += READING_NS;
}

void
fuzz_enter(const char *driver)
{
	const struct target *choices[TARGETS_MAX];
	const struct target *each;
	uint32_t count = 0;

	for (unsigned int i = 0; i < TARGETS_MAX && (each = target_selected(i)) != NULL; i++)
		if (strcmp(target_driver(each), driver) == 0)
			choices[count++] = each;
	CHECK(count > 0);
	target = choices[tape_below(count)];
	weir_clock_override = target_is_sim() ? weir_sim_clock : count_readings;
}

void
fuzz_steps(void)
{
	for (int i = 0; i < 3; i++) {
		ends_step();
		if (target_is_sim())
			weir_sim_advance(MS / 40);
	}
}

bool
is_all(const void *bytes, size_t length, uint8_t value)
{
	const uint8_t *first = bytes;

	return length == 0 || (*first == value && memcmp(first, first + 1, length - 1) == 0);
}

bool
holds_secret(const void *bytes, size_t length)
{
	uint8_t run[SECRET_RUN];

	return memmem(bytes, length, memset(run, SECRET_BYTE, sizeof(run)), sizeof(run)) != NULL;
}

bool
is_plain(const char *text)
{
	char shown[4 * WEIR_DETAIL_MAX];

	weir_text_copy(shown, sizeof(shown), text, strlen(text));
	return strcmp(shown, text) == 0;
}

void
fuzz_add_seed(const void *bytes, size_t size)
{
	static unsigned int count;
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/seed-%04u", seed_folder, count++);
	file = fopen(path, "w");
	CHECK(file != NULL && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

__rte_weak void
fuzz_start(void)
{
}

/* libFuzzer passes over flags with two dashes. It reads its corpus after this. */
int
LLVMFuzzerInitialize(int *argc, char ***argv)
{
	unsetenv("WEIR_TEST_TARGETS");
	test_process_start();
	atexit(test_process_end);
	rte_log_set_global_level(RTE_LOG_CRIT);
	fuzz_start();
	for (int i = 1; i < *argc; i++)
		if (strncmp((*argv)[i], SEEDS_FLAG, strlen(SEEDS_FLAG)) == 0)
			seed_folder = (*argv)[i] + strlen(SEEDS_FLAG);
	if (seed_folder != NULL)
		fuzz_write_seeds();
	return 0;
}

/* libFuzzer's watchdog ticks with a signal, which must not fail a call of the mocks'. */
static void
restart_calls_after_alarms(void)
{
	struct sigaction action;

	if (sigaction(SIGALRM, NULL, &action) < 0 || (action.sa_flags & SA_RESTART))
		return;
	action.sa_flags |= SA_RESTART;
	sigaction(SIGALRM, &action, NULL);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	unsigned int files = test_process_open_files();
	struct weir_sim_stats sim;

	restart_calls_after_alarms();
	tape = (struct tape){.next = data, .left = size};
	random_draws = 0;
	rte_srand(1);
	fuzz_one();
	sim = weir_sim_stats();
	CHECK_EQ(sim.devs + sim.mrs + sim.cqs + sim.qps + sim.listeners + sim.requests, 0);
	CHECK_EQ(test_process_open_files(), files);
	return 0;
}
