/* SPDX-License-Identifier: BSD-3-Clause */

/* What the "show" commands print. Those that give an int give 0 or the result of control_fail(). */

#ifndef TESTPMD_SHOW_H
#define TESTPMD_SHOW_H

#include "common/args.h"

#define SHOW_ALL UINT64_MAX

void show_open(const struct app_args *args);
void show_close(void);

int show_chan_info(uint64_t id);
int show_chan_stats(uint64_t id);
int show_chan_credits(uint64_t id);
int show_lcore_stats(uint64_t id);
int show_dev_info(uint64_t id);
void show_fwd_stats(void);
int show_config(bool with_options);

/* The library's counters are never reset, so this notes what to take from them. */
void show_clear_stats(void);

#endif /* TESTPMD_SHOW_H */
