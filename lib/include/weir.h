/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_H
#define WEIR_H

/**
 * @file
 * Weir: lossless, credit-controlled message channels, byte streams and one-sided
 * transfers between polling lcores. This header brings in all the others.
 *
 * Errors. A call that returns a signed number gives 0 or more, or -errno. One that
 * returns a pointer fails with NULL. Either way rte_errno is set, and weir_last_error()
 * has a sentence for a person. These mean the same everywhere:
 *
 *   EINVAL      an argument or option is malformed, empty or unknown
 *   ERANGE      a range is not within the region or token that it refers to
 *   EMSGSIZE    a message or transfer can never fit
 *   EAGAIN      not now: try again after the next event
 *   ENOBUFS     no room until mbufs are freed or channels end; no event says when
 *   EPIPE       nothing more can be sent
 *   ECONNRESET  nothing more can be read, and the end was not clean
 *   ENOTCONN    the call needs an open channel or stream
 *   ENOENT      there is no such key, registration, export or mapping
 *
 * Any call that may block can also fail with ENOMEM, or with what a device reports.
 *
 * Handles. The calls that free one ignore NULL. Options and contexts may be NULL too, and
 * other pointers only where that is said.
 *
 * Threads. A poller belongs to one thread at a time, its "owner". A channel has
 * an RX thread and a TX thread; both are its poller's owner unless the poller
 * was split with weir_poller_split(). Calls marked "may block" take a lock or
 * wait for the kernel; the others never do, except on the simulated device
 * and as idle=sleep asks.
 *
 * Fork. In a child forked after weir_eal_init() or weir_poller_create(), calls on
 * pollers, listeners, channels, streams and regions fail with ECHILD, or do nothing.
 *
 * Options are strings of the form "key=value,key=value", or NULL. Sizes take K,
 * M and G, times take us, ms and s, and the last value given for a key holds.
 *
 * Later releases keep the size and layout of every struct, and may give a meaning to
 * the fields named "reserved". They may add options, keys, flags, event types and statuses.
 */

#include "weir_chan.h"
#include "weir_config.h"
#include "weir_poller.h"
#include "weir_stream.h"
#include "weir_transfer.h"

#ifdef __cplusplus
extern "C" {
#endif

/** The release of these headers, for #if. */
#define WEIR_VERSION_MAJOR 1
#define WEIR_VERSION_MINOR 0
#define WEIR_VERSION_PATCH 0

/** The version of the library that is running, as "MAJOR.MINOR.PATCH". Any thread. */
const char *weir_version(void);

/**
 * The cause of this thread's latest failed call, with the remedy where there is one.
 * A call that only has to wait (EAGAIN, or ENOBUFS from weir_rx_burst()) does not
 * change it. Any thread.
 */
const char *weir_last_error(void);

#ifdef __cplusplus
}
#endif

#endif /* WEIR_H */
