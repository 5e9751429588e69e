/* SPDX-License-Identifier: BSD-3-Clause */

/* A listener in a process that is short of descriptors. */

#include <sys/resource.h>

#include "common/cases.h"
#include "common/end.h"

static void
run(void (*body)(void))
{
	body();
	ends_close();
}

TEST_CASE(listener, takes_who_waited_once_it_has_descriptors_again, "shm", run)
{
	struct end *connector = end_open((struct end_conf){0});
	struct end *acceptor = end_open((struct end_conf){0});
	struct rlimit limit;

	end_listen(acceptor);
	end_connect(connector, &acceptor->uri);
	CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
	CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}) == 0);
	ends_settle();
	CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
	end_accept(acceptor, end_expect_event(acceptor, WEIR_DEV_REQUEST).request);
	end_expect_event(connector, WEIR_DEV_ESTABLISHED);
}
