# SPDX-License-Identifier: BSD-3-Clause
# "make lint" checks the whole tree, and "make format" lays out its C.
# Each check is also a target of its own, as is tidy/FILE.c for one file.

PYTHON ?= /usr/bin/python3
# How far the analyser explores each function. Its default, 225000, takes several times as long.
TIDY_NODES ?= 40000

# Found without git, so that a release archive can be checked too.
SOURCE_DIRS = $(wildcard .ci apps config doc drivers lib test usertools)
named = $(sort $(shell find $(SOURCE_DIRS) -type f -name '$(1)'))
HASH := \#
run_by = $(shell find $(SOURCE_DIRS) -type f ! -name '*.pyc' -exec awk \
	'/^$(HASH)!.*[\/ ]$(1)( |$$)/ { print FILENAME } { nextfile }' {} +)

C_FILES = $(call named,*.[ch])
SHELL_FILES = $(sort $(call named,*.sh) $(call run_by,(ba|da)?sh))
PYTHON_FILES = $(sort $(call named,*.py) $(call run_by,python3))
# Test cases, and the helpers of the end-to-end and install suites, need no annotations.
TYPED_FILES = $(filter-out test/e2e/% test/install/% $(call named,test_*.py) \
	$(call named,conftest.py),$(PYTHON_FILES))

LINTS := lint-format lint-includes lint-shell lint-python lint-tidy
.PHONY: lint format $(LINTS) FORCE

lint:
	@config/packages install build lint
	@$(MAKE) $(JOBS) --keep-going --output-sync $(LINTS)

format:
	@config/packages install lint
	@clang-format -i $(C_FILES)

lint-format:
	@echo "  clang-format"
	@clang-format --dry-run -Werror $(C_FILES)

lint-includes:
	@echo "  include rule"
	@$(PYTHON) -B -m pytest -q -p no:cacheprovider config/test_include_rule.py
	@$(PYTHON) config/include_rule.py .

lint-shell:
	@echo "  shellcheck"
	@shellcheck --external-sources $(SHELL_FILES)

lint-python:
	@echo "  flake8, mypy"
	@$(PYTHON) -m flake8 $(PYTHON_FILES)
	@$(PYTHON) -m mypy --strict --scripts-are-modules --cache-dir $(BUILD)/mypy $(TYPED_FILES)

lint-tidy: $(addprefix tidy/,$(call named,*.c))

tidy/lib/% tidy/drivers/%: PART_CFLAGS = $(LIB_CFLAGS)
tidy/apps/%: PART_CFLAGS = $(APP_CFLAGS)
tidy/apps/proxyd/%: PART_CFLAGS = $(APP_CFLAGS) -Ilib -Idrivers
tidy/test/%: PART_CFLAGS = $(TEST_CFLAGS)

# With assertions on, the analyser knows the invariants. Without carets, clang does not count
# aloud the warnings that were left out; clang-tidy still shows its own. With __SCE__, clang's
# headers declare only the x86 intrinsics that -march allows, which saves a third of the time.
tidy/%: % FORCE
	@echo "  clang-tidy $<"
	@clang-tidy --quiet $< -- $(BASE_CFLAGS) $(PART_CFLAGS) -DRTE_ENABLE_ASSERT -D__SCE__ \
		-fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)
