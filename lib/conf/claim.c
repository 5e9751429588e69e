/* SPDX-License-Identifier: BSD-3-Clause */

#include "conf/claim.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define US_PER_MS 1000

int
weir_claim(const char *name, unsigned int wait_ms)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int claim = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "weir-%s", name);
	while (claim >= 0 && bind(claim, (struct sockaddr *)&address, sizeof(address)) < 0) {
		if (errno == EADDRINUSE && wait_ms-- > 0)
			usleep(US_PER_MS);
		else
			weir_claim_drop(&claim);
	}
	return claim;
}

void
weir_claim_drop(int *claim)
{
	if (*claim >= 0)
		close(*claim);
	*claim = -1;
}
