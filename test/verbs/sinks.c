/* SPDX-License-Identifier: BSD-3-Clause */

/* Whether a peer can write to where our READs put their bytes. */

#include "common/end.h"
#include "suite.h"

/* The peer knows the key: on iWARP, each READ names it. */
static bool
peer_can_write_to_sink(const char *options)
{
	struct pair pair = pair_open((struct end_conf){.options = options});
	struct weir_mr *sink = pair.b->driver->reg_mr(
		pair.b->dev, NULL, 64, WEIR_ACCESS_LOCAL_WRITE | WEIR_ACCESS_READ_SINK);
	struct weir_sge sge = end_sge(pair.a, 0, 64);
	bool written;

	CHECK(sink != NULL);
	memset(sge.addr, 0xff, sge.length);
	end_recv(pair.b, 1, 0, 1);
	end_post(pair.a, remote_wr(2, WEIR_OP_WRITE, &sge, sink, 0));
	end_send(pair.a, 3, 0, 0);
	inbox_take(&pair.b->recvs);
	written = *(const uint8_t *)sink->addr != 0;
	pair.b->driver->dereg_mr(sink);
	ends_close();
	return written;
}

TEST_CASE(sinks, are_open_only_on_iwarp_and_when_asked, "verbs", run_on_both)
{
	CHECK(!peer_can_write_to_sink(NULL));
	CHECK_EQ(peer_can_write_to_sink("open_read_sinks=on"), target_is_siw());
}
