"""The list of threads."""

import time

import pytest

from adapter.console import listing
from adapter.model.ids import new_id
from adapter.store.console import browse, teams, word_search
from tests.support.console import old_turn, store_old_turns
from tests.support.engine import DONE, failure, pause
from tests.support.serving import ask


def every_page(operator, **filters):
    pages = [operator.read("threads", **filters)]
    while pages[-1]["next"]:
        pages.append(operator.read("threads", **filters, after=pages[-1]["next"]))
    return [[thread["preview"] for thread in page["threads"]] for page in pages]


def previews(operator, **filters):
    return [preview for page in every_page(operator, **filters) for preview in page]


def test_filters_and_words_narrow_everyones_threads(adapter, operator, engine):
    shop, other = adapter.http(), adapter.http(secret="other")
    shop.post("/responses", json={"model": "a", "input": "red lamp", "user": "ana"})
    other.post("/responses", json={"model": "b", "input": "Blue LÄMP", "user": "ana"})
    engine.script(failure())
    shop.post("/responses", json={"model": "b", "input": "broken", "user": "o'bo%"})
    hold = engine.hold()
    with shop.stream("POST", "/responses", json={"model": "a", "input": "slow", "stream": True}):
        hold.wait_until_reached()
    for filters, found in [
        ({}, ["slow", "broken", "Blue LÄMP", "red lamp"]),
        ({"agent": "b"}, ["broken", "Blue LÄMP"]),
        ({"key": "other"}, ["Blue LÄMP"]),
        ({"user": "ana"}, ["Blue LÄMP", "red lamp"]),
        ({"user": "ana", "key": "shop"}, ["red lamp"]),
        ({"user": "o'bo%"}, ["broken"]),
        ({"user": "%"}, []),
        ({"status": "failed"}, ["broken"]),
        ({"status": "in_progress"}, ["slow"]),
        ({"status": "in_progress", "agent": "b"}, []),
        ({"q": "lamp"}, ["Blue LÄMP", "red lamp"]),
        ({"q": "lamp", "agent": "a"}, ["red lamp"]),
        ({"q": "lamp", "agent": "b", "key": "other", "user": "ana"}, ["Blue LÄMP"]),
        ({"q": '"red" OR blue*'}, []),
        ({"q": "?!"}, []),
    ]:
        assert previews(operator, **filters) == found, filters


def test_a_hit_names_its_turn_and_shows_the_words(adapter, operator):
    responses = adapter.openai().responses
    first = responses.create(model="a", input="start")
    second = responses.create(
        model="a", input="hay " * 100 + "Needle " + "hay " * 100, previous_response_id=first.id
    )
    (hit,) = operator.read("threads", q="needle")["threads"]
    assert f"resp_{hit['turn']}" == second.id
    assert hit["excerpt"] == "…" + "hay " * 10 + "Needle " + "hay " * 28 + "h…"


def test_any_pasted_id_leads_to_its_thread(adapter, operator):
    reply = adapter.http().post("/responses", json={"model": "a", "input": "hi"})
    thread, response = reply.headers["x-thread-id"], reply.json()
    turn = response["id"].removeprefix("resp_")
    spellings = [response["id"], reply.headers["x-request-id"], turn.upper(), f' "{response["id"]}",\n']
    spellings += [f"< X-Request-Id: req_{turn}", f'"request_id":"req_{turn}",', f"request_id=req_{turn}"]
    spellings += [f"Request ID: req_{turn}", f"(req_{turn})", f"GET /v1/responses/resp_{turn}?stream=true"]
    spellings += [f'{{"thread_id": "{thread}", "trace": "{new_id()}", "request_id": "req_{turn}"}}']
    for pasted in [*spellings, response["output"][0]["id"]]:
        assert operator.read("threads", q=pasted, agent="b") == {"open": {"thread": thread, "turn": turn}}
    assert operator.read("threads", q=thread) == {"open": {"thread": thread}}
    chat = adapter.openai().chat.completions.create(model="a", messages=[{"role": "user", "content": "hi"}])
    assert "turn" in operator.read("threads", q=chat.id)["open"]
    assert operator.read("threads", q=f"req_{new_id()}") == {"threads": [], "next": None, "unknown_id": True}


@pytest.mark.parametrize(
    "filters", [{}, {"agent": "b"}, {"key": "other"}, {"q": "turn"}, {"q": "turn", "agent": "b"}]
)
def test_pages_give_each_thread_once_however_little_one_call_looks_at(
    operator, store_url, monkeypatch, filters
):
    monkeypatch.setattr(browse, "THREADS_PER_CALL", 70)
    monkeypatch.setattr(word_search, "MESSAGES_PER_CALL", 70)
    monkeypatch.setattr(teams, "SMALL", 1)
    rare, now = {"agent": "b", "key": "other"}, time.time()
    # Every three share one time, so that pages and calls end among equals.
    turns = [
        old_turn(now - 900 + n // 3, prompt=f"turn {n}", **(rare if n in (0, 131) else {}))
        for n in range(300)
    ]
    store_old_turns(store_url, turns)
    pages = every_page(operator, **filters)
    wanted = [0, 131] if filters.keys() - {"q"} else range(300)
    assert sorted(int(preview[5:]) for page in pages for preview in page) == list(wanted)
    assert len(pages) > 3


def test_titles_are_searched_however_little_one_call_looks_at(adapter, operator, monkeypatch):
    monkeypatch.setattr(word_search, "TITLES_PER_CALL", 3)
    monkeypatch.setattr(listing, "PAGE", 1)
    http, titles = adapter.http(), ["Red lamp", "red LÄMP\0", None, "red", "rug", "lamp, red", "lamp red"]
    for number, title in enumerate(titles):
        thread = ask(http, str(number), model="ab"[number == 6]).headers["x-thread-id"]
        http.post(f"/threads/{thread}", json={"title": title, "metadata": {"red": "lamp"}}).raise_for_status()
    assert previews(operator, q="lamp red", agent="a") == ["5", "1", "0"]


def test_a_thread_is_listed_by_what_it_waits_for(adapter, operator, engine):
    session = {"type": "session", "id": "s1"}
    for prompt in ("answered", "waiting"):
        engine.script(session, pause(), DONE)
        thread = {"x-thread-id": ask(adapter.http(), prompt).headers["x-thread-id"]}
        if prompt == "answered":
            ask(adapter.http(), "no", headers=thread)
    for status, found in [
        ("awaits_approval", ["waiting"]),
        ("completed", ["answered"]),
        ("awaits_outputs", []),
    ]:
        assert previews(operator, status=status) == found


@pytest.mark.parametrize(
    "query",
    [
        {"user": "a\0"},
        {"q": "x" * 1001},
        {"status": "odd"},
        {"after": "nan_"},
        {"q": "a", "after": "x"},
        {"backend": "b"},
        {"status": "failed", "after": "1_"},
    ],
)
def test_a_bad_filter_is_named(operator, query):
    reply = operator.get("threads", params=query)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, list(query)[-1])


def test_an_id_that_is_only_in_a_message_is_searched_for(adapter, operator):
    order = "550e8400-e29b-41d4-a716-446655440000"
    adapter.openai().responses.create(model="a", input=f"My order is {order}")
    assert previews(operator, q=order) == [f"My order is {order}"]


@pytest.mark.parametrize("written", ["Café Zürich", "Cafe\u0301 ZU\u0308RICH"])
def test_an_excerpt_holds_the_match_however_it_is_spelt(adapter, operator, written):
    adapter.openai().responses.create(model="a", input="Straße ﬁne cafés " * 700 + written)
    (hit,) = operator.read("threads", q="cafe zurich")["threads"]
    assert hit["excerpt"] == "…" + ("Straße ﬁne cafés " * 3)[-40:] + written


def test_a_user_is_found_with_a_stray_space_and_so_is_no_user(operator, store_url):
    users = ["ana", "bo ", ""]
    store_old_turns(store_url, [old_turn(time.time() - 9, user=user, prompt=f"of {user}") for user in users])
    for words in ({}, {"q": "of", "key": "shop", "agent": "a"}):
        found = [
            previews(operator, **words, **it) for it in ({"user": "ana "}, {"user": "bo "}, {"no_user": "on"})
        ]
        assert found == [["of ana"], ["of bo "], ["of "]]
