# SPDX-License-Identifier: BSD-3-Clause
# Targets that boot a guest. See doc/vm.md.

.PHONY: vm-shell

vm-shell:
	@config/packages install build vm
	@$(MAKE) $(JOBS) all
	@PATH="$(abspath $(OUT)/bin):$(abspath $(OUT)/examples):$$PATH" \
		test/vm/run --tty --timeout 0 $(VM_ARGS) bash --rcfile test/vm/shellrc.sh -i
