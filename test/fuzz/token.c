/* SPDX-License-Identifier: BSD-3-Clause */
/* Altered tokens, put to use on a live channel whose other end has exported a guarded range. */

#include "base/bytes.h"
#include "rig/scene.h"

#define RANGE KIB
#define EXPORTED_BYTE 'e'

static struct side {
	struct probe *probe;
	struct weir_region *region;
	uint8_t bytes[3 * RANGE];
} user, owner;

static void
side_open(struct side *side, struct probe *probe, uint8_t filling)
{
	side->probe = probe;
	memset(side->bytes, filling, sizeof(side->bytes));
	side->region = weir_region_register(probe->node->poller, side->bytes, sizeof(side->bytes));
	CHECK(side->region != NULL);
}

static struct weir_token
alter(struct weir_token token)
{
	uint32_t choice = tape_below(8);

	if (choice == 1)
		wire_put64(token.bytes + 8,
			   wire_get64(token.bytes + 8) + RANGE - tape_length(2 * RANGE));
	else if (choice == 2)
		wire_put64(token.bytes + 8, tape_number());
	else if (choice == 3)
		wire_put64(token.bytes + 16, tape_number());
	else if (choice == 4)
		token.bytes[1] = tape_below(256);
	tape_spoil(&token, sizeof(token));
	return token;
}

/* The call must go by what weir_token_inspect() says of the token. */
static void
use(const struct weir_token *token)
{
	struct probe *probe = user.probe;
	unsigned int right = tape_flag() ? WEIR_RIGHT_READ : WEIR_RIGHT_WRITE;
	struct weir_slice slice = {user.region, 0, tape_length(tape_flag() ? RANGE : 3 * RANGE)};
	struct weir_transfer transfer = {
		.slices = &slice,
		.nb_slices = 1,
		.token = token,
		.offset = tape_rarely() ? tape_number() : tape_length(RANGE),
		.cookie = wide_number(probe->transfers),
	};
	int result = (right == WEIR_RIGHT_READ ? weir_transfer_read
					       : weir_transfer_write)(probe->chan, &transfer);
	unsigned int rights;
	uint64_t length;

	if (weir_token_inspect(token, &length, &rights) < 0) {
		CHECK_AMONG(result, -EINVAL, -EPIPE, -EAGAIN);
		return;
	}
	CHECK(length > 0 && length <= UINT64_MAX - wire_get64(token->bytes + 8));
	CHECK(rights != 0 && rights <= (WEIR_RIGHT_READ | WEIR_RIGHT_WRITE));
	if (!(rights & right) || transfer.offset > length ||
	    slice.length > length - transfer.offset)
		CHECK_AMONG(result, -EACCES, -ERANGE, -EPIPE, -EAGAIN);
	else
		CHECK_AMONG(result, 0, -EPIPE, -EAGAIN);
	if (result == 0)
		probe->transfer_lengths[probe->transfers++ % LENGTHS_KEPT] = slice.length;
}

static void
body(void)
{
	struct link link = link_open(SMALL_POOLS "segment_size=512");
	unsigned int rights = 1 + tape_below(3);
	struct weir_token genuine;

	side_open(&user, link.a, PEER_BYTE);
	side_open(&owner, link.b, SECRET_BYTE);
	memset(owner.bytes + RANGE, EXPORTED_BYTE, RANGE);
	CHECK_EQ(weir_chan_export(link.b->chan, owner.region, RANGE, RANGE, rights, &genuine), 0);
	while (tape.left > 0 && !probe_is_closed(link.a)) {
		struct weir_token token = alter(genuine);

		if (tape_rarely())
			CHECK_AMONG(weir_chan_revoke(link.b->chan, &token), 0, -ENOENT, -EINVAL);
		else
			use(&token);
		fuzz_steps();
	}
	WAIT(link.a->events[WEIR_EVENT_DONE] == link.a->transfers);
	fuzz_steps();
	probe_check_end(link.a);
	probe_check_end(link.b);

	CHECK(is_all(owner.bytes, RANGE, SECRET_BYTE));
	CHECK(is_all(owner.bytes + 2 * RANGE, RANGE, SECRET_BYTE));
	CHECK(memchr(user.bytes, SECRET_BYTE, sizeof(user.bytes)) == NULL);
	CHECK((rights & WEIR_RIGHT_WRITE) || is_all(owner.bytes + RANGE, RANGE, EXPORTED_BYTE));
	CHECK((rights & WEIR_RIGHT_READ) || is_all(user.bytes, sizeof(user.bytes), PEER_BYTE));
}

void
fuzz_one(void)
{
	scene_run(body, (struct world){.kind = WEIR_KIND_CHAN, .split = tape_below(4) == 1});
}
