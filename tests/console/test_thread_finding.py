"""Finding a thread in Chromium: by words, titles, statuses and pasted ids, and the way back."""

import re
import time

import pytest
from playwright.sync_api import expect

from adapter.console import listing
from tests.console.browsing import open_thread, search
from tests.support.console import KEYS, old_turn, store_old_turns
from tests.support.engine import DONE, failure, pause
from tests.support.serving import ask

pytestmark = pytest.mark.browser


@pytest.fixture
def adapter(serve):
    return serve(keys=KEYS, agent={"client_tools": True})


@pytest.fixture
def http(adapter):
    return adapter.http()


def go_on(http, reply, prompt):
    return ask(http, prompt, headers={"x-thread-id": reply.headers["x-thread-id"]})


def test_a_search_with_a_status_lists_each_match_once_over_many_replies(page, http, engine, monkeypatch):
    monkeypatch.setattr(listing, "PAGE", 2)
    for first in [ask(http, f"lamp {number}") for number in range(5)]:
        engine.script(failure())
        go_on(http, first, "lamp, cracked")
    go_on(http, first, "never mind")
    for query, statuses in [
        ("q=lamp&status=failed", ["failed"] * 5),
        ("q=lamp", ["failed"] * 5),
        ("q=cracked&status=completed", ["completed"]),
    ]:
        page.goto(f"/console#/threads?{query}")
        expect(page.locator("tbody .badge").first).to_be_visible()
        expect(page.locator(".below")).to_be_empty()
        expect(page.locator("tbody .badge")).to_have_text(statuses)
    expect(page.locator(".excerpt")).to_have_text("lamp, cracked")
    page.locator("tbody .title").click()
    expect(page.locator(".turn:focus h2")).to_have_text("Turn 2")


def test_the_links_between_a_fork_and_its_original_lead_to_where_they_part(page, http, monkeypatch):
    monkeypatch.setattr("adapter.console.thread.TURNS_PER_PAGE", 4)
    first = ask(http, "1")
    fifth = [go_on(http, first, str(number)) for number in range(2, 13)][3]
    fork = ask(http, "other", previous_response_id=fifth.json()["id"])
    for _ in range(6):
        go_on(http, fork, "more")
    page.goto(f"/console#/threads/{fork.headers['x-thread-id']}")
    for link, prompt in [("a thread, after turn 5", "5"), ("after turn 5", "other")]:
        page.get_by_role("link", name=link, exact=True).click()
        expect(page.locator(".turn.sought:focus .user")).to_have_text(prompt)


def test_an_id_is_found_in_any_text_and_back_keeps_the_loaded_rows(page, http, store_url):
    store_old_turns(store_url, [old_turn(time.time() - n, prompt=f"old {n}") for n in range(1, 61)])
    request_id = ask(http, "lamp").headers["x-request-id"]
    page.goto("/console#/threads?q=old")
    page.get_by_role("button", name="Show older threads").click()
    for pasted in (f"Request ID: {request_id}", f"({request_id})"):
        expect(page.locator("tbody tr")).to_have_count(60)
        search(page, pasted)
        expect(page.locator(".turn:focus .user")).to_have_text("lamp")
        page.go_back()
        expect(page.get_by_label("Search")).to_have_value("old")
        assert page.url.endswith("#/threads?q=old")
    expect(page.locator("tbody tr")).to_have_count(60)
    expect(page.locator(".below")).to_be_empty()


def test_a_title_is_listed_and_searched(page, http, engine):
    titled = ask(http, "Where is it?")
    engine.script(failure())
    go_on(http, titled, "Well?")
    ask(http, "untitled")
    http.post(f"/threads/{titled.headers['x-thread-id']}", json={"title": "Zürich <b>parcel</b>"})
    title = "Zürich <b>parcel</b>"
    for query, titles in [
        ("", ["untitled", title]),
        ("q=parcel+zurich", [title]),
        ("agent=a", ["untitled", title]),
        ("q=parcel&status=failed", [title]),
    ]:
        page.goto(f"/console#/threads?{query}")
        expect(page.locator("tbody .title")).to_have_text(titles)
    page.locator("tbody .title").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(title)


def test_threads_that_wait_have_a_status_of_their_own(page, http, engine):
    engine.script({"type": "session", "id": "s1"}, pause(), DONE)
    waiting = ask(http, "refund it")
    engine.script({"type": "function_call", "id": "e1", "name": "look", "arguments": {}}, DONE)
    ask(http, "look it up", tools=[{"type": "function", "name": "look", "parameters": {}}])
    ask(http, "thank it")
    statuses = ["completed", "awaits the caller's tools", "awaits approval"]
    page.goto("/console#/threads")
    expect(page.locator("tbody .badge")).to_have_text(statuses)
    for words in ("", "it"):
        page.get_by_label("Search").fill(words)
        for status in statuses:
            page.get_by_label("Status").select_option(label=status)
            expect(page.locator("tbody .badge")).to_have_text([status])
    open_thread(page, waiting)
    expect(page.locator(".heading .badge")).to_have_text(["awaits approval"])
    go_on(http, waiting, "no")
    page.goto("/console#/threads?status=awaits_approval")
    expect(page.get_by_text("No thread matches")).to_be_visible()


def test_no_old_search_or_backend_is_carried_along(page, store_url):
    turns = [old_turn(time.time() - 9, agent=it, status="failed", backend=f"http://{it}") for it in "ab"]
    store_old_turns(store_url, turns)
    page.goto("/console#/threads?status=failed&agent=a&backend=http://a&since=1")
    expect(page.locator("tbody tr")).to_contain_text(["on http://a"])
    page.get_by_label("Agent").select_option("b")
    expect(page.locator("tbody tr")).to_contain_text(["on http://b"])
    assert page.url.endswith("#/threads?agent=b&status=failed&since=1")

    page.get_by_role("navigation").get_by_role("link", name="Overview").click()
    page.locator(".listing", has_text="Latest failures").locator(".title").first.click()
    page.get_by_text("← Threads").click()
    expect(page).to_have_url(re.compile("#/threads$"))
    expect(page.locator("tbody tr")).to_have_count(2)


@pytest.mark.parametrize("width", [1280, 360])
def test_a_row_shows_a_failures_cause_and_its_time_and_long_names_fit(page, adapter, engine, width):
    def fits():
        assert page.evaluate("() => document.documentElement.scrollWidth") <= width

    name, cause = "W" * 64, "the shelf " + "of the warehouse " * 8 + "is empty"
    agents = {name: {"engine": "workflow", "backends": [{"url": f"{engine.url}/run?{name}"}]}}
    adapter.reload(agents=agents, keys=[*KEYS, {"name": name, "secret": "long"}])
    frames = '  File "graph.py", line 7, in step\n    run()\n' * 9
    engine.script(failure(f"Traceback (most recent call last):\n{frames}KeyError: {cause}\nDuring task 'x'"))
    ask(adapter.http(secret="long"), model=name)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(f"/console#/threads?status=failed&agent={name}&key={name}&backend={engine.url}/run?{name}")
    page.reload()
    expect(page.locator(".cause")).to_contain_text(f"KeyError: {cause}")
    assert page.locator(".cause").evaluate("(it) => it.scrollWidth <= it.clientWidth")
    page.locator("tbody time").hover(timeout=5000)  # it fails if the row's link is in the way
    fits()
    page.locator("tbody .title").click()
    expect(page.locator("aside")).to_contain_text(name)
    fits()
    page.goto(f"/console#/threads?agent={name}&user={name}")
    expect(page.get_by_text("No thread matches")).to_be_visible()
    fits()
