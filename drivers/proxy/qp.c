/* SPDX-License-Identifier: BSD-3-Clause */

/* The life of CQs and QPs. */

#include <unistd.h>

#include <rte_bitops.h>

#include "proxy.h"

/* Commands beyond one for each request, for the segments of long ones. */
#define WINDOW_SPARE 64
#define WINDOW_MAX 1024u

/* Just short of the wrap, so that every connection exercises it. */
#define FIRST_COUNT ((uint32_t)-8)

static void
stage_init(struct proxy_stage *stage, const struct proxy_dev *dev, uint32_t owner)
{
	stage->blocks_left = RTE_MAX(dev->terms.staging / dev->block_size, 1u);
	stage->pool.owner = owner;
	stage->pool.access = WEIR_ACCESS_LOCAL_WRITE | WEIR_ACCESS_READ_SINK;
	stage->pool.full_size = dev->terms.staging;
}

static int
cq_open(struct proxy_cq *cq, struct proxy_dev *dev)
{
	struct proxy_packet packet = {.type = PROXY_CREATE_CQ};
	int ours = proxy_pipe_create(&cq->pipe);
	int theirs;
	int result;

	if (ours < 0)
		return ours;
	packet.cq = (struct proxy_cq_args){.key = cq->pipe.out.key, .depth = cq->cq.depth};
	result = proxy_dev_call(dev, &packet, ours, &theirs);
	close(ours);
	if (result < 0)
		return result;
	cq->handle = packet.object;
	if (theirs < 0)
		return weir_fail(EMFILE, "no descriptor is left for a ring; raise 'ulimit -n'");
	result = proxy_pipe_attach(&cq->pipe, packet.cq.key, theirs);
	close(theirs);
	return result;
}

struct weir_cq *
proxy_create_cq(struct weir_dev *base, uint32_t depth)
{
	struct proxy_dev *dev = proxy_dev_of(base);
	struct proxy_cq *cq = calloc(1, sizeof(*cq));

	if (cq == NULL)
		return weir_fail_no_memory();
	cq->cq = (struct weir_cq){.poll = proxy_cq_poll, .dev = base, .depth = depth};
	cq->qps = calloc(PROXY_HANDLES_MAX, sizeof(struct proxy_qp *));
	TAILQ_INIT(&cq->senders);
	TAILQ_INIT(&cq->receivers);
	LIST_INSERT_HEAD(&dev->cqs, cq, link);
	if (cq->qps == NULL)
		weir_fail_no_memory();
	if (cq->qps == NULL || cq_open(cq, dev) < 0) {
		proxy_destroy_cq(&cq->cq);
		return NULL;
	}
	stage_init(&cq->stage, dev, cq->handle);
	cq->receive_pool.owner = cq->handle;
	cq->receive_pool.access = WEIR_ACCESS_LOCAL_WRITE;
	cq->receive_pool.full_size = UINT64_MAX;
	return &cq->cq;
}

void
proxy_destroy_cq(struct weir_cq *base)
{
	struct proxy_cq *cq = proxy_cq_of(base);

	if (cq->handle != 0)
		proxy_dev_release(proxy_dev_of(base->dev), PROXY_DESTROY_CQ, cq->handle);
	weir_mailbox_read(&cq->mailbox);
	hub_objects_collect(&proxy_hub);
	LIST_REMOVE(cq, link);
	proxy_pool_free(&cq->stage.pool);
	proxy_pool_free(&cq->receive_pool);
	proxy_pipe_close(&cq->pipe);
	free(cq->qps);
	free(cq);
}

static void
qp_free(struct weir_mail *mail)
{
	struct proxy_qp *qp = container_of(mail, struct proxy_qp, object.mail);

	if (qp->own_stage != NULL)
		proxy_pool_free(&qp->own_stage->pool);
	soft_sq_free(&qp->tx.sq);
	soft_rq_free(&qp->rx.rq);
	free(qp->own_stage);
	free(qp->tx.pieces);
	free(qp->rx.chunks);
	free(qp);
}

static void
qp_publish(const struct proxy_qp *qp, struct proxy_qp *entry)
{
	uint32_t index = PROXY_HANDLE_INDEX(qp->handle);

	__atomic_store_n(&proxy_cq_of(qp->qp.conf.send_cq)->qps[index], entry, __ATOMIC_RELEASE);
	__atomic_store_n(&proxy_cq_of(qp->qp.conf.recv_cq)->qps[index], entry, __ATOMIC_RELEASE);
}

static int
qp_open(struct proxy_qp *qp, struct proxy_dev *dev)
{
	struct weir_qp_conf *conf = &qp->qp.conf;
	struct proxy_packet packet = {.type = PROXY_CREATE_QP};
	uint32_t window = RTE_MIN(conf->send_depth + WINDOW_SPARE, WINDOW_MAX);

	packet.qp = (struct proxy_qp_args){
		.send_cq = proxy_cq_of(conf->send_cq)->handle,
		.recv_cq = proxy_cq_of(conf->recv_cq)->handle,
		.window = window,
		.recv_depth = RTE_MAX(conf->recv_depth, 1u),
		.first_count = FIRST_COUNT,
	};
	if (proxy_dev_call(dev, &packet, -1, NULL) < 0)
		return -rte_errno;
	qp->handle = packet.object;
	qp->tx.window = RTE_MIN(window, packet.qp.window);
	conf->recv_depth = RTE_MIN(conf->recv_depth, packet.qp.recv_depth);
	return 0;
}

static int
qp_equip(struct proxy_qp *qp, struct proxy_dev *dev)
{
	const struct weir_qp_conf *conf = &qp->qp.conf;
	bool is_private = dev->terms.flags & PROXY_TERMS_PRIVATE_STAGING;

	if (!soft_sq_alloc(&qp->tx.sq, conf) || !soft_rq_alloc(&qp->rx.rq, conf))
		return weir_fail(ENOMEM, "out of memory");
	qp->tx.commands = qp->tx.retired = FIRST_COUNT;
	qp->rx.issued = qp->rx.rq.posted = qp->rx.rq.completed = FIRST_COUNT;
	qp->tx.piece_mask = rte_align32pow2(RTE_MAX(qp->tx.window, 1u)) - 1;
	qp->tx.pieces = calloc((size_t)qp->tx.piece_mask + 1, sizeof(*qp->tx.pieces));
	qp->rx.chunks = calloc((size_t)qp->rx.rq.mask + 1, sizeof(struct proxy_chunk *));
	qp->own_stage = is_private ? calloc(1, sizeof(*qp->own_stage)) : NULL;
	qp->tx.stage = is_private ? qp->own_stage : &proxy_cq_of(conf->send_cq)->stage;
	if (qp->tx.pieces == NULL || qp->rx.chunks == NULL || qp->tx.stage == NULL)
		return weir_fail(ENOMEM, "out of memory");
	if (is_private)
		stage_init(qp->own_stage, dev, qp->handle);
	qp->tx.cause = WEIR_STATUS_FLUSHED;
	/* With one block, every write can go through, whatever is refused later. */
	return proxy_pool_start(&qp->tx.stage->pool, dev, dev->block_size)
		       ?: proxy_pool_start(&proxy_cq_of(conf->recv_cq)->receive_pool, dev, 0);
}

struct weir_qp *
proxy_create_qp(struct weir_dev *base, const struct weir_qp_conf *conf)
{
	struct proxy_dev *dev = proxy_dev_of(base);
	struct proxy_qp *qp = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof(*qp));

	if (qp == NULL)
		return weir_fail_no_memory();
	memset(qp, 0, sizeof(*qp));
	qp->qp = (struct weir_qp){proxy_post_send, proxy_post_recv, base,
				  weir_qp_conf_grant(base, conf)};
	qp->object = (struct hub_object){.references = 2, .mail.open = qp_free};
	if (qp_open(qp, dev) < 0 || qp_equip(qp, dev) < 0) {
		if (qp->handle != 0)
			proxy_dev_release(dev, PROXY_DESTROY_QP, qp->handle);
		qp_free(&qp->object.mail);
		return NULL;
	}
	LIST_INSERT_HEAD(&dev->qps, qp, link);
	qp_publish(qp, qp);
	return &qp->qp;
}

static void
on_tx_detach(struct weir_mail *mail)
{
	struct proxy_qp *qp = container_of(mail, struct proxy_qp, tx_detach);

	proxy_send_forget(qp);
	hub_object_put(&proxy_hub, &qp->object);
}

static void
on_rx_detach(struct weir_mail *mail)
{
	struct proxy_qp *qp = container_of(mail, struct proxy_qp, rx_detach);

	proxy_receive_forget(qp);
	hub_object_put(&proxy_hub, &qp->object);
}

/* The halves give their staging back only after the daemon has let go of it. */
void
proxy_destroy_qp(struct weir_qp *base)
{
	struct proxy_qp *qp = proxy_qp_of(base);

	__atomic_store_n(&qp->ended, true, __ATOMIC_RELAXED);
	qp_publish(qp, NULL);
	proxy_qp_drop_deferred(qp);
	proxy_dev_release(proxy_dev_of(base->dev), PROXY_DESTROY_QP, qp->handle);
	hub_event_cancel(&proxy_hub, &qp->outcome);
	hub_event_cancel(&proxy_hub, &qp->end);
	LIST_REMOVE(qp, link);
	qp->tx_detach.open = on_tx_detach;
	qp->rx_detach.open = on_rx_detach;
	weir_mailbox_post(&proxy_cq_of(base->conf.send_cq)->mailbox, &qp->tx_detach);
	weir_mailbox_post(&proxy_cq_of(base->conf.recv_cq)->mailbox, &qp->rx_detach);
}

void
proxy_qp_starve(struct proxy_qp *qp)
{
	if (!__atomic_exchange_n(&qp->starved, true, __ATOMIC_RELAXED))
		hub_raise_alarm(&proxy_hub);
}
