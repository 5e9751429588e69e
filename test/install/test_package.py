# SPDX-License-Identifier: BSD-3-Clause
"""The packages of "make deb", which dpkg installs into a private view of this host."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from lab import TIMEOUT
from tree import BUILD, ROOT, VERSION, make, run
from user import User

PACKAGES = ("libweir1", "libweir-dev", "weir")
PATH = "PATH=/usr/sbin:/usr/bin"

# Writes go to memory, and the checkout is out of sight. With an empty /run, no trigger reaches
# the host's systemd. Without its flag file, man-db does not index all of the host's pages.
# Of DPDK's drivers, the one that the packages depend on is left.
PRIVATE_VIEW = """
mount -t tmpfs layers "$1"
for top in usr etc var; do
    mkdir "$1/$top" "$1/$top.work"
    mount -t overlay -o "lowerdir=/$top,upperdir=$1/$top,workdir=$1/$top.work" view "/$top"
done
mount -t tmpfs run /run
mount -t tmpfs hidden "$2"
rm -rf /var/lib/man-db/auto-update /etc/weir
find /usr/lib/*/dpdk/pmds-* -name 'librte_*' ! -name 'librte_mempool_ring.*' -delete
[ ! -d /usr/local ] || mount -t tmpfs local /usr/local
echo ready
exec cat
"""


@pytest.fixture(scope="module")
def debs(tmp_path_factory):
    make("deb")
    folder = tmp_path_factory.mktemp("debs")
    return {name: shutil.copy(*(BUILD / "deb").glob(f"{name}_{VERSION}_*.deb"), folder)
            for name in PACKAGES}


@pytest.fixture(scope="module")
def inside(debs, tmp_path_factory):
    """The words that run a command where the packages are installed."""
    with subprocess.Popen(["unshare", "--mount", "--propagation", "private", "sh", "-ec",
                           PRIVATE_VIEW, "sh", tmp_path_factory.mktemp("layers"), ROOT],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/") as holder:
        assert holder.stdout.readline() == b"ready\n"
        wrapper = ("nsenter", "--mount", "--target", holder.pid, "env", PATH)
        # Container images tell dpkg to leave out documents.
        run(*wrapper, "dpkg", "--path-include=*", "--force-confmiss", "--install", *debs.values())
        yield wrapper
        holder.communicate(timeout=TIMEOUT)


@pytest.fixture
def user(lab, inside):
    return User(lab, (*inside, "env", "--chdir", lab.folder), Path("/usr"))


def test_each_depends_on_what_it_loads(debs):
    def depends(package):
        field = run("dpkg-deb", "--field", debs[package], "Depends")
        return {re.sub(r"[\d.]*( \(.*)?$", "", each) for each in field.strip().split(", ")}

    # EAL loads the mempool driver as a plugin, so no binary names it.
    needed = {"librte-eal", "librte-mempool-ring", "libibverbs", "ibverbs-providers", "libinih"}
    assert depends("libweir1") >= needed
    assert depends("weir") >= needed | {"python", "liburing"}
    assert depends("libweir-dev") >= {"libweir", "libdpdk-dev", "librdmacm-dev", "libinih-dev"}


@pytest.mark.root
def test_the_example_builds_with_pkg_config_alone(user):
    assert "libweir.so.1 " in user.run("ldconfig --print-cache")
    user.builds_and_runs_the_example("gcc", "")


@pytest.mark.root
def test_the_programs_run(user):
    user.runs_the_programs()
    assert "\nExecStart=/usr/bin/weir-proxyd " in user.run(
        "cat /usr/lib/systemd/system/weir-proxyd.service")


@pytest.mark.root
def test_nbdkit_finds_the_plugin_by_name(user):
    user.reads_a_disk("weir")


@pytest.mark.root
def test_the_configuration_is_read_and_outlasts_all_but_a_purge(user):
    """The last, since it removes the packages."""
    user.run("sed -i '1i linger = 77s' /etc/weir/weir.conf")
    assert "linger = 77s" in user.run("env -u WEIR_CONFIG weir-perf --show-config")
    listed = user.run(f"dpkg --listfiles {' '.join(PACKAGES)}").split()
    user.run(f"dpkg --remove {' '.join(PACKAGES)}")
    assert user.run("head -1 /etc/weir/weir.conf") == "linger = 77s\n"
    user.run("dpkg --purge weir")
    ours = " ".join(path for path in listed if "weir" in path)
    assert user.run(f"sh -c 'for path in {ours}; do [ ! -e $path ] || echo $path; done'") == ""
