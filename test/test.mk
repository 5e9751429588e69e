# SPDX-License-Identifier: BSD-3-Clause
# The test targets. doc/testing.md says what each covers. Busy-polling programs
# need a CPU each, so only the targets that keep a single one busy run side by side.

.PHONY: check test test-unit test-full bench reference
.PHONY: test-suites test-asan test-tsan test-stress test-model test-doc
.PHONY: test-python test-python-light test-python-busy test-in-turn spare-time
.PHONY: asan-programs tsan-programs test-proxy test-proxy-full

PYTHON ?= /usr/bin/python3

# This host's own weir.conf must not change what is tested.
test% suite/% host/% vm/%: export WEIR_CONFIG := /dev/null

# Each of these folders is one Criterion program.
SUITES := chan stream transfer proxy driver shm tcp mlx5 sim wire unit
SUITE_BINS = $(SUITES:%=$(OUT)/test/%)

FIXTURE_OBJS = $(call objects,test/common/*.c test/connectx/*.c)

# Every C program that a test or a benchmark runs.
TEST_PROGRAMS = $(SUITE_BINS) $(addprefix $(OUT)/test/,\
	stress race probe wake both count crowd reference sample)

# The groups of tests that run, all in one process. If SUITE_ARGS picks them, each has its own.
GROUPS := *
BATCH = WEIR_TEST_BATCH='$(if $(SUITE_ARGS),1,$(GROUPS))'

STRESS_CHANNELS := 60
MODEL_ARGS :=
# Tests that switch user or reserve hugepages need root.
PYTEST_MARKS := not full$(if $(filter 0,$(shell id -u)),, and not root)
PYTEST = WEIR_BUILD=$(OUT) $(PYTHON) -B -m pytest -q -p no:cacheprovider -m '$(PYTEST_MARKS)'

$(SUITE_BINS): $(OUT)/test/%: $$(call objects,test/$$*/*.c) $(FIXTURE_OBJS) $(LIB_OBJS)
	$(call link,-lcriterion)

# It watches pollers sleep.
$(OUT)/test/chan: override LDFLAGS += -Wl,--wrap=weir_futex_wait

# It interrupts the handshake.
$(OUT)/test/shm: override LDFLAGS += -Wl,--wrap=local_socket_send

# It borrows the channel suite's fixture.
$(OUT)/test/stream: $(call objects,test/chan/world.c test/chan/traffic.c test/chan/blame.c)

# It borrows the same, and the mock peer.
$(OUT)/test/transfer: $(call objects,$(addprefix test/chan/,world.c traffic.c mock.c spy.c))

# It borrows the fixture for its tests of channels.
MLX5_BORROWED = $(call objects,test/chan/world.c test/chan/traffic.c)
$(OUT)/test/mlx5: $(MLX5_BORROWED)

# It borrows the fixture too, and counts system calls.
$(OUT)/test/tcp: $(call objects,test/chan/world.c test/chan/traffic.c)
$(OUT)/test/tcp: override LDFLAGS += $(foreach f,send recv sendmsg recvmsg epoll_wait,-Wl,--wrap=$f)

# It borrows those of channels and streams, and starts daemons.
$(OUT)/test/proxy: $(call objects,test/chan/world.c test/chan/traffic.c test/stream/flow.c) \
	| $(OUT)/bin/weir-proxyd

# It borrows the same and the mock peer, and has the messages of weir-perf.
$(OUT)/test/wire: $(call objects,$(addprefix test/chan/,world.c traffic.c mock.c) \
	test/stream/flow.c apps/perf/protocol.c apps/perf/payload.c) | $(OUT)/bin/weir-proxyd

# Plain programs, because Criterion does not run under TSan.
$(OUT)/test/stress: $(call objects,test/stress/*.c test/common/pattern.c) $(LIB_OBJS)
	$(call link)

$(OUT)/test/race: $(call objects,test/race/*.c test/common/pattern.c) $(LIB_OBJS)
	$(call link)

$(OUT)/test/probe: $(OUT)/obj/test/bench/probe.o
	$(call link)

$(OUT)/test/count: $(call objects,test/bench/count.c test/connectx/*.c) $(LIB_OBJS)
	$(call link)

$(OUT)/test/wake $(OUT)/test/both: $(OUT)/test/%: $(OUT)/obj/test/bench/%.o $(OUT)/lib/libweir.a
	$(call link)

$(OUT)/test/crowd: $(call objects,test/scale/*.c test/common/pattern.c apps/common/histogram.c) \
	$(OUT)/lib/libweir.a
	$(call link)

$(OUT)/test/reference $(OUT)/test/sample: $(OUT)/test/%: $(OUT)/obj/test/doc/%.o $(OUT)/lib/libweir.a
	$(call link)

# Roughly the longest first, so that the short ones fill the gaps at the end. make keeps to that
# order only if nothing is left to build.
SINGLE_CPU_TESTS = $(firstword $(VM_RUNS:%=vm/%)) test-python-light test-asan $(VM_RUNS:%=vm/%) \
	test-vm-nbd test-vm-crowd test-mlx5-suites test-suites test-soak test-planted test-doc \
	test-install-tree

# The time that the tests leave idle goes to work that is not timed. That has a make of its
# own, so that it takes none of their jobs.
SPARE_TIME_WORK := tsan-programs test-model test-barriers test-fuzz clone-build

check:
	@config/packages install build lint
	@$(MAKE) $(JOBS) --keep-going --output-sync $(filter-out lint-tidy,$(LINTS))
	@$(MAKE) test SPARE_TIME_WORK='lint-tidy $(SPARE_TIME_WORK)'

test:
	@config/packages install build test vm cross fuzz
	@$(MAKE) $(JOBS) --output-sync test-vm-rig asan-programs all $(TEST_PROGRAMS)
	@echo test-in-turn spare-time | xargs -n 1 -P 2 $(MAKE)
	@$(MAKE) test-tsan
	@$(MAKE) test-install-clone

test-in-turn:
	@$(MAKE) $(JOBS) --output-sync $(SINGLE_CPU_TESTS)
	@$(MAKE) test-python-busy
	@$(MAKE) test-vm-e2e
	@$(MAKE) test-vm-rsocket
	@$(MAKE) test-proxy

spare-time:
	@test/in-spare-time $(MAKE) $(JOBS) --keep-going --output-sync $(SPARE_TIME_WORK)

test-full: export WEIR_TEST_THOROUGH := 1
test-full:
	@$(MAKE) test STRESS_CHANNELS=600 MODEL_ARGS=--full $(WHOLE_MATRIX) \
		VM_RUNS='$(ALL_VM_RUNS)' ADAPTER_RUNS='$(ALL_ADAPTER_RUNS)' \
		PYTEST_MARKS='$(subst not full,(full or not full),$(PYTEST_MARKS))'
	@$(MAKE) host/chan@shm-mappable host/transfer@shm-mappable

test-unit:
	@config/packages install build test
	@WEIR_TEST_TARGETS=sim $(MAKE) $(JOBS) --output-sync test-suites \
		SUITES='unit driver chan stream transfer'

test-suites: $(SUITES:%=suite/%)

# For rules whose stem is SUITE@TARGETS.
run_suite = $(OUT)/test/$(firstword $(subst @, ,$*))
run_targets = $(lastword $(subst @, ,$*))
run_daemon = $(if $(findstring proxy,$*),$(OUT)/bin/weir-proxyd)

host/%: $$(run_suite) $$(run_daemon) FORCE
	@echo "  RUN $< on $(run_targets)"
	@$(BATCH) WEIR_TEST_TARGETS=$(run_targets) $< -j1 $(SUITE_ARGS)

.PHONY: $(SUITES:%=suite/%)
$(SUITES:%=suite/%): suite/%: $(OUT)/test/% | $(if $(VARIANT),,all)
	@echo "  RUN $<"
	@$(BATCH) $< -j1 $(SUITE_ARGS)

# The suites through weir-proxyd. On the host, it and the test keep a CPU busy each.
PROXY_RUNS := driver@proxy-shm-shared,proxy-shm-private-eager chan@proxy-shm-shared-eager \
	stream@proxy-shm-private transfer@proxy-shm-shared
PROXY_ASAN_RUNS := driver@proxy-shm-private,proxy-shm-shared-eager

proxy_matrix = $(foreach suite,chan transfer stream driver,$(foreach device,$(1),\
	$(addprefix $(suite)@proxy-$(device)-,shared private shared-eager private-eager)))
WHOLE_MATRIX = WHOLE_SUITES=yes PROXY_RUNS='$(call proxy_matrix,shm)' \
	PROXY_ASAN_RUNS='$(call proxy_matrix,shm)'

test-proxy:
	@for run in $(PROXY_RUNS); do $(MAKE) host/$$run || exit; done
	@for run in $(PROXY_ASAN_RUNS); do $(MAKE) VARIANT=asan host/$$run || exit; done

test-proxy-full:
	@config/packages install build test vm
	@$(MAKE) $(JOBS) test-proxy $(WHOLE_MATRIX)
	@$(MAKE) test-vm-suites $(WHOLE_MATRIX) VM_RUNS='$(call proxy_matrix,rxe siw)'

test-asan:
	@$(MAKE) $(JOBS) --output-sync VARIANT=asan test-suites $(BUILD)/asan/bin/weir-proxyd \
		$(ADAPTER_ASAN_RUNS:%=host/%)

asan-programs:
	@$(MAKE) VARIANT=asan $(addprefix $(BUILD)/asan/,$(SUITES:%=test/%) test/soak bin/weir-proxyd)

tsan-programs:
	@$(MAKE) VARIANT=tsan $(addprefix $(BUILD)/tsan/,test/stress test/race bin/weir-proxyd)

test-tsan:
	@$(MAKE) $(JOBS) VARIANT=tsan test-stress

# TSan's memory layout does not survive the widest address randomisation.
# The loopback address is made from the shell's PID, so that two runs do not clash.
test-stress: $(OUT)/test/stress $(OUT)/test/race $(OUT)/bin/weir-proxyd
	@set -e; export WEIR_RUN_DIR=$$(mktemp -d) TSAN_OPTIONS=halt_on_error=1; \
	export RUNTIME_DIRECTORY=$$WEIR_RUN_DIR; \
	trap 'rm -rf $$WEIR_RUN_DIR' EXIT; \
	for device in sim sim,imm=off,max_inline=0,max_sges=1 shm; do \
		setarch -R $< $$device $${device%%,*}://stress $(STRESS_CHANNELS); \
	done; \
	test/stress/with-daemon $(OUT)/bin/weir-proxyd eager_completion=on,staging=256K \
		setarch -R $< proxy proxy://stress $(STRESS_CHANNELS); \
	host=127.$$(($$$$ / 65536 + 1)).$$(($$$$ / 256 % 256)).$$(($$$$ % 256)); \
	setarch -R $< tcp tcp://$$host:20000 $(STRESS_CHANNELS); \
	setarch -R $(OUT)/test/race shm shm://race; \
	setarch -R $(OUT)/test/race tcp tcp://$$host:20000

test-model:
	@test/model/check $(MODEL_ARGS) $(BUILD)/model

# Their programs mostly sleep, and they leave the host's hugepages as they are.
LIGHT_E2E := $(patsubst %,test/e2e/test_%.py,blk check config exporter nbd nbd_restart proxy \
	relay shell telemetry top_view usage)

test-python:
	@$(MAKE) test-python-light
	@$(MAKE) test-python-busy

test-python-light: all $(OUT)/test/count
	@$(PYTEST) $(LIGHT_E2E) test/bench test/mutate

test-python-busy: all $(OUT)/test/crowd
	@$(PYTEST) $(LIGHT_E2E:%=--ignore=%) test/e2e

test-doc: $(OUT)/test/reference $(OUT)/test/sample
	@$(PYTHON) -B test/doc/links.py
	@$(PYTHON) -B test/doc/named_tests.py doc/guarantees.md doc/failures.md
	@$(OUT)/test/reference | diff -u doc/reference.md - && \
		$(OUT)/test/sample | diff -u config/weir.conf - && \
		$(PYTHON) -B test/doc/api.py | diff -u doc/api.md - || \
		{ echo "Run 'make reference'." >&2; exit 1; }

reference: $(OUT)/test/reference $(OUT)/test/sample
	$(OUT)/test/reference >doc/reference.md
	$(OUT)/test/sample >config/weir.conf
	$(PYTHON) -B test/doc/api.py >doc/api.md

bench:
	@config/packages install build bench
	@$(MAKE) $(JOBS) all $(addprefix $(OUT)/test/,probe wake both count crowd)
	@$(PYTHON) -B test/bench/run.py --build $(OUT) $(if $(UCX),--ucx '$(UCX)') $(BENCH_ARGS)
