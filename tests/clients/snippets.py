"""The programs in docs/clients.md. A client's is cut at its comments, to run one part after its set-up."""

import re
from dataclasses import dataclass

from tests.support.manual import blocks, prose, snippet

PAGE = prose("docs/clients.md")
PLAIN, STREAMED, APPROVAL = "Three turns", "Three turns, streamed", "An approval"
TYPED = "A tool and a typed result"
RESULT_TOOLS = {"LangChain": "Place", "Pydantic AI": "final_result"}
"""The clients that ask for a typed result as a call, and the name of that tool."""
CODEX_CONFIG = snippet("docs/clients.md", "toml", "Codex CLI")
CODEX_TURNS = snippet("docs/clients.md", "sh", "Codex CLI")
_PART = re.compile(rf"^(?:#|//) ({STREAMED}|{PLAIN}|{APPROVAL}|{TYPED})\n", re.MULTILINE)


@dataclass(frozen=True)
class Snippet:
    client: str
    language: str
    whole: str

    @property
    def parts(self):
        _, *named = _PART.split(self.whole)
        return dict(zip(named[::2], named[1::2], strict=True))

    def program(self, part=None, before=""):
        if part is None:
            return self.whole
        body = before + self.parts[part]
        # In a block, `before` can shadow an import.
        return _PART.split(self.whole)[0] + (f"{{\n{body}}}" if self.language == "js" else body)


_PROGRAMS = sorted(blocks("docs/clients.md", "python") + blocks("docs/clients.md", "js"))
SNIPPETS = [Snippet(block.heading, block.language, block.text) for block in _PROGRAMS]
