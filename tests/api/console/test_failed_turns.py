"""Failed turns: every count leads to them, and their words are found."""

import json
import time
import traceback

import pytest

from adapter.console import listing
from adapter.store.console import failures, word_search
from tests.support.console import KEYS, Operator, old_turn, store_old_turns
from tests.support.engine import ScriptedEngine, failure, text
from tests.support.serving import ask


def rows(operator, **filters):
    pages = [operator.read("threads", **filters)]
    while pages[-1]["next"]:
        pages.append(operator.read("threads", **filters, after=pages[-1]["next"]))
    return [row for page in pages for row in page["threads"]]


def test_a_failure_is_listed_and_searched_though_its_thread_went_on(adapter, operator, engine):
    http = adapter.http()
    thread = {"x-thread-id": ask(http, "about a lamp", user="ana").headers["x-thread-id"]}
    engine.script(text("Let me see"), failure("Traceback:\n  File graph.py\nKeyError: 'shelf'"))
    failed = ask(http, "It is cracked " + "and " * 40_000 + "wobbly", user="ana", headers=thread)
    ask(http, "hello?", user="ana", headers=thread)

    (row,) = rows(operator, status="failed")
    assert f"resp_{row['turn']}" == failed.headers["x-response-id"]
    assert (row["depth"], row["failure"]["detail"]) == (2, "KeyError: 'shelf'")
    for words in ("CRACKED wobbly", "see", "keyerror shelf"):
        assert [it["turn"] for it in rows(operator, q=words)] == [row["turn"]]
        assert http.get("/search", params={"q": words, "user": "ana"}).json()["data"] == []
    assert rows(operator, q="wobbly")[0]["excerpt"].endswith("and wobbly")
    assert len(rows(operator, q="lamp", status="failed", user="ana", key="shop", agent="a")) == 1
    for other in ({"user": "bo"}, {"key": "other"}, {"agent": "b"}, {"status": "cancelled"}):
        assert rows(operator, q="cracked", **other) == []
    assert [(it["status"], it["depth"]) for it in rows(operator, q="cracked", status="completed")] == [
        ("completed", 2)
    ]
    operator.delete(f"turns/{row['turn']}").raise_for_status()
    assert rows(operator, q="cracked") == rows(operator, status="failed") == []


def raised(error, cause=None):
    try:
        raise error from cause
    except Exception:
        return error


def traceback_of(error, cause=None):
    return "".join(traceback.format_exception(raised(error, cause)))


def test_a_row_has_the_part_of_an_error_that_names_its_cause(adapter, operator, engine):
    noted = ValueError("no shelf")
    noted.add_note("During task with name 'stock'")
    for said, line in [
        (traceback_of(KeyError("shelf")), "KeyError: 'shelf'"),
        (
            traceback_of(noted, raised(KeyError("first"))),
            "ValueError: no shelf During task with name 'stock'",
        ),
        (traceback_of(ExceptionGroup("in a task group", [raised(KeyError("shelf"))])), "KeyError: 'shelf'"),
        (json.dumps({"path": "/x" * 200, "detail": traceback_of(KeyError("shelf"))}), "KeyError: 'shelf'"),
        ("ValueError: no shelf by that name in this warehouse\nSee the manual", None),
        ("a" * 400 + " no shelf", "a" * 120 + " … " + "a" * 111 + " no shelf"),
        (
            "Failed\n\tat A.b(A.java:1)\nCaused by: NoShelf\n\tat C.d(C.java:2)\n\t... 9 more",
            "Caused by: NoShelf",
        ),
        ("TypeError: no shelf\n    at step (graph.js:7)", "TypeError: no shelf"),
        ('{\n  "error": "no shelf"\n}\n', '{ "error": "no shelf" }'),
    ]:
        engine.script(failure(said))
        ask(adapter.http())
        assert rows(operator, status="failed")[0]["failure"]["detail"] == (line or said.replace("\n", " "))


def test_each_count_lists_its_own_failures_however_little_one_call_looks_at(operator, store_url, monkeypatch):
    monkeypatch.setattr(failures, "TURNS_PER_CALL", 40)
    monkeypatch.setattr(listing, "PAGE", 7)
    now, statuses = time.time(), ("completed", "failed", "completed", "cancelled", "failed")
    turns = [
        old_turn(now - 700 * n, agent="ab"[n % 2], backend=f"http://{n % 3}", status=statuses[n % 5])
        for n in range(150)
    ]
    store_old_turns(store_url, turns)
    while (shown := operator.read("overview"))["counted_since"] > shown["since"]:
        pass
    since, step = shown["since"], shown["step"]
    for agent in shown["agents"]:
        for series in (agent, *agent["backends"]):
            scope = {"agent": agent["name"], "backend": "" if series is agent else series["name"]}
            listed = rows(operator, status="failed", since=since, **scope)
            assert len({row["turn"] for row in listed}) == len(listed) == series["total"]["failed"] > 0
        assert sum(backend["total"]["turns"] for backend in agent["backends"]) == agent["total"]["turns"]
    for at in (0, 11, 23):
        column = rows(operator, status="failed", since=since + at * step, until=since + (at + 1) * step)
        assert len(column) == shown["all"]["steps"][at]["failed"]


@pytest.mark.parametrize("bound", ["SEARCHED_PER_CALL", "CHARACTERS_PER_CALL", "TURNS_PER_CALL"])
def test_a_search_gives_failed_turns_among_the_others_each_once(operator, store_url, monkeypatch, bound):
    monkeypatch.setattr(failures, bound, 9)
    monkeypatch.setattr(word_search, "MESSAGES_PER_CALL", 20)
    now = time.time()
    turns = [
        old_turn(now - 900 + n, prompt=f"turn {n}", status="completed" if n % 4 else "failed")
        for n in range(80)
    ]
    store_old_turns(store_url, turns)
    assert sorted(int(row["preview"][5:]) for row in rows(operator, q="turn")) == list(range(80))


def test_the_lists_of_the_overview_are_the_chosen_agents(adapter, operator, engine, store_url, monkeypatch):
    monkeypatch.setattr(failures, "TURNS_PER_CALL", 10)
    now = time.time()
    busy = [old_turn(now - 60 + n, status="failed") for n in range(30)]
    store_old_turns(store_url, [old_turn(now - 5 * 3600, agent="b", status="failed"), *busy])
    hold = engine.hold()
    with adapter.http().stream("POST", "/responses", json={"model": "a", "input": "slow", "stream": True}):
        hold.wait_until_reached()
    for agent, failed, running in [("", "aaaaaa", 1), ("a", "aaaaaa", 1), ("b", "b", 0), ("gone", "", 0)]:
        while (shown := operator.read("overview", agent=agent))["counted_since"] > shown["since"]:
            pass
        assert "".join(turn["agent"] for turn in shown["failures"]) == failed
        assert shown["running_count"] == len(shown["running"]) == running
        assert shown["agent_is_configured"] == (agent != "gone")


def test_a_canary_has_figures_of_its_own(serve, engine):
    with ScriptedEngine() as canary:
        names = [f"{engine.url}/run", f"{canary.url}/run", f"{canary.url}/standby"]
        backends = [{"url": url, "weight": weight} for url, weight in zip(names, (1, 1, 0), strict=True)]
        adapter = serve(keys=KEYS, agents={"a": {"engine": "workflow", "backends": backends}})
        for _ in range(6):
            canary.script(failure())
        http, operator = adapter.http(), Operator(adapter.url).sign_in()
        for _ in range(6):
            ask(http)
    good, bad = len(engine.requests), len(canary.requests)
    (agent,) = operator.read("overview")["agents"]
    assert [
        (it["name"], it["weight"], it["total"]["turns"], it["total"]["failed"]) for it in agent["backends"]
    ] == [(names[0], 1, good, 0), (names[1], 1, bad, bad), (names[2], 0, 0, 0)]
    assert agent["backends"][0]["total"]["first_delta_median"] > 0
    listed = rows(operator, status="failed", backend=names[1])
    assert len(listed) == bad > 0
    thread = operator.read(f"threads/{listed[0]['id']}")
    assert thread["backend"] == thread["turns"][0]["backend"] == names[1]
