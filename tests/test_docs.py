"""The manual's code runs, and its links lead somewhere."""

import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)|\b(?:src|href)=\"([^\"]+)\"")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def python_blocks(page):
    """Return a page's code, padded so that tracebacks give the page's own line numbers."""
    text = page.read_text("utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
        for block in FENCE.finditer(text)
        if block[1] == "python"
    ]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.strip().lower()).replace(" ", "-") for title in headings}


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=name_of)
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    # Dataclasses and pickle look their module up by name.
    module = ModuleType("manual_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for block in python_blocks(page):
        exec(compile(block, str(page), "exec"), vars(module))


def leads_somewhere(page, link):
    parts = urlsplit(link)
    if parts.scheme:
        return True
    target = page.parent / unquote(parts.path) if parts.path else page
    if not (parts.fragment and target.suffix == ".md"):
        return target.exists()
    return target.exists() and unquote(parts.fragment) in anchors(target)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links(page):
    links = ["".join(found) for found in LINK.findall(re.sub(r"`[^`\n]*`", "", prose(page)))]
    assert [link for link in links if not leads_somewhere(page, link)] == []
