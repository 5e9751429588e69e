/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_DRIVER_SUITE_H
#define TEST_DRIVER_SUITE_H

/* The driver suite assumes dev.h and no more. What is optional is tested both ways. */

#include <errno.h>
#include <string.h>

#include <rte_errno.h>

#include "common/cases.h"
#include "common/end.h"
#include "common/pattern.h"

static inline void
driver_test_run(void (*body)(void))
{
	body();
	ends_close();
}

#define DRIVER_TEST(suite, name) TEST_CASE(suite, name, NULL, driver_test_run)

#define LARGEST (5 * MIB + 3)

/* Around the edges of words, cache lines, pages and 16-bit lengths. */
static const uint32_t sizes[] = {0,    1,    7,	   63,	  64,	 65,	255,	 1000,
				 4095, 4096, 4097, 65535, 65536, 65537, MIB - 1, LARGEST};

static inline struct pair
pair_default(void)
{
	return pair_open((struct end_conf){0});
}

static inline bool
has_cap(const struct end *end, uint32_t flag)
{
	return (end->dev->caps.flags & flag) != 0;
}

/* Memory for peers to reach: the caller's own, if the device can offer that. */
static inline uint8_t *
own_or_allocated(const struct end *end, uint8_t *own)
{
	return has_cap(end, WEIR_CAP_FILES_ONLY) ? end->memory + 4 * KIB + 3 : own;
}

/* A SEND that has arrived shows that everything posted before it has. */
static inline void
fence(struct end *from, struct end *to)
{
	const uint64_t id = 0xfe9ce;

	end_recv(to, id, 0, 1);
	end_send(from, id, 0, 0);
	inbox_expect(&to->recvs, id, WEIR_STATUS_OK);
	inbox_expect(&from->sends, id, WEIR_STATUS_OK);
}

#endif /* TEST_DRIVER_SUITE_H */
