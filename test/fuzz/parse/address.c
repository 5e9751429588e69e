/* SPDX-License-Identifier: BSD-3-Clause */
/* Addresses. One that is accepted is safe in a path and on a terminal, and has one meaning. */

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/inet.h"
#include "parse.h"

static void
check_endpoint(const char *address)
{
	const char *colon = strrchr(address, ':');
	bool is_v6 = address[0] == '[';
	char host[WEIR_ADDRESS_MAX];
	struct in6_addr parsed;
	unsigned long port;
	char *end;

	port = strtoul(colon + 1, &end, 10);
	CHECK(*end == '\0' && port >= 1 && port <= UINT16_MAX && colon > address);
	CHECK(is_v6 ? colon[-1] == ']' : strchr(address, ':') == colon);
	if (!weir_inet_is_numeric(address))
		return;
	snprintf(host, sizeof(host), "%.*s", (int)strcspn(address + is_v6, is_v6 ? "%]" : ":"),
		 address + is_v6);
	CHECK_EQ(inet_pton(is_v6 ? AF_INET6 : AF_INET, host, &parsed), 1);
}

void
parse_address(const char *text)
{
	int result = weir_address_check(text);
	const char *address;

	if (result != 0) {
		CHECK_EQ(result, -EINVAL);
		return;
	}
	address = weir_uri_address(text);
	CHECK(strlen(text) < WEIR_ADDRESS_MAX && is_plain(text));
	CHECK(address[0] != '\0' && strpbrk(address, "/ ,") == NULL);
	if (strchr(address, ':') != NULL)
		check_endpoint(address);
}

void
addresses_write_seeds(void)
{
	static const char *const addresses[] = {"a-name_1.x",	      "host.example:65535",
						"host.example:65536", "192.0.2.1:1",
						"[2001:db8::1]:7",    "[fe80::1%eth0]:7"};
	const struct weir_driver *driver;

	for (size_t i = 0; i < RTE_DIM(addresses); i++) {
		for (unsigned int index = 0; (driver = weir_driver_at(index)) != NULL; index++)
			parse_add_seed(PARSE_ADDRESS, "%s://%s", driver->name, addresses[i]);
		parse_add_seed(PARSE_ADDRESS, "rdma://%s", addresses[i]);
	}
}
