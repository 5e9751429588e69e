/* SPDX-License-Identifier: BSD-3-Clause */

/* A peer that writes garbage into its shared memory, or stops, loses its own channels alone. */

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "chan/chan.h"
#include "common/pattern.h"
#include "common/process.h"
#include "shm/host.h"

/* Keepalives are off, so that no test passes by waiting for one to fail. */
#define NO_KEEPALIVE "keepalive_timeout=off"

TestSuite(ring, .fini = test_process_end, .timeout = 60);

static void
write_record(struct ring_header header, const void *payload, size_t length)
{
	struct ring_writer *writer = &suspect_link()->requester.requests;
	struct ring_record *record = ring_writer_reserve(writer, length);

	CHECK(record != NULL);
	memcpy(record->payload, payload, length);
	ring_writer_commit(writer, record, header);
}

/* The number that the server's end of the party's first channel goes by. */
static uint32_t
server_qpn(const struct party *party)
{
	return shm_qp_of(party->chans[0]->conn.qp)->peer_qpn;
}

static void
check_ends_as_corrupt(unsigned int channels)
{
	HOST_WAIT(server.closed == channels);
	CHECK_EQ(server.status, -EPROTO);
	CHECK_MENTIONS(server.reason, "ring is corrupt");
	host_end();
}

Test(ring, garbage_over_the_whole_file)
{
	struct shm_link *link;

	host_start(NO_KEEPALIVE);
	party_connect(&suspect, 3);
	link = suspect_link();
	pattern_fill(link->own.base, link->own.size, 1, 0);
	suspect.frozen = true;
	check_ends_as_corrupt(3);
}

Test(ring, garbage_over_records_that_are_on_their_way)
{
	struct ring_writer *writer;

	host_start(NO_KEEPALIVE);
	party_connect(&suspect, 2);
	party_send(&suspect, 0, 64);
	writer = &suspect_link()->requester.requests;
	pattern_fill(writer->base, writer->mask + 1, 2, 0);
	check_ends_as_corrupt(2);
	CHECK_EQ(server.received, 1); /* The bystander's. */
}

Test(ring, a_record_longer_than_any)
{
	host_start(NO_KEEPALIVE);
	party_connect(&suspect, 2);
	write_record((struct ring_header){.qpn = server_qpn(&suspect), .length = 1u << 30}, "", 0);
	check_ends_as_corrupt(2);
}

Test(ring, a_write_longer_than_its_range)
{
	const struct soft_range ranges[2] = {{.length = 0}};

	host_start(NO_KEEPALIVE);
	party_connect(&suspect, 1);
	write_record((struct ring_header){.qpn = server_qpn(&suspect),
					  .length = sizeof(ranges),
					  .opcode = WEIR_OP_WRITE},
		     ranges, sizeof(ranges));
	check_ends_as_corrupt(1);
}

Test(ring, a_count_of_consumed_bytes_that_cannot_be)
{
	host_start(NO_KEEPALIVE ",window_min=512,window_max=512,send_queue=512");
	party_connect(&suspect, 1);
	suspect.frozen = true;
	*suspect_link()->responder.requests.consumed = UINT64_MAX / 2;
	for (unsigned int i = 0; i < 3; i++)
		party_send(&server, 1, 1 << 20);
	check_ends_as_corrupt(1);
}

Test(ring, records_cannot_name_another_peers_channel)
{
	host_start(NO_KEEPALIVE);
	party_connect(&suspect, 1);
	write_record((struct ring_header){.qpn = server_qpn(&bystander), .length = 4}, "junk", 4);
	party_send(&suspect, 0, 64);
	HOST_WAIT(server.received == 1);
	CHECK_EQ(server.closed, 0);
	host_end();
}

Test(ring, no_key_reaches_the_servers_memory)
{
	static char secret[64];
	const struct {
		struct soft_range range;
		char data[4];
	} __rte_packed write = {{(uintptr_t)secret, 0, 4}, "junk"};

	host_start(NO_KEEPALIVE);
	party_connect(&suspect, 1);
	write_record((struct ring_header){.qpn = server_qpn(&suspect),
					  .length = sizeof(write),
					  .opcode = WEIR_OP_WRITE},
		     &write, sizeof(write));
	HOST_WAIT(server.closed == 1);
	CHECK_EQ(server.status, -EKEYREJECTED);
	CHECK(is_all_zero(secret, sizeof(secret)));
	host_end();
}

Test(ring, well_stamped_records_of_random_content)
{
	unsigned int seed = 1;
	uint8_t payload[256];

	host_start(NO_KEEPALIVE);
	for (unsigned int round = 1; round <= 100; round++) {
		party_connect(&suspect, 1);
		suspect.chans[0] = suspect.chans[round - 1];
		for (unsigned int i = 0; i < 200; i++) {
			struct ring_header header = {
				.qpn = server_qpn(&suspect),
				.length = rand_r(&seed) % sizeof(payload),
				.imm = rand_r(&seed),
				.opcode = rand_r(&seed) % (WEIR_OP_READ + 1),
				.flags = rand_r(&seed),
			};

			pattern_fill(payload, header.length, seed, 0);
			write_record(header, payload, header.length);
		}
		HOST_WAIT(server.closed == round && suspect.closed == round);
		/* Whether the first bad record has a bad key or is plain nonsense. */
		CHECK(server.status == -EKEYREJECTED || server.status == -EPROTO);
	}
	host_end();
}

Test(ring, a_frozen_peer_with_a_full_ring)
{
	host_start("keepalive_timeout=200ms,window_min=512,window_max=512,send_queue=512");
	party_connect(&suspect, 1);
	suspect.frozen = true;
	for (unsigned int i = 0; i < 3; i++)
		party_send(&server, 1, 1 << 20);
	HOST_WAIT(server.closed == 1);
	CHECK_EQ(server.status, -ETIMEDOUT);
	host_end();
}

Test(ring, the_peers_file_cannot_be_written)
{
	struct shm_link *link;

	host_start("");
	party_connect(&suspect, 1);
	link = suspect_link();
	CHECK_EQ(mprotect(link->peer.base, link->peer.size, PROT_READ | PROT_WRITE), -1);
	CHECK_EQ(madvise(link->own.base, link->own.size, MADV_REMOVE), -1);
	host_end();
}

Test(ring, channels_share_one_link_and_one_socket)
{
	unsigned int files;
	unsigned int rings;

	host_start("");
	party_connect(&suspect, 1);
	files = test_process_open_files();
	rings = count_ring_mappings();
	party_connect(&suspect, HOST_CHANNELS - 2);
	CHECK_EQ(test_process_open_files(), files);
	CHECK_EQ(count_ring_mappings(), rings);
	host_end();
}

/* The other stage's thread stands between marking the QP as failed and mailing the news. */
Test(ring, a_send_posted_as_the_qp_fails_is_never_issued)
{
	const struct weir_send_wr marker = {.opcode = WEIR_OP_WRITE};
	struct shm_qp *qp;
	uint32_t issued;

	host_start(NO_KEEPALIVE);
	party_connect(&suspect, 1);
	qp = shm_qp_of(suspect.chans[0]->conn.qp);
	CHECK_EQ(shm_post_send(&qp->qp, &marker, 1), 1);
	issued = qp->requester.sq.issued;
	qp->fault = WEIR_STATUS_RNR;
	CHECK_EQ(shm_post_send(&qp->qp, &marker, 1), 1);
	host_step();
	CHECK_LE(qp->requester.sq.issued - issued, 1);
	qp->fault = WEIR_STATUS_OK;
	shm_qp_fail(qp, WEIR_STATUS_RNR);
	host_end();
}

/* A spinning poller skips readings of the clock; one that then turns slowly must not. */
Test(ring, timers_keep_up_when_a_spinning_poller_slows_down)
{
	struct weir_event event;
	uint64_t before;

	host_start("");
	party_connect(&suspect, 1);
	while (suspect.poller->wheel.turns_left < 8)
		weir_poll(suspect.poller, &event, 1);
	party_send(&server, 1, 64);
	before = suspect.poller->wheel.now_ms;
	for (int turn = 0; turn < 2; turn++) {
		usleep(5000);
		weir_poll(suspect.poller, &event, 1);
	}
	CHECK_THAT(suspect.poller->wheel.now_ms, >, before);
	host_end();
}
