"""What a turn costs."""

from decimal import Decimal

import pytest

from tests.api.spending.steps import PRICE, own_totals, reporting
from tests.support.engine import DONE, failure, text
from tests.support.shop import Shop


@pytest.mark.parametrize(
    ("price", "tokens", "cost"),
    [
        (PRICE, (1000, 200, 400), "0.0046"),
        ({"input": 2.5, "output": 10}, (1000, 200, 400), "0.0045"),
        ({"input": 2.5, "cached": 0}, (1000, 200, 400), "0.0015"),
        ({"input": 1, "cached": 0.5}, (10, 0, 99), "0.000005"),
        ({"turn": "0.05"}, (1000, 200, 0), "0.05"),
        ({"input": 0.000000001}, (1, 0, 0), "0.000000000000001"),
        ({"input": 45_000.5, "turn": 20_000_000}, (10**9, 0, 0), "65000500"),
        ({"output": 10**12, "turn": 10**12}, (0, 2**40, 0), "1000000000"),
        (None, (1000, 200, 0), "0"),
    ],
    ids=[
        "all",
        "cached as input",
        "free cache",
        "more cached than read",
        "quoted",
        "least",
        "large",
        "absurd",
        "none",
    ],
)
def test_the_cost_is_exact(serve, engine, price, tokens, cost):
    http = serve(agent=price and {"price": price}).http()
    engine.script(*reporting(*tokens))
    Shop(http).say()
    assert f'"cost":{cost},' in http.get("/spending").text


def test_sums_are_not_rounded(serve, engine):
    http = serve(agent={"price": {"turn": 0.1, "input": 0.333333333}}).http()
    for _ in range(3):
        Shop(http).say()
    assert own_totals(http)["month"]["cost"] == Decimal("0.300002999999997")


def test_a_turn_keeps_the_price_at_which_it_began(serve, engine):
    adapter = serve(agent={"price": {"turn": 1}})
    shop, hold = Shop(adapter.http()), engine.hold()
    shop_agent = adapter.tables["agents"]["a"]
    with shop.running() as turn:
        adapter.reload(agents={"a": shop_agent | {"price": {"turn": 10}}})
        hold.release()
        turn.finish()
    assert own_totals(shop.http)["today"]["cost"] == 1
    shop.say()
    adapter.reload(agents={"a": shop_agent | {"price": {"turn": 100}}})
    assert own_totals(shop.http)["today"]["cost"] == 11


@pytest.mark.parametrize(
    ("steps", "figures"),
    [
        ((429,), (0, 0, 0, 0)),
        ((text("w" * 400), failure()), (10, 100, 110, Decimal("0.002025"))),
        ((text("w" * 400), DONE), (10, 100, 110, Decimal("0.002025"))),
        ((*reporting(7, 3)[:2], text("w" * 400), failure()), (7, 103, 100, Decimal("0.0020475"))),
    ],
    ids=["refused by the engine", "failed", "no report", "failed after a report"],
)
def test_estimates_are_priced_and_marked(serve, engine, steps, figures):
    http = serve(agent={"price": PRICE}).http()
    engine.script(*steps)
    Shop(http).post("p" * 40)
    spent = own_totals(http)["today"]
    assert (
        tuple(spent[name] for name in ("input_tokens", "output_tokens", "estimated_tokens", "cost"))
        == figures
    )
    assert spent["turns"] == 1


def test_a_retry_that_joins_its_turn_costs_nothing_more(serve):
    shop = Shop(serve(agent={"price": {"turn": 1}}).http())
    for _ in range(2):
        shop.say(headers={"idempotency-key": "k"})
    assert own_totals(shop.http)["today"]["cost"] == 1
