/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A test's messages on a stream, a part at a time. The two ends take turns, so at each
 * only one message, in one direction, is ever under way.
 *
 * The calls give 0 once their message is whole, and -EAGAIN if they are to be repeated.
 * Those that send may also give -EPIPE. Those that receive may give -ECONNRESET, or at the
 * end of input -ENODATA between messages and -EBADMSG within one.
 */

#ifndef PERF_FRAMER_H
#define PERF_FRAMER_H

#include <stdbool.h>
#include <stdint.h>

#include <weir.h>

#include "perf/protocol.h"

struct framer {
	struct weir_stream *stream;
	uint32_t size;
	bool verify;
	bool copy_writes;
	bool copy_reads;
	bool wrong;	 /* Some part of the message that is arriving. */
	uint32_t offset; /* Bytes of the message under way that have passed. */
	uint32_t staged; /* Bytes of it that have been prepared in the buffer. */
	uint8_t *buffer; /* For the calls that copy. A long message goes round it. */
	struct perf_control_bytes control;
};

/* Prepares for the data messages that @request describes. False if out of memory. */
bool framer_start(struct framer *framer, const struct perf_control *request);
void framer_free(struct framer *framer);

int framer_send(struct framer *framer, uint64_t sequence);

/* Adds one to @errors for a whole message that is not number @sequence. */
int framer_receive(struct framer *framer, uint64_t sequence, uint64_t *errors);

int framer_send_control(struct framer *framer, const struct perf_control *control);

/* Also gives -EBADMSG for bytes that are not a control message. */
int framer_receive_control(struct framer *framer, struct perf_control *control);

/* Drops input that was not due. Gives how many bytes, or as the calls that receive. */
ssize_t framer_discard(struct framer *framer);

#endif /* PERF_FRAMER_H */
