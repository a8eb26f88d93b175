"""Reads the manual: its code blocks, links, anchors and inline code."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

TOP = Path(__file__).resolve().parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in TOP.glob("docs/*.md"))]

MARK = re.compile(r"<!-- (needs|not run): (.+) -->")
PRINTS = re.compile(r"(?:#|/\*) prints: (.*?)(?: \*/)?$", re.MULTILINE)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*\n)", re.MULTILINE)
FILE_NAME = re.compile(r"(?:#|/\*) (\w+\.(?:c|py)): ")


@dataclass
class Block:
    page: str
    line: int  # of its first line of code
    language: str
    code: str
    output: str | None  # what the page says that it prints, if it says
    needs: str | None
    not_run: str | None  # the reason

    @property
    def place(self):
        return f"{self.page}:{self.line}"

    @property
    def file_name(self):
        match = FILE_NAME.match(self.code)
        return match and match[1]

    @property
    def is_program(self):
        return "int main(" in self.code or "__main__" in self.code


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((TOP / page).read_text())


def inline_tokens(page):
    return [child for token in tokens(page) for child in token.children or ()]


def read_block(page, before, fence, after):
    language, code = fence.info.strip(), fence.content
    output = "\n".join(PRINTS.findall(code)) or None
    if language == "console":
        language, code, output = "sh", "".join(COMMAND.findall(code)), COMMAND.sub("", code)
    elif after and after.info == "text" and after.map[0] == fence.map[1]:
        output = after.content
    marks = dict(MARK.findall(before.content)) if before and before.type == "html_block" else {}
    line = fence.map[0] + 2
    return Block(page, line, language, code, output, marks.get("needs"), marks.get("not run"))


def blocks(page):
    """All but those of plain text."""
    found = tokens(page)
    return [
        read_block(page, before, token, after)
        for before, token, after in zip([None, *found], found, [*found[1:], None], strict=False)
        if token.type in ("fence", "code_block") and token.info != "text"
    ]


def links(page):
    found = (token.attrs.get("href") or token.attrs.get("src") for token in inline_tokens(page))
    return [link for link in found if link]


def inline_code(page):
    return [token.content for token in inline_tokens(page) if token.type == "code_inline"]


@cache
def anchors(page):
    """As GitHub makes them from headings."""
    result = set()
    for token, heading in pairwise(tokens(page)):
        if token.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            anchor = base = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            repeats = 0
            while anchor in result:
                repeats += 1
                anchor = f"{base}-{repeats}"
            result.add(anchor)
    return result
