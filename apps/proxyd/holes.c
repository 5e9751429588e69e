/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An exported file stays unsealed, so that a later daemon can map it too. Its owner can punch
 * a hole, and with no hugepage left to fill that, a software device's copy is a bus error.
 * Private pages then take the mapping's place, and the copy goes on to no effect.
 */

#include <signal.h>
#include <sys/mman.h>

#include "proxyd/proxyd.h"

static bool
hole_cover(struct device *device, const uint8_t *addr)
{
	const struct memory *export;

	HANDLES_FOREACH(export, &device->objects, KIND_EXPORT) {
		const struct weir_mapping *mapping = &export->mapping;

		if ((uintptr_t)addr - (uintptr_t)mapping->base >= mapping->size)
			continue;
		device_condemn(device, "an export with a hole in it");
		return mmap(mapping->base, mapping->size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1,
			    0) != MAP_FAILED;
	}
	return false;
}

static void
on_bus_error(int number, siginfo_t *info, void *context __rte_unused)
{
	const struct cq *cq;

	if (this_worker != NULL && info->si_code == BUS_ADRERR)
		TAILQ_FOREACH(cq, &this_worker->cqs, link)
			if (hole_cover(cq->object.device, info->si_addr))
				return;
	signal(number, SIG_DFL);
	raise(number);
}

void
hole_guard_install(void)
{
	sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
		  NULL);
}
