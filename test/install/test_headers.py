# SPDX-License-Identifier: BSD-3-Clause
"""The installed headers, in a user's C and C++."""

import pytest

import interface
from tree import BUILD, HEADERS, VERSION, run

STRICT = ("-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wundef", "-Wconversion", "-Werror",
          f"-I{HEADERS[0].parent}")
C = ("-xc", "-std=c11", "-Wstrict-prototypes")
CXX = ("-xc++", "-std=c++17")


@pytest.mark.parametrize("header", [path.name for path in HEADERS])
@pytest.mark.parametrize("compiler", [("gcc", *C), ("clang", *C), ("g++", *CXX), ("clang++", *CXX)],
                         ids=lambda words: words[0])
def test_each_compiles_alone_and_twice(compiler, header):
    run(*compiler, *STRICT, "-fsyntax-only", "-", feed=f"#include <{header}>\n" * 2)


def test_the_macros_give_the_version():
    expanded = run("gcc", *C, *STRICT, "-E", "-P", "-", feed="""#include <weir.h>
        WEIR_VERSION_MAJOR WEIR_VERSION_MINOR WEIR_VERSION_PATCH""")
    assert expanded.split()[-3:] == VERSION.split(".")


@pytest.mark.parametrize("header", [path.name for path in HEADERS])
def test_cxx_links_to_every_function(tmp_path, header):
    """Whichever header comes first must give them C's linkage."""
    uses = "".join(f"\tuse({name});\n" for name in interface.functions())
    run("g++", *CXX, *STRICT, "-o", tmp_path / "program", "-", f"-L{BUILD}/lib", "-lweir",
        f"-Wl,-rpath,{BUILD}/lib", feed=f"""
        #include <{header}>
        #include <weir.h>
        #include <stdio.h>
        template <typename T> static void use(T *) {{}}
        int main() {{ {uses} puts(weir_version()); }}
        """)
    assert run(tmp_path / "program") == f"{VERSION}\n"
