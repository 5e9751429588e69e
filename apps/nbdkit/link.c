/* SPDX-License-Identifier: BSD-3-Clause */

#include "link.h"

#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include <rte_eal.h>
#include <rte_random.h>

#include "common/clock.h"
#include "ledger.h"
#include "log.h"
#include "nbdkit.h"
#include "params.h"
#include "queue.h"

#define COMPLETIONS_PER_POLL 32
#define WATCH_INTERVAL (20 * APP_MS)
#define FIRST_PAUSE (10 * APP_MS)
#define LONGEST_PAUSE APP_SECOND

/* How long nbdkit's exit waits for a target that does not answer. */
#define EXIT_PATIENCE APP_SECOND

enum phase {
	PHASE_PAUSED, /* Between two attempts. */
	PHASE_CONNECTING,
	PHASE_UP,
	PHASE_REFUSING, /* Closing a channel to the wrong disk. */
};

struct link {
	struct blk_client *client;
	enum phase phase;
	uint64_t pause; /* After the next failure. */
	uint64_t up_since;
	uint64_t next_attempt;
	uint64_t next_watch;
};

static struct {
	pthread_t id;
	bool exists;
	sem_t started;
	atomic_bool stopping;

	pthread_mutex_t lock; /* For the status, which only this thread changes. */
	struct link_status status;
} thread = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct link_status
link_status(void)
{
	struct link_status status;

	pthread_mutex_lock(&thread.lock);
	status = thread.status;
	pthread_mutex_unlock(&thread.lock);
	return status;
}

static void
publish(const struct link_status *status)
{
	pthread_mutex_lock(&thread.lock);
	thread.status = *status;
	pthread_mutex_unlock(&thread.lock);
}

/* Attempts that fail alike are logged once. */
static __rte_format_printf(1, 2) void report(const char *format, ...)
{
	struct link_status status = thread.status;
	va_list list;

	va_start(list, format);
	vsnprintf(status.trouble, sizeof(status.trouble), format, list);
	va_end(list);
	if (strcmp(status.trouble, thread.status.trouble) == 0)
		return;
	publish(&status);
	nbdkit_error("%s", status.trouble);
	log_start_outcome(status.trouble);
}

static bool
same_id(const struct blk_id *a, const struct blk_id *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static bool
check_same_disk(const struct blk_info *known, const struct blk_info *offered)
{
	if (!same_id(&known->disk_id, &offered->disk_id))
		report("refusing %s: it serves another file than before", params.uri);
	else if (known->size != offered->size)
		report("refusing %s: its disk had %" PRIu64 " bytes, and now has %" PRIu64,
		       params.uri, known->size, offered->size);
	else
		return true;
	return false;
}

static void
on_ready(struct link *link, uint64_t now)
{
	const struct blk_info *disk = blk_client_info(link->client);
	const struct link_status *before = &thread.status;

	if (before->has_disk && !check_same_disk(&before->disk, disk)) {
		blk_client_close(link->client);
		link->phase = PHASE_REFUSING;
		return;
	}
	if (!same_id(&before->disk.run_id, &disk->run_id) && ledger_restart())
		nbdkit_error("%s has restarted, and may have lost writes that were not flushed",
			     params.uri);
	nbdkit_debug("connected to %s", params.uri);
	queue_resume(disk->max_length);
	publish(&(struct link_status){.has_disk = true, .disk = *disk});
	log_start_outcome(NULL);
	link->phase = PHASE_UP;
	link->up_since = now;
}

static void
on_down(struct link *link, uint64_t now)
{
	const char *reason = blk_client_reason(link->client);

	if (link->phase == PHASE_UP) {
		/* A target closes cleanly only once all that it has acknowledged is durable. */
		if (blk_client_error(link->client) == -ESHUTDOWN)
			ledger_settle(ledger_changes());
		if (now - link->up_since >= LONGEST_PAUSE)
			link->pause = 0;
		report("lost %s: %s", params.uri, reason);
	} else if (link->phase == PHASE_CONNECTING) {
		report("cannot reach %s: %s", params.uri, reason);
	}
	link->phase = PHASE_PAUSED;
	/* With jitter, so that clients which lost their target together spread out. */
	link->next_attempt = now + link->pause + rte_rand_max(link->pause / 4 + 1);
	link->pause = RTE_MIN(2 * link->pause + FIRST_PAUSE, LONGEST_PAUSE);
}

static void
follow_client(struct link *link, uint64_t now)
{
	enum blk_client_state state = blk_client_state(link->client);

	if (link->phase == PHASE_CONNECTING && state == BLK_CLIENT_READY) {
		on_ready(link, now);
	} else if (link->phase != PHASE_PAUSED && state == BLK_CLIENT_DOWN) {
		on_down(link, now);
	} else if (link->phase == PHASE_PAUSED && now >= link->next_attempt) {
		/* If this fails the client stays down, which the next turn sees. */
		blk_client_connect(link->client, params.uri, NULL);
		link->phase = PHASE_CONNECTING;
	}
}

/* nbdkit tells this in no other way, and logs a line each time that it does. */
static bool
nbdkit_is_exiting(void)
{
	return nbdkit_nanosleep(0, 0) < 0;
}

static void
watch_requests(struct link *link)
{
	bool abandoned = queue_expire(params.timeout, -ETIMEDOUT);

	if (queue_is_stalled(EXIT_PATIENCE) && nbdkit_is_exiting())
		abandoned |= queue_expire(0, -ESHUTDOWN);
	/* The target finishes or drops what it has before it answers the next channel. */
	if (abandoned && link->phase == PHASE_UP)
		blk_client_abort(link->client);
}

static void
turn(struct link *link)
{
	struct blk_completion completions[COMPLETIONS_PER_POLL];
	unsigned int count = blk_client_poll(link->client, completions, RTE_DIM(completions));
	uint64_t now = app_now_ns();

	/* A welcome is no proof that the target works, and so does not end the backing off. */
	if (count > 0 && completions[0].status != -ECONNRESET)
		link->pause = 0;
	if (count > 0)
		queue_complete(completions, count);
	follow_client(link, now);
	if (now >= link->next_watch) {
		watch_requests(link);
		link->next_watch = now + WATCH_INTERVAL;
	}
	if (link->phase == PHASE_UP)
		queue_send(link->client);
}

static void
take_leave(struct blk_client *client)
{
	uint64_t deadline = app_now_ns() + EXIT_PATIENCE;
	struct blk_completion unused;

	blk_client_close(client);
	while (blk_client_state(client) != BLK_CLIENT_DOWN && app_now_ns() < deadline)
		blk_client_poll(client, &unused, 1);
}

static void
give_up(const char *cause)
{
	report("cannot start: %s", cause);
	pthread_mutex_lock(&thread.lock);
	thread.status.broken = true;
	pthread_mutex_unlock(&thread.lock);
	sem_post(&thread.started);
}

static void
run_client(struct weir_poller *poller, struct weir_region *region)
{
	struct link link = {.client = blk_client_create(poller, region, params.buffer)};

	if (link.client == NULL) {
		give_up(strerror(errno));
		return;
	}
	queue_init(poller, weir_region_addr(region), params.buffer / PIECE_SIZE);
	sem_post(&thread.started);
	while (!thread.stopping)
		turn(&link);
	if (link.phase == PHASE_UP)
		take_leave(link.client);
	blk_client_destroy(link.client);
}

static int
open_devs(struct weir_poller *poller)
{
	int result = 0;

	for (unsigned int i = 0; i < params.devs.count && result == 0; i++)
		result = weir_poller_open_dev(poller, params.devs.words[i]);
	return result;
}

static void
run_poller(void)
{
	struct weir_poller *poller = weir_poller_create(params.options);
	struct weir_region *region = NULL;

	/* The region only ever holds the target's own data. */
	if (poller != NULL && open_devs(poller) == 0)
		region = weir_region_alloc(poller, params.buffer, WEIR_REGION_MAPPABLE);
	if (region != NULL)
		run_client(poller, region);
	else
		give_up(weir_last_error());
	weir_poller_destroy(poller);
}

static void *
thread_main(void *unused __rte_unused)
{
	pthread_setname_np(pthread_self(), "weir-link");
	if (weir_eal_init((int)params.eal.count, (char **)params.eal.words, params.options,
			  WEIR_EAL_KEEP_AFFINITY | WEIR_EAL_KEEP_POOLS) < 0) {
		give_up(weir_last_error());
		return NULL;
	}
	run_poller();
	rte_eal_cleanup();
	return NULL;
}

/* Signals are nbdkit's, so this thread and those that EAL starts from it block them. */
static int
thread_create(void)
{
	sigset_t all;
	sigset_t before;
	int error;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	error = pthread_create(&thread.id, NULL, thread_main, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return error;
}

bool
link_start(void)
{
	int error;

	sem_init(&thread.started, 0, 0);
	error = thread_create();
	thread.exists = error == 0;
	if (!thread.exists)
		give_up(strerror(error));
	while (sem_wait(&thread.started) < 0 && errno == EINTR)
		;
	if (link_status().broken)
		link_stop();
	return thread.exists;
}

void
link_stop(void)
{
	if (!thread.exists)
		return;
	thread.stopping = true;
	pthread_join(thread.id, NULL);
	thread.exists = false;
}
