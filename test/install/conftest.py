# SPDX-License-Identifier: BSD-3-Clause
import contextlib
import sys
import tempfile
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parent.parent / "e2e"))
pytest.register_assert_rewrite("lab", "user")

from lab import Lab  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "root: runs dpkg, in a mount namespace")


@pytest.fixture
def lab():
    # Not tmp_path: a socket's path is short.
    with (tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as folder,
          contextlib.closing(Lab(Path(folder))) as lab):
        yield lab
