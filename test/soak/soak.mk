# SPDX-License-Identifier: BSD-3-Clause
# The simulator, and the planted faults that it and the suites must catch. See doc/simulator.md.

.PHONY: soak test-soak mutate

SOAK := $(OUT)/test/soak
SOAK_ARGS := --seconds 600
TEST_PROGRAMS += $(SOAK)

SOAK_OBJS = $(call objects,test/soak/*.c test/common/pattern.c)
SOAK_WRAPS := -Wl,--wrap=rte_pktmbuf_pool_create,--wrap=sched_yield

$(SOAK): $(SOAK_OBJS) $(LIB_OBJS)
	$(call link,$(SOAK_WRAPS))

soak:
	@config/packages install build
	@$(MAKE) $(JOBS) $(SOAK)
	$(SOAK) --jobs $$(nproc) --seed $$(date +%s%6N) $(SOAK_ARGS)

test-soak: $(SOAK)
	@$(MAKE) VARIANT=asan $(BUILD)/asan/test/soak
	@echo "  RUN $<"
	@test/soak/check $< $(BUILD)/asan/test/soak

mutate:
	@config/packages install build test
	@$(PYTHON) -B test/mutate/mutate.py $(BUILD)/mutate $(MUTANTS)
