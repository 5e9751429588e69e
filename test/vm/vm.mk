# SPDX-License-Identifier: BSD-3-Clause
# Targets that boot a guest. See doc/vm.md.

.PHONY: vm-shell test-vm test-vm-rig test-vm-e2e test-vm-nbd test-vm-crowd test-vm-rsocket

TEST_PROGRAMS += $(OUT)/test/rsocket $(OUT)/test/verbs

vm-shell:
	@config/packages install build vm
	@$(MAKE) $(JOBS) all
	@PATH="$(abspath $(OUT)/bin):$(abspath $(OUT)/examples):$$PATH" \
		test/vm/run --tty --timeout 0 $(VM_ARGS) bash --rcfile test/vm/shellrc.sh -i

test-vm:
	@config/packages install build test vm
	@$(MAKE) test-vm-rig
	@$(MAKE) test-vm-suites
	@$(MAKE) test-vm-e2e
	@$(MAKE) test-vm-nbd
	@$(MAKE) test-vm-crowd
	@$(MAKE) test-vm-rsocket

test-vm-rig:
	@$(PYTEST) test/vm/test_rig.py

test-vm-e2e: all
	@$(PYTEST) test/vm/test_between_hosts.py test/vm/test_host.py test/vm/test_short_hugepages.py

test-vm-nbd: all
	@$(PYTEST) test/vm/test_nbd_verbs.py

CROWD_OPTIONS := memory=16M,max_message=32K,send_memory=4M,unpack_buffers=64,max_channels=256
CROWD_OPTIONS := $(CROWD_OPTIONS),heap=96M,idle=sleep,connect_timeout=60s,keepalive_timeout=60s

test-vm-crowd: $(OUT)/test/crowd
	@echo "  RUN 256 channels in a guest"
	@test/vm/run --cpus 1 --timeout 300 \
		sh -c '$< 0 0 verbs://$$RXE_ADDR:7471 256 echo 2 $(CROWD_OPTIONS)'

test-vm-rsocket: all $(OUT)/test/rsocket
	@$(PYTEST) test/vm/test_rsocket.py test/vm/test_proxy_verbs.py

# It sees the installed headers alone.
$(OUT)/obj/test/rsocket/%.o: PART_CFLAGS =
$(OUT)/test/rsocket: $(call objects,test/rsocket/*.c) $(OUT)/lib/libweir.a
	$(call link)

WRAPPED := ibv_get_device_list ibv_create_cq ibv_create_qp rdma_get_cm_event
# The fork tests run here too, since only this program keeps all DPDK's drivers loaded.
$(OUT)/test/verbs: $(call objects,test/verbs/*.c test/chan/world.c test/chan/traffic.c test/chan/fork.c) \
		$(FIXTURE_OBJS) $(LIB_OBJS)
	$(call link,-lcriterion $(WRAPPED:%=-Xlinker --wrap=%))

# Each run has a guest of its own, in which one thread polls.
DIRECT_VM_RUNS := chan@rxe,siw verbs@rxe,siw driver@rxe,rxe-bare,siw transfer@rxe,siw \
	stream@rxe,rxe-bare,siw
VM_RUNS := $(DIRECT_VM_RUNS) driver@proxy-rxe-private-eager
ALL_VM_RUNS = $(DIRECT_VM_RUNS) chan@rxe-bare $(call proxy_matrix,rxe siw)
.PHONY: test-vm-suites

vm/transfer@%: GROUPS := !(bulk)
ifeq ($(WHOLE_SUITES),)
vm/%: export WEIR_TEST_BRIEF := 1
vm/stream@%: GROUPS := device
vm/transfer@proxy-%: GROUPS := @(bytes|order|region)
endif
# Some of its groups leave the process changed.
vm/verbs@%: BATCH := WEIR_TEST_BATCH=1

test-vm-suites:
	@$(MAKE) $(JOBS) --output-sync $(VM_RUNS:%=vm/%)

vm/%: $$(run_suite) $$(run_daemon) FORCE
	@echo "  RUN $* in a guest"
	@$(BATCH) test/vm/run --cpus 1 --timeout 900 test/vm/suites $(run_targets) $< $(SUITE_ARGS)
