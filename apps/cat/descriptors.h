/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Standard input and output, whatever they are. Other processes share their flags, so
 * those stay as they came, and the calls that move bytes block.
 */

#ifndef CAT_DESCRIPTORS_H
#define CAT_DESCRIPTORS_H

#include <stdbool.h>
#include <sys/types.h>

/*
 * Keeps standard output for stdout_write() alone: whatever else prints there, as EAL may,
 * goes to standard error. Call it before anything opens a descriptor to keep. 0 or -errno.
 */
int descriptors_claim(void);

/* These give a count or -errno. The thread must block SIGTTIN. */
ssize_t stdin_read(void *data, size_t length);
ssize_t stdout_write(const void *data, size_t length);

/* Lets the reader of standard output see its end. 0 or -errno. */
int stdout_close(void);

bool stdout_is_terminal(void);

/* Whether standard input is our terminal, and another job has it now. */
bool stdin_is_in_background(void);

/* Whether a line can go to standard error without holding up the caller. */
bool stderr_has_room(void);

#endif /* CAT_DESCRIPTORS_H */
