/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_LCORES_H
#define WEIR_LCORES_H

/*
 * When every CPU is an lcore, EAL puts its threads on the main one, where they would
 * interrupt a poller. This lets the calling thread also use the lcores that run nothing.
 */
void weir_use_idle_lcores(void);

#endif /* WEIR_LCORES_H */
