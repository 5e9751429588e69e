/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef DPDK_COMPAT_H
#define DPDK_COMPAT_H

/* All that differs between DPDK 22.11, 23.11 and 24.11. No other file asks for the version. */

#include <pthread.h>
#include <stdint.h>

#include <rte_lcore.h>
#include <rte_thread.h>
#include <rte_version.h>

#if RTE_VERSION < RTE_VERSION_NUM(22, 11, 0, 0)
#error "Weir needs DPDK 22.11 or later."
#endif

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define RTE_TEL_UINT_VAL RTE_TEL_U64_VAL
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#define rte_tel_data_add_array_uint rte_tel_data_add_array_u64
#endif

#if RTE_VERSION < RTE_VERSION_NUM(23, 11, 0, 0)

/* For a call that is stable from 23.11 on, and the same before, though marked as experimental. */
#define DPDK_STABLE_CALL(statement)                                                                \
	do {                                                                                       \
		_Pragma("GCC diagnostic push");                                                    \
		_Pragma("GCC diagnostic ignored \"-Wdeprecated-declarations\"");                   \
		statement;                                                                         \
		_Pragma("GCC diagnostic pop");                                                     \
	} while (0)

/* What a control thread's function returns. "return 0" suits both types. */
typedef void *dpdk_thread_result;

/* Start a thread that keeps off the lcores' CPUs, for pthread_join() to end. 0 or -errno. */
static inline int
dpdk_control_thread_create(pthread_t *id, const char *name, dpdk_thread_result (*run)(void *),
			   void *arg)
{
	return rte_ctrl_thread_create(id, name, NULL, run, arg);
}

#else

#define DPDK_STABLE_CALL(statement) statement

typedef uint32_t dpdk_thread_result;

static inline int
dpdk_control_thread_create(pthread_t *id, const char *name, dpdk_thread_result (*run)(void *),
			   void *arg)
{
	rte_thread_t thread;
	int result = rte_thread_create_control(&thread, name, run, arg);

	if (result == 0)
		*id = (pthread_t)thread.opaque_id;
	return result < 0 ? result : -result;
}

#endif

#endif /* DPDK_COMPAT_H */
