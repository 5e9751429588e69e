/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A node that stores each block that it receives with direct I/O, and passes the same buffers
 * on to its replicas. A replica is a node with none of its own. In four terminals:
 *
 *   replicate store a.img shm://a
 *   replicate store b.img shm://b
 *   replicate store node.img shm://node shm://a shm://b
 *   replicate send disk.img shm://node
 *
 * A message is a block's offset and then its bytes. One with no bytes is the end, which a node
 * answers by closing, once its file is on disk and its replicas have closed.
 */

#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* For O_DIRECT. */
#endif

#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include <rte_byteorder.h>
#include <rte_eal.h>
#include <rte_mbuf.h>

#include <weir.h>

#define ALIGN 4096 /* As rx_align. */
#define HEADER 8   /* As rx_header. */
#define BLOCK (128 << 10)
#define SEGMENTS_MAX (BLOCK / ALIGN + 1)
#define REPLICAS_MAX 2

/* Its peers must be patient, because the poller waits for the disk. */
static const char options[] = "rx_align=4K,max_message=129K,memory=16M,send_memory=4M,"
			      "idle=sleep,keepalive_timeout=60s";

static struct replica {
	struct weir_chan *chan;
	struct rte_mbuf *waiting; /* The block that its channel has yet to take. */
} replicas[REPLICAS_MAX];

static struct weir_poller *poller;
static struct weir_listener *listener;
static struct weir_chan *source;
static int nb_replicas;
static int nb_closed;
static bool ended;
static const char *path;
static int file;

/* Reads or writes the block's bytes, right where they lie in its segments. */
static void
block_io(struct rte_mbuf *block, ssize_t (*io)(int, const struct iovec *, int, off_t))
{
	off_t offset = (off_t)rte_be_to_cpu_64(*rte_pktmbuf_mtod(block, unaligned_uint64_t *));
	struct iovec parts[SEGMENTS_MAX];
	size_t skip = HEADER;
	ssize_t done;
	int count = 0;

	for (struct rte_mbuf *part = block; part != NULL; part = part->next, skip = 0)
		if (part->data_len > skip)
			parts[count++] = (struct iovec){rte_pktmbuf_mtod_offset(part, char *, skip),
							part->data_len - skip};
	done = io(file, parts, count, offset);
	if (done < 0)
		err(1, "%s", path);
	if (done != block->pkt_len - HEADER)
		errx(1, "%s: a block was cut short; the disk is full, or the file shrank", path);
}

static struct rte_mbuf *
block_load(void)
{
	static off_t offset;
	off_t size = lseek(file, 0, SEEK_END);
	struct rte_mbuf *block;

	if (size < 0)
		err(1, "%s", path);
	block = weir_alloc(poller, HEADER + RTE_MIN(RTE_MAX(size - offset, 0), BLOCK));
	if (block == NULL) /* Until some have been sent. */
		return NULL;
	*rte_pktmbuf_mtod(block, unaligned_uint64_t *) = rte_cpu_to_be_64(offset);
	block_io(block, preadv);
	offset += block->pkt_len - HEADER;
	return block;
}

static struct rte_mbuf *
block_receive(void)
{
	struct rte_mbuf *block;

	if (source == NULL || weir_rx_burst(source, &block, 1) == 0)
		return NULL;
	if (block->data_len != HEADER || block->nb_segs > SEGMENTS_MAX)
		errx(1, "the sender's message is not a block");
	return block;
}

static void
block_store(struct rte_mbuf *block)
{
	/* Direct I/O cannot write the odd bytes that a file may end with. */
	if ((block->pkt_len - HEADER) % ALIGN != 0)
		fcntl(file, F_SETFL, 0);
	block_io(block, pwritev);
	if (ended && fdatasync(file) < 0)
		err(1, "%s", path);
}

/* Returns whether every replica has taken the latest block. */
static bool
replicas_offer(void)
{
	bool taken = true;

	for (struct replica *replica = replicas; replica < replicas + nb_replicas; replica++) {
		if (replica->waiting != NULL &&
		    weir_tx_burst(replica->chan, &replica->waiting, 1) == 1)
			replica->waiting = NULL;
		taken &= replica->waiting == NULL;
	}
	return taken;
}

static void
pass_on(struct rte_mbuf *block, bool storing)
{
	ended = block->pkt_len == HEADER;
	/* Each channel frees a reference of its own, and writes to none of the chain. */
	rte_pktmbuf_refcnt_update(block, (int16_t)nb_replicas);
	for (int i = 0; i < nb_replicas; i++)
		replicas[i].waiting = block;
	replicas_offer();
	if (storing)
		block_store(block);
	rte_pktmbuf_free(block);
}

static void
on_event(const struct weir_event *event)
{
	const struct replica *replica = event->context;

	if (event->type == WEIR_EVENT_CONNECTED && replica == NULL && source != NULL) {
		weir_chan_release(event->chan);
	} else if (event->type == WEIR_EVENT_CONNECTED && replica == NULL) {
		source = event->chan;
		weir_listener_close(listener);
	} else if (event->type == WEIR_EVENT_CLOSED) {
		if (event->status != 0)
			errx(1, "%s", weir_chan_reason(event->chan));
		if (!ended || (replica != NULL && replica->waiting != NULL))
			errx(1, "a peer closed before the last block");
		nb_closed++;
	}
}

static void
run(bool storing)
{
	struct weir_event event;
	struct rte_mbuf *block;

	while (nb_closed < nb_replicas + storing) {
		if (weir_poll(poller, &event, 1) == 1)
			on_event(&event);
		/* Not reading is what slows the sender down to the slowest replica. */
		if (replicas_offer() && !ended &&
		    (block = storing ? block_receive() : block_load()) != NULL)
			pass_on(block, storing);
		if (storing && ended && nb_closed == nb_replicas)
			weir_chan_close(source);
	}
}

int
main(int argc, char **argv)
{
	bool storing = argc >= 4 && argc <= 4 + REPLICAS_MAX && strcmp(argv[1], "store") == 0;

	if (!storing && (argc != 4 || strcmp(argv[1], "send") != 0))
		errx(2, "give 'store NEW_FILE ADDRESS [REPLICA [REPLICA]]' or 'send FILE ADDRESS'");
	if (weir_eal_init(0, NULL, options, 0) < 0 ||
	    (poller = weir_poller_create(options)) == NULL ||
	    (storing &&
	     (listener = weir_chan_listen(poller, argv[3], "rx_header=8", NULL)) == NULL))
		errx(1, "%s", weir_last_error());
	for (int arg = storing ? 4 : 3; arg < argc; arg++) {
		struct replica *replica = &replicas[nb_replicas++];

		replica->chan =
			weir_chan_connect(poller, argv[arg], "connect_timeout=60s", replica);
		if (replica->chan == NULL)
			errx(1, "%s", weir_last_error());
	}
	path = argv[2];
	file = open(path, storing ? O_WRONLY | O_CREAT | O_EXCL : O_RDONLY, 0666);
	if (file < 0)
		err(1, "%s", path);
	if (storing && fcntl(file, F_SETFL, O_DIRECT) < 0)
		warn("%s: going on without direct I/O", path);
	run(storing);
	weir_poller_destroy(poller);
	rte_eal_cleanup();
	return 0;
}
