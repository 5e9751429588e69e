# SPDX-License-Identifier: BSD-3-Clause
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("lab", "pcap")

from lab import Lab  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "full: too long for CI; run by make test-full")
    config.addinivalue_line("markers", "root: switches user or reserves hugepages")


@pytest.fixture
def lab():
    # Not tmp_path: a socket's path is short, and other users must be able to reach it.
    with tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as folder:
        lab = Lab(Path(folder))
        yield lab
        lab.close()
