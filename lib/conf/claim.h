/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_CLAIM_H
#define WEIR_CLAIM_H

/*
 * How the Weir processes of a network namespace keep out of each other's way. A claim is an
 * abstract socket: closing it lets go, and it leaves nothing behind, however a process ends.
 */

/* Returns the socket, or -1 if the name is still another's after "wait_ms". */
int weir_claim(const char *name, unsigned int wait_ms);

/* Takes -1 too, and leaves that in "*claim". */
void weir_claim_drop(int *claim);

#endif /* WEIR_CLAIM_H */
