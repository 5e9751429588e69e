/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_ERROR_H
#define WEIR_ERROR_H

#include <errno.h>

#include <rte_common.h>
#include <rte_debug.h>
#include <rte_errno.h>
#include <rte_log.h>

extern int weir_logtype;

#define WEIR_LOG(level, format, ...)                                                               \
	rte_log(RTE_LOG_##level, weir_logtype, "weir: " format "\n", ##__VA_ARGS__)

/* Sets rte_errno and weir_last_error(), which may itself be an argument. */
__rte_cold __rte_format_printf(2, 3) void weir_error_set(int error, const char *format, ...);

/* The same, as an expression that yields -error. */
#define weir_fail(error, ...)                                                                      \
	({                                                                                         \
		int weir_fail_error = (error);                                                     \
		weir_error_set(weir_fail_error, __VA_ARGS__);                                      \
		-weir_fail_error;                                                                  \
	})

static inline void *
weir_fail_no_memory(void)
{
	weir_fail(ENOMEM, "out of memory");
	return NULL;
}

#endif /* WEIR_ERROR_H */
