# SPDX-License-Identifier: BSD-3-Clause
# "make coverage": the share of lines in lib/ and drivers/ that the tests run.

.PHONY: coverage coverage-programs coverage-host coverage-guests coverage-daemon coverage-report

# Unoptimised, so that every line keeps its own count. Counts that threads race on go negative.
COVERAGE = $(MAKE) VARIANT=coverage CFLAGS='-O0 -g' TEST_OPTIMIZE=-O2
COVERAGE_VM_RUNS := verbs@rxe,siw driver@rxe,rxe-bare,siw stream@rxe,siw
COVERAGE_PROXY_RUNS := driver@proxy-shm-shared,proxy-shm-private-eager chan@proxy-shm-shared-eager \
	stream@proxy-shm-private transfer@proxy-shm-shared
COVERAGE_E2E := test/e2e/test_config.py test/e2e/test_telemetry.py

# A file lock does not reach from a guest to the host, so the guests count apart, and in turn.
GUEST_COUNTS = $(abspath $(OUT))/guests

coverage:
	@config/packages install build test vm coverage
	@$(COVERAGE) $(JOBS) coverage-programs
	@$(COVERAGE) $(JOBS) coverage-guests coverage-host
	@$(COVERAGE) coverage-daemon
	@$(COVERAGE) coverage-report

coverage-programs: all $(SUITE_BINS) $(OUT)/test/verbs $(OUT)/test/reference $(OUT)/test/sample
	@rm -rf $(GUEST_COUNTS) $(OUT)/html
	@find $(OUT)/obj -name '*.gcda' -delete

coverage-host:
	@for goal in $(SUITES:%=suite/%) $(ADAPTER_RUNS:%=host/%) test-doc; do $(MAKE) $$goal || exit; done
	@$(PYTEST) -m 'not full and not root' $(COVERAGE_E2E)

coverage-guests: export GCOV_PREFIX = $(GUEST_COUNTS)
coverage-guests:
	@for run in $(COVERAGE_VM_RUNS); do $(MAKE) vm/$$run || exit; done
	@$(MAKE) vm/chan@siw GROUPS='@(accept|close|handshake)'
	@$(MAKE) vm/transfer@rxe GROUPS='@(order|region|token)'

coverage-daemon:
	@$(MAKE) test-proxy PROXY_RUNS='$(COVERAGE_PROXY_RUNS)' PROXY_ASAN_RUNS=

coverage-report:
	@gcov-tool merge -o $(OUT)/obj $(OUT)/obj $(GUEST_COUNTS)$(abspath $(OUT))/obj
	@mkdir -p $(OUT)/html
	@gcovr --root . --filter lib/ --filter drivers/ --json-summary $(OUT)/summary.json \
		--html-details $(OUT)/html/index.html $(OUT)/obj
	@echo "  HTML $(OUT)/html/index.html"
	@$(PYTHON) -B test/line_shares.py $(OUT)/summary.json lib=90 drivers=85
