/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_VERBS_SUITE_H
#define TEST_VERBS_SUITE_H

/*
 * What only real verbs can show. This suite changes interfaces and devices, so it runs
 * only in a guest, by test/vm/suites, which adds the devices rxe1 to rxe4.
 */

#include "chan/traffic.h"

#define VERBS_TEST(suite, name) TEST_CASE(suite, name, "verbs", run_on_both)
#define RXE_TEST(suite, name) TEST_CASE(suite, name, "verbs", run_on_rxe)
#define SIW_TEST(suite, name) TEST_CASE(suite, name, "verbs", run_on_siw)

void run_on_both(void (*body)(void));
void run_on_rxe(void (*body)(void));
void run_on_siw(void (*body)(void));

bool target_is_siw(void);

/* Runs a shell command, which must succeed. */
__rte_format_printf(1, 2) void shell(const char *format, ...);

/* SCHEME://HOST with a fresh port. */
struct uri uri_of(const char *scheme, const char *host);

/* What the library has logged during this test. */
const char *logged(void);

/* Connects to "uri" a node that listens at "listen_uri". */
struct link link_at(struct node *a, const struct uri *uri, struct node *b,
		    const struct uri *listen_uri);

#endif /* TEST_VERBS_SUITE_H */
