/* SPDX-License-Identifier: BSD-3-Clause */

/* Creating, splitting, asking and destroying pollers. */

#include "poller/poller.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include <rte_bitops.h>
#include <rte_lcore.h>
#include <rte_malloc.h>
#include <rte_ring_elem.h>

#include "base/error.h"
#include "conf/footprint.h"
#include "credit/credit.h"

static void
poller_free(struct weir_poller *poller)
{
	rte_free(poller->signals);
	free(poller->free_indexes);
	free(poller->stages);
	free(poller);
}

static struct weir_poller *
poller_alloc(uint32_t max_channels)
{
	struct weir_poller *poller = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof(*poller));

	if (poller == NULL)
		return weir_fail_no_memory();
	memset(poller, 0, sizeof(*poller));
	poller->nb_stages = WEIR_STAGE_KINDS * max_channels;
	poller->stages = calloc(poller->nb_stages, sizeof(struct weir_stage *));
	poller->free_indexes = calloc(poller->nb_stages, sizeof(uint16_t));
	if (poller->stages == NULL || poller->free_indexes == NULL) {
		poller_free(poller);
		return weir_fail_no_memory();
	}
	for (uint32_t index = poller->nb_stages; index-- > 0;)
		poller->free_indexes[poller->nb_free_indexes++] = index;
	for (unsigned int kind = 0; kind < WEIR_STAGE_KINDS; kind++)
		TAILQ_INIT(&poller->scheduled[kind]);
	TAILQ_INIT(&poller->sources);
	TAILQ_INIT(&poller->modest_waiters);
	TAILQ_INIT(&poller->large_waiters);
	weir_wheel_init(&poller->wheel);
	poller->home = poller;
	poller->tx_poller = poller;
	return poller;
}

static int
poller_create_memory(struct weir_poller *poller)
{
	const struct weir_conf *conf = &poller->conf;
	uint64_t fragment;

	if (weir_pools_create(&poller->pools, &poller->conf, poller->socket_id) < 0)
		return -rte_errno;
	poller->scratch_size = (size_t)poller->nb_stages * WEIR_SCRATCH_SIZE;
	poller->scratch = rte_zmalloc_socket("weir", poller->scratch_size, 0, poller->socket_id);
	if (poller->scratch == NULL)
		return weir_fail(ENOMEM, "EAL's heap is full; give it more memory");
	fragment = conf->rx_align == 0 ? conf->frame_size
				       : RTE_ALIGN_FLOOR(conf->frame_size, conf->rx_align);
	poller->budget = budget_start(
		poller->pools.receive_frames, weir_frames(conf->max_message, fragment) + 1,
		conf->max_channels * (conf->window_min + CREDIT_CONTROL_RESERVE));
	return 0;
}

struct weir_poller *
weir_poller_create(const char *options)
{
	struct weir_poller *poller;
	struct weir_conf conf;

	if (weir_check_unforked() < 0 || weir_conf_init(&conf, options) < 0)
		return NULL;
	if (rte_get_tsc_hz() == 0) {
		weir_fail(ENODEV, "EAL is not running; call rte_eal_init() or weir_eal_init()");
		return NULL;
	}
	weir_fork_watch();
	poller = poller_alloc(conf.max_channels);
	if (poller == NULL)
		return NULL;
	poller->conf = conf;
	/* Without hugepages EAL has one heap, whatever the node. */
	poller->socket_id = rte_eal_has_hugepages() ? (int)rte_socket_id() : SOCKET_ID_ANY;
	if (poller_create_memory(poller) < 0) {
		int error = rte_errno;

		weir_poller_destroy(poller);
		rte_errno = error;
		return NULL;
	}
	weir_poller_enrol(poller);
	return poller;
}

static struct rte_ring *
signal_ring_create(const struct weir_poller *home)
{
	unsigned int size = rte_align32pow2(home->conf.max_channels * WEIR_SIGNALS_MAX + 1);
	size_t bytes = rte_ring_get_memsize_elem(sizeof(struct weir_signal), size);
	struct rte_ring *ring = rte_zmalloc_socket("weir", bytes, 0, home->socket_id);

	if (ring != NULL)
		rte_ring_init(ring, "weir_signals", size, RING_F_SP_ENQ | RING_F_SC_DEQ);
	return ring;
}

struct weir_poller *
weir_poller_split(struct weir_poller *poller)
{
	struct weir_poller *second;

	if (weir_check_unforked() < 0)
		return NULL;
	if (weir_poller_is_split(poller) || poller->nb_cqs > 0) {
		weir_fail(EBUSY, "a poller can be split once, before it uses any device");
		return NULL;
	}
	second = poller_alloc(poller->conf.max_channels);
	if (second == NULL)
		return NULL;
	second->signals = signal_ring_create(poller);
	poller->signals = second->signals == NULL ? NULL : signal_ring_create(poller);
	if (poller->signals == NULL) {
		poller_free(second);
		weir_fail(ENOMEM, "EAL's heap is full; give it more memory");
		return NULL;
	}
	second->home = poller;
	poller->tx_poller = second;
	weir_poller_enrol(second);
	return second;
}

int
weir_poller_check_home(const struct weir_poller *poller)
{
	if (poller->home != poller)
		return weir_fail(EINVAL, "this is the second poller of a pair; use the first");
	return weir_check_unforked();
}

/* Teardown bounds each of its own waits, so this ends. */
static void
poller_release_handles(struct weir_poller *poller)
{
	struct weir_event events[32];
	struct weir_handle *handle;
	struct weir_handle *next;

	do {
		for (handle = LIST_FIRST(&poller->handles); handle != NULL; handle = next) {
			next = LIST_NEXT(handle, link);
			handle->ops->release(handle);
		}
		weir_poll(poller, events, RTE_DIM(events));
		if (weir_poller_is_split(poller))
			weir_poll(poller->tx_poller, events, RTE_DIM(events));
		sched_yield();
	} while (!LIST_EMPTY(&poller->handles) || !weir_mailbox_is_empty(&poller->mailbox));
}

void
weir_poller_destroy(struct weir_poller *poller)
{
	if (poller == NULL || poller->home != poller || weir_check_unforked() < 0)
		return;
	poller_release_handles(poller);
	weir_regions_free(poller);
	weir_ports_close(poller);
	weir_registry_remove(&poller->tx_poller->tally.entry);
	weir_registry_remove(&poller->tally.entry);
	weir_pools_destroy(&poller->pools);
	rte_free(poller->scratch);
	if (weir_poller_is_split(poller))
		poller_free(poller->tx_poller);
	poller_free(poller);
}
