/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef PROXYD_H
#define PROXYD_H

/*
 * weir-proxyd. The control thread talks to the clients' sockets and makes all the driver's
 * control calls. Each device that a client opens belongs to one worker, which relays its
 * commands and completions, and never waits for anything.
 *
 * A function that serves a call fills in its reply and returns 0, or returns -errno
 * through weir_fail(). -EPROTO, with what the client sent as its text, drops the client.
 */

#include <pthread.h>
#include <semaphore.h>

#include <weir.h>

#include "common/events.h"
#include "common/outbox.h"
#include "common/socket.h"
#include "conf/options.h"
#include "proxy/pipe.h"
#include "proxyd/counters.h"
#include "proxyd/handles.h"
#include "telemetry/counters.h"

#define CLIENT_DEVICES_MAX 64
#define CLIENT_REQUESTS_MAX 1024
#define DEVICE_CQS_MAX 4

/* Slots of a send queue that the daemon keeps: one to drain it, and one to flush it. */
#define OWN_SLOTS 2

/* What an object counts against the quotas. */
struct cost {
	uint64_t bytes;
	uint32_t mappings; /* An allowance, where a driver makes them. */
};

struct worker {
	struct job *job; /* Set by the control thread, and cleared by the worker. */
	uint32_t rest;
	bool quit;
	sem_t job_done;
	TAILQ_HEAD(, cq) cqs;
	unsigned int nb_devices; /* The control thread's. */
	unsigned int lcore;
} __rte_cache_aligned;

struct client {
	struct hub_watch watch;
	TAILQ_ENTRY(client) link;
	uint64_t number;
	struct ucred who;
	struct handles objects; /* Devices and requests. */
	unsigned int nb_requests;
	struct holdings held;
	struct traffic past; /* Of the devices that it has closed. */
	struct outbox outbox;
	bool awaits_reply; /* To a DESTROY_QP, whose QP is draining. */
	bool leaving;
	int farewell_error; /* 0 if it is not to be told. */
	char farewell[WEIR_DETAIL_MAX];
};

struct device {
	struct object object;
	struct client *client;
	struct weir_dev *dev; /* Of its own, and so with its own protection domain. */
	struct worker *worker;
	struct handles objects;
	struct cq *cqs[DEVICE_CQS_MAX]; /* Changed on the worker. */
	bool polled;			/* Until it starts to close. */
	const char *offence;		/* What the client sent. Set by the worker. */
	struct traffic traffic __rte_cache_aligned;
};

struct cq {
	struct object object;
	struct weir_cq *cq;
	struct proxy_pipe pipe;
	uint64_t turns;
	TAILQ_ENTRY(cq) link;
	unsigned int nb_users;
	struct cost cost;
	struct memory *areas;
};

enum qp_state { QP_IDLE, QP_JOINING, QP_JOINED, QP_DRAINING, QP_ENDED };

struct qp {
	struct object object;
	struct weir_qp *qp;
	struct cq *send_cq;
	struct cq *recv_cq;
	uint32_t window;
	uint32_t signal_interval;

	/* Registered room for the ring's bytes, if the device cannot take them all inline. */
	struct weir_mr *slab;
	uint32_t slab_next;

	/* The worker's. The control thread reads the first three. */
	uint32_t commands;
	uint32_t retired;
	uint8_t fault; /* The status that its send queue failed with. */
	bool closed;   /* Its commands are skipped. */
	uint32_t unsignalled;
	uint32_t recvs;

	/* The control thread's. */
	enum qp_state state;
	bool told_of_end;
	bool doomed; /* It is destroyed once it has drained. */
	uint64_t drain_until;
	LIST_ENTRY(qp) in_draining;
	struct cost cost;
	struct memory *areas;
};

/* A part of a client's file, mapped and registered: an area, or an export. */
struct memory {
	struct object object;
	struct weir_mr *mr;
	struct weir_mapping mapping;
	const struct object *owner; /* An area's. */
	struct memory *next;	    /* Of that owner. */
	struct cost cost;
};

struct listener {
	struct object object;
	struct weir_dev_listener *listener;
};

struct request {
	struct object object;
	struct weir_request *request;
};

extern struct server {
	struct weir_conf conf;
	struct proxy_terms terms; /* But for the device's limits. */
	const char *name;
	char *spec;
	struct weir_dev *dev; /* The daemon's own, which keeps the driver's descriptor open. */
	const struct weir_driver *driver;
	struct worker *workers;

	/* The control thread holds it while it works, and telemetry while it reads. */
	pthread_mutex_t lock;
	struct hub hub; /* Its alarm has it look for offences and failed QPs. */
	TAILQ_HEAD(, client) clients;
	unsigned int nb_clients;
	uint64_t admitted;
	uint64_t refused;
	uint64_t dropped;
	bool has_leavers;
	bool failed;
} server;

/* server.c */

/* Opens the device and the socket. */
int server_open(const char *spec, const char *name);

/* The control thread's loop. It returns, with no client left, when the daemon is to stop. */
void server_run(void);
void server_close(void);

/* client.c */

/* Takes over the socket. */
void client_admit(int fd, const struct local_binding *binding);

/* Takes over "fd". The packet waits if the socket is full. */
void client_send(struct client *client, struct proxy_packet *packet, int fd);

/* Has it leave at the next sweep, and tells it why, unless "error" is 0. */
void client_dismiss(struct client *client, int error, const char *farewell);
void client_drop(struct client *client, const char *offence);
void clients_sweep(void);

/* quotas.c */

int client_charge(struct client *client, struct cost cost, const char *what);
void client_refund(struct client *client, struct cost cost);
int client_check_qp_quota(const struct client *client);

/* descriptors.c */

/* Closes it, and never waits for that. */
void descriptor_discard(int fd);

/* As local_socket_receive(). Of several descriptors it keeps one, and discards the others. */
ssize_t packet_receive(int socket, struct proxy_packet *packet, int *fd, unsigned int *nb_fds);

/* calls.c */

/* A call that is being served. */
struct call {
	struct client *client;
	struct device *device;
	void *object;
	const struct proxy_packet *packet;
	struct proxy_packet reply; /* Starts as zeroes. */
	int fd;			   /* The client's, or -1. It is closed afterwards. */
	int reply_fd;		   /* -1, or one that goes with the reply. */
};

/* Serves it, and replies. */
void call_serve(struct client *client, const struct proxy_packet *packet, int fd);
void call_reply_late(struct client *client);

/* device.c */

int device_open(struct call *call);
void device_close(struct device *device);

/* Runs the function on the device's worker, between two turns, and waits for that. */
void device_run(struct device *device, void (*function)(void *argument), void *argument);

/* On return, no turn that began before the call is still under way. */
void device_sync(struct device *device);

/* From the worker: it serves the device no more, and the client is dropped. */
void device_condemn(struct device *device, const char *offence);

/* queues.c */

int cq_create(struct call *call);
void cq_destroy(struct cq *cq);
int qp_create(struct call *call);
void qp_destroy(struct qp *qp);

/* memory.c */

int area_add(struct call *call);
void areas_free(struct memory *first);
int export_add(struct call *call);
void memory_free(struct memory *memory);

/* holes.c */

/* Has a worker survive a hole in an export. */
void hole_guard_install(void);

/* connect.c */

int listener_create(struct call *call);
void listener_destroy(struct listener *listener);
int qp_connect(struct call *call);
int qp_accept(struct call *call);
int request_reject(struct call *call);
void request_drop(struct client *client, struct request *request);

/* events.c */

void driver_events_serve(void);

/* Ends the connection because a request failed that the client took for done, if that is so. */
void qp_check_eager_fault(struct qp *qp);

/* ending.c */

/* Disconnects it. With "drain", what the client may have taken for done goes out first. */
void qp_end(struct qp *qp, bool drain);
void qp_stop_draining(struct qp *qp);

/* Ends the QPs that have drained. Returns whether others are still draining. */
bool qps_finish_draining(void);

/* relay.c. All are for the worker. */

/* Returns whether there was anything to do. */
bool relay_turn(struct cq *cq);

/* Takes every command that the client has issued so far. */
void relay_catch_up(struct device *device);

/* A signalled empty WRITE of the daemon's own, and one that tells of the flush. */
void relay_post_probe(struct qp *qp);
void relay_post_marker(struct qp *qp);

/* worker.c */

/* The one that this thread runs, or NULL. */
extern __thread struct worker *this_worker;

int workers_create(void);
void workers_free(void);

/* Starts all but the first. workers_join() runs that on this lcore, until workers_quit(). */
void workers_launch(void);
void workers_join(void);
void workers_quit(void);

struct worker *worker_least_busy(void);
void worker_run_job(struct worker *worker, void (*function)(void *argument), void *argument);

/* telemetry.c */

void traffic_add(struct traffic *sum, const struct traffic *more);

#endif /* PROXYD_H */
