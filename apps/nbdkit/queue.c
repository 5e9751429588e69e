/* SPDX-License-Identifier: BSD-3-Clause */

#include "queue.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/queue.h>

#include <rte_bitops.h>

#include "common/clock.h"
#include "ledger.h"
#include "nbdkit.h"

/* Enough to overlap a long request's copying with its transfers, and leave room for others. */
#define PIECES_PER_JOB 8

/* A target may have to write each byte of a zero or trim, and only an answer renews a deadline. */
#define DATALESS_PIECE_SIZE (32u << 20)

enum piece_state {
	PIECE_SPARE,	 /* In the queue's "spare". */
	PIECE_HELD,	 /* The worker's, or in its job's "answered". */
	PIECE_WAITING,	 /* In the queue's "waiting". */
	PIECE_SENT,	 /* The client's. */
	PIECE_ABANDONED, /* The target may read its buffer until a new channel is ready. */
};

struct piece {
	TAILQ_ENTRY(piece) next;
	enum piece_state state;
	struct job *job;
	struct blk_request request;
	uint64_t covers; /* A flush: the ledger's changes when it was last sent. */
	int status;
};

TAILQ_HEAD(piece_list, piece);

/* A request in progress, on its worker's stack. */
struct job {
	TAILQ_ENTRY(job) next;
	const struct request *request;
	pthread_cond_t changed;
	uint64_t since; /* When it came, or last made progress. */
	uint32_t cut;	/* Bytes that pieces have been made for. */
	bool all_cut;
	int error;
	unsigned int nb_pieces;
	struct piece *granted; /* For its next bytes. */
	struct piece_list answered;
};

TAILQ_HEAD(job_list, job);

static struct {
	struct weir_poller *poller;
	char *buffers;
	atomic_bool may_send; /* Saves the link's thread the lock. */

	pthread_mutex_t lock; /* For what follows, and for the jobs. */
	uint32_t max_length;
	uint64_t last_answer;
	struct job_list running;
	struct job_list starved; /* They have no piece, and none is spare. Oldest first. */
	struct piece_list spare;
	struct piece_list waiting;
	struct piece pieces[PIECES_MAX];
} queue = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.running = TAILQ_HEAD_INITIALIZER(queue.running),
	.starved = TAILQ_HEAD_INITIALIZER(queue.starved),
	.spare = TAILQ_HEAD_INITIALIZER(queue.spare),
	.waiting = TAILQ_HEAD_INITIALIZER(queue.waiting),
};

static struct piece *
piece_take(struct piece_list *list)
{
	struct piece *piece = TAILQ_FIRST(list);

	TAILQ_REMOVE(list, piece, next);
	return piece;
}

static void
piece_grant(struct piece *piece, struct job *job)
{
	piece->state = PIECE_HELD;
	piece->job = job;
	job->granted = piece;
	job->nb_pieces++;
}

/* Waiting its turn at a target that answers others is not held against a job. */
static uint64_t
starved_since(const struct job *job)
{
	return RTE_MAX(job->since, queue.last_answer);
}

static void
job_end_starving(struct job *job)
{
	job->since = starved_since(job);
	TAILQ_REMOVE(&queue.starved, job, next);
	TAILQ_INSERT_TAIL(&queue.running, job, next);
	pthread_cond_signal(&job->changed);
}

/* Takes the piece from its job, if any. It goes to the job that has starved longest. */
static void
piece_release(struct piece *piece)
{
	struct job *heir = TAILQ_FIRST(&queue.starved);

	if (piece->job != NULL)
		piece->job->nb_pieces--;
	if (heir != NULL) {
		piece_grant(piece, heir);
		job_end_starving(heir);
		return;
	}
	piece->state = PIECE_SPARE;
	piece->job = NULL;
	/* The buffer that was used last is the likeliest to be in the cache. */
	TAILQ_INSERT_HEAD(&queue.spare, piece, next);
}

/* The workers' side. All of it runs under the lock, but for the copies. */

static void
piece_copy(const struct piece *piece)
{
	const struct request *whole = piece->job->request;
	char *data = whole->data + (piece->request.offset - whole->offset);
	char *buffer = queue.buffers + piece->request.buffer;

	pthread_mutex_unlock(&queue.lock);
	if (whole->op == BLK_OP_WRITE)
		memcpy(buffer, data, piece->request.length);
	else
		memcpy(data, buffer, piece->request.length);
	pthread_mutex_lock(&queue.lock);
}

static void
job_cut(struct job *job, struct piece *piece)
{
	const struct request *whole = job->request;
	uint64_t offset = whole->offset + job->cut;
	uint32_t length = whole->length - job->cut;
	uint32_t limit = blk_op_moves_data(whole->op) ? queue.max_length : DATALESS_PIECE_SIZE;

	/* Cuts are aligned, so that no two pieces share one of the disk's blocks. */
	if (length > limit)
		length = limit - offset % limit;
	piece->request.op = whole->op;
	piece->request.flags = whole->flags;
	piece->request.offset = offset;
	piece->request.length = length;
	job->cut += length;
	job->all_cut = job->cut == whole->length;
}

static void
job_issue(struct job *job)
{
	struct piece *piece = job->granted;

	job->granted = NULL;
	job_cut(job, piece);
	if (piece->request.op == BLK_OP_WRITE)
		piece_copy(piece);
	if (job->error != 0) {
		piece_release(piece);
		return;
	}
	piece->state = PIECE_WAITING;
	TAILQ_INSERT_TAIL(&queue.waiting, piece, next);
	queue.may_send = true;
	pthread_mutex_unlock(&queue.lock);
	weir_poller_wake(queue.poller);
	pthread_mutex_lock(&queue.lock);
}

static void
job_collect(struct job *job)
{
	struct piece *piece = piece_take(&job->answered);

	if (job->error == 0)
		job->error = piece->status;
	if (job->error == 0 && piece->request.op == BLK_OP_READ)
		piece_copy(piece);
	piece_release(piece);
}

static void
job_starve(struct job *job)
{
	TAILQ_REMOVE(&queue.running, job, next);
	TAILQ_INSERT_TAIL(&queue.starved, job, next);
	while (job->granted == NULL && job->error == 0)
		pthread_cond_wait(&job->changed, &queue.lock);
}

static bool
job_wants_piece(const struct job *job)
{
	return !job->all_cut && job->error == 0 && job->nb_pieces < PIECES_PER_JOB;
}

static void
job_step(struct job *job)
{
	if (job->granted != NULL)
		job_issue(job);
	else if (job_wants_piece(job) && !TAILQ_EMPTY(&queue.spare))
		piece_grant(piece_take(&queue.spare), job);
	else if (!TAILQ_EMPTY(&job->answered))
		job_collect(job);
	else if (job->nb_pieces == 0)
		job_starve(job);
	else
		pthread_cond_wait(&job->changed, &queue.lock);
}

int
queue_run(const struct request *request)
{
	struct job job = {
		.request = request,
		.changed = PTHREAD_COND_INITIALIZER,
		.since = app_now_ns(),
		.answered = TAILQ_HEAD_INITIALIZER(job.answered),
	};

	pthread_mutex_lock(&queue.lock);
	TAILQ_INSERT_TAIL(&queue.running, &job, next);
	while (job.nb_pieces > 0 || job_wants_piece(&job))
		job_step(&job);
	TAILQ_REMOVE(&queue.running, &job, next);
	pthread_mutex_unlock(&queue.lock);
	pthread_cond_destroy(&job.changed);
	return job.error;
}

/* The link's side. */

void
queue_init(struct weir_poller *poller, char *buffers, unsigned int count)
{
	queue.poller = poller;
	queue.buffers = buffers;
	for (unsigned int i = 0; i < count; i++) {
		queue.pieces[i].request.cookie = i;
		queue.pieces[i].request.buffer = i * PIECE_SIZE;
		TAILQ_INSERT_TAIL(&queue.spare, &queue.pieces[i], next);
	}
}

void
queue_resume(uint32_t max_length)
{
	pthread_mutex_lock(&queue.lock);
	queue.max_length = rte_align32prevpow2(RTE_MIN(max_length, PIECE_SIZE));
	for (unsigned int i = 0; i < PIECES_MAX; i++)
		if (queue.pieces[i].state == PIECE_ABANDONED)
			piece_release(&queue.pieces[i]);
	queue.may_send = true;
	pthread_mutex_unlock(&queue.lock);
}

static void
piece_answer(struct piece *piece, int status)
{
	piece->state = PIECE_HELD;
	piece->status = status;
	TAILQ_INSERT_TAIL(&piece->job->answered, piece, next);
	piece->job->since = queue.last_answer = app_now_ns();
	pthread_cond_signal(&piece->job->changed);
}

void
queue_send(struct blk_client *client)
{
	if (!queue.may_send)
		return;
	pthread_mutex_lock(&queue.lock);
	queue.may_send = false;
	while (!TAILQ_EMPTY(&queue.waiting)) {
		struct piece *piece = TAILQ_FIRST(&queue.waiting);
		int result = blk_client_submit(client, &piece->request);

		if (result == -EAGAIN || result == -ENOTCONN)
			break;
		TAILQ_REMOVE(&queue.waiting, piece, next);
		piece->state = PIECE_SENT;
		piece->covers = ledger_changes();
		if (result < 0)
			piece_answer(piece, result);
	}
	pthread_mutex_unlock(&queue.lock);
}

static void
piece_record(const struct piece *piece)
{
	if (piece->request.op == BLK_OP_FLUSH)
		ledger_settle(piece->covers);
	else if (piece->request.op != BLK_OP_READ && !(piece->request.flags & BLK_FLAG_FUA))
		ledger_add_change();
}

static void
piece_complete(struct piece *piece, int status)
{
	if (piece->state == PIECE_ABANDONED)
		return;
	if (status == -ECONNRESET) {
		piece->state = PIECE_WAITING;
		TAILQ_INSERT_TAIL(&queue.waiting, piece, next);
		return;
	}
	if (status == 0)
		piece_record(piece);
	piece_answer(piece, status);
}

void
queue_complete(const struct blk_completion *completions, unsigned int count)
{
	pthread_mutex_lock(&queue.lock);
	for (unsigned int i = 0; i < count; i++)
		piece_complete(&queue.pieces[completions[i].cookie], completions[i].status);
	queue.may_send = !TAILQ_EMPTY(&queue.waiting);
	pthread_mutex_unlock(&queue.lock);
}

bool
queue_is_stalled(uint64_t patience)
{
	bool stalled = false;
	struct job *job;
	uint64_t now;

	pthread_mutex_lock(&queue.lock);
	now = app_now_ns();
	TAILQ_FOREACH(job, &queue.running, next)
		stalled |= now - job->since >= patience;
	TAILQ_FOREACH(job, &queue.starved, next)
		stalled |= now - starved_since(job) >= patience;
	pthread_mutex_unlock(&queue.lock);
	return stalled;
}

/* True if the job had pieces that were not answered. */
static bool
job_fail(struct job *job, int error)
{
	unsigned int before = job->nb_pieces;

	for (struct piece *piece = queue.pieces; piece < queue.pieces + PIECES_MAX; piece++) {
		if (piece->job != job || piece->state == PIECE_HELD)
			continue;
		if (piece->state == PIECE_WAITING)
			TAILQ_REMOVE(&queue.waiting, piece, next);
		piece->state = PIECE_ABANDONED;
		piece->job = NULL;
		job->nb_pieces--;
	}
	if (job->error == 0)
		job->error = error;
	pthread_cond_signal(&job->changed);
	return job->nb_pieces < before;
}

bool
queue_expire(uint64_t patience, int error)
{
	bool abandoned = false;
	struct job *job;
	uint64_t now;

	pthread_mutex_lock(&queue.lock);
	now = app_now_ns();
	while ((job = TAILQ_FIRST(&queue.starved)) != NULL &&
	       now - starved_since(job) >= patience) {
		job_end_starving(job);
		job_fail(job, error);
	}
	TAILQ_FOREACH(job, &queue.running, next)
		if (now - job->since >= patience)
			abandoned |= job_fail(job, error);
	pthread_mutex_unlock(&queue.lock);
	return abandoned;
}
