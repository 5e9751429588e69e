/* SPDX-License-Identifier: BSD-3-Clause */

/* Runs seeds in worker processes, so that even a crash or an endless loop names its seed. */

#include <getopt.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "soak.h"

#define JOBS_MAX 256
#define SEED_CPU_S 20

/* A run of this many seeds meets everything in tally.h. */
#define THOROUGH_SEEDS 500

enum { SEED, COUNT, SECONDS, JOBS, TRACE, HELP, FLAGS };

static const char usage[] =
	"usage: soak [--seed FIRST] [--count N] [--seconds S] [--jobs N] [--trace]\n"
	"Runs seeds from FIRST (1) on, until N are done or S seconds are over; with neither, one.\n";

static const struct option flags[] = {{"seed", required_argument, NULL, SEED},
				      {"count", required_argument, NULL, COUNT},
				      {"seconds", required_argument, NULL, SECONDS},
				      {"jobs", required_argument, NULL, JOBS},
				      {"trace", no_argument, NULL, TRACE},
				      {"help", no_argument, NULL, HELP},
				      {0}};

static uint64_t values[FLAGS] = {[SEED] = 1, [JOBS] = 1};

static struct board {
	uint64_t taken;
	bool stop;
	struct worker {
		pid_t pid;
		uint64_t seed;
		uint64_t done;
		uint64_t digest; /* A sum, so that it does not depend on who ran which. */
		struct tally tally;
	} workers[JOBS_MAX];
} * board;

static void
read_flags(int argc, char **argv)
{
	int flag;

	while ((flag = getopt_long(argc, argv, "", flags, NULL)) >= 0 && flag < FLAGS) {
		if (weir_parse_number(flags[flag].name, optarg ?: "1", WEIR_UNIT_COUNT,
				      flag != SEED, flag == JOBS ? JOBS_MAX : INT64_MAX,
				      &values[flag]) < 0) {
			fprintf(stderr, "soak: %s\n", weir_last_error());
			exit(2);
		}
	}
	if (flag >= 0 || optind < argc || values[HELP]) {
		fputs(usage, values[HELP] ? stdout : stderr);
		exit(values[HELP] ? EXIT_SUCCESS : 2);
	}
	if (values[COUNT] == 0)
		values[COUNT] = values[SECONDS] != 0 ? INT64_MAX : 1;
}

static __rte_noreturn void
work(struct worker *worker)
{
	char *eal[] = {"soak", "--no-huge", "--no-telemetry", "--log-level=*:critical"};
	const struct itimerval limit = {.it_value.tv_sec = SEED_CPU_S};
	uint64_t number;

	EXPECT(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
	EXPECT(weir_eal_init(RTE_DIM(eal), eal, "heap=32M", WEIR_EAL_KEEP_AFFINITY) == 0);
	weir_clock_override = weir_sim_clock;
	messages_start();
	while (!__atomic_load_n(&board->stop, __ATOMIC_RELAXED) &&
	       (number = __atomic_fetch_add(&board->taken, 1, __ATOMIC_RELAXED)) < values[COUNT]) {
		worker->seed = values[SEED] + number;
		setitimer(ITIMER_VIRTUAL, &limit, NULL);
		worker->digest += world_run(worker->seed, values[TRACE]);
		worker->done++;
	}
	worker->tally = tally;
	rte_eal_cleanup();
	exit(EXIT_SUCCESS);
}

static void
stop_workers(int number __rte_unused)
{
	__atomic_store_n(&board->stop, true, __ATOMIC_RELAXED);
}

static bool
await_workers(const char *program)
{
	bool passed = true;
	int status;

	for (pid_t pid; (pid = wait(&status)) > 0;) {
		const struct worker *worker = board->workers;

		if (status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE))
			continue;
		while (worker->pid != pid)
			worker++;
		stop_workers(0);
		fprintf(stderr,
			"Seed %" PRIu64 " failed%s%s. Replay it: %s --seed %" PRIu64 " --trace\n",
			worker->seed, WIFSIGNALED(status) ? ": " : "",
			WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "", program,
			worker->seed);
		passed = false;
	}
	return passed;
}

static bool
report(void)
{
	struct worker all = {0};
	bool thorough = true;

#define ADD(name) all.tally.name += worker->tally.name;
#define PRINT(name)                                                                                \
	printf("  %-20s %" PRIu64 "\n", #name, all.tally.name);                                    \
	thorough &= all.tally.name > 0;

	for (uint64_t job = 0; job < values[JOBS]; job++) {
		const struct worker *worker = &board->workers[job];

		all.done += worker->done;
		all.digest += worker->digest;
		TALLIES(ADD)
	}
	printf("%" PRIu64 " seeds from %" PRIu64 " passed, with digest %016" PRIx64 "\n", all.done,
	       values[SEED], all.digest);
	TALLIES(PRINT)
	if (thorough || all.done < THOROUGH_SEEDS)
		return true;
	fputs("soak: one of those never happened\n", stderr);
	return false;
}

int
main(int argc, char **argv)
{
	read_flags(argc, argv);
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	EXPECT(board != MAP_FAILED);
	/* Workers too, so that an interrupt ends the run after their seeds, with its report. */
	signal(SIGINT, stop_workers);
	signal(SIGTERM, stop_workers);
	signal(SIGALRM, stop_workers);
	for (uint64_t job = 0; job < values[JOBS]; job++) {
		pid_t pid = fork();

		EXPECT(pid >= 0);
		if (pid == 0)
			work(&board->workers[job]);
		board->workers[job].pid = pid;
	}
	alarm(RTE_MIN(values[SECONDS], (uint64_t)INT32_MAX));
	return await_workers(argv[0]) && report() ? EXIT_SUCCESS : EXIT_FAILURE;
}
