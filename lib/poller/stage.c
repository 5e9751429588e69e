/* SPDX-License-Identifier: BSD-3-Clause */

#include "poller/stage.h"

#include <rte_ring_elem.h>

#include "poller/poller.h"

void
weir_stage_attach(struct weir_stage *stage)
{
	struct weir_poller *poller = stage->poller;
	uint16_t index;

	RTE_VERIFY(poller->nb_free_indexes > 0);
	index = poller->free_indexes[--poller->nb_free_indexes];
	if (++poller->generation == 0)
		poller->generation = 1;
	stage->tag = (uint64_t)poller->generation << 32 | (uint64_t)index << 16;
	poller->stages[index] = stage;
}

void
weir_stage_detach(struct weir_stage *stage)
{
	struct weir_poller *poller = stage->poller;

	if (stage->scheduled)
		weir_stage_unschedule(stage);
	if (stage->tag == 0)
		return;
	poller->stages[WEIR_TAG_INDEX(stage->tag)] = NULL;
	poller->free_indexes[poller->nb_free_indexes++] = WEIR_TAG_INDEX(stage->tag);
	stage->tag = 0;
}

void
weir_stage_signal(const struct weir_stage *from, struct weir_stage *to, uint32_t bits)
{
	struct weir_signal signal = {to, bits};

	if (from->poller == to->poller)
		weir_stage_deliver(&signal);
	else
		RTE_VERIFY(rte_ring_sp_enqueue_elem(to->poller->signals, &signal, sizeof(signal)) ==
			   0);
}
