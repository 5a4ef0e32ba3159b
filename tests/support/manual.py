"""The manual's fenced blocks. A test takes one from here, so that it runs what the reader sees."""

import re
import textwrap
from dataclasses import dataclass

from tests.support.processes import ROOT

PAGES = ["README.md", *sorted(str(page.relative_to(ROOT)) for page in (ROOT / "docs").rglob("*.md"))]
_FENCED = r"^(?P<fence> *(?:```+|~~~+))(?P<language>[^\n]*)\n(?P<text>.*?)^(?P=fence)$"
_HEADING_OR_FENCED = re.compile(rf"^#+ (?P<heading>[^\n]*)|{_FENCED}", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True, order=True)
class Block:
    page: str
    line: int
    language: str
    heading: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def blocks(page, language=None, heading=None):
    """A page's blocks in order: all, or those in one language, or those right under one heading."""
    source, found, under = (ROOT / page).read_text(), [], ""
    for match in _HEADING_OR_FENCED.finditer(source):
        if match["heading"]:
            under = match["heading"]
        elif language in (None, match["language"]) and heading in (None, under):
            line = source.count("\n", 0, match.start()) + 1
            found.append(Block(page, line, match["language"], under, textwrap.dedent(match["text"])))
    return found


def snippets(page, language, heading=None):
    found = [block.text for block in blocks(page, language, heading)]
    assert found, f"{page} has no {language} block under {heading or 'any heading'}"
    return found


def snippet(page, language, heading=None):
    first, *more = snippets(page, language, heading)
    assert not more, f"{page} has several {language} blocks under {heading or 'its headings'}"
    return first


def prose(page):
    return re.sub(_FENCED, "", (ROOT / page).read_text(), flags=re.MULTILINE | re.DOTALL)
