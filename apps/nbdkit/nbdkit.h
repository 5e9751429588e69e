/* SPDX-License-Identifier: BSD-3-Clause */

/* nbdkit's interface, in the version that the plugin is written to. */

#ifndef NBD_NBDKIT_H
#define NBD_NBDKIT_H

#define NBDKIT_API_VERSION 2
#include <nbdkit-plugin.h>

#endif /* NBD_NBDKIT_H */
