# SPDX-License-Identifier: BSD-3-Clause
# Build settings. VARIANT=asan or VARIANT=tsan builds into a folder of its own.

VERSION := 1.0.0
ABI := $(firstword $(subst ., ,$(VERSION)))

VARIANT ?=
BUILD ?= build
OUT := $(BUILD)$(if $(VARIANT),/$(VARIANT))

PKG_CONFIG ?= pkg-config
OBJCOPY ?= objcopy
CFLAGS ?= $(if $(VARIANT),-O1,-O2) -g
# An -O option for the code under test/ alone.
TEST_OPTIMIZE ?=

# DPDK's headers count as the system's, so that our warnings apply to our code alone.
DPDK_CFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags libdpdk 2>/dev/null))
DPDK_LIBS := $(shell $(PKG_CONFIG) --libs libdpdk 2>/dev/null) -pthread
OTHER_LIBS := -libverbs -lmlx5 -lrdmacm -linih

SANITIZE_asan := -fsanitize=address,undefined -fno-sanitize-recover=all \
	-fno-omit-frame-pointer -DRTE_ENABLE_ASSERT
# TSan understands rte_ring only in its C11 form.
SANITIZE_tsan := -fsanitize=thread -DRTE_USE_C11_MEM_MODEL -DRTE_ENABLE_ASSERT \
	$(shell $(CC) -Werror -Wtsan -E - </dev/null >/dev/null 2>&1 && echo -Wno-tsan)
# Unoptimised, gcc warns of branches in rte_ring that are never taken.
SANITIZE_coverage := --coverage -fprofile-update=atomic '-fprofile-exclude-files=^/usr/;^test/' \
	-Wno-stringop-overread -Wno-stringop-overflow
SANITIZE := $(SANITIZE_$(VARIANT))

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wundef
BASE_CFLAGS := -std=gnu11 -D_GNU_SOURCE $(WARNINGS) $(DPDK_CFLAGS) -Ilib/include -Ilib/compat
# What is installed does not name the tree that it was built in.
BASE_CFLAGS += $(if $(filter coverage,$(VARIANT)),,"-fdebug-prefix-map=$$PWD=.")

# Apps see the installed headers alone. Tests see everything.
LIB_CFLAGS := -Ilib -Idrivers -fPIC -fno-semantic-interposition -DWEIR_VERSION='"$(VERSION)"'
APP_CFLAGS := -Iapps
TEST_CFLAGS := -Ilib -Idrivers -Itest -Iapps
