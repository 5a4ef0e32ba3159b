"""Prices and budgets, as people write them."""

from decimal import Decimal

import pytest

from adapter.cli import main
from adapter.commands import load_config

CONFIG = """
[[keys]]
name = "shop"
secret = "s"
agents = ["a"]
{key}
[agents.a]
engine = "workflow"
url = "http://127.0.0.1:9/run"
{agent}
[agents.b]
engine = "workflow"
url = "http://127.0.0.1:9/run"
price = {{ turn = 1 }}
"""


def written(folder, key="", agent=""):
    (path := folder / "adapter.toml").write_text(CONFIG.format(key=key, agent=agent))
    return path


@pytest.mark.parametrize("amount", ["0.15", "1.5e-1", '"0.150"', '"${PRICE}"'])
def test_an_amount_is_read_exactly(tmp_path, monkeypatch, amount):
    monkeypatch.setenv("PRICE", "0.15\n")
    config = load_config(written(tmp_path, agent=f"price = {{ input = {amount} }}"))
    assert config.agent("a").price.input == Decimal("0.15")


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"agent": "price = { input = -1 }"}, "agents.a.price: `input` must be a number from 0"),
        ({"agent": "price = { output = nan }"}, "`output` must be a number from 0"),
        ({"agent": "price = { turn = 1e-10 }"}, "`turn` can have at most 9 decimal places"),
        ({"agent": 'price = { input = "$2.50" }'}, "agents.a.price.input: "),
        ({"agent": "price = { input = true }"}, "agents.a.price.input: "),
        ({"agent": "price = { prompt = 1 }"}, "unknown setting `prompt`"),
        ({"key": "limits = { cost_per_month = 0 }"}, "`cost_per_month` must be above 0"),
        ({"key": "limits = { cost_per_month = 5 }"}, "keys[0]: `cost_per_month` would never be reached"),
        ({"key": "user_limits = { cost_per_month = 5 }"}, "keys[0]: `cost_per_month` would never be reached"),
    ],
)
def test_a_mistake_is_named(tmp_path, capsys, settings, complaint):
    assert main(["check", "--config", str(written(tmp_path, **settings))]) == 1
    assert complaint in capsys.readouterr().err
