/* SPDX-License-Identifier: BSD-3-Clause */

/* Busy and idle cycles, and idle=sleep. The program is linked so that it sees every sleep. */

#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "conf/options.h"
#include "traffic.h"

#define US UINT64_C(1000)
#define WAKE_SECONDS 15

static struct {
	uint64_t count;
	uint64_t longest;
	struct weir_poller *to_wake; /* If set, the next sleep lasts until a thread wakes this. */
} naps;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
void __real_weir_futex_wait(uint32_t *word, uint32_t value, uint64_t ns);
void __wrap_weir_futex_wait(uint32_t *word, uint32_t value, uint64_t ns);

static void *
wake_soon(void *poller)
{
	/* Either order must work. This makes the harder one likely. */
	usleep(10000);
	weir_poller_wake(poller);
	return NULL;
}

static void
sleep_until_woken(uint32_t *word, uint32_t value)
{
	time_t start = time(NULL);
	pthread_t waker;

	CHECK_EQ(pthread_create(&waker, NULL, wake_soon, naps.to_wake), 0);
	naps.to_wake = NULL;
	__real_weir_futex_wait(word, value, 1000 * MS * 2 * WAKE_SECONDS);
	CHECK_LE(time(NULL) - start, WAKE_SECONDS);
	pthread_join(waker, NULL);
}

/* Simulated time passes with each poll, so there a real sleep would only slow the test. */
void
__wrap_weir_futex_wait(uint32_t *word, uint32_t value, uint64_t ns)
{
	naps.count++;
	naps.longest = RTE_MAX(naps.longest, ns);
	if (naps.to_wake != NULL)
		sleep_until_woken(word, value);
	else if (!target_is_sim())
		__real_weir_futex_wait(word, value, ns);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void
forget_naps(void)
{
	naps.count = naps.longest = 0;
}

CHAN_TEST_ON_SIM(idle, cycles_are_busy_with_traffic_and_idle_without)
{
	struct link link = link_open("");
	const struct node *node = link.b->node;
	uint64_t busy;
	uint64_t idle;

	settle();
	busy = node_get(node, "busy_cycles");
	idle = node_get(node, "idle_cycles");
	STEP_FOR(step(), 5 * MS);
	CHECK_EQ(node_get(node, "busy_cycles"), busy);
	idle = node_get(node, "idle_cycles") - idle;
	CHECK(idle > 4900 * US && idle < 5100 * US);

	/* The application's time after a turn that did work is busy too. */
	send_all(link.a, 1);
	WAIT(link.b->events[WEIR_EVENT_READABLE] != 0);
	link.b->node->frozen = true;
	pass_time(5 * MS);
	link.b->node->frozen = false;
	step();
	CHECK_GE(node_get(node, "busy_cycles") - busy, 5 * MS);
	take_all(link.b);
}

CHAN_TEST_ON_SIM(idle, poller_never_sleeps_unasked)
{
	struct link link = link_open("");

	forget_naps();
	pass_time(20 * MS);
	transfer(link.a, 1);
	CHECK_EQ(naps.count, 0);
}

CHAN_TEST_ON_SIM(idle, sleep_backs_off_to_its_bound_and_data_ends_it)
{
	struct link link = link_open("idle=sleep,idle_sleep=2ms");

	exchange(link, 10);
	forget_naps();
	STEP_FOR(step(), 400 * US);
	CHECK(naps.count > 0 && naps.longest < 200 * US);
	pass_time(20 * MS);
	CHECK_EQ(naps.longest, 2 * MS);

	/* One way only: credit alone must keep the far stages of split pollers awake. */
	set_lengths(link.a, FRAME, FRAME);
	transfer(link.a, 10);
	forget_naps();
	transfer(link.a, 2000);
	CHECK_LE(naps.longest, 200 * US);
}

CHAN_TEST_ON_SIM(idle, keepalives_and_unread_messages_do_not_keep_it_awake)
{
	struct link link = link_open("idle=sleep,keepalive_timeout=20ms");
	uint64_t pings;

	send_all(link.a, 1);
	pass_time(10 * MS);
	pings = probe_get(link.a, "tx_pings") + probe_get(link.b, "tx_pings");
	for (uint64_t end = target_now() + 10 * MS; target_now() < end;) {
		forget_naps();
		STEP_FOR(step(), 50 * US);
		CHECK_EQ(naps.longest, MS);
	}
	CHECK(probe_get(link.a, "tx_pings") + probe_get(link.b, "tx_pings") > pings);
	forget_naps();
	node_poll(link.b->node);
	CHECK(naps.count > 0);
	take_all(link.b);
}

/* A poller that has been quiet for long enough to sleep in every turn. */
static struct weir_poller *
sleepy_poller(void)
{
	struct link link = link_open("idle=sleep");

	pass_time(10 * MS);
	forget_naps();
	return link.a->node->poller;
}

static void
poll_times(struct weir_poller *poller, unsigned int turns)
{
	struct weir_event event;

	while (turns-- > 0)
		CHECK_EQ(weir_poll(poller, &event, 1), 0);
}

CHAN_TEST_ON_SIM(idle, wakes_before_a_sleep_skip_that_one_alone)
{
	struct weir_poller *poller = sleepy_poller();

	weir_poller_wake(poller);
	weir_poller_wake(poller);
	poll_times(poller, 1);
	CHECK_EQ(naps.count, 0);
	poll_times(poller, 1);
	CHECK_EQ(naps.count, 1);
}

CHAN_TEST_ON_SIM(idle, another_thread_ends_a_sleep)
{
	struct weir_poller *poller = sleepy_poller();

	naps.to_wake = poller;
	poll_times(poller, 2);
	CHECK_EQ(naps.count, 2);
}

CHAN_TEST(idle, sleeping_pollers_connect_deliver_and_close)
{
	struct link link = link_open("idle=sleep");

	exchange(link, 100);
	pass_time(10 * MS);
	WAIT(target_is_sim() || node_get(link.a->node, "sleep_cycles") > 0);
	CHECK_LE(node_get(link.a->node, "sleep_cycles"), node_get(link.a->node, "idle_cycles"));
	exchange(link, 100);
	link_close(link);
}

#define QUIET_TURNS 10

static bool
sleeps_through_every_turn(struct node *node)
{
	uint64_t busy = node_get(node, "busy_cycles");
	uint64_t idle = node_get(node, "idle_cycles");

	forget_naps();
	for (int i = 0; i < QUIET_TURNS; i++)
		node_poll(node);
	return naps.count == QUIET_TURNS && naps.longest == MS &&
	       node_get(node, "busy_cycles") == busy && node_get(node, "idle_cycles") > idle;
}

/* The process's CPU time, less that of this thread. */
static int64_t
cpu_ns_of_other_threads(void)
{
	struct timespec own;
	struct timespec all;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &own);
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &all);
	return (all.tv_sec - own.tv_sec) * 1000 * (int64_t)MS + all.tv_nsec - own.tv_nsec;
}

static bool
other_threads_rest(void)
{
	int64_t before = cpu_ns_of_other_threads();

	usleep(20000);
	return cpu_ns_of_other_threads() - before < (int64_t)MS;
}

CHAN_TEST_WHOLE(idle, no_driver_keeps_a_quiet_poller_or_the_control_thread_awake)
{
	struct link link = link_open("idle=sleep");
	struct node *node = link.b->node;
	uint64_t busy;

	exchange(link, 10);
	world.hurried = true;
	WAIT(sleeps_through_every_turn(node));
	WAIT(target_is_sim() || other_threads_rest());
	busy = node_get(node, "busy_cycles");
	transfer(link.a, 1);
	WAIT(node_get(node, "busy_cycles") > busy);
}

Test(idle, sleep_that_would_pass_for_silence_is_refused)
{
	struct weir_conf conf;

	CHECK_EQ(weir_conf_init(&conf, "idle=sleep,idle_sleep=10ms,keepalive_timeout=80ms"), 0);
	CHECK_EQ(weir_conf_init(&conf, "idle=sleep,idle_sleep=10ms,keepalive_timeout=79ms"),
		 -EINVAL);
	CHECK_MENTIONS(weir_last_error(), "idle_sleep");
}
