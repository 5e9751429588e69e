/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_TAP_H
#define TEST_TAP_H

/*
 * A relay for one connection between two real ends, which keeps all that passes. So one run
 * shows both that each end sends the recorded bytes, and what the other makes of them.
 * It has a thread, since the proxy driver's calls block.
 */

#include <sys/socket.h>

#include "common/cases.h"
#include "common/end.h"
#include "mem/file.h"
#include "recording.h"

enum way { FORTH, BACK }; /* From the end that connects, and to it. */

/* Passes a packet on. It may change it, and has room for as much again. */
typedef void tap_forward(enum way way, int socket, uint8_t *packet, size_t size, int passed_fd);

/* Listens at the first socket file in $WEIR_RUN_DIR, and relays to the second. */
void tap_open_local(const char *own_file, const char *real_file, tap_forward *forward);

/* Returns the address to connect to. */
struct uri tap_open_tcp(const struct uri *real);

void tap_close(void);

/* Runs a test, and closes the ends and the tap. */
void tap_run(void (*body)(void));

/* Both wait for the next bytes that went that way, and return them. */
const uint8_t *tap_take(enum way way, size_t size);
const uint8_t *tap_expect(enum way way, struct recording expected);

/* Maps the next file that was passed that way, until the tap closes. */
struct weir_mapping tap_take_file(enum way way);

void tap_forward_plainly(enum way way, int socket, uint8_t *packet, size_t size, int passed_fd);

/*
 * As a later release of shm or proxy would: with more versions and more bytes, and if
 * "after_unknown", behind a packet of a new type.
 */
void tap_forward_as_later(int socket, uint8_t *packet, size_t size, int passed_fd,
			  bool after_unknown);

#endif /* TEST_TAP_H */
