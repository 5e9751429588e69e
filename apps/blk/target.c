/* SPDX-License-Identifier: BSD-3-Clause */

/* The target's loop, from listening to the last flush. */

#include "blk/target.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>

#include "blk/session.h"
#include "common/clock.h"
#include "common/output.h"
#include "common/runtime.h"
#include "common/signals.h"

#define EVENTS_PER_POLL 64
#define DISK_SPIN_NS APP_MS

struct target {
	struct target_settings *settings;
	struct service service;
	struct weir_listener *listener; /* NULL once no more clients are taken. */
	uint64_t disk_activity;
	uint64_t spin_until;
	bool disk_busy;
	bool failed;
};

static void
stop_listening(struct target *target)
{
	weir_listener_close(target->listener);
	target->listener = NULL;
}

static void
on_connected(struct target *target, struct weir_chan *chan)
{
	if (target->listener == NULL || session_create(&target->service, chan) == NULL)
		weir_chan_release(chan);
	else if (target->settings->once)
		stop_listening(target);
}

static void
on_event(struct target *target, const struct weir_event *event)
{
	if (event->context != NULL) {
		session_on_event(event->context, event);
	} else if (event->type == WEIR_EVENT_CONNECTED) {
		on_connected(target, event->chan);
	} else if (event->type == WEIR_EVENT_CLOSED) {
		weir_chan_release(event->chan);
	} else if (event->type == WEIR_EVENT_LISTENER_FAILED) {
		app_log("the device behind %s was removed", target->settings->uri);
		target->failed = true;
	}
}

/* Nothing ends the poller's sleep when the disk is done, so it sleeps only on a slow call. */
static void
stay_awake_for_disk(struct target *target)
{
	uint64_t activity = disk_activity(target->service.disk);
	uint64_t now = rte_get_tsc_cycles();

	if (activity != target->disk_activity) {
		target->disk_activity = activity;
		target->spin_until = now + app_cycles(DISK_SPIN_NS);
	}
	if (now < target->spin_until)
		weir_poller_wake(target->service.poller);
}

static void
turn(struct target *target)
{
	struct service *service = &target->service;
	struct weir_event events[EVENTS_PER_POLL];
	uint16_t count = weir_poll(service->poller, events, RTE_DIM(events));
	struct session *session;
	struct session *next;

	for (uint16_t i = 0; i < count; i++)
		on_event(target, &events[i]);
	LIST_FOREACH(session, &service->sessions, link)
		session_start_requests(session);
	target->disk_busy = disk_poll(service->disk);
	if (target->disk_busy)
		stay_awake_for_disk(target);
	for (session = LIST_FIRST(&service->sessions); session != NULL; session = next) {
		next = LIST_NEXT(session, link);
		session_send(session);
		if (unlikely(session_is_over(session))) {
			target->failed |= target->settings->once && session->failed;
			session_destroy(session);
		}
	}
}

static void
serve(struct target *target)
{
	while (!app_stop_requested() && !target->failed &&
	       (target->listener != NULL || !LIST_EMPTY(&target->service.sessions)))
		turn(target);
}

static void
drain_disk(struct target *target)
{
	do
		turn(target);
	while (target->disk_busy);
}

static bool
flush(struct target *target)
{
	struct io io = {.op = BLK_OP_FLUSH};
	struct disk_user user;

	disk_user_init(&user);
	disk_submit(target->service.disk, &user, &io);
	drain_disk(target);
	if (io.status < 0)
		app_log("%s may lack writes that were acknowledged", target->settings->file.path);
	return io.status == 0;
}

/* A clean close tells a client that all its acknowledged writes are durable. */
static void
shut_down(struct target *target)
{
	struct session *session;
	bool durable;

	stop_listening(target);
	LIST_FOREACH(session, &target->service.sessions, link)
		session_halt(session);
	drain_disk(target);
	durable = flush(target);
	target->failed |= !durable;
	/* The next target need not wait for a client that is slow to close. */
	file_close(&target->settings->file);
	LIST_FOREACH(session, &target->service.sessions, link) {
		if (durable)
			weir_chan_close(session->chan);
		else
			weir_chan_abort(session->chan);
	}
	while (!LIST_EMPTY(&target->service.sessions))
		turn(target);
}

static void
announce(const struct target_settings *settings)
{
	static const char *const ways[] = {
		[FILE_DIRECT] = "direct I/O",
		[FILE_CACHED] = "through the page cache",
		[FILE_IN_MEMORY] = "in memory",
	};
	const struct file *file = &settings->file;

	app_log("serving %s: %" PRIu64 " bytes, %s%s", file->path, file->size, ways[file->access],
		file->read_only ? ", read-only" : "");
	app_log("listening at %s", settings->uri);
}

static int
listen_and_serve(struct target *target)
{
	target->listener = weir_chan_listen(target->service.poller, target->settings->uri,
					    "accept=auto", NULL);
	if (target->listener == NULL)
		return app_report_failure(rte_errno);
	announce(target->settings);
	serve(target);
	shut_down(target);
	return target->failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int
target_run(struct weir_poller *poller, struct target_settings *settings)
{
	struct target target = {settings, .service = {.poller = poller, .file = &settings->file}};
	int status;

	if (getrandom(&target.service.run_id, sizeof(target.service.run_id), 0) < 0) {
		app_log("cannot make an ID for this run: %s", strerror(errno));
		return EXIT_FAILURE;
	}
	target.service.disk = disk_create(&settings->file, &settings->cpus);
	if (target.service.disk == NULL)
		return EXIT_FAILURE;
	status = listen_and_serve(&target);
	disk_destroy(target.service.disk);
	return status;
}
