"""The overview's figures, against the same sums made from the turns themselves."""

import random
import time

import pytest
from sqlalchemy import select

from adapter.console import overview
from adapter.store.schema import tables
from adapter.store.sql import Sql
from tests.support.console import old_turn, store_old_turns
from tests.support.engine import failure

DAY = 86400


def history(now):
    chance = random.Random(8)
    return [
        old_turn(
            now - chance.choice((3000, 3 * 3600, DAY, 40 * DAY)) * chance.random(),
            agent=chance.choice(("a", "removed")),
            key=chance.choice(("shop", "other")),
            status=chance.choice(("completed", "completed", "failed", "cancelled")),
            first_delta=chance.choice((None, chance.uniform(0.02, 0.1), chance.lognormvariate(0, 1.5))),
            tokens=(chance.randrange(100), chance.randrange(100)),
        )
        for _ in range(600)
    ]


def assert_agrees(figures, turns):
    statuses = [turn["status"] for turn in turns]
    waits = sorted(turn["first_delta"] for turn in turns if turn["first_delta"])

    def quantile(percent):
        return pytest.approx(waits[-(-len(waits) * percent // 100) - 1], rel=0.1) if waits else None

    assert figures == {
        "turns": len(turns),
        "failed": statuses.count("failed"),
        "cancelled": statuses.count("cancelled"),
        "input_tokens": sum(turn["tokens"][0] for turn in turns),
        "output_tokens": sum(turn["tokens"][1] for turn in turns),
        "first_delta_median": quantile(50),
        "first_delta_p95": quantile(95),
    }


@pytest.mark.parametrize("span", overview.SPANS)
def test_each_step_has_its_own_turns_when_counted_and_when_kept(operator, store_url, span):
    turns = history(time.time())
    store_old_turns(store_url, turns)
    for key in ("", "shop", "other", ""):
        while (shown := operator.read("overview", span=span, key=key))["counted_since"] > shown["since"]:
            pass
        assert [agent["name"] for agent in shown["agents"]] == ["a", "b", "removed"]
        theirs = [it for it in turns if it["at"] >= shown["since"] and key in ("", it["key"])]
        for series in (shown["all"], *shown["agents"]):
            own = [it for it in theirs if series.get("name") in (None, it["agent"])]
            assert_agrees(series["total"], own)
            for at, step in enumerate(series["steps"]):
                assert_agrees(step, [it for it in own if (it["at"] - shown["since"]) // shown["step"] == at])


def test_a_reply_that_runs_out_of_time_says_so_and_the_next_goes_on(operator, store_url, monkeypatch):
    monkeypatch.setattr(overview, "PATIENCE_SECONDS", 0)
    store_old_turns(store_url, [old_turn(time.time() - days * DAY) for days in (1, 2, 3)])
    replies = [operator.read("overview", span="week") for _ in range(3)]
    progress = [(it["all"]["total"]["turns"], it["counted_since"] == it["since"]) for it in replies]
    assert progress == [(1, False), (2, False), (3, True)]


@pytest.mark.parametrize("age", [600, 5 * 3600])
def test_a_period_is_not_kept_while_one_of_its_turns_runs(adapter, operator, store_url, age):
    store_old_turns(store_url, [old_turn(time.time() - age, status="in_progress")])
    assert operator.read("overview")["all"]["total"]["failed"] == 0
    adapter.write(lambda tx: tx.run(tables.responses.update().values(status="failed")))
    assert operator.read("overview")["all"]["total"]["failed"] == 1
    assert len(adapter.read(lambda tx: tx.rows(select(tables.console_tallies)))) == 1


def test_a_turn_that_is_stored_long_after_its_request_came_is_counted(operator, store_url):
    minute = time.time() // 60 * 60 - 600
    store_old_turns(store_url, [old_turn(minute - 60 * number) for number in range(5)])
    assert operator.read("overview")["all"]["total"]["turns"] == 5
    store_old_turns(store_url, [old_turn(minute - 119)])
    assert operator.read("overview")["all"]["total"]["turns"] == 6


def test_it_lists_running_turns_failures_and_rule_hits(adapter, operator, engine):
    http = adapter.http()
    assert operator.read("overview")["all"]["total"]["turns"] == 0
    for cause in ("first", "second"):
        engine.script(failure(cause))
        http.post("/responses", json={"model": "b", "input": "hi"})
    hold = engine.hold()
    with http.stream(
        "POST", "/responses", json={"model": "a", "input": "slow", "user": "ana", "stream": True}
    ):
        hold.wait_until_reached()
    adapter.services.rule_hits.hits.update({("rare", "input"): 1, ("common", "output"): 5})
    shown = operator.read("overview")
    assert (shown["all"]["total"]["turns"], shown["running_count"]) == (3, 1)
    assert [(it["agent"], it["end_user"], it["preview"]) for it in shown["running"]] == [("a", "ana", "slow")]
    assert [it["detail"] for it in shown["failures"]] == ["second", "first"]
    assert shown["rule_hits"] == [
        {"rule": "common", "on": "output", "hits": 5},
        {"rule": "rare", "on": "input", "hits": 1},
    ]


def test_a_turn_touches_nothing_of_the_consoles(adapter, operator, monkeypatch):
    operator.read("overview")
    statements, compiled = [], Sql.compiled

    def noted(statement, dialect):
        statements.append(compiled(statement, dialect)[0])
        return compiled(statement, dialect)

    monkeypatch.setattr(Sql, "compiled", noted)
    adapter.openai().responses.create(model="a", input="hi")
    assert any("INSERT INTO responses" in statement for statement in statements)
    assert [statement for statement in statements if "console" in statement] == []
