/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_INET_H
#define WEIR_INET_H

/* Addresses of the form HOST:PORT, where HOST is a name, an IPv4 address or [an IPv6 one]. */

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INET_CHOICES_MAX 8
#define INET_TEXT_SIZE 80

union inet_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Checks the form alone, and never blocks. */
int weir_inet_check(const char *address);

/* Whether a checked address has no name to look up. */
bool weir_inet_is_numeric(const char *address);

/*
 * Returns how many addresses it stored, IPv4 first so that both ends of a name
 * agree, or -errno: -EHOSTUNREACH if the name is unknown. May block.
 */
int weir_inet_resolve(const char *address, union inet_address found[INET_CHOICES_MAX]);

/* The local address, with port 0, that the kernel's routes give for "peer". Sends nothing. */
int weir_inet_source(const union inet_address *peer, union inet_address *source);

/* Writes HOST:PORT, or HOST alone if the port is 0. Returns "text". */
const char *weir_inet_format(const union inet_address *address, char text[INET_TEXT_SIZE]);

static inline socklen_t
inet_length(const union inet_address *address)
{
	return address->any.sa_family == AF_INET ? sizeof(address->v4) : sizeof(address->v6);
}

static inline uint16_t
inet_port(const union inet_address *address)
{
	return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port
						       : address->v6.sin6_port);
}

static inline void
inet_set_port(union inet_address *address, uint16_t port)
{
	if (address->any.sa_family == AF_INET)
		address->v4.sin_port = htons(port);
	else
		address->v6.sin6_port = htons(port);
}

static inline bool
inet_is_wildcard(const union inet_address *address)
{
	if (address->any.sa_family == AF_INET)
		return address->v4.sin_addr.s_addr == htonl(INADDR_ANY);
	return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

#endif /* WEIR_INET_H */
