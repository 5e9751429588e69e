/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/end.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_errno.h>
#include <rte_memory.h>

#include "proxy/proxy.h"
#include "sim/sim.h"

#define POLL_BURST 8
#define SETTLING_STEPS 300

void (*ends_step_hook)(void);

static struct end *ends;

static void
open_device(struct end *end)
{
	const struct end_conf *conf = &end->conf;
	uint32_t cq_depth = conf->cq_depth ?: END_INBOX;
	unsigned int others = 0;
	char spec[256];

	for (const struct end *other = ends; other != NULL; other = other->next)
		others += other->conf.host == NULL;
	snprintf(spec, sizeof(spec), "%s,%s", conf->spec ?: target_spec(others),
		 conf->options ?: "");
	end->dev = weir_dev_open(spec, SOCKET_ID_ANY);
	CHECK(end->dev != NULL);
	end->dev->context = end;
	end->driver = end->dev->driver;
	if (conf->beside_pollers)
		weir_sim_divert_events(end->dev);
	end->mr = end->driver->reg_mr(end->dev, NULL, conf->memory ?: MIB, ACCESS_ALL);
	end->sends.cq = end->driver->create_cq(end->dev, cq_depth);
	end->recvs.cq = conf->one_cq ? end->sends.cq : end->driver->create_cq(end->dev, cq_depth);
	CHECK(end->mr != NULL && end->sends.cq != NULL && end->recvs.cq != NULL);
}

struct end *
end_open(struct end_conf conf)
{
	struct end *end = calloc(1, sizeof(*end));

	CHECK(end != NULL);
	end->conf = conf;
	if (conf.host == NULL) {
		open_device(end);
	} else {
		end->driver = conf.host->driver;
		end->dev = conf.host->dev;
		end->mr = conf.host->mr;
	}
	end->memory = end->mr->addr;
	end->param.rnr_retry = conf.rnr_retry;
	end->param.read_depth = END_READ_DEPTH;
	end_create_qp(end);
	end->next = ends;
	ends = end;
	return end;
}

void
end_create_qp(struct end *end)
{
	const struct end *host = end->conf.host ?: end;
	struct weir_qp_conf conf = {
		.send_cq = host->sends.cq,
		.recv_cq = host->recvs.cq,
		.send_depth = end->conf.depth ?: END_DEPTH,
		.recv_depth = end->conf.depth ?: END_DEPTH,
		.max_inline = end->conf.max_inline ?: 128,
		.max_sges = end->conf.max_sges ?: 4,
		.context = end,
	};

	end->qp = end->driver->create_qp(end->dev, &conf);
	CHECK(end->qp != NULL);
}

void
end_destroy_qp(struct end *end)
{
	end->driver->destroy_qp(end->qp);
	end->qp = NULL;
}

static void
end_close(struct end *end)
{
	if (end->listener != NULL)
		end_unlisten(end);
	if (end->qp != NULL)
		end_destroy_qp(end);
	if (end->conf.host == NULL) {
		if (!end->conf.one_cq)
			end->driver->destroy_cq(end->recvs.cq);
		end->driver->destroy_cq(end->sends.cq);
		end->driver->dereg_mr(end->mr);
		end->driver->close(end->dev);
	}
	free(end);
}

void
ends_close(void)
{
	ends_step_hook = NULL;
	while (ends != NULL) {
		struct end *end = ends;

		ends = end->next;
		end_close(end);
	}
}

static void
inbox_fill(struct wc_inbox *inbox)
{
	struct weir_wc wcs[POLL_BURST];
	uint16_t count = inbox->cq->poll(inbox->cq, wcs, RTE_DIM(wcs));

	CHECK_LE(inbox_count(inbox) + count, END_INBOX);
	for (uint16_t i = 0; i < count; i++)
		inbox->wcs[inbox->added++ % END_INBOX] = wcs[i];
}

static bool
next_event(const struct end *end, struct weir_dev_event *event)
{
	if (end->conf.beside_pollers)
		return weir_sim_next_event(end->dev, event);
	return end->driver->next_event(event);
}

static void
route_events(const struct end *through)
{
	struct weir_dev_event event;

	while (next_event(through, &event)) {
		struct end *end = event.context;

		CHECK(end_event_count(end) < END_EVENTS);
		end->events[end->events_added++ % END_EVENTS] = event;
	}
}

void
ends_step(void)
{
	for (struct end *end = ends; end != NULL; end = end->next) {
		if (end->conf.host != NULL)
			continue;
		inbox_fill(&end->sends);
		if (!end->conf.one_cq)
			inbox_fill(&end->recvs);
		route_events(end);
	}
	if (ends_step_hook != NULL)
		ends_step_hook();
	target_give_way();
}

void
ends_settle(void)
{
	/* On a busy machine the time alone may pass in one step. */
	for (int i = 0; i < SETTLING_STEPS; i++)
		ends_step();
	STEP_FOR(ends_step(), target_settling_time());
}

const char *
uri_address(const struct uri *uri)
{
	const char *address;

	CHECK(weir_driver_for_uri(uri->text, &address) != NULL);
	return address;
}

void
end_listen(struct end *end)
{
	struct weir_listen_param param = {.context = end};

	if (end->uri.text[0] == '\0')
		end->uri = target_fresh_uri();
	end->listener = end->driver->listen(end->dev, uri_address(&end->uri), &param);
	CHECK(end->listener != NULL);
}

void
end_unlisten(struct end *end)
{
	end->driver->unlisten(end->listener);
	end->listener = NULL;
}

void
end_connect(struct end *end, const struct uri *uri)
{
	end->driver->connect(end->qp, uri_address(uri), &end->param);
}

void
end_accept(struct end *end, struct weir_request *request)
{
	end->driver->accept(end->qp, request, &end->param);
}

void
ends_join(struct end *a, struct end *b, struct end *listening)
{
	if (listening->listener == NULL)
		end_listen(listening);
	end_connect(a, &listening->uri);
	end_accept(b, end_expect_event(listening, WEIR_DEV_REQUEST).request);
	end_expect_event(a, WEIR_DEV_ESTABLISHED);
	end_expect_event(b, WEIR_DEV_ESTABLISHED);
}

struct pair
pair_open(struct end_conf conf)
{
	struct pair pair;

	pair.a = end_open(conf);
	pair.b = end_open(conf);
	ends_join(pair.a, pair.b, pair.b);
	return pair;
}

struct weir_wc
inbox_take(struct wc_inbox *inbox)
{
	ENDS_WAIT(inbox_count(inbox) != 0);
	return inbox->wcs[inbox->taken++ % END_INBOX];
}

struct weir_wc
inbox_expect(struct wc_inbox *inbox, uint64_t id, enum weir_status status)
{
	struct weir_wc wc = inbox_take(inbox);

	CHECK_EQ(wc.id, id);
	CHECK_EQ(wc.status, status);
	return wc;
}

struct weir_dev_event
end_expect_event(struct end *end, enum weir_dev_event_type type)
{
	struct weir_dev_event event;

	ENDS_WAIT(end_event_count(end) != 0);
	event = end->events[end->events_taken++ % END_EVENTS];
	cr_assert_eq(event.type, type, "event %d (%s), not %d", event.type, event.detail, type);
	return event;
}

struct weir_sge
end_sge(const struct end *end, size_t offset, uint32_t length)
{
	return (struct weir_sge){end->memory + offset, length, end->mr->lkey};
}

struct weir_send_wr
send_wr(uint64_t id, enum weir_opcode opcode, const struct weir_sge *sge)
{
	return (struct weir_send_wr){
		.id = id,
		.sges = sge,
		.nb_sges = sge != NULL && sge->length != 0,
		.opcode = opcode,
		.flags = WEIR_WR_SIGNAL,
	};
}

struct weir_send_wr
remote_wr(uint64_t id, enum weir_opcode opcode, const struct weir_sge *sge,
	  const struct weir_mr *mr, size_t offset)
{
	struct weir_send_wr wr = send_wr(id, opcode, sge);

	wr.remote_addr = mr->remote_addr + offset;
	wr.rkey = mr->rkey;
	return wr;
}

void
end_post(struct end *end, struct weir_send_wr wr)
{
	CHECK_EQ(end->qp->post_send(end->qp, &wr, 1), 1);
}

void
end_send(struct end *end, uint64_t id, size_t offset, uint32_t length)
{
	struct weir_sge sge = end_sge(end, offset, length);

	end_post(end, send_wr(id, WEIR_OP_SEND, &sge));
}

void
end_await_receives(struct end *end)
{
	if (strcmp(end->driver->name, "proxy") == 0)
		ENDS_WAIT(proxy_receives_are_in_place(end->qp));
}

void
end_recv(struct end *end, uint64_t id, size_t offset, uint32_t length)
{
	struct weir_recv_wr wr = {id, end_sge(end, offset, length)};

	CHECK_EQ(end->qp->post_recv(end->qp, &wr, 1), 1);
	end_await_receives(end);
}

void
end_recv_many(struct end *end, uint32_t count, uint32_t length)
{
	for (uint32_t i = 0; i < count; i++)
		end_recv(end, i, (size_t)i * length, length);
}

void
end_expect_refusal(struct end *end, struct weir_send_wr wr, int error)
{
	rte_errno = 0;
	CHECK_EQ(end->qp->post_send(end->qp, &wr, 1), 0);
	CHECK_EQ(rte_errno, error);
}
