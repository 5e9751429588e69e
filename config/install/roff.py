# SPDX-License-Identifier: BSD-3-Clause
"""Turns the manual's Markdown into the body of a man page.

A table becomes a list, since a terminal is too narrow for columns of sentences.
"""

import re
from collections.abc import Callable, Iterator

BLOCK = re.compile(r"""
      ^[ ]*```.*\n (?P<code>(?:.*\n)*?) [ ]*```$
    | ^(?P<level>\#+)[ ](?P<heading>.*)
    | (?P<table>(?:^\|.*\n)+)
    | ^[ ]*(?P<mark>[-*]|\d+\.)[ ](?P<item>.*\n (?:[ ]+(?![-*][ ]|\d+\.[ ]|```)\S.*\n)*)
    | (?P<text>^[ ]*\S.*\n (?:(?![ ]*```|[|\#]|[-*][ ]|1\.[ ])[ ]*\S.*\n)*)
""", re.M | re.X)
SPAN = re.compile(r"""
      (?P<ticks>`+)(?P<code>.+?)(?P=ticks)
    | \*\*(?P<bold>.+?)\*\*
    | (?<![\w*])\*(?P<italic>\w[^*]*)\*(?![\w*])
    | !?\[(?P<label>[^\]]*)\]\((?P<target>[^)#]*)[^)]*\)
""", re.X)


def escape(text: str) -> str:
    """A plain hyphen or quote may be set as another character, and then cannot be pasted."""
    names = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "^": r"\(ha", "~": r"\(ti",
             '"': r"\(dq"}
    return "".join(names.get(each, each if each.isascii() else rf"\[u{ord(each):04X}]")
                   for each in text)


def text_line(line: str) -> str:
    """A dot at its start would make it a request."""
    return r"\&" + line if line.startswith(".") else line


def cells(row: str) -> list[str]:
    return [cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", row)[1:-1]]


class Converter:
    def __init__(self, name_link: Callable[[str], str]) -> None:
        """name_link gives what a reader should look up for a link's file, or nothing."""
        self.name_link = name_link

    def span(self, found: re.Match[str]) -> str:
        if found["code"]:
            return rf"\fB{escape(found['code'])}\fR"
        if found["bold"]:
            return rf"\fB{self.inline(found['bold'])}\fR"
        if found["italic"]:
            return rf"\fI{self.inline(found['italic'])}\fR"
        name = self.name_link(found["target"])
        if name and found["label"].strip("`") in (name, name.partition("(")[0]):
            return rf"\fB{escape(name)}\fR"
        return self.inline(found["label"]) + (f" [{escape(name)}]" if name else "")

    def inline(self, text: str) -> str:
        text = " ".join(text.split())
        result, done = "", 0
        for found in SPAN.finditer(text):
            result += escape(text[done:found.start()]) + self.span(found)
            done = found.end()
        return text_line(result + escape(text[done:]))

    def table(self, text: str) -> Iterator[str]:
        head, _, *rows = map(cells, text.splitlines())
        for first, *others in rows:
            yield from (".TP", self.inline(first) or r"\&")
            lines = [self.inline(cell if len(head) == 2 or title == "Meaning"
                                 else f"*{title}:* {cell}" if title.isalpha()
                                 else f"{title}: {cell}")
                     for title, cell in zip(head[1:], others) if cell]
            yield "\n.br\n".join(lines) or r"\&"

    def block(self, found: re.Match[str]) -> Iterator[str]:
        if found["code"] is not None:
            lines = found["code"].expandtabs().splitlines()
            yield from (".PP", ".RS 4", ".EX", *(text_line(escape(line)) for line in lines),
                        ".EE", ".RE")
        elif found["heading"]:
            title = found["heading"].replace("`", "")
            if len(found["level"]) <= 2:
                yield f'.SH "{escape(title.upper())}"'
            elif len(found["level"]) == 3:
                yield f'.SS "{escape(title)}"'
            else:
                yield from (".PP", rf"\fI{escape(title)}\fR")
        elif found["table"]:
            yield from self.table(found["table"])
        elif found["mark"]:
            yield r".IP \(bu 3" if found["mark"] in "-*" else f".IP {found['mark']} 4"
            yield self.inline(found["item"])
        else:
            yield from (".PP", self.inline(found["text"]))

    def body(self, markdown: str) -> str:
        lines = [line for found in BLOCK.finditer(markdown) for line in self.block(found)]
        return re.sub(r"(?m)^(\.S[HS] .*\n)\.PP\n", r"\1", "\n".join(lines) + "\n")
