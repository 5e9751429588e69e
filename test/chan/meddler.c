/* SPDX-License-Identifier: BSD-3-Clause */

#include "meddler.h"

#include "chan/chan.h"

/* Posts */

#define EDITED_MAX 256

struct refusal {
	uint32_t countdown; /* 0 if none is due. */
	uint32_t period;
	int error;
};

static struct posts {
	struct weir_qp real;
	struct refusal send;
	struct refusal recv;
	uint32_t refused;
	uint32_t (*edit)(uint8_t *bytes, uint32_t length);
} posts;

static uint16_t
refusal_allows(const struct refusal *refusal, uint16_t count)
{
	return refusal->countdown == 0 ? count : RTE_MIN(refusal->countdown - 1, (uint32_t)count);
}

static uint16_t
refusal_apply(struct refusal *refusal, uint16_t posted, uint16_t count)
{
	if (refusal->countdown == 0)
		return posted;
	refusal->countdown -= posted;
	if (refusal->countdown == 1 && posted < count) {
		refusal->countdown = refusal->period;
		posts.refused++;
		rte_errno = refusal->error;
	}
	return posted;
}

/* The bytes go back where they were, since the device may need them registered. */
static uint16_t
post_edited(struct weir_qp *qp, struct weir_send_wr wr)
{
	struct weir_sge sges[CHAN_SGES_MAX];
	uint8_t bytes[EDITED_MAX];
	uint32_t length = 0;

	for (uint16_t i = 0; i < wr.nb_sges; i++) {
		sges[i] = wr.sges[i];
		CHECK_LE(length + sges[i].length, sizeof(bytes));
		memcpy(bytes + length, sges[i].addr, sges[i].length);
		length += sges[i].length;
	}
	length = posts.edit(bytes, length);
	posts.edit = NULL;
	wr.sges = sges;
	for (uint32_t at = 0, i = 0; at < length && i < wr.nb_sges; at += sges[i++].length) {
		sges[i].length = RTE_MIN(sges[i].length, length - at);
		memcpy(sges[i].addr, bytes + at, sges[i].length);
		if (at + sges[i].length == length)
			wr.nb_sges = i + 1;
	}
	CHECK_EQ(posts.real.post_send(qp, &wr, 1), 1);
	return 1;
}

static uint16_t
meddle_post_send(struct weir_qp *qp, const struct weir_send_wr *wrs, uint16_t count)
{
	uint16_t allowed = refusal_allows(&posts.send, count);

	if (posts.edit != NULL) {
		CHECK_EQ(count, 1);
		return post_edited(qp, wrs[0]);
	}
	return refusal_apply(&posts.send, allowed == 0 ? 0 : posts.real.post_send(qp, wrs, allowed),
			     count);
}

static uint16_t
meddle_post_recv(struct weir_qp *qp, const struct weir_recv_wr *wrs, uint16_t count)
{
	uint16_t allowed = refusal_allows(&posts.recv, count);

	return refusal_apply(&posts.recv, allowed == 0 ? 0 : posts.real.post_recv(qp, wrs, allowed),
			     count);
}

static struct posts *
posts_of(const struct probe *probe)
{
	struct weir_qp *qp = probe_qp(probe);

	if (qp->post_send != meddle_post_send) {
		posts = (struct posts){.real = *qp};
		qp->post_send = meddle_post_send;
		qp->post_recv = meddle_post_recv;
	}
	return &posts;
}

void
refuse_send(const struct probe *probe, uint32_t nth, int error)
{
	posts_of(probe)->send = (struct refusal){nth, 0, error};
}

void
refuse_recv(const struct probe *probe, uint32_t nth, int error)
{
	posts_of(probe)->recv = (struct refusal){nth, 0, error};
}

void
refuse_sends_for_ever(const struct probe *probe, uint32_t nth)
{
	posts_of(probe)->send = (struct refusal){nth, nth, EAGAIN};
}

uint32_t
refusals(void)
{
	return posts.refused;
}

void
edit_next_send(const struct probe *probe, uint32_t (*edit)(uint8_t *bytes, uint32_t length))
{
	posts_of(probe)->edit = edit;
}

/* Completions */

struct dam dam;

static struct sluice {
	struct weir_cq *cq;
	uint16_t (*real_poll)(struct weir_cq *cq, struct weir_wc *wcs, uint16_t max);
	uint64_t tags[2]; /* No stage has the tag 0. */
	bool copies;
	uint32_t given;
} sluice;

static uint16_t
poll_and_keep(struct weir_cq *cq, struct weir_wc *wcs, uint16_t max)
{
	uint16_t count = sluice.real_poll(cq, wcs, max);
	uint16_t passed = 0;

	for (uint16_t i = 0; i < count; i++) {
		uint64_t tag = WEIR_TAG_OF(wcs[i].id);
		bool wanted = tag == sluice.tags[0] || tag == sluice.tags[1];

		if (wanted) {
			CHECK_THAT(dam.kept, <, DAM_MAX);
			dam.wcs[dam.kept++] = wcs[i];
		}
		if (!wanted || sluice.copies)
			wcs[passed++] = wcs[i];
	}
	return passed;
}

static uint16_t
give_kept(struct weir_cq *cq, struct weir_wc *wcs, uint16_t max)
{
	uint16_t count = RTE_MIN(dam.kept - sluice.given, (uint32_t)max);

	memcpy(wcs, dam.wcs + sluice.given, count * sizeof(*wcs));
	sluice.given += count;
	if (sluice.given == dam.kept)
		cq->poll = sluice.real_poll;
	return count;
}

void
dam_hold(const struct probe *probe, enum weir_stage_kind stage)
{
	const struct weir_conn *conn = &probe->chan->conn;
	struct weir_cq *cq =
		stage == WEIR_STAGE_RX ? conn->qp->conf.recv_cq : conn->qp->conf.send_cq;

	CHECK(cq->poll != give_kept);
	if (cq->poll != poll_and_keep) {
		sluice = (struct sluice){cq, cq->poll, {0}, false, 0};
		dam.kept = 0;
		cq->poll = poll_and_keep;
	}
	sluice.tags[sluice.tags[0] != 0] =
		(stage == WEIR_STAGE_RX ? conn->stage : conn->tx_stage)->tag;
}

void
dam_copy(const struct probe *probe, enum weir_stage_kind stage)
{
	dam_hold(probe, stage);
	sluice.copies = true;
}

void
dam_open(void)
{
	sluice.cq->poll = give_kept;
}

/* Events */

static bool (*event_passes)(const struct weir_dev_event *event);

static void
on_filtered_event(struct weir_watcher *watcher, const struct weir_dev_event *event)
{
	if (event_passes(event))
		conn_on_dev_event(watcher, event);
}

void
filter_events(const struct probe *probe, bool (*passes)(const struct weir_dev_event *event))
{
	weir_control_lock();
	event_passes = passes;
	probe->chan->conn.watcher.on_event = on_filtered_event;
	weir_control_unlock();
}

void
deliver_event(const struct probe *probe, const struct weir_dev_event *event)
{
	weir_control_lock();
	conn_on_dev_event(&probe->chan->conn.watcher, event);
	weir_control_unlock();
}
