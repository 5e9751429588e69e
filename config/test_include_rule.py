# SPDX-License-Identifier: BSD-3-Clause
"""The include rule refuses what it should, and no more."""

import subprocess
import sys

import pytest

import include_rule

HEADERS = """lib/include/weir.h lib/base/error.h lib/conf/options.h lib/credit/credit.h
    lib/dev/dev.h lib/mem/pool.h lib/poller/poller.h lib/chan/chan.h lib/telemetry/counters.h
    drivers/common/ring.h drivers/shm/link.h drivers/sim/model.h drivers/proxy/wire.h
    apps/common/args.h apps/blk/client.h apps/perf/client.h test/common/rig.h""".split()


def plant(tree, folder, text):
    for name, content in [*((header, "") for header in HEADERS), (f"{folder}/new.c", text)]:
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(content)
    return tree


@pytest.mark.parametrize("folder, text", [
    ("lib/chan", '#include "poller/poller.h"\n#include "telemetry/counters.h"'),
    ("lib/dev", '#include "base/error.h"\n#include "conf/options.h"\n#include <rte_mbuf.h>'),
    ("lib/credit", '#include <stdint.h>\n#include "credit.h"'),
    ("lib/chan", '/* As with\n * shm://echo. */ int simple;'),
    ("drivers/shm", '#include "link.h"\n#include "../common/ring.h"\n#include "dev/dev.h"'),
    ("drivers/verbs", "#include <infiniband/verbs.h>"),
    ("apps/perf", '#include <weir.h>\n#include "common/args.h"\nchar *uri = "shm://x";'),
    ("apps/nbdkit", '#include <weir.h>\n#include "blk/client.h"'),
    ("apps/proxyd", '#include "dev/dev.h"\n#include "proxy/wire.h"\n#include "common/ring.h"'),
])
def test_allowed(tmp_path, folder, text):
    assert list(include_rule.faults(plant(tmp_path, folder, text))) == []


@pytest.mark.parametrize("folder, text, words", [
    ("lib/poller", '#include "chan/chan.h"', "in lib/chan"),
    ("lib/dev", '#  include <poller/poller.h>', "in lib/poller"),
    ("lib/mem", '#include "telemetry/counters.h"', "in lib/telemetry"),
    ("lib/include", '#include "base/error.h"', "in lib/base"),
    ("lib/credit", '#include "base/error.h"', "in lib/base"),
    ("lib/credit", "#include <rte_common.h>", "arithmetic alone"),
    ("lib/chan", '#include "../../drivers/shm/link.h"', "in drivers/shm"),
    ("lib/chan", '#include "common/rig.h"', "in test/common"),
    ("lib/dev", "#include <infiniband/verbs.h>", "only a driver"),
    ("lib/chan", "#include <rdma/rdma_cma.h>", "only a driver"),
    ("lib/chan", 'char *uri = "x://y", *name = "shm";', "driver 'shm'"),
    ("lib/poller", "/*\n */\nint n = SIM_DEPTH;", "new.c:3: the library may not name"),
    ("apps/perf", "#include <rte_version.h>", "dpdk_compat.h"),
    ("lib/extra", "", "no entry"),
    ("drivers/shm", '#include "poller/poller.h"', "in lib/poller"),
    ("drivers/shm", '#include "sim/model.h"', "in drivers/sim"),
    ("apps/perf", '#include "../../lib/base/error.h"', "in lib/base"),
    ("apps/testpmd", '#include "perf/client.h"', "in apps/perf"),
    ("apps/nbdkit", '#include "perf/client.h"', "in apps/perf"),
    ("apps/proxyd", '#include "poller/poller.h"', "in lib/poller"),
    ("apps/proxyd", '#include "shm/link.h"', "in drivers/shm"),
    ("apps/perf", '#include "proxy/wire.h"', "in drivers/proxy"),
])
def test_refused(tmp_path, folder, text, words):
    (fault,) = include_rule.faults(plant(tmp_path, folder, text))
    assert words in fault


@pytest.mark.parametrize("header, status", [("dev/dev.h", 0), ("chan/chan.h", 1)])
def test_exit_status(tmp_path, header, status):
    tree = plant(tmp_path, "lib/mem", f'#include "{header}"')
    assert subprocess.run([sys.executable, include_rule.__file__, tree]).returncode == status
