/* SPDX-License-Identifier: BSD-3-Clause */

/* An nbdkit plugin that serves a weir-blk target as a disk: nbdkit's callbacks. */

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "ledger.h"
#include "link.h"
#include "log.h"
#include "nbdkit.h"
#include "params.h"
#include "queue.h"

#define THREAD_MODEL NBDKIT_THREAD_MODEL_PARALLEL

#define LARGEST_REQUEST (64u << 20) /* nbdkit's own limit. */
#define PAGE 4096u

/* How long a client waits for a target that has already been found absent. */
#define OPEN_PATIENCE (5 * APP_SECOND)
#define OPEN_INTERVAL (2 * APP_MS)

struct connection {
	struct blk_info disk;
	uint64_t losses_known;
};

static pid_t first_pid;

static int
plugin_get_ready(void)
{
	first_pid = getpid();
	return log_open();
}

/*
 * Under --run the parent keeps the listening socket, and if we exited its command would wait
 * there for ever. So an nbdkit that has forked stays even if it is broken, and refuses clients.
 */
static int
plugin_after_fork(void)
{
	return link_start() || getpid() != first_pid ? 0 : -1;
}

/* Waits for the first channel. After that, clients may come while the target is away. */
static int
await_disk(struct blk_info *disk)
{
	uint64_t start = app_now_ns();
	struct link_status status;

	while (!(status = link_status()).has_disk) {
		uint64_t waited = app_now_ns() - start;

		if (status.broken || (status.trouble[0] != '\0' && waited >= OPEN_PATIENCE) ||
		    waited >= params.timeout) {
			nbdkit_error("there is no disk at %s to serve%s%s", params.uri,
				     status.trouble[0] != '\0' ? ": " : "", status.trouble);
			return -1;
		}
		if (nbdkit_nanosleep(0, OPEN_INTERVAL) < 0)
			return -1;
	}
	*disk = status.disk;
	return 0;
}

static void *
plugin_open(int readonly __rte_unused)
{
	struct connection *connection;
	struct blk_info disk;

	if (await_disk(&disk) < 0)
		return NULL;
	connection = malloc(sizeof(*connection));
	if (connection == NULL) {
		nbdkit_error("out of memory");
		return NULL;
	}
	*connection = (struct connection){.disk = disk, .losses_known = ledger_losses_told()};
	return connection;
}

static int64_t
plugin_get_size(void *handle)
{
	const struct connection *connection = handle;

	return (int64_t)connection->disk.size;
}

static int
plugin_block_size(void *handle, uint32_t *minimum, uint32_t *preferred, uint32_t *maximum)
{
	const struct connection *connection = handle;
	uint32_t block = RTE_MAX(connection->disk.block_size, PAGE);

	*minimum = 1;
	*preferred = RTE_MIN(block, PIECE_SIZE);
	*maximum = LARGEST_REQUEST;
	return 0;
}

static int
plugin_can_write(void *handle)
{
	const struct connection *connection = handle;

	return !connection->disk.read_only;
}

static int
plugin_can_fua(void *handle __rte_unused)
{
	return NBDKIT_FUA_NATIVE;
}

/* Nothing is cached here, and all connections share one channel and one ledger. */
static int
plugin_can_multi_conn(void *handle __rte_unused)
{
	return 1;
}

static int
fail(const struct request *request, int error, const char *cause)
{
	static const char *const names[] = {
		[BLK_OP_READ] = "read",
		[BLK_OP_WRITE] = "write",
		[BLK_OP_TRIM] = "trim",
		[BLK_OP_ZERO] = "zero",
	};

	if (request->op == BLK_OP_FLUSH)
		nbdkit_error("cannot flush: %s", cause);
	else
		nbdkit_error("cannot %s %" PRIu32 " bytes at %" PRIu64 ": %s", names[request->op],
			     request->length, request->offset, cause);
	nbdkit_set_error(error);
	return -1;
}

static int
run(enum blk_op op, const void *data, uint32_t length, uint64_t offset, uint32_t flags)
{
	const struct request request = {
		.op = op,
		.flags = (flags & NBDKIT_FLAG_FUA ? BLK_FLAG_FUA : 0) |
			 (flags & NBDKIT_FLAG_MAY_TRIM ? BLK_FLAG_MAY_TRIM : 0),
		.offset = offset,
		.length = length,
		.data = (char *)data,
	};
	int result = queue_run(&request);

	/* NBD has no code for a timeout, and nbdkit would send EINVAL. */
	if (result == -ETIMEDOUT)
		return fail(&request, EIO, "the target did not answer within the timeout");
	return result < 0 ? fail(&request, -result, strerror(-result)) : 0;
}

static int
plugin_pread(void *handle __rte_unused, void *data, uint32_t length, uint64_t offset,
	     uint32_t flags)
{
	return run(BLK_OP_READ, data, length, offset, flags);
}

static int
plugin_pwrite(void *handle __rte_unused, const void *data, uint32_t length, uint64_t offset,
	      uint32_t flags)
{
	return run(BLK_OP_WRITE, data, length, offset, flags);
}

static int
plugin_trim(void *handle __rte_unused, uint32_t length, uint64_t offset, uint32_t flags)
{
	return run(BLK_OP_TRIM, NULL, length, offset, flags);
}

static int
plugin_zero(void *handle __rte_unused, uint32_t length, uint64_t offset, uint32_t flags)
{
	return run(BLK_OP_ZERO, NULL, length, offset, flags);
}

/* The ledger is asked last, since it may take this very flush to find the target restarted. */
static int
plugin_flush(void *handle, uint32_t flags)
{
	const struct connection *connection = handle;

	if (run(BLK_OP_FLUSH, NULL, 0, 0, flags) < 0)
		return -1;
	if (ledger_tell_loss(connection->losses_known))
		return fail(&(struct request){.op = BLK_OP_FLUSH}, EIO,
			    "a restart of the target may have lost earlier writes; "
			    "connect again, and write them again");
	return 0;
}

static struct nbdkit_plugin plugin = {
	.name = "weir",
	.longname = "Weir block client",
	.description = "Serves a weir-blk target as a disk, and reconnects when it restarts.",
	.magic_config_key = "uri",
	.config_help = params_help,
	.config = params_set,
	.config_complete = params_complete,
	.get_ready = plugin_get_ready,
	.after_fork = plugin_after_fork,
	.cleanup = link_stop,
	.unload = params_free,
	.open = plugin_open,
	.close = free,
	.get_size = plugin_get_size,
	.block_size = plugin_block_size,
	.can_write = plugin_can_write,
	.can_fua = plugin_can_fua,
	.can_multi_conn = plugin_can_multi_conn,
	.pread = plugin_pread,
	.pwrite = plugin_pwrite,
	.flush = plugin_flush,
	.trim = plugin_trim,
	.zero = plugin_zero,
};

/* nbdkit may ask for the version before it calls anything. */
RTE_INIT(plugin_set_version)
{
	plugin.version = weir_version();
}

struct nbdkit_plugin *plugin_init(void);
NBDKIT_REGISTER_PLUGIN(plugin)
