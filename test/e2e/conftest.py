# SPDX-License-Identifier: BSD-3-Clause
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("lab", "pcap")

from lab import Lab, meminfo  # noqa: E402

HUGE_BYTES = 1 << 30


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


@pytest.fixture
def hugepage_kib():
    setting = Path("/proc/sys/vm/nr_hugepages")
    before = int(setting.read_text())
    page_kib = meminfo("Hugepagesize")
    pages = max(HUGE_BYTES // (page_kib << 10), 8)
    try:
        setting.write_text(str(before + pages))
        assert meminfo("HugePages_Free") >= pages, "the kernel could not reserve the hugepages"
        yield page_kib
    finally:
        setting.write_text(str(before))
