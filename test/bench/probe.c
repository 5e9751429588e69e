/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Prints the nanoseconds that a cache line takes from one CPU to another. It is
 * the floor under any shared-memory latency, and it moves when a hypervisor
 * moves the CPUs.
 */

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A line's address decides the path it takes, so each batch has a line of its own. */
#define BATCHES 101
#define ROUND_TRIPS 500

/* Twice a cache line, because some CPUs fetch lines in pairs. */
static struct {
	_Alignas(128) atomic_uint count;
} lines[BATCHES];

static uint64_t
now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

/* One side turns even counts into odd ones, and the other turns them even again. */
static void
rally(atomic_uint *line, unsigned int first)
{
	for (unsigned int turn = first; turn < 2 * ROUND_TRIPS; turn += 2) {
		while (atomic_load_explicit(line, memory_order_acquire) != turn)
			;
		atomic_store_explicit(line, turn + 1, memory_order_release);
	}
}

static void *
answer(void *unused)
{
	for (int batch = 0; batch < BATCHES; batch++)
		rally(&lines[batch].count, 1);
	return unused;
}

static int
compare_times(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a;
	uint64_t right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

/* The median leaves out the batches in which a thread was not running. */
static double
median_one_way_ns(void)
{
	uint64_t times[BATCHES];
	uint64_t median;

	for (int batch = 0; batch < BATCHES; batch++) {
		uint64_t start = now_ns();

		rally(&lines[batch].count, 0);
		times[batch] = now_ns() - start;
	}
	qsort(times, BATCHES, sizeof(times[0]), compare_times);
	median = times[BATCHES / 2];
	return (double)median / (2 * ROUND_TRIPS);
}

static void
pin_to(const char *text)
{
	char *end;
	unsigned long cpu = strtoul(text, &end, 10);
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (end == text || *end != '\0' || sched_setaffinity(0, sizeof(set), &set) != 0) {
		fprintf(stderr, "probe: cannot run on CPU '%s'\n", text);
		exit(EXIT_FAILURE);
	}
}

int
main(int argc, char **argv)
{
	pthread_t other;
	int error;

	if (argc != 3 || strcmp(argv[1], argv[2]) == 0) {
		fprintf(stderr, "usage: probe CPU OTHER_CPU\n");
		return 2;
	}
	/* A new thread inherits the affinity of its creator. */
	pin_to(argv[2]);
	error = pthread_create(&other, NULL, answer, NULL);
	if (error != 0) {
		fprintf(stderr, "probe: cannot start a thread: %s\n", strerror(error));
		return EXIT_FAILURE;
	}
	pin_to(argv[1]);
	printf("%.1f\n", median_one_way_ns());
	pthread_join(other, NULL);
	return EXIT_SUCCESS;
}
