/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Usage: count DRIVER BURST inline|pointer MESSAGES FOLDER
 * Moves 64 B messages through a driver on the modelled adapter, as a channel does: each with an
 * immediate, and one in 32 signalled. It is for callgrind to count the driver's posts and polls,
 * so the model works between them, and no poll finds nothing.
 */

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include <weir.h>

#include "common/verbs/verbs.h"
#include "connectx/connectx.h"

#define SIZE 64
#define DEPTH 128
#define SIGNAL_EVERY 32
#define ADDRESS CONNECTX_HOST ":7471"
#define EVENT_TRIES 100

struct side {
	struct weir_dev *dev;
	struct weir_cq *cq;
	struct weir_qp *qp;
	struct weir_mr *mr;
	uint8_t buffers[SIGNAL_EVERY][SIZE];
};

static void
insist(bool condition, const char *what)
{
	if (!condition)
		errx(1, "cannot %s; the last error is: %s", what, weir_last_error());
}

static void
side_open(struct side *side, const char *driver)
{
	struct weir_qp_conf conf = {
		.send_depth = DEPTH, .recv_depth = DEPTH, .max_inline = 128, .max_sges = 4};

	side->dev = weir_dev_open(driver, 0);
	insist(side->dev != NULL, "open the device");
	side->cq = conf.send_cq = conf.recv_cq = side->dev->driver->create_cq(side->dev, 2 * DEPTH);
	insist(side->cq != NULL, "create a CQ");
	side->qp = side->dev->driver->create_qp(side->dev, &conf);
	side->mr = side->dev->driver->reg_mr(side->dev, side->buffers, sizeof(side->buffers),
					     WEIR_ACCESS_LOCAL_WRITE);
	insist(side->qp != NULL && side->mr != NULL, "create a QP and register memory");
}

static void
sides_join(const struct side *from, const struct side *to)
{
	const struct weir_driver *driver = from->dev->driver;
	const struct weir_conn_param param = {0};
	struct weir_dev_event event;
	int established = 0;

	insist(driver->listen(to->dev, ADDRESS, &(struct weir_listen_param){0}) != NULL, "listen");
	driver->connect(from->qp, ADDRESS, &param);
	for (int i = 0; i < EVENT_TRIES; i++) {
		if (!driver->next_event(&event))
			continue;
		if (event.type == WEIR_DEV_REQUEST)
			driver->accept(to->qp, event.request, &param);
		established += event.type == WEIR_DEV_ESTABLISHED;
	}
	insist(established == 2, "connect");
}

static void
move_burst(struct side *from, struct side *to, uint32_t first, uint16_t count, uint8_t flags)
{
	struct weir_send_wr sends[SIGNAL_EVERY];
	struct weir_recv_wr recvs[SIGNAL_EVERY];
	struct weir_sge sges[SIGNAL_EVERY];
	struct weir_wc wcs[SIGNAL_EVERY];
	bool signals = (first + count) % SIGNAL_EVERY == 0;

	for (uint16_t i = 0; i < count; i++) {
		memset(from->buffers[i], (uint8_t)(first + i), SIZE);
		sges[i] = (struct weir_sge){from->buffers[i], SIZE, from->mr->lkey};
		recvs[i] = (struct weir_recv_wr){first + i, {to->buffers[i], SIZE, to->mr->lkey}};
		sends[i] = (struct weir_send_wr){
			.sges = &sges[i],
			.nb_sges = 1,
			.opcode = WEIR_OP_SEND,
			.flags = flags | (signals && i + 1 == count ? WEIR_WR_SIGNAL : 0),
			.imm = first + i,
		};
	}
	insist(to->qp->post_recv(to->qp, recvs, count) == count, "post receives");
	connectx_before_post();
	insist(from->qp->post_send(from->qp, sends, count) == count, "post sends");
	connectx_after_post(verbs_qp_of(from->qp)->ibv->qp_num);
	while (connectx_step())
		;
	insist(to->cq->poll(to->cq, wcs, SIGNAL_EVERY) == count, "receive");
	for (uint16_t i = 0; i < count; i++)
		insist(wcs[i].status == WEIR_STATUS_OK && wcs[i].id == first + i &&
			       wcs[i].imm == first + i && wcs[i].length == SIZE &&
			       memcmp(to->buffers[i], from->buffers[i], SIZE) == 0,
		       "find what was sent");
	if (signals)
		insist(from->cq->poll(from->cq, wcs, SIGNAL_EVERY) == 1, "complete the sends");
}

int
main(int argc, char **argv)
{
	static struct side from, to;
	unsigned long burst = argc == 6 ? strtoul(argv[2], NULL, 10) : 0;
	unsigned long messages = argc == 6 ? strtoul(argv[4], NULL, 10) : 0;

	if (burst == 0 || SIGNAL_EVERY % burst != 0 || messages % burst != 0)
		errx(2, "usage: count DRIVER BURST inline|pointer MESSAGES FOLDER");
	connectx_start(argv[5]);
	side_open(&from, argv[1]);
	side_open(&to, argv[1]);
	sides_join(&from, &to);
	for (uint32_t first = 0; first < messages; first += burst)
		move_burst(&from, &to, first, burst,
			   WEIR_WR_IMM | (strcmp(argv[3], "inline") == 0 ? WEIR_WR_INLINE : 0));
	return 0;
}
