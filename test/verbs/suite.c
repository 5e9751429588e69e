/* SPDX-License-Identifier: BSD-3-Clause */

#include "suite.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "adapter.h"
#include "base/error.h"

static char log_text[64 * KIB];
static FILE *log_stream;

bool
target_is_siw(void)
{
	return strcmp(target->name, "siw") == 0;
}

void
run_on_both(void (*body)(void))
{
	adapter = (struct adapter){0};
	memset(log_text, 0, sizeof(log_text));
	log_stream = fmemopen(log_text, sizeof(log_text) - 1, "w");
	CHECK(log_stream != NULL);
	rte_openlog_stream(log_stream);
	rte_log_set_level(weir_logtype, RTE_LOG_INFO);
	world_run_whole(body);
	rte_openlog_stream(stderr);
	fclose(log_stream);
}

void
run_on_rxe(void (*body)(void))
{
	if (!target_is_siw())
		run_on_both(body);
}

void
run_on_siw(void (*body)(void))
{
	if (target_is_siw())
		run_on_both(body);
}

const char *
logged(void)
{
	fflush(log_stream);
	return log_text;
}

void
shell(const char *format, ...)
{
	char command[512];
	va_list args;

	va_start(args, format);
	vsnprintf(command, sizeof(command), format, args);
	va_end(args);
	cr_assert_eq(system(command), 0, "failed: %s", command); /* NOLINT(cert-env33-c) */
}

struct uri
uri_of(const char *scheme, const char *host)
{
	struct uri fresh = target_fresh_uri();
	struct uri uri;

	snprintf(uri.text, sizeof(uri.text), "%s://%s%s", scheme, host, strrchr(fresh.text, ':'));
	return uri;
}

struct link
link_at(struct node *a, const struct uri *uri, struct node *b, const struct uri *listen_uri)
{
	struct probe *connector;

	if (b->listener == NULL) {
		b->uri = *listen_uri;
		node_listen(b, NULL);
	}
	connector = probe_connect(a, uri, NULL);
	CHECK(connector != NULL);
	probe_await_writable(connector);
	return link_up(connector, node_await_arrival(b));
}
