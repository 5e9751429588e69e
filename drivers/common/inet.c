/* SPDX-License-Identifier: BSD-3-Clause */

#include "common/inet.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "dev/dev.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "._-"

struct endpoint {
	char host[WEIR_ADDRESS_MAX];
	uint16_t port;
};

static bool
consists_of(const char *text, const char *characters)
{
	return text[0] != '\0' && text[strspn(text, characters)] == '\0';
}

/* A link-local address has its interface after a '%'. */
static bool
is_ipv6(const char *host)
{
	size_t length = strcspn(host, "%");
	char bare[WEIR_ADDRESS_MAX];
	struct in6_addr parsed;

	snprintf(bare, sizeof(bare), "%.*s", (int)length, host);
	return inet_pton(AF_INET6, bare, &parsed) == 1 &&
	       (host[length] == '\0' || consists_of(host + length + 1, NAME_CHARACTERS));
}

/* The resolver would take "10.1" for 10.0.0.1, and "010.0.0.1" for 8.0.0.1. */
static bool
is_ipv4_or_name(const char *host)
{
	struct in_addr parsed;

	if (consists_of(host, DIGITS "."))
		return inet_pton(AF_INET, host, &parsed) == 1;
	return consists_of(host, NAME_CHARACTERS);
}

static int
endpoint_parse(struct endpoint *endpoint, const char *address)
{
	const char *colon = strrchr(address, ':');
	unsigned long port;
	int length;
	int brackets;

	if (colon == NULL || !consists_of(colon + 1, DIGITS) || strlen(address) >= WEIR_ADDRESS_MAX)
		return weir_fail(EINVAL, "address '%.*s' is not of the form HOST:PORT",
				 WEIR_ADDRESS_MAX, address);
	port = strtoul(colon + 1, NULL, 10);
	if (port == 0 || port > UINT16_MAX)
		return weir_fail(EINVAL, "address '%s': a port is 1 to %d", address, UINT16_MAX);
	endpoint->port = port;
	length = colon - address;
	brackets = length >= 2 && address[0] == '[' && address[length - 1] == ']';
	snprintf(endpoint->host, sizeof(endpoint->host), "%.*s", length - 2 * brackets,
		 address + brackets);
	if (brackets && strncasecmp(endpoint->host, "fe80:", 5) == 0 &&
	    strchr(endpoint->host, '%') == NULL)
		return weir_fail(
			EINVAL,
			"address '%s': a link-local address needs its interface, as in [fe80::1%%eth0]",
			address);
	if (brackets ? !is_ipv6(endpoint->host) : !is_ipv4_or_name(endpoint->host))
		return weir_fail(EINVAL,
				 "address '%s': a host is a name, an IPv4 address or an IPv6 "
				 "address in brackets; 0.0.0.0 and [::] listen on all",
				 address);
	return 0;
}

int
weir_inet_check(const char *address)
{
	struct endpoint endpoint;

	return endpoint_parse(&endpoint, address);
}

bool
weir_inet_is_numeric(const char *address)
{
	struct endpoint endpoint;

	return endpoint_parse(&endpoint, address) == 0 &&
	       (address[0] == '[' || consists_of(endpoint.host, DIGITS "."));
}

static int
take_family(const struct addrinfo *list, int family, union inet_address *found, int count)
{
	for (; list != NULL && count < INET_CHOICES_MAX; list = list->ai_next)
		if (list->ai_family == family)
			memcpy(memset(&found[count++], 0, sizeof(*found)), list->ai_addr,
			       list->ai_addrlen);
	return count;
}

int
weir_inet_resolve(const char *address, union inet_address found[INET_CHOICES_MAX])
{
	const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	struct endpoint endpoint;
	struct addrinfo *list;
	int result = endpoint_parse(&endpoint, address);
	int count;

	if (result < 0)
		return result;
	result = getaddrinfo(endpoint.host, NULL, &hints, &list);
	if (result != 0)
		return weir_fail(EHOSTUNREACH,
				 "cannot resolve '%s' (%s); check the name, or give an IP address",
				 endpoint.host, gai_strerror(result));
	count = take_family(list, AF_INET6, found, take_family(list, AF_INET, found, 0));
	freeaddrinfo(list);
	for (int i = 0; i < count; i++)
		inet_set_port(&found[i], endpoint.port);
	return count > 0 ? count : weir_fail(EHOSTUNREACH, "'%s' has no IP address", endpoint.host);
}

int
weir_inet_source(const union inet_address *peer, union inet_address *source)
{
	int fd = socket(peer->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	socklen_t length = sizeof(*source);
	union inet_address host = *peer;
	char text[INET_TEXT_SIZE];
	int error = 0;

	memset(source, 0, sizeof(*source));
	if (fd < 0 || connect(fd, &peer->any, inet_length(peer)) < 0 ||
	    getsockname(fd, &source->any, &length) < 0)
		error = errno;
	if (fd >= 0)
		close(fd);
	inet_set_port(source, 0);
	inet_set_port(&host, 0);
	if (error == 0)
		return 0;
	return weir_fail(ENETUNREACH,
			 "there is no route to %s (%s); check the address, and 'ip route'",
			 weir_inet_format(&host, text), strerror(error));
}

const char *
weir_inet_format(const union inet_address *address, char text[INET_TEXT_SIZE])
{
	char host[INET_TEXT_SIZE - sizeof("[]:65535")] = "?";

	getnameinfo(&address->any, inet_length(address), host, sizeof(host), NULL, 0,
		    NI_NUMERICHOST);
	if (inet_port(address) == 0)
		snprintf(text, INET_TEXT_SIZE, "%s", host);
	else
		snprintf(text, INET_TEXT_SIZE,
			 address->any.sa_family == AF_INET ? "%s:%u" : "[%s]:%u", host,
			 inet_port(address));
	return text;
}
