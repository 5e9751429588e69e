/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_DEV_H
#define WEIR_DEV_H

/*
 * The driver interface: reliable-connected verbs, in bursts. Drivers know
 * nothing of credits, and nothing above this directory knows a driver.
 *
 * Control operations are made by one thread at a time, across all devices of all
 * drivers, and may block. Data operations take no lock and never block. A CQ is
 * polled by one thread, which also posts to the queues that complete on it. The
 * two kinds run concurrently, but nobody posts to a QP that is being destroyed.
 *
 * Control operations fail with -errno, or NULL and rte_errno, through
 * weir_fail() so that there is a sentence to show.
 *
 * Drivers put the numbers of opcodes, request flags, statuses, capabilities, access
 * bits and event types on their wires, so only ever append to those.
 */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include <rte_byteorder.h>
#include <rte_common.h>

#include "conf/parse.h"

#define WEIR_PRIVATE_MAX 56 /* Bytes that travel with a connect, accept or reject. */
#define WEIR_ADDRESS_MAX 128
#define WEIR_DETAIL_MAX 256
#define WEIR_DEV_NAME_SIZE WEIR_TEXT_SIZE
#define WEIR_RNR_RETRY_FOREVER 7

/* Work requests */

enum weir_opcode {
	WEIR_OP_SEND,
	WEIR_OP_WRITE,
	WEIR_OP_READ,
	WEIR_OP_RECV,	    /* Completions only: a SEND arrived. */
	WEIR_OP_RECV_WRITE, /* Completions only: a WRITE with immediate used up a receive. */
};

#define WEIR_WR_SIGNAL (1u << 0) /* Complete even on success. */
#define WEIR_WR_INLINE (1u << 1) /* Copied by the post; needs no key. */
#define WEIR_WR_IMM (1u << 2)
/* Like inline, up to "max_copy" bytes, but refused with EAGAIN whenever it cannot leave at once. */
#define WEIR_WR_COPY (1u << 3)
/* Not to complete early, on a device that otherwise does so as soon as it has copied the bytes. */
#define WEIR_WR_SURE (1u << 4)

struct weir_sge {
	void *addr;
	uint32_t length;
	uint32_t lkey;
};

/*
 * An empty request has no gather entry, and its remote address and key are ignored.
 *
 * Without WEIR_CAP_IMM, a SEND with an immediate is refused, and a WRITE with one goes
 * as a pair: the WRITE, and then a SEND of the immediate's four bytes. The pair takes
 * two slots or none, and completes once.
 */
struct weir_send_wr {
	uint64_t id;
	const struct weir_sge *sges; /* Read by the post, not later. */
	uint16_t nb_sges;
	uint8_t opcode;
	uint8_t flags;
	rte_be32_t imm;
	uint64_t remote_addr;
	uint32_t rkey;
};

struct weir_recv_wr {
	uint64_t id;
	struct weir_sge sge;
};

enum weir_status {
	WEIR_STATUS_OK,
	WEIR_STATUS_FLUSHED,	   /* The QP had failed or was disconnected. */
	WEIR_STATUS_RNR,	   /* A SEND or an immediate found no receive. */
	WEIR_STATUS_LENGTH,	   /* A SEND did not fit the receive that it found. */
	WEIR_STATUS_LOCAL_ACCESS,  /* A local buffer was not registered. */
	WEIR_STATUS_REMOTE_ACCESS, /* A bad remote key, range or right. */
	WEIR_STATUS_PEER_LOST,	   /* Retries ran out, or the peer's process is gone. */
	WEIR_STATUS_PROTOCOL,	   /* The peer's device sent nonsense. */
	WEIR_STATUS_FATAL,	   /* Anything else, such as a CQ overrun. */
	WEIR_STATUS_LARGE_LOST,	   /* PEER_LOST, with packets that the path may be too small for. */
	WEIR_STATUS_PORT_DOWN,
	WEIR_STATUS_BROKEN, /* The device gave the connection up, and cannot say why. */
	WEIR_STATUS_COUNT,
};

/*
 * Each queue completes in order, and a send's slot and buffer are free once it or
 * a later send has been polled. Success says no more than that: the peer may not
 * have the data yet (see WEIR_CAP_ACKED). A buffer, though not its slot, is also
 * free once the peer has answered what was in it. Requests take effect in order,
 * except that a READ may fetch its bytes at any time up to its completion.
 *
 * Any error fails the QP. Every receive then completes, and so does every send
 * not yet carried out, signalled or not, including those posted afterwards. Only
 * "id" and "status" are valid in a failed completion.
 */
struct weir_wc {
	uint64_t id;
	uint32_t length; /* Of a SEND that arrived. That of a WRITE may be its last piece's. */
	rte_be32_t imm;
	uint8_t status;
	uint8_t opcode;
	uint8_t flags; /* WEIR_WR_IMM */
};

/* Objects. A driver embeds each at the start of its own. */

#define WEIR_CAP_IMM (1u << 0)	      /* Immediates. */
#define WEIR_CAP_ON_DEMAND (1u << 1)  /* WEIR_ACCESS_ON_DEMAND. */
#define WEIR_CAP_ANY_MEMORY (1u << 2) /* Local buffers need no key. */
#define WEIR_CAP_ACKED (1u << 3)      /* A send completes only with the peer device's verdict. */
#define WEIR_CAP_CAUSES (1u << 4)     /* If not, DISCONNECTED at least tells both ends of it. */
/* Peers can reach only memory that the driver allocated, or was shown by reg_file. */
#define WEIR_CAP_FILES_ONLY (1u << 5)

struct weir_caps {
	uint32_t flags;
	uint32_t max_inline;
	uint32_t max_copy; /* 0 if WEIR_WR_COPY must not be used. */
	uint32_t max_sges;
	uint32_t max_send_depth;
	uint32_t max_recv_depth;
	uint32_t max_cq_depth;
};

struct weir_dev {
	const struct weir_driver *driver;
	struct weir_caps caps;
	int socket_id;		       /* As it was opened. */
	void *context;		       /* The opener's, to set. */
	char name[WEIR_DEV_NAME_SIZE]; /* Empty unless its driver has "route". */
};

/* Reading is always allowed locally. */
#define WEIR_ACCESS_LOCAL_WRITE (1u << 0)
#define WEIR_ACCESS_REMOTE_WRITE (1u << 1)
#define WEIR_ACCESS_REMOTE_READ (1u << 2)
#define WEIR_ACCESS_ON_DEMAND (1u << 3) /* Pins nothing; NULL and SIZE_MAX cover all memory. */
#define WEIR_ACCESS_SHARED (1u << 4)	/* With no address: it may be a connection's "shared". */
#define WEIR_ACCESS_READ_SINK (1u << 5) /* Our own READs put their bytes here. */

struct weir_mr {
	struct weir_dev *dev;
	void *addr;
	size_t length;
	uint32_t lkey;
	uint32_t rkey;
	uint64_t remote_addr; /* What peers call its first byte. */
};

struct weir_cq {
	uint16_t (*poll)(struct weir_cq *cq, struct weir_wc *wcs, uint16_t max);
	struct weir_dev *dev;
	uint32_t depth;
	bool moved_bytes; /* Set by a poll that did so for a WRITE or READ. The caller clears it. */
};

/* Requests, which the device lowers to what it has. */
struct weir_qp_conf {
	struct weir_cq *send_cq;
	struct weir_cq *recv_cq;
	uint32_t send_depth;
	uint32_t recv_depth;
	uint32_t max_inline;
	uint32_t max_sges;
	void *context;
};

/*
 * A post takes a prefix of its requests, with one doorbell, and returns its
 * length. If that is short, rte_errno is EAGAIN for a full queue, which alone is
 * worth retrying, or EINVAL. Receives may be posted at any time, and sends once
 * the QP is established or has failed. A receive is in place before any later send,
 * connect or accept of its QP takes effect, but maybe not when the post returns.
 */
struct weir_qp {
	uint16_t (*post_send)(struct weir_qp *qp, const struct weir_send_wr *wrs, uint16_t count);
	uint16_t (*post_recv)(struct weir_qp *qp, const struct weir_recv_wr *wrs, uint16_t count);
	struct weir_dev *dev;
	struct weir_qp_conf conf; /* As granted. */
};

struct weir_private {
	uint8_t length;
	uint8_t data[WEIR_PRIVATE_MAX];
};

struct weir_dev_listener {
	struct weir_dev *dev;
	void *context;
	uint16_t port; /* Of the preferred driver's listeners. */
	/* The opener's, to set: what the fallback rejects iWARP requests to its port with. */
	struct weir_private iwarp_refusal;
};

/* A peer's wish to connect. It outlives its listener and device, until answered. */
struct weir_request;

/* Connection management */

struct weir_conn_param {
	struct weir_private private;
	uint8_t rnr_retry;  /* A device that cannot retry treats any value as 0. */
	uint8_t read_depth; /* READs that may be outstanding at once. */
	/* If not 0, a device that would retry an unacknowledged send for minutes stops by then. */
	uint32_t give_up_ms;
	/*
	 * NULL, or a region that is still all zeroes, outlives the QP and holds nothing secret
	 * from the peer. The device may let the peer reach it directly, until it is deregistered.
	 * WRITEs to it can then land ahead of earlier requests, and must not overlap them.
	 */
	const struct weir_mr *shared;
};

struct weir_listen_param {
	const char *group; /* Whose members may connect besides this user, or NULL. */
	void *context;
	/* For the preferred driver: take a free port, and the address's too on devices that can. */
	bool any_port;
};

/*
 * A connect ends in UNREACHABLE, REJECTED or ESTABLISHED, and an accept in
 * ESTABLISHED or DISCONNECTED. An established QP gets at most one DISCONNECTED.
 * Events are not ordered with completions.
 */
enum weir_dev_event_type {
	WEIR_DEV_REQUEST,
	WEIR_DEV_ESTABLISHED,
	/*
	 * Only after -ECONNREFUSED is the QP as before, and may try again. -ECONNABORTED is
	 * a refusal that spoiled it.
	 */
	WEIR_DEV_UNREACHABLE,
	WEIR_DEV_REJECTED,     /* The QP is good only for disconnect and destroy. */
	WEIR_DEV_DISCONNECTED, /* By the peer or by a fault; answer with disconnect. */
	WEIR_DEV_REMOVED,      /* Its QPs fail, and may never flush. */
};

struct weir_dev_event {
	enum weir_dev_event_type type;
	void *context;		      /* The listener's, the QP's or the device's. */
	struct weir_request *request; /* REQUEST */
	enum weir_status status;      /* DISCONNECTED: OK if the peer chose to. */
	int error;		      /* UNREACHABLE: -ECONNREFUSED if waiting may help. */
	struct weir_private private;  /* REQUEST, REJECTED and the connector's ESTABLISHED. */
	char detail[WEIR_DETAIL_MAX]; /* REQUEST: the peer's address. Else the cause, or empty. */
	char device[WEIR_DEV_NAME_SIZE]; /* REQUEST: the name of the device that it came to. */
};

/* A driver's part in "rdma://HOST:PORT". One driver has each. */
enum weir_role { WEIR_ROLE_NONE, WEIR_ROLE_PREFERRED, WEIR_ROLE_FALLBACK };

struct weir_driver {
	const char *name; /* Also the scheme of its addresses. */
	enum weir_role role;
	const char *if_silent; /* What to do about a peer that never answers, or NULL. */
	struct weir_option_table options;

	/* Checks what follows "name://". Needs no device, and any thread may call it. */
	int (*check_address)(const char *address);

	/*
	 * NULL if any device reaches any address. Else it names the device for an address, as
	 * the driver's option "device" takes it, or gives "" if any will do. Any thread may
	 * call it, with no device open, and it may block.
	 */
	int (*route)(const char *address, bool listening, char device[WEIR_DEV_NAME_SIZE]);

	/* "conf" is the struct that "options" describes, filled in. */
	struct weir_dev *(*open)(const void *conf, int socket_id);
	void (*close)(struct weir_dev *dev);

	/* With no address, and not on demand, the driver allocates zeroed memory. */
	struct weir_mr *(*reg_mr)(struct weir_dev *dev, void *addr, size_t length, uint32_t access);
	/*
	 * NULL, or reg_mr for local use of memory that starts a file (mem/file.h). If it is
	 * "mappable", peers that it is written to or exported to may map it for reading.
	 * The descriptor stays open, and the caller's, until the memory is deregistered.
	 */
	struct weir_mr *(*reg_file)(struct weir_dev *dev, void *addr, size_t length, int fd,
				    bool mappable);
	/*
	 * No access happens after it returns, with one exception: a poll may itself copy a short
	 * message into its receive. So memory outlives the receives that are posted in it, or else
	 * their QP and any poll that was under way when that was destroyed.
	 */
	void (*dereg_mr)(struct weir_mr *mr);

	struct weir_cq *(*create_cq)(struct weir_dev *dev, uint32_t depth);
	void (*destroy_cq)(struct weir_cq *cq); /* Once its QPs are destroyed. */

	/* Polls that start after destroy_qp leave its buffers alone, but may report it. */
	struct weir_qp *(*create_qp)(struct weir_dev *dev, const struct weir_qp_conf *conf);
	void (*destroy_qp)(struct weir_qp *qp);

	/* Requests that next_event has not yet handed out end with their listener. */
	struct weir_dev_listener *(*listen)(struct weir_dev *dev, const char *address,
					    const struct weir_listen_param *param);
	void (*unlisten)(struct weir_dev_listener *listener);

	/*
	 * Every outcome is an event. Both answers use up the request. The QP may be of any
	 * device with the name that the request came to. A rejection with no private data is
	 * as if nobody listened.
	 */
	void (*connect)(struct weir_qp *qp, const char *address,
			const struct weir_conn_param *param);
	void (*accept)(struct weir_qp *qp, struct weir_request *request,
		       const struct weir_conn_param *param);
	void (*reject)(struct weir_request *request, const struct weir_private *private);

	/*
	 * Fails the QP, in any state, and tells the peer. Sends that had completed
	 * still reach the peer's receives, ahead of the flush there.
	 */
	void (*disconnect)(struct weir_qp *qp);

	/*
	 * Never blocks. No event is given for an object that has been destroyed. Drivers may
	 * share this function and the next, and then each gives the others' events too.
	 */
	bool (*next_event)(struct weir_dev_event *event);

	/*
	 * While a device is open, a descriptor that turns readable when next_event
	 * has work. NULL for a driver that never blocks: pollers then make its control
	 * calls themselves, and no thread disturbs the order of things.
	 */
	int (*event_fd)(void);

	SLIST_ENTRY(weir_driver) next;
};

void weir_driver_register(struct weir_driver *driver);

#define WEIR_DRIVER_REGISTER(driver)                                                               \
	RTE_INIT(driver##_register)                                                                \
	{                                                                                          \
		weir_driver_register(&(driver));                                                   \
	}

/* Drivers in order of name; NULL past the last. */
const struct weir_driver *weir_driver_at(unsigned int index);

/* The driver for "name://address", with the checked address; or NULL and EINVAL. */
const struct weir_driver *weir_driver_for_uri(const char *uri, const char **address);

/* For an "rdma://" address, the driver to use where that one cannot be; else NULL. */
const struct weir_driver *weir_driver_fallback(const char *uri);

/* What follows "://" in a checked address. */
const char *weir_uri_address(const char *uri);

/* The driver for "name[,key=value...]"; or NULL and EINVAL. */
const struct weir_driver *weir_driver_for_spec(const char *spec);

/* The driver's defaults, then weir.conf, then the specification. The caller frees it. */
void *weir_driver_conf(const struct weir_driver *driver, const char *spec);

/* config.c: sets in "conf" what the process's weir.conf says of the driver. */
void weir_driver_apply_file(const struct weir_driver *driver, void *conf);

/* 1 if the specification, or else weir.conf, sets the option "device"; 0; or -errno. */
int weir_spec_names_dev(const char *spec);

/* Opens "name[,key=value...]". A control operation. */
struct weir_dev *weir_dev_open(const char *spec, int socket_id);

/* For drivers: lowers a request to the device's limits. */
struct weir_qp_conf weir_qp_conf_grant(const struct weir_dev *dev, const struct weir_qp_conf *conf);

/* For drivers whose addresses are plain names: letters, digits, '.', '_' and '-'. */
int weir_check_name(const char *scheme, const char *name);

const char *weir_status_text(enum weir_status status);

#endif /* WEIR_DEV_H */
