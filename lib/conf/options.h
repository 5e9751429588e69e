/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_OPTIONS_H
#define WEIR_OPTIONS_H

#include "conf/parse.h"

#define WEIR_FRAME_MIN 512
#define WEIR_FRAME_MAX (32 << 10)
#define WEIR_ALIGN_MAX (16 << 10)
#define WEIR_MESSAGE_MAX (64 << 20)
#define WEIR_WINDOW_MIN 2
#define WEIR_WINDOW_MAX 4096
#define WEIR_INLINE_MAX 512
#define WEIR_RING_MIN 256
#define WEIR_RING_MAX (256 << 20)
#define WEIR_RECV_QUEUE_MIN 10
#define WEIR_INLINE_THRESHOLD_MAX 4096
#define WEIR_STAGING_MIN (256 << 10)

enum { WEIR_ACCEPT_AUTO, WEIR_ACCEPT_MANUAL };
enum { WEIR_IDLE_POLL, WEIR_IDLE_SLEEP };
enum { WEIR_CONFIRM_ARRIVAL, WEIR_CONFIRM_READ };
enum { WEIR_STAGING_SHARED, WEIR_STAGING_PRIVATE };

/* Each field is described in options.c. */
struct weir_conf {
	uint64_t frame_size;
	uint64_t memory;
	uint64_t send_memory;
	uint64_t send_mappable;
	uint64_t bounce_memory;
	uint64_t unpack_buffers;
	uint64_t freeing_lcores;
	uint64_t pack_max;
	uint64_t rx_align;
	char rx_pool[WEIR_TEXT_SIZE];
	uint64_t on_demand;
	uint64_t max_channels;
	uint64_t idle;
	uint64_t idle_sleep;
	uint64_t pollers;
	uint64_t heap;

	uint64_t accept;
	char allow_group[WEIR_TEXT_SIZE];

	char name[WEIR_TEXT_SIZE];
	uint64_t send_queue;
	uint64_t signal_interval;
	uint64_t inline_max;
	uint64_t segment_size;
	uint64_t fallback;
	uint64_t connect_timeout;
	uint64_t keepalive_timeout;
	uint64_t linger;

	char greeting[WEIR_TEXT_SIZE];
	uint64_t max_message;
	uint64_t window_min;
	uint64_t window_max;
	uint64_t window_idle;
	uint64_t tx_queue;
	uint64_t transfer_queue;
	uint64_t transfer_window;
	uint64_t rx_header;

	uint64_t rx_ring;
	uint64_t tx_ring;
	uint64_t recv_queue;
	uint64_t map_size;
	uint64_t confirm;

	uint64_t inline_threshold;
	uint64_t signal_rate;
	uint64_t eager_completion;
	uint64_t staging;
	uint64_t staging_scope;
	char allow_user[WEIR_TEXT_SIZE];
	uint64_t max_clients;
	uint64_t user_clients;
	uint64_t client_memory;
	uint64_t client_qps;
	uint64_t max_mappings;
};

extern const struct weir_option_table weir_conf_table;

/* The defaults, then "options" of any scope. */
int weir_conf_init(struct weir_conf *conf, const char *options);

/* Applies "options" of the given scopes, and checks that the result hangs together. */
int weir_conf_apply(struct weir_conf *conf, unsigned int scopes, const char *options);

#endif /* WEIR_OPTIONS_H */
