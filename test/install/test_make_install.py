# SPDX-License-Identifier: BSD-3-Clause
"""Where "make install" puts things, and what "make uninstall" leaves."""

import os
import re

import pytest

from tree import BUILD, PROGRAMS, ROOT, VERSION, files, make, run


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    root = tmp_path_factory.mktemp("staged")
    before = os.umask(0o077)
    try:
        make("install", f"DESTDIR={root}")
    finally:
        os.umask(before)
    return root


def test_everybody_can_read_it_and_no_link_leads_out(staged):
    for path in staged.rglob("*"):
        assert path.stat().st_mode & 0o777 in (0o644, 0o755), path
        assert not path.is_symlink() or not path.readlink().is_absolute(), path
    library = staged / "usr/local/lib" / f"libweir.so.{VERSION}"
    assert library.with_name("libweir.so.1").resolve() == library
    assert "soname: [libweir.so.1]" in run("readelf", "--dynamic", library)


def test_no_file_names_the_build_tree_or_destdir(staged):
    # A checkout may have a name as plain as /weir, which the files have for other reasons.
    tree = re.compile(rb"(?<![\w/.-])%s[/\0]" % re.escape(bytes(ROOT)))
    for path in files(staged):
        content = path.read_bytes()
        assert bytes(staged) not in content, path
        assert len(ROOT.parts) < 3 or not tree.search(content), path


def test_the_manuals_links_to_its_own_files_hold(staged):
    folder = staged / "usr/local/share/doc/weir"
    links = {link for page in folder.glob("*.md")
             for link in re.findall(r"\]\(([^)#:]+\.(?:md|svg|conf|c))[#)]", page.read_text())}
    assert {"guide.md", "examples/weir.conf"} <= links
    assert {link for link in links if not (folder / link).exists()} == set()


def test_the_man_pages_are_sound(staged):
    pages = [path for path in files(staged / "usr/local/share/man")
             if not path.read_text().startswith(".so ")]
    assert {"libweir.3", "weir.conf.5", "nbdkit-weir-plugin.1"} <= {path.name for path in pages}
    assert run("mandoc", "-Tlint", "-Wwarning", *pages) == ""


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_man_page_has_each_flag(staged, program):
    page = (staged / f"usr/local/share/man/man1/{program}.1").read_text().replace(r"\-", "-")
    usage = run(BUILD / "bin" / program, "--help")
    flags = set(re.findall(r"(?m)^  (?:-\w(?: \w+)?, )?(--[\w-]+)", usage))
    assert "--help" in flags
    assert flags - {"--help"} - set(re.findall(r"--[\w-]+", page)) == set()


def test_each_folder_can_be_moved_and_uninstall_leaves_nothing(tmp_path):
    root = tmp_path / "it's a stage"
    folders = ["BINDIR", "LIBDIR", "INCLUDEDIR", "DATADIR", "MANDIR", "DOCDIR", "PKGCONFIGDIR",
               "PLUGINDIR", "UNITDIR"]
    settings = [f"DESTDIR={root}", "PREFIX=/opt/unused", *(f"{name}=/{name}" for name in folders)]
    make("install", *settings)
    assert {path.relative_to(root).parts[0] for path in files(root)} == set(folders)
    assert {"-I/INCLUDEDIR", "-L/LIBDIR"} <= set(run(
        "env", "-C", root, f"PKG_CONFIG_PATH=PKGCONFIGDIR:{os.getenv('PKG_CONFIG_PATH', '')}",
        "pkg-config", "--cflags", "--libs", "libweir").split())
    assert "ExecStart=/BINDIR/weir-proxyd " in (root / "UNITDIR/weir-proxyd.service").read_text()
    run("/usr/bin/python3", root / "BINDIR/weir-check", "--help")
    (root / "DOCDIR/another").touch()
    make("uninstall", *settings)
    assert files(root) == [root / "DOCDIR/another"]
    assert list(root.rglob("*weir*")) == []


def test_a_weir_conf_stays_only_if_it_was_edited(tmp_path):
    config = tmp_path / "etc/weir/weir.conf"
    make("install", f"DESTDIR={tmp_path}")
    sample = config.read_text()
    config.write_text("linger = 1s\n")
    for goal in "uninstall", "install":
        assert f"Keeping {config}" in make(goal, f"DESTDIR={tmp_path}")
        assert config.read_text() == "linger = 1s\n"
    config.write_text(sample)
    make("uninstall", f"DESTDIR={tmp_path}")
    assert files(tmp_path) == [] and list(tmp_path.rglob("*weir*")) == []


@pytest.mark.parametrize("setting", ["PREFIX=/opt/my weir", "PREFIX=here", "LIBDIR=/it's",
                                     "BINDIR=", "INSTALL_CONFIG=1"])
def test_a_bad_setting_is_refused_by_name(tmp_path, setting):
    name, value = setting.split("=")
    assert f"{name} cannot be '{value}'" in make("install", f"DESTDIR={tmp_path}/", setting,
                                                 status=2)
    assert list(tmp_path.iterdir()) == []
