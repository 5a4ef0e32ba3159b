"""Budgets of tokens and money, and a key's view of its own."""

import datetime
import time
from decimal import Decimal

import pytest

from tests.api.gateway.test_limits import asker, figures, refused
from tests.api.spending.steps import own_totals, reporting
from tests.support import stored
from tests.support.adapter import BASES
from tests.support.processes import wait_until
from tests.support.shop import Shop, refusal

every_level = pytest.mark.parametrize("level", ["limits", "user_limits"])


def at(moment):
    return int(datetime.datetime.fromisoformat(f"{moment}Z").timestamp())


@pytest.mark.parametrize("base", BASES)
@every_level
def test_a_days_budget_outlives_a_restart_and_a_delete(serve, engine, travel, base, level):
    travel("2040-03-10T12:00")
    adapter = serve(key={level: {"tokens_per_day": 8}})
    ask = asker(adapter, base, max_retries=2)
    replies = [ask(user="ann"), ask(user="ann")]
    assert [figures(reply, "tokens")[:2] for reply in replies] == [("8", "8"), ("8", "3")]
    for reply in replies:
        adapter.openai(base).responses.delete(reply.parse().id, extra_query={"user": "ann"})
    adapter.restart()
    travel("2040-03-10T22:57:01")
    error = refused(ask, "insufficient_quota", user="ann")

    limit, left, reset = figures(error.response, "tokens")
    assert (limit, left, reset[:4]) == ("8", "0", "1h2m")
    assert 3720 < int(error.response.headers["retry-after"]) <= 3779
    assert error.response.request.headers["x-stainless-retry-count"] == "0"
    assert len(engine.requests) == 2
    if level == "limits":
        refused(ask, "insufficient_quota", user="bob")
    else:
        ask(user="bob")
    travel("2040-03-11T00:00")
    ask(user="ann")


@every_level
@pytest.mark.parametrize(
    ("budget", "unit", "left"),
    [({"tokens_per_month": 10}, "tokens", "5"), ({"cost_per_month": 0.2}, "cost", "0.1")],
)
def test_a_months_budget_holds_until_the_month_ends(serve, travel, level, budget, unit, left):
    travel("2040-01-31T23:00")
    ask = asker(serve(key={level: budget}, agent={"price": {"turn": 0.1}}))
    ask(user="ann")
    travel("2040-02-01T00:00")
    ask(user="ann")
    travel("2040-02-15T00:00")
    assert figures(ask(user="ann"), unit)[1] == left
    travel("2040-02-29T23:00")
    error = refused(ask, "insufficient_quota", user="ann")

    ((setting, most),) = budget.items()
    assert f"`{setting}` of {most} is reached. It starts again at 00:00 UTC on 2040-03-01." in error.message
    if level == "user_limits":
        ask(user="bob")
    travel("2040-03-01T00:00")
    ask(user="ann")


def test_the_refusal_names_the_budget_that_is_spent_for_longest(serve, travel):
    travel("2040-12-10T12:00")
    ask = asker(serve(key={"user_limits": {"tokens_per_day": 5}, "limits": {"tokens_per_month": 5}}))
    ask()
    assert (
        "`tokens_per_month` of 5 is reached. It starts again at 00:00 UTC on 2041-01-01"
        in refused(ask, "insufficient_quota").message
    )


def test_the_days_that_are_over_become_one_row_each(serve, store_url, travel):
    travel("2040-03-10T12:00")
    adapter = serve(agent={"price": {"input": 0.333333333}})
    for shard in ("one", "two"):
        Shop(adapter.http()).say()
        stored.change(store_url, f"UPDATE ledger_totals SET shard = '{shard}' WHERE shard != 'one'")
    before = own_totals(adapter.http())["month"]
    travel("2040-03-12T12:00")
    adapter.restart()
    wait_until(lambda: stored.count(store_url, "ledger_totals") == 1)
    assert own_totals(adapter.http())["month"] == before and before["turns"] == 2


@pytest.mark.parametrize("base", BASES)
def test_a_key_reads_its_totals_and_what_is_left(serve, engine, travel, base):
    travel("2040-03-09T12:00")
    limits = {"requests_per_minute": 10, "turns_at_once": 3, "tokens_per_day": 100, "tokens_per_month": 1000}
    limits |= {"cost_per_month": 5, "stored_file_bytes": 50}
    adapter = serve(key={"limits": limits}, agent={"price": {"turn": 0.25}})
    http = adapter.http(base)
    Shop(http, "ann").say()
    travel("2040-03-10T12:00")
    engine.script(*reporting(100, 20, 60))
    Shop(adapter.http(secret="other")).say()
    engine.script(*reporting(70, 20, 60))
    Shop(http, "bob").say()
    http.post("/files", files={"file": b"12345"})
    engine.hold()
    with Shop(http).running():
        totals = own_totals(http)

    assert (totals["object"], totals["key"]) == ("spending", "shop")
    assert list(totals["today"].values()) == [1, 70, 20, Decimal("0.25"), 60, 0]
    assert list(totals["month"].values()) == [2, 73, 22, Decimal("0.5"), 60, 0]
    per_minute, *others = (tuple(limit.values()) for limit in totals["limits"])
    assert per_minute[:4] == ("requests_per_minute", 10, 4, 6) and 0 < per_minute[4] - time.time() <= 61
    assert others == [
        ("turns_at_once", 3, 1, 2, None),
        ("tokens_per_day", 100, 90, 10, at("2040-03-11T00:00")),
        ("tokens_per_month", 1000, 95, 905, at("2040-04-01T00:00")),
        ("cost_per_month", 5, Decimal("0.5"), Decimal("4.5"), at("2040-04-01T00:00")),
        ("stored_file_bytes", 50, 5, 45, None),
    ]


def test_a_key_whose_budget_is_spent_can_still_read_it(serve):
    shop = Shop(serve(key={"limits": {"tokens_per_month": 4}}).http())
    shop.say()
    assert refusal(shop.post()) == (429, "insufficient_quota")
    assert [(it["used"], it["remaining"]) for it in own_totals(shop.http)["limits"]] == [(5, 0)]


@pytest.mark.parametrize("headers", [{"x-user": "ann"}, {}])
def test_a_key_that_takes_its_user_from_a_header_cannot(serve, headers):
    reply = serve(key={"user_header": "X-User"}).http().get("/spending", headers=headers)
    assert refusal(reply) == (403, "key_totals_forbidden")
