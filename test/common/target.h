/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_TARGET_H
#define TEST_TARGET_H

/* The devices that the driver and channel suites run on. */

#include <stdbool.h>
#include <stdint.h>

#include <criterion/criterion.h>

#include "base/clock.h"
#include "common/check.h"
#include "common/daemon.h"
#include "dev/dev.h"

#define KIB 1024u
#define MIB (1024 * KIB)
#define MS WEIR_NS_PER_MS

struct target {
	const char *name;
	const char *spec; /* For weir_dev_open(). */
	const char *uri;  /* A format, given a number that is fit for a port, and three octets. */
	/* On RDMA: the variable with the host, which the format is given before the number. */
	const char *host_variable;
	struct daemon_conf daemon; /* With a device, the test starts one. */
	const char *other_spec; /* NULL, or that of every second end, which has another driver. */
	const char *poller_options; /* NULL, or more for every poller. */
};

struct uri {
	char text[WEIR_ADDRESS_MAX];
};

/* The one that the running test is on. */
extern const struct target *target;

/* Those that $WEIR_TEST_TARGETS names, between commas, or all. NULL past the last. */
const struct target *target_selected(unsigned int index);

/* Whether $WEIR_TEST_TARGETS names only targets that exist. If not, says so. */
bool target_selection_is_valid(void);
bool target_selection_is_modelled(void);

/*
 * Makes it current, and has the library follow its clock. A daemon runs until the target is
 * left, and if it owns an RDMA device, the process is meanwhile a user who may not open that.
 */
void target_enter(const struct target *next);
void target_leave(void);

/* For the end or node that "index" others came before. It lasts until the target is left. */
const char *target_spec(unsigned int index);

/* The same place, for the driver of that specification. */
struct uri target_uri_via(const char *spec, const struct uri *uri);

const char *target_driver(const struct target *of);
bool target_is_sim(void);
bool target_is_proxy(void);
bool target_is_modelled(void);

/* Whether the device that does the work, behind any daemon, is opened through libibverbs. */
bool target_is_rdma(void);

/* Whether the specification of the device that does the work, behind any daemon, has this. */
bool target_runs_on(const char *part);

/* The IP address of an RDMA target's device. */
const char *target_host(void);

/* An address that this process has not used. */
struct uri target_fresh_uri(void);

/* Nanoseconds: simulated on sim, and real elsewhere. */
uint64_t target_now(void);

/* No passing test comes near this without anything arriving. */
#define PATIENCE (10000 * MS)

/* Tests add one for each message or run of bytes that arrives. */
extern uint64_t test_arrivals;

/*
 * On a real clock, patience starts afresh with each arrival, because how long a transfer
 * takes depends on the machine. The test's own timeout bounds the whole.
 */
struct patience {
	uint64_t until;
	uint64_t arrivals;
};

struct patience patience_start(void);
bool patience_holds(struct patience *patience);

/* Repeats "step" until "condition" holds, and fails the test if patience runs out. */
#define STEP_PATIENTLY(step, condition)                                                            \
	for (struct patience patience = patience_start(); !(condition); step)                      \
		if (!patience_holds(&patience))                                                    \
	FAIL("waited in vain for %s", #condition)

/* Repeats "step" until "condition" holds, and fails the test if that takes over "limit". */
#define STEP_UNTIL(step, condition, limit)                                                         \
	for (uint64_t give_up = target_now() + (limit); !(condition); step)                        \
		if (target_now() > give_up)                                                        \
	FAIL("waited in vain for %s", #condition)

#define STEP_FOR(step, duration)                                                                   \
	for (uint64_t until = target_now() + (duration); target_now() < until;)                    \
	step

/* Between polls: lets the control thread and the kernel's devices have a guest's one CPU. */
void target_give_way(void);

/* That many; a fifth with WEIR_TEST_BRIEF set, or in a guest behind a daemon, where they crawl. */
unsigned int target_connections(unsigned int many);

/* Whether WEIR_TEST_THOROUGH is set, as it is by "make test-full". */
bool target_is_thorough(void);

/* If so "thorough", or on RDMA or through the daemon a twentieth of it; otherwise "usual". */
unsigned int target_repeats(unsigned int usual, unsigned int thorough);

/* The daemon of a proxy target. */
pid_t target_daemon_pid(void);

/* Long enough for whatever is under way to have happened. */
uint64_t target_settling_time(void);

#endif /* TEST_TARGET_H */
