/* SPDX-License-Identifier: BSD-3-Clause */

#include "lender.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

void (*lender_step_hook)(void);

/* Tests count bytes of staging, which free hugepages on the host would round up. */
static struct target proxied = {"proxy", "proxy,hugepages=off", .uri = "proxy://test-%u"};
static const struct target *direct;
static struct daemon *proxyd;
static int telemetry;
static uint64_t drops_expected;

/* Telemetry */

static const char *
telemetry_read(void)
{
	static char reply[16384];
	ssize_t length = recv(telemetry, reply, sizeof(reply) - 1, 0);

	CHECK_GE(length, 1);
	reply[length] = '\0';
	return reply;
}

static const char *
telemetry_ask(const char *command)
{
	CHECK_EQ(send(telemetry, command, strlen(command), MSG_NOSIGNAL), strlen(command));
	return telemetry_read();
}

static uint64_t
number_in(const char *reply, const char *key)
{
	char quoted[64];
	int length = snprintf(quoted, sizeof(quoted), "\"%s\":", key);
	const char *found = strstr(reply, quoted);

	if (found == NULL)
		FAIL("there is no %s in %s", key, reply);
	return strtoull(found + length, NULL, 10);
}

static void
telemetry_open(void)
{
	struct sockaddr_un path = {.sun_family = AF_UNIX};
	struct timeval limit = {.tv_sec = PATIENCE / MS / 1000};

	snprintf(path.sun_path, sizeof(path.sun_path), "%s/dpdk/rte/dpdk_telemetry.v2",
		 getenv("RUNTIME_DIRECTORY"));
	telemetry = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	CHECK_EQ(setsockopt(telemetry, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)), 0);
	CHECK_EQ(connect(telemetry, (struct sockaddr *)&path, sizeof(path)), 0);
	CHECK_EQ(number_in(telemetry_read(), "pid"), daemon_pid(proxyd));
}

uint64_t
lender_info(const char *key)
{
	return number_in(telemetry_ask("/weir/proxy/info"), key);
}

uint64_t
lender_count(const char *key)
{
	char list[512];
	char command[64];
	uint64_t sum = 0;
	char *at;

	snprintf(list, sizeof(list), "%s", telemetry_ask("/weir/proxy/list"));
	at = strchr(list, '[');
	CHECK(at != NULL);
	while (*at != ']' && at[1] != ']') {
		snprintf(command, sizeof(command), "/weir/proxy/client,%lu",
			 strtoul(at + 1, &at, 10));
		sum += number_in(telemetry_ask(command), key);
	}
	return sum;
}

/* The daemon */

static void
lender_start(void)
{
	proxyd = daemon_start(proxied.daemon);
	telemetry_open();
	drops_expected = 0;
}

void
lender_restart(void)
{
	close(telemetry);
	daemon_kill(proxyd);
	lender_start();
}

void
lender_pause(void)
{
	int status;

	CHECK_EQ(kill(daemon_pid(proxyd), SIGSTOP), 0);
	CHECK_EQ(waitpid(daemon_pid(proxyd), &status, WUNTRACED), daemon_pid(proxyd));
	CHECK(WIFSTOPPED(status));
}

void
lender_resume(void)
{
	CHECK_EQ(kill(daemon_pid(proxyd), SIGCONT), 0);
}

void
lender_expect_drop(void)
{
	drops_expected++;
}

/* Direct peers */

struct end *
end_open_direct(struct end_conf conf)
{
	struct end *end;

	target = direct;
	end = end_open(conf);
	target = &proxied;
	return end;
}

struct node *
node_open_direct(const char *options)
{
	struct node *node;

	target = direct;
	node = node_open(options);
	node->uri = target_fresh_uri();
	target = &proxied;
	return node;
}

static struct pair
pair_complete(struct end *a, struct end_conf conf)
{
	struct pair pair = {a, target_runs_on("shm") ? end_open_direct(conf) : end_open(conf)};

	ends_join(pair.a, pair.b, pair.b);
	return pair;
}

struct pair
pair_open_across(struct end_conf conf)
{
	return pair_complete(end_open(conf), conf);
}

struct pair
pair_open_beside(struct end *host)
{
	struct end_conf conf = host->conf;

	conf.host = host;
	return pair_complete(end_open(conf), host->conf);
}

struct link
link_across(struct node *a, struct node *b)
{
	struct probe *connector;
	struct uri uri;

	if (b->listener == NULL)
		node_listen(b, NULL);
	snprintf(uri.text, sizeof(uri.text), "%s://%s", node_dev(a)->driver->name,
		 uri_address(&b->uri));
	connector = probe_connect(a, &uri, NULL);
	CHECK(connector != NULL);
	probe_await_writable(connector);
	return link_up(connector, node_await_arrival(b));
}

static uint16_t (*direct_poll)(struct weir_cq *cq, struct weir_wc *wcs, uint16_t max);

static uint16_t
poll_nothing(struct weir_cq *cq __rte_unused, struct weir_wc *wcs __rte_unused,
	     uint16_t max __rte_unused)
{
	return 0;
}

void
end_stop(struct end *end)
{
	direct_poll = end->sends.cq->poll;
	end->sends.cq->poll = end->recvs.cq->poll = poll_nothing;
}

void
end_resume(struct end *end)
{
	end->sends.cq->poll = end->recvs.cq->poll = direct_poll;
}

void
pair_write(struct pair pair, uint64_t id, size_t offset, uint32_t length, uint8_t flags)
{
	struct weir_sge sge = end_sge(pair.a, offset, length);
	struct weir_send_wr wr = remote_wr(id, WEIR_OP_WRITE, &sge, pair.b->mr, offset);

	pattern_fill(sge.addr, length, id, 0);
	wr.flags = flags;
	wr.imm = id;
	end_post(pair.a, wr);
}

/* The fixture */

static void (*test_body)(void);
static void (*poll_nodes)(void);

/* The daemon may be waiting for this CPU. */
static void
step_and_yield(void)
{
	poll_nodes();
	if (lender_step_hook != NULL)
		lender_step_hook();
	sched_yield();
}

static void
run_body(void)
{
	static char variant[256];

	snprintf(variant, sizeof(variant), ", with --dev %s -o %s", proxied.daemon.dev,
		 proxied.daemon.options);
	test_variant = variant;
	poll_nodes = ends_step_hook;
	ends_step_hook = step_and_yield;
	test_body();
	lender_step_hook = NULL;
}

void
lender_run(void (*body)(void), const struct setup *setup)
{
	static char options[192];

	snprintf(options, sizeof(options), "%sidle=sleep", setup->options);
	proxied.daemon =
		(struct daemon_conf){.dev = setup->dev ?: "shm,ring_size=128K", .options = options};
	direct = target;
	target = &proxied;
	test_body = body;
	lender_start();
	world_run_as(run_body,
		     (struct world){.kind = setup->streams ? WEIR_KIND_STREAM : WEIR_KIND_CHAN,
				    .unpaced = !setup->paced});
	STEP_PATIENTLY(sched_yield(), lender_info("clients") == 0);
	CHECK_EQ(lender_info("dropped"), drops_expected);
	close(telemetry);
	daemon_stop(proxyd);
	target = direct;
}
