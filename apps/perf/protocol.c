/* SPDX-License-Identifier: BSD-3-Clause */

#include "perf/protocol.h"

#include <stddef.h>
#include <string.h>

#include <rte_byteorder.h>
#include <rte_mbuf.h>

#include "perf/test.h"

#define CONTROL_WORDS (offsetof(struct perf_control, token) / sizeof(uint64_t))
#define MAGIC UINT64_C(0x3166727072696577) /* "weirprf1" */

const char *const perf_kind_names[] = {
	[PERF_LAT] = "lat", [PERF_RATE] = "rate", [PERF_BW] = "bw", [PERF_KINDS] = NULL};

const char *const perf_op_names[] = {[PERF_OP_MESSAGE] = "message",
				     [PERF_OP_WRITE] = "write",
				     [PERF_OP_READ] = "read",
				     [PERF_OPS] = NULL};

const char *const perf_op_nouns[] = {[PERF_OP_MESSAGE] = "messages",
				     [PERF_OP_WRITE] = "writes",
				     [PERF_OP_READ] = "reads",
				     [PERF_OPS] = NULL};

const char *const perf_copy_names[] = {[PERF_COPY_NONE] = "none",
				       [PERF_COPY_WRITE] = "write",
				       [PERF_COPY_READ] = "read",
				       [PERF_COPY_BOTH] = "both",
				       [PERF_COPIES] = NULL};

void
perf_control_pack(const struct perf_control *control, struct perf_control_bytes *packed)
{
	uint64_t words[CONTROL_WORDS];

	memcpy(words, control, sizeof(words));
	words[0] = MAGIC;
	for (unsigned int i = 0; i < CONTROL_WORDS; i++)
		words[i] = rte_cpu_to_le_64(words[i]);
	memcpy(packed, words, sizeof(words));
	memcpy(&packed->bytes[sizeof(words)], &control->token, sizeof(control->token));
}

bool
perf_control_unpack(const struct perf_control_bytes *packed, struct perf_control *control)
{
	uint64_t words[CONTROL_WORDS];

	memcpy(words, packed, sizeof(words));
	for (unsigned int i = 0; i < CONTROL_WORDS; i++)
		words[i] = rte_le_to_cpu_64(words[i]);
	memcpy(control, words, sizeof(words));
	memcpy(&control->token, &packed->bytes[sizeof(words)], sizeof(control->token));
	return control->magic == MAGIC;
}

struct rte_mbuf *
perf_control_encode(struct weir_poller *poller, const struct perf_control *control,
		    uint32_t data_size)
{
	uint32_t padding = data_size == sizeof(*control) ? 1 : 0;
	struct rte_mbuf *message = weir_alloc(poller, sizeof(*control) + padding);
	struct {
		struct perf_control_bytes packed;
		uint8_t padding;
	} padded = {0};
	const char *source = (const char *)&padded;

	perf_control_pack(control, &padded.packed);
	for (struct rte_mbuf *segment = message; segment != NULL; segment = segment->next) {
		memcpy(rte_pktmbuf_mtod(segment, void *), source, segment->data_len);
		source += segment->data_len;
	}
	return message;
}

bool
perf_control_decode(const struct rte_mbuf *message, struct perf_control *control)
{
	struct perf_control_bytes gathered;
	const void *packed = rte_pktmbuf_read(message, 0, sizeof(gathered), &gathered);

	return packed != NULL && perf_control_unpack(packed, control);
}
