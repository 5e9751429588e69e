/* SPDX-License-Identifier: BSD-3-Clause */

/* The application's side of a poller's memory: allocating, and registering its own. */

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "poller/poller.h"

/* An application that does not ask again within this time is not waiting for the pool. */
#define RETRY_MAX_NS (2 * WEIR_NS_PER_MS)

struct rte_mempool *
weir_poller_pool(const struct weir_poller *poller)
{
	return poller->home->pools.send;
}

/* The time from a failure to the next call counts as stalled. */
static __rte_cold void
alloc_note_outcome(struct weir_poller *home, bool failed)
{
	uint64_t now = weir_clock_read();
	uint64_t since =
		__atomic_exchange_n(&home->alloc_failed_at, failed ? now : 0, __ATOMIC_RELAXED);

	if (since != 0 && since < now)
		__atomic_fetch_add(&home->counters.alloc_stall_ns,
				   RTE_MIN(weir_clock_to_ns(now - since), RETRY_MAX_NS),
				   __ATOMIC_RELAXED);
	if (!failed)
		return;
	__atomic_fetch_add(&home->counters.alloc_failures, 1, __ATOMIC_RELAXED);
	weir_fail(ENOBUFS, "the send pool is empty; poll and retry, or raise send_memory");
}

struct rte_mbuf *
weir_alloc(struct weir_poller *poller, uint32_t length)
{
	struct weir_poller *home = poller->home;
	const struct weir_conf *conf = &home->conf;
	struct rte_mbuf *message;

	if (weir_check_unforked() < 0)
		return NULL;
	if (length > conf->send_memory || length > conf->frame_size * RTE_MBUF_MAX_NB_SEGS) {
		weir_fail(EMSGSIZE,
			  "a message of %u bytes exceeds send_memory=%" PRIu64
			  " or %u segments of frame_size=%" PRIu64,
			  length, conf->send_memory, RTE_MBUF_MAX_NB_SEGS, conf->frame_size);
		return NULL;
	}
	message = weir_pool_alloc_chain(home->pools.send, length, conf->frame_size);
	if (unlikely(message == NULL || weir_count_read(home->alloc_failed_at) != 0))
		alloc_note_outcome(home, message == NULL);
	return message;
}

static struct weir_app_memory *
memory_find(const struct weir_poller *home, const void *owner)
{
	struct weir_app_memory *app;

	LIST_FOREACH(app, &home->app_memory, link)
		if (weir_memory_owner(&app->memory) == owner)
			break;
	return app;
}

static void
memory_forget(struct weir_poller *home, struct weir_app_memory *app)
{
	for (unsigned int i = 0; i < home->nb_cqs; i++)
		weir_keys_remove(&home->ports[i]->app_keys, weir_memory_owner(&app->memory));
	LIST_REMOVE(app, link);
	free(app);
}

static int
memory_add(struct weir_poller *home, const struct weir_memory *memory)
{
	struct weir_app_memory *app;

	if (memory_find(home, weir_memory_owner(memory)) != NULL)
		return weir_fail(EEXIST, "that memory is registered with this poller already");
	app = malloc(sizeof(*app));
	if (app == NULL)
		return weir_fail(ENOMEM, "out of memory");
	app->memory = *memory;
	LIST_INSERT_HEAD(&home->app_memory, app, link);
	for (unsigned int i = 0; i < home->nb_cqs; i++) {
		struct weir_port *port = home->ports[i];
		int result =
			port->removed ? 0 : weir_keys_add(&port->app_keys, port->dev, memory, 1, 0);

		if (result < 0) {
			memory_forget(home, app);
			return result;
		}
	}
	return 0;
}

static int
memory_register(struct weir_poller *poller, const struct weir_memory *memory)
{
	int result;

	if (weir_check_unforked() < 0)
		return -ECHILD;
	if (memory->pool == NULL && weir_range_check(memory->addr, memory->length) < 0)
		return -EINVAL;
	weir_control_lock();
	result = memory_add(poller->home, memory);
	weir_control_unlock();
	return result;
}

int
weir_pool_register(struct weir_poller *poller, struct rte_mempool *pool)
{
	return memory_register(poller, &(struct weir_memory){.pool = pool});
}

int
weir_mem_register(struct weir_poller *poller, void *addr, size_t length)
{
	return memory_register(poller, &(struct weir_memory){.addr = addr, .length = length});
}

static int
memory_unregister(struct weir_poller *poller, const void *owner)
{
	struct weir_app_memory *app;
	int result = weir_check_unforked();

	if (result < 0)
		return result;
	weir_control_lock();
	app = memory_find(poller->home, owner);
	if (app != NULL)
		memory_forget(poller->home, app);
	else
		result = weir_fail(ENOENT, "that memory is not registered with this poller");
	weir_control_unlock();
	return result;
}

int
weir_pool_unregister(struct weir_poller *poller, const struct rte_mempool *pool)
{
	return memory_unregister(poller, pool);
}

int
weir_mem_unregister(struct weir_poller *poller, const void *addr)
{
	return memory_unregister(poller, addr);
}
