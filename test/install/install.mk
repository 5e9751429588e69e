# SPDX-License-Identifier: BSD-3-Clause
# The tests of what is installed, and of the promises of the release.

.PHONY: test-install test-install-tree test-install-clone clone-build abi

test-install:
	@config/packages install build test
	@$(MAKE) $(JOBS) test-install-tree clone-build
	@$(MAKE) test-install-clone

test-install-tree: all $(OUT)/test/reference
	@$(PYTEST) --ignore=test/install/test_clone.py test/install

# Apart from its test, so that it can be done in spare time.
clone-build:
	@+test/install/build-clone $(OUT)/clone

test-install-clone:
	@$(PYTEST) test/install/test_clone.py

abi: all $(OUT)/test/reference
	@WEIR_BUILD=$(OUT) PYTHONPATH=test/e2e $(PYTHON) -B test/install/interface.py >$(OUT)/released.txt
	mv $(OUT)/released.txt test/install/released.txt
