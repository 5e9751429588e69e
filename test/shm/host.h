/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_HOST_H
#define TEST_HOST_H

/*
 * Three pollers in one thread, as if each were a process: a server, a suspect that
 * a test makes misbehave, and a bystander that must never notice.
 */

#include "common/check.h"
#include "common/process.h"
#include "common/target.h"
#include "shm/session.h"

#define HOST_NAME "host"
#define HOST_URI "shm://" HOST_NAME
#define HOST_CHANNELS 200

struct party {
	struct weir_poller *poller;
	bool frozen;
	unsigned int opened;
	unsigned int closed;
	unsigned int received;
	int status; /* Of the latest close. */
	char reason[256];
	struct weir_chan *chans[HOST_CHANNELS];
};

extern struct party server;
extern struct party suspect;
extern struct party bystander;

/* The server listens, and the bystander is connected to it. */
void host_start(const char *options);

/* Checks that the bystander is served, and that all the suspect cost has come back. */
void host_end(void);

void host_step(void);
#define HOST_WAIT(condition) STEP_UNTIL(host_step(), condition, PATIENCE)

/* Opens that many more channels to the server. */
void party_connect(struct party *party, unsigned int count);

/* Offers one message. */
void party_send(struct party *party, unsigned int chan, uint32_t length);

/* The connecting end of the suspect's link. */
struct shm_link *suspect_link(void);

static inline unsigned int
count_ring_mappings(void)
{
	return count_mappings("memfd:weir-shm");
}

#endif /* TEST_HOST_H */
