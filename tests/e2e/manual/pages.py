"""The manual's pages, and the examples and links in them. docs/testing.md has the rules."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[3]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

NOTE = re.compile(r"<!--\s*(given|not run):(.*?)-->", re.DOTALL)
FILE_NAME = re.compile(r"(?:#|//) ([\w/-]+\.\w+)\n")
PROMISE = re.compile(r"(?:#|//) prints (.+)$", re.MULTILINE)


class Example(NamedTuple):
    place: str
    language: str
    code: str
    # Commands that come first, from a comment above it.
    given: str

    @property
    def file_name(self):
        match = FILE_NAME.match(self.code)
        return match and match[1]

    @property
    def prints(self):
        return PROMISE.findall(self.code)

    @property
    def digest(self):
        return hashlib.sha256(self.code.encode()).hexdigest()[:12]


def parse(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def examples_in(page):
    """Those that are to be run. A block with no language, or of text, shows output."""
    examples, above = [], ""
    for token in parse(page):
        if token.type == "fence":
            place = f"{page.name}:{token.map[0] + 1}"
            notes = {kind: text.strip() for kind, text in NOTE.findall(above)}
            assert all(notes.values()), f"{place}: a note above it is empty"
            language = token.info.strip()
            if language not in ("", "text") and "not run" not in notes:
                examples.append(Example(place, language, token.content, notes.get("given", "")))
        above = above + token.content if token.type == "html_block" else ""
    return examples


def links_in(page):
    """The targets of its links and pictures."""
    parts = (part for token in parse(page) for part in token.children or ())
    return [target for part in parts if (target := part.attrGet("href") or part.attrGet("src"))]


def anchors_in(page):
    """As GitHub makes them from headings."""
    anchors = set()
    tokens = parse(page)
    for opening, heading in zip(tokens, tokens[1:], strict=False):
        if opening.type == "heading_open":
            title = "".join(part.content for part in heading.children)
            anchor = first = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            repeats = 0
            while anchor in anchors:
                repeats += 1
                anchor = f"{first}-{repeats}"
            anchors.add(anchor)
    return anchors
