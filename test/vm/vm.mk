# SPDX-License-Identifier: BSD-3-Clause
# Targets that boot a guest. See doc/vm.md.

.PHONY: vm-shell test-vm test-vm-rig test-vm-e2e

VM_PYTEST = WEIR_BUILD=$(OUT) $(PYTHON) -B -m pytest -q -p no:cacheprovider -m '$(PYTEST_MARKS)'

vm-shell:
	@config/packages install build vm
	@$(MAKE) $(JOBS) all
	@PATH="$(abspath $(OUT)/bin):$(abspath $(OUT)/examples):$$PATH" \
		test/vm/run --tty --timeout 0 $(VM_ARGS) bash --rcfile test/vm/shellrc.sh -i

test-vm:
	@config/packages install build test vm
	@$(MAKE) test-vm-rig
	@$(MAKE) test-vm-e2e

test-vm-rig:
	@$(VM_PYTEST) test/vm/test_rig.py

test-vm-e2e: all
	@$(VM_PYTEST) test/vm/test_between_hosts.py
