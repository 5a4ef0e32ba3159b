"""No block of the manual goes untested. The TOML that no other test takes is loaded here, as a config."""

import re
import tomllib

import pytest

from adapter.cli import main
from tests.docs.taken import taken_by, untaken
from tests.support import manual, toml

CONFIGS = [block for block in untaken() if block.language == "toml"]


def is_diagram(block):
    return block.language == "text" and "─>" in block.text


def test_some_test_takes_each_block():
    left = [str(block) for block in untaken() if block not in CONFIGS and not is_diagram(block)]
    assert not left, "take each with tests.support.manual.snippet, and run it or compare it with real output"


@pytest.mark.parametrize(
    ("source", "counts"),
    [
        ("def test_it(): run(CALL)", True),
        ("IT = CALL\ndef ran(): return run(IT)\ndef test_it(ran): ...", True),
        ("IT = CALL", False),
        ("IT = CALL\ndef ran(): return run(IT)\ndef test_it(): ...", False),
        ("def test_it(): CALL", False),
        ("def test_it(): assert CALL", False),
        ("def test_it(): run(CALL[0])", False),
    ],
)
def test_naming_a_block_is_not_taking_it(source, counts):
    assert bool(taken_by([source.replace("CALL", "snippets('README.md', 'sh')")])) == counts


@pytest.mark.parametrize("page", manual.PAGES)
def test_no_code_hides_in_the_prose(page):
    assert not re.search(r"```|~~~|<pre|\n\n {4,}\S", manual.prose(page))


@pytest.mark.parametrize("block", CONFIGS, ids=str)
def test_a_config_loads(block, tmp_path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", block.text):
        monkeypatch.setenv(name, name)
    for name in re.findall(r'_schema = "(.*?)"', block.text):
        (tmp_path / name).write_text("{}")
    rest = {
        "keys": [{"name": "other", "secret": "other"}],
        "agents": {"support": {"engine": "workflow", "url": "http://engine.example/run"}},
    }
    tables = tomllib.loads(block.text)
    lacking = "".join(f"{name} = {toml.inline(rest[name])}\n" for name in rest.keys() - tables.keys())
    (tmp_path / "adapter.toml").write_text(lacking + block.text)

    assert main(["check", "--config", str(tmp_path / "adapter.toml")]) == 0
