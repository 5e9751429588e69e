# SPDX-License-Identifier: BSD-3-Clause
"""Prints doc/api.md from the comments of the installed headers.

It takes a header's @file comment, each plain comment that stands alone as the start of a
section, and each declaration with the /** comment before it.
"""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "lib" / "include"
INTRODUCTION = """\
# API reference

Every call and type, as the headers describe it. The [guide](guide.md) shows how the calls fit
together, and the [reference](reference.md) lists the options and keys that they take."""

COMMENT = r"/\*(?:[^*]|\*(?!/))*\*/"
FRAME = re.compile(r"""(?mx) \A/\*[ ]SPDX.* | ^\#(?:ifdef[ ]__cplusplus\n.*|if.*|endif.*|include.*)
                         | ^\#define[ ]\w+_H$""")
# A struct's or an enum's braces may hold blank lines.
PARAGRAPH = re.compile(rf"(?m)(?P<comment>^{COMMENT}\n)?"
                       r"(?P<code>(?:^(?!/\*)(?:.*\{\n(?:.*\n)*?\}.*|.+)\n)*)")
# Not in a span that is marked already.
IDENTIFIER = re.compile(r"`[^`]*`|@p (\w+)|(\b\w+\(\)|\$?\b[A-Z]+_[A-Z_]*\*?|\b[a-z]+_[\w*]+)")


def marked(text: str) -> str:
    text = IDENTIFIER.sub(lambda found: f"`{found[1] or found[2]}`" if found.lastindex
                          else found[0], " ".join(text.split()))
    return re.sub(r"\bdoc/([\w-]+\.md)", r"[\1](\1)", text)


def wrapped(text: str, first: str = "") -> str:
    return textwrap.fill(marked(text), 100, initial_indent=first,
                         subsequent_indent=" " * len(first), break_long_words=False,
                         break_on_hyphens=False)


def prose(comment: str) -> Iterator[str]:
    text = re.sub(r"(?m)^/\*+ ?|\s*\*/$|^ \* ?", "", comment.strip()).replace("@file\n", "")
    for part in re.split(r"\n\n|\n(?=@param|@return)", text.strip("\n")):
        if part.startswith("  "):
            yield f"```\n{textwrap.dedent(part)}\n```"
        elif found := re.match(r"(?s)@param (\w+(?:, \w+)*)(.*)", part):
            yield wrapped(re.sub(r"\w+", r"`\g<0>`", found[1]) + ":" + found[2], "- ")
        elif part.startswith("- "):
            yield "\n".join(wrapped(item, "- ") for item in re.split(r"(?m)^- ", part)[1:])
        elif part:
            yield wrapped(part.replace("@return", "**Returns:**"))


def names(code: str) -> list[str]:
    """What a piece of code defines. A struct that it only mentions is opaque."""
    bare = re.sub(COMMENT, "", code)
    return [macro or kind or f"{function}()" for macro, kind, function in re.findall(
        r"(?m)^#define (\w+)|^((?:struct|enum|union) \w+) \{|^(?=\w)[\w *]*?\b(weir_\w+)\(", bare)]


def entry(comment: str, code: str) -> Iterator[str]:
    defined = names(code) or re.findall(r"(?m)^(struct \w+);", code)
    yield "#### " + ", ".join(f"`{name}`" for name in defined)
    yield f"```c\n{code}```"
    yield from prose(comment)


def section(comment: str) -> Iterator[str]:
    """Its first sentence is its title."""
    first, *others = prose(comment)
    title, *rest = re.split(r"\.(?:\s+|$)", first, maxsplit=1)
    yield "### " + " ".join(title.split())
    yield from (wrapped(text) for text in rest if text)
    yield from others


def header(path: Path) -> Iterator[str]:
    yield f"## {path.name}"
    for found in PARAGRAPH.finditer(FRAME.sub("", path.read_text())):
        comment, code = found["comment"] or "", found["code"]
        if code:
            yield from entry(comment, code)
        elif comment.startswith("/**"):
            yield from prose(comment)
        elif comment:
            yield from section(comment)


def headers() -> list[Path]:
    """In the order to read them in. One that has no place in that comes last."""
    first = [INCLUDE / f"weir{part}.h" for part in ("", "_poller", "_chan", "_stream", "_transfer")]
    return first + sorted(set(INCLUDE.glob("*.h")) - set(first))


if __name__ == "__main__":
    print(INTRODUCTION, *(part for path in headers() for part in header(path)), sep="\n\n")
