/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_CONF_EAL_H
#define WEIR_CONF_EAL_H

#include <stdbool.h>

/* Whether EAL was started with WEIR_EAL_KEEP_POOLS. */
bool weir_eal_keeps_pools(void);

#endif /* WEIR_CONF_EAL_H */
