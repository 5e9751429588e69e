/* SPDX-License-Identifier: BSD-3-Clause */

/* What the console asks of the lcores. Each call waits for them, and is for that thread alone. */

#ifndef TESTPMD_CONTROL_H
#define TESTPMD_CONTROL_H

#include "testpmd/forward.h"

/* As they are to be. control_apply() puts them in force. */
extern struct forward_settings control_settings;

void control_apply(void);
void control_start(void);

/* Has the program end once traffic has been quiet for @ns. */
void control_exit_when_idle(uint64_t ns);

/* The calls that give an int give 0 or -errno, and leave the cause for control_error(). */
const char *control_error(void);
__attribute__((format(printf, 2, 3))) int control_fail(int error, const char *format, ...);

/* Whether the io mode could run now, with @more channels than there are. */
int control_check_io(unsigned int more);

int control_listen(const char *uri, const char *options);

/* Starts to connect @count channels, each on the least loaded lcore. */
int control_connect(const char *uri, const char *options, unsigned int count);

/* Says where a relay connects to, for each channel that it accepts from now on. */
int control_relay_to(const char *uri, const char *options);

/* The onward address, or "". */
const char *control_onward(void);

/* Starts to close the channel with @number. */
int control_close(uint64_t number);
int control_close_all(void);
int control_close_listener(const char *uri);

#endif /* TESTPMD_CONTROL_H */
