/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_TCP_MPA_H
#define WEIR_TCP_MPA_H

/* iWARP connects to a TCP port too, and opens with an MPA request (RFC 5044 and 6581). */

#include "dev/dev.h"

/* If "bytes" are the start of such a request, rejects it with that private data. */
void tcp_mpa_reject(int fd, const uint8_t *bytes, size_t size, const struct weir_private *private);

#endif /* WEIR_TCP_MPA_H */
