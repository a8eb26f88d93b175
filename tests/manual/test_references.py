"""Whatever the manual points at exists: pages, headings, files, C names and make's targets."""

import os
import re
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from pages import PAGES, TOP, anchors, blocks, inline_code, links

C_NAME = re.compile(r"\b(?:accel|ACCEL)_\w*[a-zA-Z0-9]\b")
PLACEHOLDERS = {"accel_noun_verb", "accel_noun_property"}
SOURCE_PATH = re.compile(r"[a-z0-9_-]+(?:/[a-z0-9_.-]+)+\.(?:c|cu|h|hpp|py|sh)")
MAKE_TARGET = re.compile(r"(?:^|&& |sudo )make (?:-\S+ )*([a-z][\w-]*)(?= |$)", re.MULTILINE)


@cache
def source_files():
    folders = (path for path in TOP.iterdir() if (path / "rules.mk").exists())
    return [
        path for folder in (*folders, TOP / "scripts", TOP / "uapi") for path in folder.rglob("*")
    ]


@cache
def c_names():
    sources = (path for path in source_files() if path.suffix in (".c", ".h", ".py"))
    return {name for path in sources for name in C_NAME.findall(path.read_text())}


@cache
def make_targets():
    makefiles = [TOP / "Makefile", *(path for path in source_files() if path.suffix == ".mk")]
    rules = (re.findall(r"^([a-z][\w -]*):", path.read_text(), re.MULTILINE) for path in makefiles)
    return {target for found in rules for rule in found for target in rule.split()}


def linked_pages(page):
    """For each relative link: itself, the path that it leads to, and its anchor."""
    for link in links(page):
        url = urlsplit(link)
        if not url.scheme:
            path = os.path.join(os.path.dirname(page), unquote(url.path)) if url.path else page
            yield link, os.path.normpath(path), url.fragment


def missing(page):
    for link, path, anchor in linked_pages(page):
        if not (TOP / path).exists() or (anchor and anchor not in anchors(path)):
            yield link
    for code in inline_code(page):
        yield from set(C_NAME.findall(code)) - c_names() - PLACEHOLDERS
        is_path = SOURCE_PATH.fullmatch(code)
        if is_path and not any(str(path).endswith(f"/{code}") for path in source_files()):
            yield code
    for code in (*inline_code(page), *(block.code for block in blocks(page))):
        yield from (f"make {name}" for name in set(MAKE_TARGET.findall(code)) - make_targets())


@pytest.mark.parametrize("page", PAGES)
def test_what_it_names_exists(page):
    assert list(missing(page)) == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {path for _, path, _ in linked_pages("README.md")} <= {"README.md"}
