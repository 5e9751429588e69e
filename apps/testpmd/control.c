/* SPDX-License-Identifier: BSD-3-Clause */

#include "testpmd/control.h"

#include <inttypes.h>
#include <stdarg.h>

#include <rte_errno.h>
#include <rte_string_fns.h>

#include "testpmd/engine.h"
#include "testpmd/listener.h"

struct request {
	struct target target;
	uint64_t number;
	bool all;
	int result;
};

struct forward_settings control_settings;

/* An lcore may write it while the console waits for that lcore. */
static char error_text[8192];

const char *
control_error(void)
{
	return error_text;
}

int
control_fail(int error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error_text, sizeof(error_text), format, arguments);
	va_end(arguments);
	return -error;
}

static void
take_settings(struct worker *worker, void *argument __rte_unused)
{
	struct stream *stream;

	worker->settings = control_settings;
	LIST_FOREACH(stream, &worker->streams, rx.link) {
		task_wake(&stream->rx.task);
		task_wake(&stream->tx.task);
	}
}

/* Backwards, so that a TX lcore has them before its RX lcore wakes its tasks. */
void
control_apply(void)
{
	for (unsigned int i = engine.worker_count; i-- > 0;)
		worker_call(&engine.workers[i], take_settings, NULL);
}

void
control_start(void)
{
	control_settings.started = true;
	control_settings.starts++;
	control_apply();
}

static void
take_exit_idle(struct worker *worker, void *ns)
{
	engine.exit_idle = app_cycles(*(const uint64_t *)ns);
	worker_note_activity(worker);
}

void
control_exit_when_idle(uint64_t ns)
{
	worker_call(&engine.workers[0], take_exit_idle, &ns);
}

int
control_check_io(unsigned int more)
{
	if (engine.port == NULL)
		return control_fail(EINVAL,
				    "io needs one port, and EAL has %u; "
				    "give one --vdev or -a before '--'",
				    rte_eth_dev_count_avail());
	if (engine.workers[0].tx_worker != &engine.workers[engine.worker_count - 1])
		return control_fail(EINVAL,
				    "io has one port and one channel, so it needs --nb-cores 1");
	if (observe(engine.streams) + more > 1)
		return control_fail(EINVAL, "io joins the port to one channel, not %u",
				    observe(engine.streams) + more);
	return 0;
}

static int
set_target(struct target *target, const char *uri, const char *options)
{
	if (weir_address_check(uri) < 0)
		return control_fail(EINVAL, "%s", weir_last_error());
	if (strlcpy(target->uri, uri, sizeof(target->uri)) >= sizeof(target->uri) ||
	    strlcpy(target->options, options, sizeof(target->options)) >= sizeof(target->options))
		return control_fail(EINVAL, "an address and its options may each have %d bytes",
				    TARGET_TEXT_SIZE - 1);
	return 0;
}

static void
do_listen(struct worker *worker __rte_unused, void *argument)
{
	struct request *request = argument;
	int result = listener_open(&request->target);

	if (result < 0)
		request->result = control_fail(-result, "%s", weir_last_error());
}

int
control_listen(const char *uri, const char *options)
{
	struct request request = {0};

	request.result = set_target(&request.target, uri, options);
	if (request.result == 0)
		worker_call(&engine.workers[0], do_listen, &request);
	return request.result;
}

static void
do_connect(struct worker *worker, void *argument)
{
	struct request *request = argument;
	const struct target *target = &request->target;
	struct weir_chan *chan =
		weir_chan_connect(worker->poller, target->uri, target->options, NULL);
	struct stream *stream;

	if (chan == NULL) {
		request->result = control_fail(rte_errno, "%s", weir_last_error());
		return;
	}
	stream = stream_create(worker, STREAM_CONNECTING);
	if (stream == NULL) {
		weir_chan_release(chan);
		request->result = control_fail(ENOMEM, "out of memory");
		return;
	}
	weir_chan_set_context(chan, stream);
	stream_attach(stream, chan);
	stream->rx.awaited = true;
	tally(&engine.dialling, 1);
	task_wake(&stream->rx.task);
}

int
control_connect(const char *uri, const char *options, unsigned int count)
{
	struct request request = {0};

	request.result = set_target(&request.target, uri, options);
	if (request.result == 0 && control_settings.mode == FORWARD_IO)
		request.result = control_check_io(count);
	for (unsigned int i = 0; i < count && request.result == 0 && !observe(engine.stopping); i++)
		worker_call(engine_least_loaded(), do_connect, &request);
	return request.result;
}

static void
take_onward(struct worker *worker __rte_unused, void *target)
{
	engine.onward = *(const struct target *)target;
}

int
control_relay_to(const char *uri, const char *options)
{
	struct target target;
	int result = set_target(&target, uri, options);

	if (result == 0)
		worker_call(&engine.workers[0], take_onward, &target);
	return result;
}

const char *
control_onward(void)
{
	return engine.onward.uri;
}

static void
do_close(struct worker *worker, void *argument)
{
	struct request *request = argument;
	struct stream *stream;

	LIST_FOREACH(stream, &worker->streams, rx.link) {
		if (request->all || request->number == stream->number) {
			engine_close_stream(stream);
			request->result++;
		}
	}
}

int
control_close(uint64_t number)
{
	struct request request = {.number = number};

	for (unsigned int i = 0; i < engine.worker_count; i++)
		worker_call(&engine.workers[i], do_close, &request);
	if (request.result == 0)
		return control_fail(ENOENT, "there is no channel %" PRIu64, number);
	return 0;
}

int
control_close_all(void)
{
	struct request request = {.all = true};

	for (unsigned int i = 0; i < engine.worker_count; i++)
		worker_call(&engine.workers[i], do_close, &request);
	return 0;
}

static void
do_close_listener(struct worker *worker __rte_unused, void *argument)
{
	struct request *request = argument;

	if (listener_close(request->target.uri) == 0)
		request->result =
			control_fail(ENOENT, "there is no listener at %s", request->target.uri);
}

int
control_close_listener(const char *uri)
{
	struct request request = {0};

	request.result = set_target(&request.target, uri, "");
	if (request.result == 0)
		worker_call(&engine.workers[0], do_close_listener, &request);
	return request.result;
}
