"""The metrics that come from the store and the config: spending, budgets and expiry."""

from datetime import UTC, datetime

import httpx

from tests.support.engine import DONE, text
from tests.support.metrics import moved, samples, scrape
from tests.support.processes import free_port
from tests.support.serving import ask


def of_spending(figures):
    return {name: value for name, value in figures.items() if name[0].startswith(("spent_", "budget_"))}


def test_spending_is_the_ledgers_on_both_ports_and_after_a_restart(serve, engine):
    port, limits = free_port(), {"tokens_per_day": 100, "cost_per_month": "2.5"}
    adapter = serve(
        key={"admin": True, "limits": limits}, agent={"price": {"turn": "0.25"}}, metrics={"port": port}
    )
    http = adapter.http()
    ask(http)
    http.delete(f"/responses/{ask(http).json()['id']}")
    engine.script(text("no usage is reported"), DONE)
    ask(adapter.http(secret="other"))

    figures = of_spending(scrape(adapter))
    for period in ("day", "month"):
        assert figures["spent_turns", "shop", period] == 2
        assert figures["spent_cost", "shop", period] == 0.5
        assert [figures["spent_tokens", "shop", period, kind] for kind in ("input", "output")] == [6, 4]
        assert figures["spent_estimated_tokens", "shop", period] == 0
        estimated = sum(figures["spent_tokens", "other", period, kind] for kind in ("input", "output"))
        assert figures["spent_estimated_tokens", "other", period] == estimated > 0
    assert moved(figures, "budget_limit") == {
        ("tokens_per_day", "shop"): 100,
        ("cost_per_month", "shop"): 2.5,
    }
    assert moved(figures, "budget_used") == {("tokens_per_day", "shop"): 10, ("cost_per_month", "shop"): 0.5}
    adapter.restart()
    assert of_spending(samples(httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False))) == figures


def test_a_reload_that_brings_the_first_metrics_has_the_stores_too(serve):
    adapter = serve()
    ask(adapter.http())
    adapter.reload(keys=[*adapter.tables["keys"], {"name": "ops", "secret": "ops", "role": "metrics"}])
    figures = scrape(adapter, secret="ops")
    assert (figures["store_up",], figures["spent_turns", "shop", "month"]) == (1, 1)


def test_a_keys_expiry_is_a_gauge_and_no_series_says_when_it_was_created(serve):
    figures = scrape(serve(key={"admin": True, "expires": "2100-06-30"}))
    end = datetime(2100, 7, 1, tzinfo=UTC).timestamp()
    assert moved(figures, "key_expiry_timestamp_seconds") == {("shop",): end}
    assert [name for name, *_ in figures if name.endswith("_created")] == []
