/* SPDX-License-Identifier: BSD-3-Clause */

/* Commands from a file or a pipe. */

#ifndef TESTPMD_SCRIPT_H
#define TESTPMD_SCRIPT_H

#include <stdbool.h>

/*
 * Runs lines to the end of @fd, until the program is stopping, or, if @strict, until
 * one is bad. Errors give @name and the line's number. False if there was any.
 */
bool script_run(int fd, const char *name, bool strict);

#endif /* TESTPMD_SCRIPT_H */
