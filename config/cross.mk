# SPDX-License-Identifier: BSD-3-Clause
# "make cross" compiles and links every program for the other architecture. It runs none.

CROSS_ARCH ?= $(if $(filter aarch64,$(shell uname -m)),x86_64,aarch64)
CROSS_OUT = $(BUILD)/$(CROSS_ARCH)
CROSS_GOALS ?= every-program

DEBIAN_aarch64 := arm64
DEBIAN_x86_64 := amd64
CROSS_TRIPLE = $(CROSS_ARCH)-linux-gnu

# The linker is named here and not in LDFLAGS, which the partial link of libweir.a does without.
cross_cc = clang --target=$(CROSS_TRIPLE) --sysroot=$(1) \
	--start-no-unused-arguments -fuse-ld=lld --end-no-unused-arguments

.PHONY: cross every-program

# Nothing is debugged or timed, and clang's warnings are the same at every -O.
cross:
	@config/packages install build cross
	@root=$$(config/sysroot $(DEBIAN_$(CROSS_ARCH))) && \
	PKG_CONFIG_SYSROOT_DIR=$$root PKG_CONFIG_PATH= \
	PKG_CONFIG_LIBDIR=$$root/usr/lib/$(CROSS_TRIPLE)/pkgconfig:$$root/usr/share/pkgconfig \
	$(MAKE) $(JOBS) VARIANT=$(CROSS_ARCH) CC="$(call cross_cc,$$root)" AR=llvm-ar \
		OBJCOPY=llvm-objcopy CPPFLAGS= CFLAGS=-O2 TEST_OPTIMIZE=-O0 LDFLAGS= $(CROSS_GOALS)

every-program: all $(TEST_PROGRAMS)

# The check of barriers needs their line numbers.
$(CROSS_OUT)/obj/drivers/mlx5/%.o: OPTIMIZE = -g
