# SPDX-License-Identifier: BSD-3-Clause
# The mlx5 driver: on the modelled adapter, in its machine code, and on a real adapter.
# See doc/mlx5.md.

.PHONY: test-mlx5 test-mlx5-suites test-planted test-barriers test-hw

ADAPTER_SUITES := driver chan stream transfer
ADAPTER_TARGETS := mlx5,mlx5-wide,mlx5-bare,mlx5-verbs,verbs-mlx5,verbs

ALL_ADAPTER_RUNS := $(ADAPTER_SUITES:%=%@$(ADAPTER_TARGETS))
ADAPTER_RUNS := chan@mlx5,mlx5-verbs $(filter-out chan@%,$(ALL_ADAPTER_RUNS))
ADAPTER_ASAN_RUNS := driver@mlx5,mlx5-wide,verbs-mlx5 transfer@mlx5-wide

test-mlx5:
	@config/packages install build test
	@$(MAKE) $(JOBS) --output-sync suite/mlx5 test-mlx5-suites test-planted
	@$(MAKE) $(JOBS) --output-sync VARIANT=asan suite/mlx5 $(ADAPTER_ASAN_RUNS:%=host/%)
	@$(MAKE) test-barriers

test-mlx5-suites: $(ADAPTER_RUNS:%=host/%)

PLANTED_BUGS := inline-not-wrapped empty-pointer-kept size-without-length-word \
	stale-control-bytes counter-masked no-end-of-list
POST_OBJ := $(OUT)/obj/drivers/mlx5/post.o

$(OUT)/planted/%.o: test/mlx5/planted.py $(POST_OBJ) $(PRECOMPILED)
	@mkdir -p $(@D)
	@$(PYTHON) -B $< $* >$(@:.o=.c)
	@$(CC) -include $(PRECOMPILED:.gch=) $(COMPILE_FLAGS) $(LIB_CFLAGS) -Idrivers/mlx5 \
		-c $(@:.o=.c) -o $@

$(PLANTED_BUGS:%=$(OUT)/planted/%): %: %.o $(call objects,test/mlx5/*.c) $(FIXTURE_OBJS) \
		$(MLX5_BORROWED) $(filter-out $(POST_OBJ),$(LIB_OBJS))
	$(call link,-lcriterion)

test-planted: $(PLANTED_BUGS:%=test-planted/%)

# Not any failure will do: the comparison or the model must object.
test-planted/%: $(OUT)/planted/% FORCE
	@ulimit -c 0; ! $< -j1 --filter 'oracle/*' >$<.log 2>&1 && \
		cause=$$(grep -o -m1 -e "byte .* libmlx5's .*" -e 'adapter objects: .*' $<.log) || \
		{ cat $<.log; echo "The planted bug $* was not caught." >&2; exit 1; }; \
		echo "  CAUGHT $*: $$cause"

MLX5_DATA_PATH := $(addprefix obj/drivers/mlx5/,post.o poll.o queues.o)

test-barriers: $(MLX5_DATA_PATH:%=$(OUT)/%) cross
	@echo "  barriers"
	@$(PYTHON) -B test/mlx5/barriers.py $(MLX5_DATA_PATH:%=$(OUT)/%)
	@$(PYTHON) -B test/mlx5/barriers.py $(MLX5_DATA_PATH:%=$(CROSS_OUT)/%)

HW_SECTIONS := instructions,verbs,verbs-transfer,rstream-lat,rstream-bw,mlx5

test-hw:
	@[ -n '$(ADDR)' ] || { echo "Usage: make test-hw ADDR=ADDRESS, the IPv4 address of a" \
		"ConnectX adapter of this host." >&2; exit 2; }
	@config/packages install build test bench
	@$(MAKE) $(JOBS) all $(ADAPTER_SUITES:%=$(OUT)/test/%)
	@test/mlx5/preflight $(OUT)/bin/weir-perf '$(ADDR)'
	@for run in $(ALL_ADAPTER_RUNS); do \
		WEIR_TEST_ADAPTER='$(ADDR)' $(MAKE) host/$$run || exit; \
	done
	@$(MAKE) bench BENCH_ARGS="--verbs-address '$(ADDR)' --mlx5 --only $(HW_SECTIONS) $(BENCH_ARGS)"
