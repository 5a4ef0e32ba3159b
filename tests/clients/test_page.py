"""docs/clients.md against what is pinned."""

import json
import re
from pathlib import Path

from tests.clients.snippets import APPROVAL, PAGE, PLAIN, SNIPPETS, STREAMED, TYPED

HERE = Path(__file__).parent
ROWS = re.findall(r"^\| \[(.+?)\].*? \| (.+?) \| .+ \| (.+) \|$", PAGE, re.MULTILINE)


def test_each_of_six_clients_has_a_snippet_with_all_that_its_row_claims():
    claimed = {
        name: {PLAIN, STREAMED, TYPED} | ({APPROVAL} if approves == "yes" else set())
        for name, _, approves in ROWS
    }

    assert {snippet.client: set(snippet.parts) for snippet in SNIPPETS} == claimed
    assert len(claimed) == 6


def test_the_table_has_the_versions_that_are_installed():
    requirements = (HERE / "python/requirements.txt").read_text()
    pinned = {
        "python": dict(re.findall(r"^(\S+)==(\S+)", requirements, re.MULTILINE)),
        "js": json.loads((HERE / "node/package.json").read_text())["dependencies"],
    }
    for snippet, (_, packages, _) in zip(SNIPPETS, ROWS, strict=True):
        for package in packages.split(", "):
            name, version = package.split()
            assert pinned[snippet.language][name.strip("`")] == version
