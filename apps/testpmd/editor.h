/* SPDX-License-Identifier: BSD-3-Clause */

/* Commands from a terminal, through librte_cmdline's line editor. */

#ifndef TESTPMD_EDITOR_H
#define TESTPMD_EDITOR_H

#include <stdbool.h>

/* Until the input ends or the program is stopping. False if the terminal cannot be used. */
bool editor_run(void);

#endif /* TESTPMD_EDITOR_H */
