"""The docs' links lead somewhere, and their lists keep up with the code."""

import re

import pytest

from adapter.cli import main
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub("```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall("^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("page", ["README.md", "docs/config.md"])
def test_the_first_config_loads(page, tmp_path, monkeypatch):
    config = re.search("```toml\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]
    for name in re.findall(r"\$\{(\w+)\}", config):
        monkeypatch.setenv(name, "change-me")
    (tmp_path / "adapter.toml").write_text(config)
    assert main(["check", "--config", str(tmp_path / "adapter.toml")]) == 0


def test_every_error_code_is_documented():
    sources = (path for path in (ROOT / "src/adapter").rglob("*.py") if "console" not in path.parts)
    raised = {
        code for path in sources for code in re.findall(r'ApiError\(\s*\d+,\s*"(\w+)"', path.read_text())
    }
    documented = set(re.findall(r"`(\w+)`", "".join(map(prose, PAGES))))
    assert len(raised) > 20 and raised - documented == set()
