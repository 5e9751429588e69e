/* SPDX-License-Identifier: BSD-3-Clause */

/* A link's two files: making ours, vetting the peer's, and handing the link to its pollers. */

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_bitops.h>

#include "common/random.h"
#include "shm.h"

#define RESPONSE_RING_SIZE SHM_RING_MIN

/* A file is this head, then the response ring, then the request ring, each with its slack. */
struct file_head {
	/* Apart by two cache lines, which CPUs fetch in pairs. */
	struct {
		uint64_t bytes __rte_aligned(128);
	} requests_produced, requests_consumed, responses_produced, responses_consumed;
	struct shm_leases leases __rte_aligned(128);
};

#define RESPONSES_OFFSET RTE_ALIGN_CEIL(sizeof(struct file_head), 4096)
#define REQUESTS_OFFSET (RESPONSES_OFFSET + RESPONSE_RING_SIZE + RING_SLACK)

static size_t
file_size(uint64_t ring_size)
{
	return REQUESTS_OFFSET + ring_size + RING_SLACK;
}

static void
link_free(struct weir_mail *mail)
{
	struct shm_link *link = container_of(mail, struct shm_link, object.mail);

	weir_mapping_close(&link->own);
	weir_mapping_close(&link->peer);
	free(link);
}

static struct ring_writer
writer_make(uint8_t *base, uint64_t size, uint64_t key, uint64_t *produced)
{
	/* Until the peer's file comes, this stands in for its count. */
	static const uint64_t nothing_consumed = RING_START;

	*produced = RING_START;
	return (struct ring_writer){base,     size - 1,		key, RING_START, 0,
				    produced, &nothing_consumed};
}

struct shm_link *
shm_link_create(struct shm_cq *send_cq, struct shm_cq *recv_cq, struct shm_file_info *info, int *fd)
{
	const struct shm_conf *conf = &shm_dev_of(send_cq->cq.dev)->conf;
	struct shm_link *link = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof(*link));
	size_t size = file_size(conf->ring_size);
	struct file_head *head;

	if (link == NULL)
		return weir_fail_no_memory();
	memset(link, 0, sizeof(*link));
	*fd = weir_sealed_file_create(&link->own, "weir-shm", size, conf->hugepages);
	if (*fd < 0) {
		weir_fail(errno, "cannot make %zu bytes of shared memory: %s", size,
			  strerror(errno));
		free(link);
		return NULL;
	}
	/* An odd key keeps every stamp apart from the zeroes of a new file. */
	*info = (struct shm_file_info){weir_random() | 1, conf->ring_size};
	head = (struct file_head *)link->own.base;
	head->requests_consumed.bytes = RING_START;
	head->responses_consumed.bytes = RING_START;
	link->requester.requests = writer_make(link->own.base + REQUESTS_OFFSET, info->ring_size,
					       info->key, &head->requests_produced.bytes);
	link->responder.responses =
		writer_make(link->own.base + RESPONSES_OFFSET, RESPONSE_RING_SIZE, info->key,
			    &head->responses_produced.bytes);
	TAILQ_INIT(&link->requester.backlog);
	link->loans.own_leases = &head->leases;
	link->send_cq = send_cq;
	link->recv_cq = recv_cq;
	link->object = (struct hub_object){.references = 1, .mail.open = link_free};
	return link;
}

static void
on_attach(struct weir_mail *mail)
{
	struct shm_link *link = container_of(mail, struct shm_link, attach);

	link->responder.attached = true;
	TAILQ_INSERT_TAIL(&link->recv_cq->responders, link, responder.link);
}

static bool
peer_file_is_sound(const struct shm_file_info *info, int fd, struct stat *status)
{
	return weir_file_is_sealed(fd, WEIR_FILE_SEALS, status) &&
	       RTE_IS_POWER_OF_2(info->ring_size) && info->ring_size >= SHM_RING_MIN &&
	       info->ring_size <= SHM_RING_MAX &&
	       (size_t)status->st_size >= file_size(info->ring_size);
}

int
shm_link_attach(struct shm_link *link, const struct shm_file_info *info, int fd)
{
	struct file_head *ours = (struct file_head *)link->own.base;
	const struct file_head *theirs;
	struct stat status;

	if (link->peer.base != NULL || !peer_file_is_sound(info, fd, &status))
		return weir_fail(EPROTO, "the peer's shared memory is not a sealed ring");
	if (!weir_mapping_open(
		    &link->peer, fd,
		    RTE_ALIGN_CEIL(file_size(info->ring_size), (size_t)status.st_blksize), false))
		return weir_fail(errno, "cannot map the peer's shared memory: %s", strerror(errno));
	theirs = (const struct file_head *)link->peer.base;
	link->loans.peer_leases = &theirs->leases;
	link->requester.requests.consumed = &theirs->requests_consumed.bytes;
	link->responder.responses.consumed = &theirs->responses_consumed.bytes;
	link->responder.requests = (struct ring_reader){
		.base = link->peer.base + REQUESTS_OFFSET,
		.mask = info->ring_size - 1,
		.key = info->key,
		.position = RING_START,
		.consumed = &ours->requests_consumed.bytes,
		.produced = &theirs->requests_produced.bytes,
	};
	link->requester.responses = (struct ring_reader){
		.base = link->peer.base + RESPONSES_OFFSET,
		.mask = RESPONSE_RING_SIZE - 1,
		.key = info->key,
		.position = RING_START,
		.consumed = &ours->responses_consumed.bytes,
		.produced = &theirs->responses_produced.bytes,
	};
	shm_cq_post(link->recv_cq, &link->attach, on_attach);
	return 0;
}

static void
on_requester_detach(struct weir_mail *mail)
{
	struct shm_link *link = container_of(mail, struct shm_link, requester_detach);

	if (link->requester.reading)
		TAILQ_REMOVE(&link->send_cq->readers, link, requester.link);
	hub_object_put(&shm_hub, &link->object);
}

static void
on_responder_detach(struct weir_mail *mail)
{
	struct shm_link *link = container_of(mail, struct shm_link, responder_detach);

	if (link->responder.attached)
		TAILQ_REMOVE(&link->recv_cq->responders, link, responder.link);
	hub_object_put(&shm_hub, &link->object);
}

/* The creator's reference goes to one letter, and a new one to the other. */
void
shm_link_destroy(struct shm_link *link)
{
	/* The peer may still have references, and no revocation is going to find this link. */
	__atomic_store_n(&link->loans.own_leases->all_ended, 1, __ATOMIC_SEQ_CST);
	rte_smp_wmb();
	shm_give_back_all(link);
	hub_object_get(&link->object);
	shm_cq_post(link->send_cq, &link->requester_detach, on_requester_detach);
	shm_cq_post(link->recv_cq, &link->responder_detach, on_responder_detach);
}

void
shm_link_break(struct shm_link *link)
{
	if (!__atomic_exchange_n(&link->broken, true, __ATOMIC_RELAXED))
		hub_raise_alarm(&shm_hub);
}
