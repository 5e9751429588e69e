/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_VERBS_ADAPTER_H
#define TEST_VERBS_ADAPTER_H

/*
 * Makes rxe and siw play worse adapters, and watches what they are given. The linker puts
 * these between the driver and rdma-core (--wrap). All zeroes is the device as it is.
 */

#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

extern struct adapter {
	bool absent;
	bool limited;	  /* Then creation fails beyond "most"... */
	bool grants_less; /* ...or else succeeds with less inline room than was asked. */
	struct ibv_qp_cap most;
	int most_cq_entries;
	int true_cq_entries; /* A CQ has this many, whatever it claims. */
	bool drops_empty_sends;
	uint32_t refused_entry; /* Of each chain, counted from 1. Those before it are posted. */
	int refusal;		/* What such a post returns. errno is ENOMEM. */
	int reject_reason;	/* Replaces that of every rejection. */

	uint32_t doorbells;
	uint32_t requests;
	uint32_t longest_inline;
	uint32_t longest_unsignalled;
	struct ibv_qp *latest_qp;
} adapter;

#endif /* TEST_VERBS_ADAPTER_H */
