/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_PROXY_WIRE_H
#define WEIR_PROXY_WIRE_H

/*
 * What a client and weir-proxyd say to each other, in the host's byte order: packets on a
 * socket, and records in a pair of rings for each CQ. doc/proxy.md gives the rules.
 *
 * Objects go by handles, which the daemon chooses. Those of devices and requests are
 * good within their client, and all others within their device. 0 is never one.
 */

#include <assert.h>
#include <string.h>

#include "base/error.h"
#include "common/ring.h"
#include "dev/dev.h"

#define PROXY_MAGIC 0x57505831 /* "WPX1" */
#define PROXY_VERSION 1
#define PROXY_SOCKET_KIND "proxy"
#define PROXY_DEFAULT_NAME "proxyd"

#define PROXY_HANDLES_MAX (1 << 16)
#define PROXY_HANDLE_INDEX(handle) ((handle) % PROXY_HANDLES_MAX)

#define PROXY_SEND_MAX (64u << 20) /* A SEND cannot be cut into segments. */
#define PROXY_AREA_MAX (1u << 30)

/* The socket */

static inline int
proxy_check_daemon_name(const char *name)
{
	if (strlen(name) < WEIR_TEXT_SIZE && weir_check_name("proxy", name) == 0)
		return 0;
	return weir_fail(EINVAL,
			 "a daemon cannot be named '%.40s': a name is 1 to 32 letters, digits, "
			 "'.', '_' or '-'",
			 name);
}

/* Each call gets one REPLY, and the next call waits for it. After "->" is what that holds. */
enum proxy_packet_type {
	PROXY_OPEN = 1,	  /* -> device, terms. */
	PROXY_CLOSE,	  /* device; which ends all that it has. */
	PROXY_CREATE_CQ,  /* device, cq, the command ring -> object, cq.key, the completion ring. */
	PROXY_DESTROY_CQ, /* device, object; once no QP uses it. */
	PROXY_CREATE_QP,  /* device, qp -> object, qp.window, qp.recv_depth. */
	PROXY_DESTROY_QP, /* device, object. */
	PROXY_ADD_AREA,	  /* device, object (a CQ or QP to own it), memory, a file -> object. */
	PROXY_REGISTER,	  /* device, memory, a file -> object, memory's rkey and remote_addr. */
	PROXY_DEREGISTER, /* device, object. */
	PROXY_LISTEN,	  /* device, listen, text (the address) -> object. */
	PROXY_UNLISTEN,	  /* device, object. */
	PROXY_CONNECT,	  /* device, object, conn, text (the address). */
	PROXY_ACCEPT,	  /* device, object, conn. */
	PROXY_REJECT,	  /* conn. */
	PROXY_DISCONNECT, /* device, object. */

	/* From the daemon. */
	PROXY_REPLY = 128, /* Or else error, and text (the cause). */
	PROXY_EVENT,	   /* device, object (none for the device's own), error, event, text. */
	PROXY_FAREWELL, /* error, text; before it hangs up, with all the client's objects gone. */
};

#define PROXY_TERMS_EAGER (1u << 0)
#define PROXY_TERMS_PRIVATE_STAGING (1u << 1)
#define PROXY_TERMS_INET (1u << 2) /* Addresses are HOST:PORT, and the client resolves names. */

struct proxy_terms {
	uint32_t flags;
	uint32_t caps; /* The device's WEIR_CAP_* bits. */
	uint32_t max_recv_depth;
	uint32_t inline_threshold;
	uint32_t segment_size;
	uint32_t unused;
	uint64_t staging;
};

struct proxy_cq_args {
	uint64_t key; /* Of the ring that goes with the packet. */
	uint32_t depth;
	uint32_t unused;
};

struct proxy_qp_args {
	uint32_t send_cq;
	uint32_t recv_cq;
	uint32_t window; /* Commands for its send queue that may be unretired at once. */
	uint32_t recv_depth;
	uint32_t first_count; /* Where its counts of commands and of receives start. */
};

/* An area starts its file, and has no remote rights. */
struct proxy_memory_args {
	uint64_t offset;
	uint64_t length;
	uint64_t remote_addr;
	uint32_t access;
	uint32_t rkey;
};

struct proxy_listen_args {
	char group[WEIR_TEXT_SIZE];
};

struct proxy_conn_args {
	uint32_t request; /* ACCEPT and REJECT use it up. */
	uint32_t give_up_ms;
	uint8_t rnr_retry;
	uint8_t read_depth;
	struct weir_private private;
};

struct proxy_event_args {
	uint32_t request;
	uint8_t type;	/* An enum weir_dev_event_type. */
	uint8_t status; /* An enum weir_status. */
	struct weir_private private;
};

/*
 * What a packet does not use is sent as zeroes, and ignored; a reply repeats nothing of its call.
 * Later releases may use that, and add bytes at the end, which are skipped, and types. An unknown
 * call is answered with -ENOTSUP, and an unknown packet from the daemon is skipped. Each packet
 * has its sender's range of versions, and the highest in common holds for the rings too.
 */
struct proxy_packet {
	uint32_t magic;
	uint8_t version_min;
	uint8_t version_max;
	uint8_t type;
	uint8_t unused;
	uint32_t device;
	uint32_t object;
	int32_t error; /* 0 or -errno. */
	uint32_t padding;
	union {
		uint8_t bytes[104]; /* First, so that an initialiser clears them all. */
		struct proxy_terms terms;
		struct proxy_cq_args cq;
		struct proxy_qp_args qp;
		struct proxy_memory_args memory;
		struct proxy_listen_args listen;
		struct proxy_conn_args conn;
		struct proxy_event_args event;
	};
	char text[WEIR_DETAIL_MAX]; /* Ends with a NUL. */
};

static inline void
proxy_packet_stamp(struct proxy_packet *packet)
{
	packet->magic = PROXY_MAGIC;
	packet->version_min = PROXY_VERSION;
	packet->version_max = PROXY_VERSION;
}

/* The command ring. A record's header has the QP's handle, and an enum weir_opcode. */

/* Bytes of an area that belongs to the QP or to one of its CQs. With no bytes, no area. */
struct proxy_buffer {
	uint32_t area;
	uint32_t offset;
	uint32_t length;
};

/*
 * The payload of a SEND, WRITE or READ, each of which becomes one request of the device's.
 * The header's flags are WEIR_WR_SIGNAL, WEIR_WR_IMM, and WEIR_WR_INLINE if the bytes follow.
 * That of a RECV is from 1 to PROXY_BATCH buffers.
 */
struct proxy_command {
	uint64_t remote_addr;
	uint32_t rkey;
	struct proxy_buffer buffer;
	uint32_t recvs; /* It waits until the daemon has taken this many of the QP's receives. */
	uint32_t unused;
};

/* The completion ring. A record's payload is from 1 to PROXY_BATCH of these. */

#define PROXY_BATCH 64

/*
 * Each receive has one, in order, with the opcode WEIR_OP_RECV or WEIR_OP_RECV_WRITE. One with
 * WEIR_OP_SEND says that the QP's first "count" commands have succeeded. If its status is a
 * failure, that is the next command's, and nothing more is said of the send queue.
 */
struct proxy_completion {
	uint32_t qp;
	uint32_t count; /* Or a receive's length. */
	rte_be32_t imm;
	uint8_t status;
	uint8_t opcode;
	uint8_t flags;
	uint8_t unused;
};

static_assert(sizeof(struct proxy_packet) == 384, "the wire format is fixed");
static_assert(sizeof(struct ring_record) + sizeof(struct proxy_command) == RING_LINE,
	      "a command is one cache line");

#endif /* WEIR_PROXY_WIRE_H */
