/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TESTPMD_COMMANDS_H
#define TESTPMD_COMMANDS_H

#include "testpmd/grammar.h"

extern const struct command commands[];

#endif /* TESTPMD_COMMANDS_H */
