/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_PROCESS_H
#define TEST_PROCESS_H

/* What the process of one test needs. The first two fit Criterion's .init and .fini. */

/* Starts EAL without hugepages, and gives the process a $WEIR_RUN_DIR of its own. */
void test_process_start(void);
void test_process_end(void);

/* Under ASan, fails the test on a leak. Criterion overlooks those reported at exit. */
void test_process_check_leaks(void);

unsigned int test_process_open_files(void);

/* Of this process, with that in their names. */
unsigned int count_mappings(const char *name);

#endif /* TEST_PROCESS_H */
