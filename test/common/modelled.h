/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_MODELLED_H
#define TEST_MODELLED_H

/*
 * Puts the mlx5 and verbs drivers on the modelled adapter. An adapter watches its doorbells and
 * works by itself. The model is instead called after each of the drivers' posts, and before each
 * of their polls, through the function pointers that their QPs and CQs hand out.
 */

/* As connectx_start(), in the test's own folder. */
void modelled_start(void);

#endif /* TEST_MODELLED_H */
