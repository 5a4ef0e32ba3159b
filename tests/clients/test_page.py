"""docs/clients.md against what is pinned."""

import json
import re
from pathlib import Path

from tests.clients.snippets import APPROVAL, PAGE, PLAIN, SNIPPETS, STREAMED, TYPED

HERE = Path(__file__).parent
ROWS = re.findall(r"^\| \[(.+?)\].*? \| (.+?) \| [^|]+ \| ([^|]+) \|[^|]+\|$", PAGE, re.MULTILINE)


def test_each_library_has_a_snippet_with_all_that_its_row_claims():
    claimed = {
        name: {PLAIN, STREAMED, TYPED} | ({APPROVAL} if approves == "yes" else set())
        for name, _, approves in ROWS
        if name != "Codex CLI"
    }

    assert {snippet.client: set(snippet.parts) for snippet in SNIPPETS} == claimed
    assert len(ROWS) == 10


def test_the_table_has_the_versions_that_are_installed():
    requirements = (HERE / "python/requirements.txt").read_text()
    pinned = {
        "python": dict(re.findall(r"^(\S+)==(\S+)", requirements, re.MULTILINE)),
        "js": json.loads((HERE / "node/package.json").read_text())["dependencies"],
    }
    languages = [*(snippet.language for snippet in SNIPPETS), "js"]
    for language, (_, packages, _) in zip(languages, ROWS, strict=True):
        for package in packages.split(", "):
            name, version = package.split()
            assert pinned[language][name.strip("`")] == version
