# SPDX-License-Identifier: BSD-3-Clause
# The fuzzers. doc/fuzzing.md says what each covers.

.PHONY: fuzz test-fuzz fuzz-programs fuzzers

# Each with its number of inputs in "make test-fuzz".
FUZZ_RUNS := parse=10000 channel=500 stream=500 token=200 tcp=1000 shm=500 proxyd=500 proxy=300 \
	block=200
ALL_FUZZERS := $(foreach runs,$(FUZZ_RUNS),$(firstword $(subst =, ,$(runs))))
FUZZERS ?= $(ALL_FUZZERS)
FUZZ_SECONDS ?= 600
FUZZ_CFLAGS ?= -O1 -gline-tables-only

fuzz test-fuzz: %: $$(addprefix %/,$$(FUZZERS))

fuzz/%: fuzz-programs
	@test/fuzz/run $(BUILD)/fuzz $* seconds $(FUZZ_SECONDS)

test-fuzz/%: fuzz-programs
	@test/fuzz/run $(BUILD)/fuzz $* runs $(patsubst $*=%,%,$(filter $*=%,$(FUZZ_RUNS)))

fuzz-programs:
	$(if $(filter-out $(ALL_FUZZERS),$(FUZZERS)),$(error FUZZERS takes any of: $(ALL_FUZZERS)))
	@config/packages install build fuzz
	@$(MAKE) VARIANT=fuzz CC=clang CFLAGS='$(FUZZ_CFLAGS)' TEST_OPTIMIZE=-O0 \
		SANITIZE='$(SANITIZE_asan) -ffunction-sections' fuzzers

tidy/test/fuzz/%: PART_CFLAGS = $(TEST_CFLAGS) -Iapps

ifeq ($(VARIANT),fuzz)

fuzzers: $(FUZZERS:%=$(OUT)/bin/fuzz-%)

# The fixtures and the simulated device do not steer the search.
OPTIMIZE := -fsanitize=fuzzer-no-link
$(OUT)/obj/drivers/sim/%.o: private OPTIMIZE += \
	-fno-sanitize-coverage=inline-8bit-counters,pc-table,trace-cmp,indirect-calls,stack-depth
TEST_CFLAGS += -Iapps -Itest/fuzz/shim

# Unused functions are dropped, and with them the fixtures' need for the rest of their suites.
$(OUT)/bin/fuzz-%: $$(call objects,test/fuzz/$$*.c test/fuzz/$$*/*.c) $(LIB_OBJS) \
	$(call objects,test/fuzz/rig/fuzz.c test/fuzz/rig/tape.c \
		$(patsubst %,test/common/%.c,check daemon end pace pattern process target))
	$(call link,$(FUZZ_LDFLAGS) $(WRAPPED:%=-Wl,--wrap=%))
FUZZ_LDFLAGS := -fsanitize=fuzzer -fuse-ld=lld -Wl,--gc-sections
WRAPPED := getrandom

FUZZ_WORLD := $(call objects,test/chan/world.c)
FUZZ_VICTIM := $(call objects,test/fuzz/rig/victim.c)
FUZZ_OUTPUT := $(call objects,apps/common/output.c apps/common/signals.c)
FUZZ_DAEMON := $(filter-out %/main.o,$(call objects,apps/proxyd/*.c test/fuzz/rig/inline_daemon.c)) \
	$(FUZZ_OUTPUT)

$(patsubst %,$(OUT)/bin/fuzz-%,$(filter-out parse,$(ALL_FUZZERS))): $(OUT)/obj/test/fuzz/rig/noise.o
$(OUT)/bin/fuzz-parse: $(call objects,apps/perf/protocol.c apps/testpmd/grammar.c \
	apps/testpmd/control.c) $(FUZZ_OUTPUT)
$(OUT)/bin/fuzz-channel: $(FUZZ_WORLD) $(call objects,test/chan/mock.c)
$(OUT)/bin/fuzz-stream: $(FUZZ_WORLD) $(call objects,test/stream/stock.c)
$(OUT)/bin/fuzz-token: $(FUZZ_WORLD)
$(OUT)/bin/fuzz-tcp: $(FUZZ_VICTIM) $(call objects,test/tcp/mock.c)
$(OUT)/bin/fuzz-shm: $(FUZZ_VICTIM)
$(OUT)/bin/fuzz-proxyd: $(FUZZ_DAEMON) $(call objects,test/proxy/mock.c)
$(OUT)/bin/fuzz-proxy: $(FUZZ_DAEMON) $(FUZZ_VICTIM)
$(OUT)/bin/fuzz-block: $(FUZZ_WORLD) $(FUZZ_OUTPUT) \
	$(call objects,$(patsubst %,apps/blk/%.c,buffers client disk file io session))

$(OUT)/bin/fuzz-proxyd $(OUT)/bin/fuzz-proxy: WRAPPED += worker_run_job descriptor_discard
$(OUT)/bin/fuzz-proxy $(OUT)/bin/fuzz-shm: WRAPPED += local_socket_send
$(OUT)/bin/fuzz-proxy: WRAPPED += poll
$(OUT)/bin/fuzz-block: private OTHER_LIBS += -luring

endif
