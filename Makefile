# SPDX-License-Identifier: BSD-3-Clause
#
#   make            build the library and the apps into build/
#   make run        install what is missing, build, and run a short demonstration
#   make install    copy it all into PREFIX, by default /usr/local; make uninstall undoes that
#   make deb        Debian packages, in build/deb
#   make test       install what is missing, and run the tests
#   make check      make lint and make test in less time, as CI does
#   make test-unit  the quick loop
#   make test-full  make test, and the runs that are too long for CI
#   make reference  rewrite the pages and the sample weir.conf that are made from the code
#   make fuzz       each fuzzer for ten minutes
#   make coverage   the share of lines that the tests run
#   make lint       formatters, linters and the include rule
#   make cross      build everything for AArch64, or on AArch64 for x86-64
#   make bench      Weir beside its peers
#   make test-hw    the suites and benchmarks on the ConnectX adapter that has ADDR
#   make vm-shell   a shell in a guest that has RDMA devices

include config/build.mk

MAKEFLAGS += --no-print-directory
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

objects = $(patsubst %.c,$(OUT)/obj/%.o,$(wildcard $(1)))

LIB_OBJS := $(call objects,lib/*/*.c drivers/*/*.c drivers/*/*/*.c)
APPS := blk cat perf proxyd testpmd
EXAMPLES := echo replicate
LIBS := $(OUT)/lib/libweir.so $(OUT)/lib/libweir.a
TOOLS := $(patsubst usertools/%,$(OUT)/bin/%,$(wildcard usertools/weir-*))
BINS := $(APPS:%=$(OUT)/bin/weir-%) $(TOOLS) $(EXAMPLES:%=$(OUT)/examples/%)
PLUGIN := $(OUT)/lib/nbdkit-weir-plugin.so

.PHONY: all run clean check-packages
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:

all: $(LIBS) $(BINS) $(PLUGIN)

check-packages:
	@config/packages check build

$(OUT)/obj/lib/%.o $(OUT)/obj/drivers/%.o: PART_CFLAGS = $(LIB_CFLAGS)
$(OUT)/obj/apps/%.o: PART_CFLAGS = $(APP_CFLAGS)
$(OUT)/obj/test/%.o: PART_CFLAGS = $(TEST_CFLAGS)

OPTIMIZE :=
COMPILE_FLAGS = $(BASE_CFLAGS) $(PART_CFLAGS) $(SANITIZE) $(CPPFLAGS) $(CFLAGS) $(OPTIMIZE)

# Parsing DPDK's headers is much of a build, so the tests and the variants' builds do it once.
# The result fits one compiler and set of flags, and is named after them.
precompiled_at = $(OUT)/obj/dpdk-$(firstword \
	$(shell echo $(CC) $(CPPFLAGS) $(CFLAGS) $(1) | cksum)).h.gch
PRECOMPILED := $(call precompiled_at,)
TEST_PRECOMPILED := $(call precompiled_at,$(TEST_OPTIMIZE))
precompiled_for = $(if $(filter test/%,$(1)),$(TEST_PRECOMPILED),$(if $(VARIANT),$(PRECOMPILED)))
USE_PRECOMPILED = $(patsubst %.gch,-include % -Winvalid-pch -fPIC,$(call precompiled_for,$*))

$(OUT)/obj/test/%.o $(TEST_PRECOMPILED): OPTIMIZE = $(TEST_OPTIMIZE)
$(PRECOMPILED) $(TEST_PRECOMPILED): PART_CFLAGS = -fPIC
$(sort $(PRECOMPILED) $(TEST_PRECOMPILED)): config/build.mk | check-packages
	@mkdir -p $(@D)
	@printf '#include <%s>\n' rte_config.h rte_mbuf.h >$(basename $@)
	@$(CC) $(COMPILE_FLAGS) -o $@ $(basename $@)

$(OUT)/obj/%.o: %.c config/build.mk $$(call precompiled_for,$$*) | check-packages
	@mkdir -p $(@D)
	@echo "  CC $<"
	@$(CC) $(USE_PRECOMPILED) $(COMPILE_FLAGS) -MMD -MP -c $< -o $@

define link
	@mkdir -p $(@D)
	@echo "  LD $@"
	@$(CC) $(SANITIZE) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o %.a,$^) $(1) $(OTHER_LIBS) $(DPDK_LIBS)
endef

SHARED_FLAGS := -shared -Wl,-soname,libweir.so.$(ABI),--version-script=lib/version.map,-Bsymbolic
$(OUT)/lib/libweir.so.$(VERSION): $(LIB_OBJS) lib/version.map
	$(call link,$(SHARED_FLAGS))

$(OUT)/lib/libweir.so.$(ABI): $(OUT)/lib/libweir.so.$(VERSION)
	@ln -sf $(<F) $@

$(OUT)/lib/libweir.so: $(OUT)/lib/libweir.so.$(ABI)
	@ln -sf $(<F) $@

# One object, so that linking any of it brings the drivers' constructors along,
# and with the same symbols hidden as in the shared library.
$(OUT)/lib/libweir.a: $(LIB_OBJS) lib/version.map
	@mkdir -p $(@D)
	@echo "  AR $@"
	@$(CC) -r -nostdlib -o $(OUT)/obj/weir.o $(LIB_OBJS)
	@$(OBJCOPY) $$(sed -n 's/^\t\(weir_.*\);/-G \1/p' lib/version.map) $(OUT)/obj/weir.o
	@$(AR) rcs $@ $(OUT)/obj/weir.o

$(OUT)/bin/weir-%: $$(call objects,apps/$$*/*.c apps/common/*.c) $(OUT)/lib/libweir.a
	$(call link)

# It serves the driver interface, which the library hides.
$(OUT)/obj/apps/proxyd/%.o: PART_CFLAGS = $(APP_CFLAGS) -Ilib -Idrivers
$(OUT)/bin/weir-proxyd: $(call objects,apps/proxyd/*.c apps/common/*.c) $(LIB_OBJS)
	$(call link)

$(OUT)/bin/weir-blk: private OTHER_LIBS += -luring

# It shows nbdkit one symbol, and stays loaded because some of EAL's threads never end.
PLUGIN_OBJS := $(call objects,apps/nbdkit/*.c apps/blk/client.c)
PLUGIN_FLAGS := -shared -Wl,--exclude-libs,ALL,-z,nodelete
$(PLUGIN_OBJS): PART_CFLAGS = $(APP_CFLAGS) -fPIC -fvisibility=hidden
# clang refuses a header that was precompiled with another visibility.
$(PLUGIN_OBJS): USE_PRECOMPILED =
$(PLUGIN): $(PLUGIN_OBJS) $(OUT)/lib/libweir.a
	$(call link,$(PLUGIN_FLAGS))

$(TOOLS): $(OUT)/bin/%: usertools/%
	@mkdir -p $(@D)
	@ln -srf $< $@

USE_SHARED := -L$(OUT)/lib -lweir -Wl,-rpath,'$$ORIGIN/../lib'
$(OUT)/examples/%: $(OUT)/obj/apps/examples/%.o $(OUT)/lib/libweir.so
	$(call link,$(USE_SHARED))

run:
	@config/packages install build
	@$(MAKE) $(JOBS) all
	$(OUT)/bin/weir-perf --test rate --size 64 --seconds 1 --verify
	$(OUT)/bin/weir-perf --test lat --size 64 --seconds 1
	$(OUT)/bin/weir-perf --test bw --size 1M --seconds 1

clean:
	rm -rf $(BUILD)

include test/test.mk test/vm/vm.mk config/lint.mk config/cross.mk test/mlx5/mlx5.mk test/soak/soak.mk test/fuzz/fuzz.mk
include test/coverage.mk test/install/install.mk config/install.mk
-include $(wildcard $(OUT)/obj/*/*/*.d $(OUT)/obj/*/*/*/*.d)
