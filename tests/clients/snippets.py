"""Each client's snippet in docs/clients.md, and its example, which is cut at its comments to run one part."""

import re
from dataclasses import dataclass

from tests.support.manual import blocks, prose, snippet
from tests.support.processes import ROOT

PAGE = prose("docs/clients.md")
PLAIN, STREAMED, APPROVAL = "Three turns", "Three turns, streamed", "An approval"
TYPED = "A tool and a typed result"
RESULT_TOOLS = {"LangChain": "Place", "Pydantic AI": "final_result"}
"""The clients that ask for a typed result as a call, and the name of that tool."""
CODEX_CONFIG = snippet("docs/clients.md", "toml", "Codex CLI")
CODEX_TURNS = snippet("docs/clients.md", "sh", "Codex CLI")
_PART = re.compile(rf"^(?:#|//) ({STREAMED}|{APPROVAL}|{TYPED})\n", re.MULTILINE)


@dataclass(frozen=True)
class Snippet:
    client: str
    language: str
    text: str

    @property
    def example(self):
        (path,) = re.findall(rf"^\| \[{self.client}\].*\]\(\.\./(examples/.*)\) \|$", PAGE, re.MULTILINE)
        return (ROOT / path).read_text()

    @property
    def parts(self):
        """Each part, with the set-up that it follows."""
        set_up, *named = _PART.split(self.example)
        in_example = {name: (set_up, body) for name, body in zip(named[::2], named[1::2], strict=True)}
        return {PLAIN: self.text.rsplit("\n\n", 1), **in_example}

    def program(self, part=None, before=""):
        if part is None:
            return self.example
        set_up, body = self.parts[part]
        # In a block, `before` can shadow an import.
        return f"{set_up}\n{{\n{before}{body}}}" if self.language == "js" else f"{set_up}\n{before}{body}"


_PROGRAMS = sorted(blocks("docs/clients.md", "python") + blocks("docs/clients.md", "js"))
SNIPPETS = [Snippet(block.heading, block.language, block.text) for block in _PROGRAMS]
