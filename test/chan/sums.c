/* SPDX-License-Identifier: BSD-3-Clause */

/* Channels' figures, and their sums for a poller and a device. */

#include <stdlib.h>

#include <rte_telemetry.h>

#include "traffic.h"

#define LINKS 3

static uint64_t
dev_get(const struct node *node, const char *key)
{
	char text[32];

	CHECK(weir_dev_get(node->poller, 0, key, text, sizeof(text)) > 0);
	return strtoull(text, NULL, 10);
}

static uint64_t
stage_get(const struct node *node, const char *key)
{
	bool is_tx = strncmp(key, "tx_", 3) == 0;
	uint64_t value;

	if (node->poller != node->tx_poller) {
		CHECK_EQ(weir_poller_get_u64(is_tx ? node->poller : node->tx_poller, key, &value),
			 0);
		CHECK_EQ(value, 0);
	}
	CHECK_EQ(weir_poller_get_u64(is_tx ? node->tx_poller : node->poller, key, &value), 0);
	return value;
}

/* Returns how many keys were compared. No stall may be going on. */
static unsigned int
expect_sums(const struct node *node, struct probe *const *probes, unsigned int count)
{
	unsigned int compared = 0;
	struct weir_key_info key;
	uint64_t sum;

	for (unsigned int i = 0; weir_counter_describe(i, &key) == 0; i++) {
		if (strcmp(key.scope, "channel") != 0 ||
		    weir_poller_get_u64(node->poller, key.name, &sum) < 0)
			continue;
		sum = 0;
		for (unsigned int j = 0; j < count; j++)
			sum += probe_get(probes[j], key.name);
		if (stage_get(node, key.name) != sum || dev_get(node, key.name) != sum)
			FAIL("%s does not add up to %" PRIu64, key.name, sum);
		compared++;
	}
	return compared;
}

CHAN_TEST(sums, channels_add_up_to_their_poller_and_device_and_stay_counted)
{
	struct node *ours = node_open("");
	struct node *theirs = node_open("");
	struct probe *probes[LINKS];
	struct link links[LINKS];

	for (unsigned int i = 0; i < LINKS; i++) {
		links[i] = link_between(ours, theirs);
		probes[i] = links[i].a;
		set_lengths(links[i].a, 3 * FRAME, 3 * FRAME);
		set_lengths(links[i].b, 100, 100);
		exchange(links[i], 10 * (i + 1));
	}
	settle();
	CHECK_GE(expect_sums(ours, probes, LINKS), 30);
	CHECK_EQ(stage_get(ours, "rx_memory"), node_get(ours, "rx_buffers_windows") * FRAME);

	for (unsigned int i = 0; i < LINKS; i++) {
		link_close(links[i]);
		link_release(links[i]);
	}
	WAIT(stage_get(ours, "rx_window") == 0 && stage_get(theirs, "rx_window") == 0);
	CHECK_EQ(stage_get(ours, "tx_messages"), 60);
	CHECK_EQ(stage_get(ours, "tx_bytes"), 60 * 3 * FRAME);
	CHECK_EQ(stage_get(ours, "rx_bytes"), 60 * 100);
	CHECK_EQ(dev_get(ours, "rx_messages"), 60);
	CHECK_EQ(dev_get(theirs, "rx_frames"), dev_get(ours, "tx_frames"));
	CHECK_EQ(stage_get(ours, "rx_memory") + stage_get(ours, "tx_memory"), 0);
}

CHAN_TEST_ON_SIM(sums, memory_held_for_sending_is_what_was_accepted_and_not_completed)
{
	struct link link = link_open(FIXED_WINDOW(8));

	set_lengths(link.a, FRAME / 2, FRAME / 2);
	probe_set_quirks(link.a, WEIR_SIM_HOLD_ACKS);
	offer_until_blocked(link.a);
	CHECK_EQ(probe_get(link.a, "tx_queued"), link.a->sent - 8);
	/* Without immediates, each frame in flight has a bounce buffer too. */
	CHECK_GE(probe_get(link.a, "tx_memory"), link.a->sent * FRAME / 2);
	CHECK_LE(probe_get(link.a, "tx_memory"), link.a->sent * FRAME / 2 + 8 * FRAME);
	probe_set_quirks(link.a, 0);
	take_all(link.b);
	WAIT(probe_get(link.a, "tx_memory") == 0);
}

CHAN_TEST_ON_SIM(sums, channels_and_devices_have_numbers_of_their_own)
{
	struct link link = link_open("");
	char text[16];

	CHECK(probe_get(link.a, "number") != probe_get(link.b, "number"));
	CHECK(probe_get(link.a, "dev") != probe_get(link.b, "dev"));
	CHECK_EQ(probe_get(link.a, "dev"), dev_get(link.a->node, "number"));
	CHECK_EQ(weir_dev_get(link.a->node->poller, 0, "driver", text, sizeof(text)), 3);
	cr_assert_str_eq(text, "sim");
	CHECK_EQ(weir_dev_get(link.a->node->poller, 0, "nothing", text, sizeof(text)), -ENOENT);
	CHECK_EQ(weir_dev_get(link.a->node->poller, 1, "driver", text, sizeof(text)), -ENODEV);
}

/* DPDK drops, in silence, what goes past its limits. */
Test(sums, every_key_fits_in_a_telemetry_reply)
{
	struct weir_key_info key;
	unsigned int count = 0;
	size_t bytes = 0;

	for (; weir_counter_describe(count, &key) == 0; count++) {
		CHECK(strlen(key.name) < RTE_TEL_MAX_STRING_LEN);
		CHECK(strlen(key.help) < RTE_TEL_MAX_STRING_LEN);
		bytes += strlen(key.name) + sizeof("\"\":,") +
			 (key.kind == WEIR_KEY_TEXT ? 2 * RTE_TEL_MAX_STRING_LEN : 20);
	}
	CHECK(count > 0 && count < RTE_TEL_MAX_DICT_ENTRIES);
	CHECK_LE(bytes, 15 * KIB);
}
