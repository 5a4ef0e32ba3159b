"""A config file loads as people save it, or stops the start with a message that names the setting."""

import re

import pytest

from adapter.cli import main
from adapter.commands import load_config
from tests.support.processes import ROOT

KEY = '[[keys]]\nname = "shop"\nsecret = "${SHOP_KEY}"\n'
AGENT = '[agents.support]\nengine = "workflow"\nurl = "http://127.0.0.1:9/run"\n'


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", 'sk-"quoted"-0123456789')
    return tmp_path / "adapter.toml"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (KEY + AGENT + "shwo = []", "agents.support: unknown setting `shwo`"),
        (KEY + AGENT + 'show = "tools"', "agents.support.show"),
        (KEY + AGENT + 'show = ["secrets"]', "agents.support.show[0]"),
        (KEY + AGENT + "[limit]", "unknown setting `limit`"),
        (KEY + AGENT + "[limits]\nbody_bytes = 0", "limits.body_bytes"),
        (KEY + AGENT + '[store]\nurl = "mysql://db"', "store.url"),
        (KEY + AGENT.replace("workflow", "langraph"), "choose one of workflow, langgraph"),
        (KEY + AGENT.replace("http://", ""), "`url` must be an http"),
        (KEY + AGENT.replace("support", '"a/b"'), "agents.a/b"),
        (KEY + AGENT + 'ca_bundle = "missing.pem"', "ca_bundle"),
        (KEY + 'agents = ["sales"]\n' + AGENT, "keys[0].agents"),
        (KEY + KEY + AGENT, "two keys are named 'shop'"),
        (KEY + KEY.replace("shop", "twin") + AGENT, "same secret"),
        (KEY.replace("SHOP_KEY", "UNSET_NAME") + AGENT, "UNSET_NAME is not set"),
        (KEY, "agents: add at least one"),
        (AGENT, "keys: add at least one"),
        (KEY + AGENT + "show =\n", "line 7"),
    ],
)
def test_a_mistake_is_named(path, capsys, text, named):
    path.write_text(text)
    assert main(["check", "--config", str(path)]) == 1
    complaint = capsys.readouterr().err
    assert named in complaint and "quoted" not in complaint


def test_a_file_saved_on_windows_is_the_same_config(path):
    path.write_text(KEY + AGENT)
    clean = load_config(path)
    path.write_text(KEY + AGENT, encoding="utf-8-sig", newline="\r\n")
    assert load_config(path) == clean


def test_the_environment_fills_strings_and_can_be_escaped(path):
    path.write_text(KEY + AGENT + 'instructions = "${SHOP_KEY} $${PRICE} $5"')
    assert load_config(path).agent("support").instructions == 'sk-"quoted"-0123456789 ${PRICE} $5'


def test_the_store_lies_beside_the_config_and_check_does_not_touch_it(path):
    path.write_text(KEY + AGENT)
    assert load_config(path).store.url == f"sqlite:///{path.parent}/adapter.db"
    assert main(["check", "--config", str(path)]) == 0
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("example", sorted((ROOT / "config").glob("*.toml")), ids=lambda path: path.name)
def test_every_example_loads(example, monkeypatch, capsys):
    for name in re.findall(r"\$\{(\w+)\}", example.read_text()):
        monkeypatch.setenv(name, f"value-of-{name}")
    assert main(["check", "--config", str(example)]) == 0, capsys.readouterr().err
