# SPDX-License-Identifier: BSD-3-Clause
"""Installing into a private prefix from the clone that "make clone-build" built."""

import os
import shutil

import pytest

from tree import BUILD, files, run
from user import User

CLONE = BUILD / "clone"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The clone is gone by the time that anything runs."""
    assert CLONE.is_dir(), "run: make clone-build"
    folder = tmp_path_factory.mktemp("installed")
    shutil.copytree(CLONE, folder / "weir", symlinks=True)
    run("make", "-C", folder / "weir", "install", f"PREFIX={folder}/prefix")
    shutil.rmtree(folder / "weir")
    return folder / "prefix"


@pytest.fixture
def user(lab, prefix):
    def first(name, folder):
        return f"{name}={os.pathsep.join(filter(None, [str(prefix / folder), os.getenv(name)]))}"

    return User(lab, ("env", first("PATH", "bin"), first("PKG_CONFIG_PATH", "lib/pkgconfig"),
                      first("LD_LIBRARY_PATH", "lib"), first("MANPATH", "share/man")), prefix)


@pytest.mark.parametrize("how", ["", "--static"], ids=["shared", "static"])
def test_the_example_builds_with_pkg_config_alone(user, how):
    user.builds_and_runs_the_example("clang", how)


def test_the_programs_run(user):
    user.runs_the_programs()


def test_the_plugin_runs(user, prefix):
    user.reads_a_disk(prefix / "lib/nbdkit/plugins/nbdkit-weir-plugin.so")


def test_no_file_names_the_build_tree(prefix):
    assert [path for path in files(prefix) if b"weir-clone." in path.read_bytes()] == []


@pytest.mark.parametrize("binary", ["bin/weir-blk", "bin/weir-proxyd", "lib/libweir.so",
                                    "lib/nbdkit/plugins/nbdkit-weir-plugin.so"])
def test_the_users_flags_were_used_and_no_run_path(prefix, binary):
    listing = run("readelf", "--wide", "--dynamic", "--dyn-syms", prefix / binary)
    assert "__stack_chk_fail" in listing, "CFLAGS"
    assert " mmap64@" in listing and " mmap@" not in listing, "CPPFLAGS"
    assert "BIND_NOW" in listing, "LDFLAGS"
    assert "RPATH" not in listing and "RUNPATH" not in listing
