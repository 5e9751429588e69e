/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RSOCKET_LINK_H
#define RSOCKET_LINK_H

/* One stream at a time, with calls that block. Any failure or stall ends the program. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct link_settings {
	const char *uri;
	const char *options;
	const char *dev;
	bool is_client;
};

void link_init(const struct link_settings *settings);
void link_fini(void);

/* Connects, or takes the listener's next client. */
void link_open(void);
void link_shutdown(void);
/* Insists on a clean end with no byte left over, and prints the counters as a line of JSON. */
void link_close(void);

void link_read(void *data, size_t length);
void link_write(const void *data, size_t length);

/* These use offset 0. */
void link_map(void *data, size_t length);
void link_unmap(void);
void link_place(const void *data, size_t length);
/* Waits until the peer has placed this value. */
void link_await(const uint8_t *byte, uint8_t value);

#endif /* RSOCKET_LINK_H */
