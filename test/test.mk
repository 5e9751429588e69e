# SPDX-License-Identifier: BSD-3-Clause
# The test targets. doc/testing.md says what each suite covers.

.PHONY: test test-unit test-full test-programs bench

# Each of these folders is one Criterion program.
SUITES := unit driver chan sim shm
SUITE_BINS := $(SUITES:%=$(OUT)/test/%)

$(SUITE_BINS): $(OUT)/test/%: $$(call objects,test/$$*/*.c test/common/*.c) $(LIB_OBJS)
	$(call link,-lcriterion)

# Plain programs, because Criterion does not run under TSan.
$(OUT)/test/stress: $(call objects,test/stress/*.c) $(LIB_OBJS)
	$(call link)
