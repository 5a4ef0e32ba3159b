"""An operator's way through the overview, the list and a thread, in Chromium."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.console.browsing import confirm, open_thread, search
from tests.support.console import KEYS, old_turn, store_old_turns
from tests.support.engine import DONE, Hold, failure, text
from tests.support.serving import ask

pytestmark = pytest.mark.browser


@pytest.fixture
def adapter(serve):
    return serve(keys=KEYS, agent={"client_tools": True, "show": ["files", "progress"]})


@pytest.fixture
def http(adapter):
    return adapter.http()


def test_every_way_back_returns_to_the_same_filters_rows_and_place(page, store_url):
    store_old_turns(store_url, [old_turn(time.time() - n, prompt=f"old {n}") for n in range(1, 161)])
    page.goto("/console#/threads")
    titles = page.locator("tbody .title")
    with page.expect_response(re.compile("key=shop")):
        page.get_by_label("Key").select_option("shop")
    for shown in (100, 150):
        page.get_by_role("button", name="Show older threads").click()
        expect(titles).to_have_count(shown)
    row = page.get_by_role("link", name="old 131", exact=True)
    row.scroll_into_view_if_needed()
    place = page.evaluate("() => scrollY")
    assert place > 3000

    def delete():
        page.get_by_role("button", name="Delete thread").click()
        confirm(page)

    for way_back, left in [(page.go_back, 150), (page.get_by_text("← Threads").click, 150), (delete, 149)]:
        row.click()
        expect(page.get_by_role("heading", name="old 131")).to_be_visible()
        way_back()
        expect(titles).to_have_count(left)
        expect(page.get_by_label("Key")).to_have_value("shop")
        assert (page.evaluate("() => scrollY"), page.url.partition("#")[2]) == (place, "/threads?key=shop")
    page.get_by_role("button", name="Show older threads").click()
    expect(titles).to_have_count(159)
    page.get_by_role("navigation").get_by_role("link", name="Threads").click()
    expect(titles).to_have_count(50)
    page.goto("/console#//")
    expect(page.get_by_label("Message")).to_be_visible()


def test_each_count_of_failures_leads_to_those_turns(page, store_url):
    now = time.time()
    turns = [old_turn(now - 7200, status="failed", backend="http://canary", prompt="lamp")] * 2
    turns += [old_turn(now - 5 * 3600, status="failed", backend="http://stable", tokens=(12_000, 345))]
    turns += [old_turn(now - 3600, agent="b", status="failed")] * 7
    store_old_turns(store_url, [*turns, old_turn(now - 3 * 86400, status="failed")])
    page.goto("/console#/overview")
    latest = page.locator(".listing", has_text="Latest failures")
    causes = page.locator("tbody .cause")

    def follow(way, failures):
        way()
        expect(causes).to_have_count(failures)
        expect(causes.first).to_contain_text("HTTP 503: the model is overloaded")
        page.go_back()

    follow(latest.get_by_role("link", name="All 10").click, 10)
    follow(page.get_by_role("link", name="7 (100%)").click, 7)
    page.get_by_label("Agent", exact=True).select_option("a")
    expect(latest.locator(".facts > :first-child")).to_have_text(["a"] * 3)
    expect(page.locator(".tokens .figure")).to_have_text("12,355")
    expect(page.get_by_role("heading", name="Time to first text")).to_be_visible()
    follow(page.locator(".failures .figure a").click, 3)
    follow(page.locator(".failures .column:has(i)").first.click, 1)

    page.locator("tr.backend", has_text="canary").get_by_role("link").click()
    expect(page.locator("tbody tr")).to_contain_text(["on http://canary"] * 2)
    expect(causes).to_have_count(2)
    page.get_by_role("button", name="Show all failures").click()
    expect(causes).to_have_count(4)
    page.get_by_label("Search").fill("lamp")
    page.keyboard.press("Enter")
    expect(causes).to_have_count(2)
    page.locator("tbody .title").first.click()
    expect(page.locator(".turn:focus")).to_contain_text("backend http://canary")

    page.goto("/console#/overview?agent=gone")
    expect(page.get_by_text("The config has no agent gone now.")).to_be_visible()
    expect(page.locator(".turns .figure")).to_have_text("0")
    expect(latest).to_contain_text("No turn failed")


def test_the_search_box_takes_what_an_operator_pastes(page, http, engine):
    order, keyed = "550e8400-e29b-41d4-a716-446655440000", {"idempotency-key": "k"}
    ask(http, "hay " * 99 + f"Café Zürich {order}", user="ana")
    engine.script(failure("Traceback\n" + "  a frame\n" * 2000 + "KeyError: THE_REAL_CAUSE"))
    _, replayed = (ask(http, "nobody's", headers=keyed) for _ in range(2))
    page.goto("/console#/threads")
    search(page, f"x-request-id: {replayed.headers['x-request-id']}")
    expect(page.locator(".turn:focus .failure pre")).to_have_text(re.compile("is cut.*THE_REAL_CAUSE$", re.S))
    page.go_back()
    for words in (order, "cafe zurich"):
        search(page, order.replace("5", "6"))
        expect(page.get_by_text("Nothing has this id")).to_be_visible()
        search(page, words)
        expect(page.locator(".excerpt")).to_contain_text(order)
    page.get_by_label("User").fill("ana ")
    search(page, "")
    expect(page.locator(".excerpt")).to_have_count(0)
    expect(page.locator("tbody bdi")).to_have_text(["ana"])
    page.get_by_label("none").check()
    expect(page.locator("tbody .title")).to_have_text(["nobody's"])


def test_forks_are_told_apart_and_only_what_the_dialog_names_is_deleted(page, http):
    first = ask(http, "one")
    _, fork, other_fork = (
        ask(http, it, previous_response_id=first.json()["id"]) for it in ("two", "red", "blue")
    )
    open_thread(page, first)
    expect(page.locator(".last-said")).to_have_text(["red", "blue"])
    for action, named in [("Delete thread", fork.headers["x-thread-id"]), ("Delete turn 2", "turn 2")]:
        page.get_by_role("link", name="after turn 1").first.click()
        expect(page.locator(".user")).to_have_text(["one", "red"])
        page.get_by_role("button", name=action).click()
        expect(page.get_by_role("dialog")).to_contain_text(named)
        page.go_back()
        expect(page.locator(".user")).to_have_text(["one", "two"])
        expect(page.locator("dialog")).to_have_count(0)
    assert http.get(f"/responses/{fork.json()['id']}").is_success

    page.get_by_role("button", name="Delete thread").click()
    confirm(page)
    expect(page.locator(".heading .badge")).to_have_text("deleted, kept for its forks")
    for reply in (fork, other_fork):
        open_thread(page, reply)
        page.get_by_role("button", name="Delete thread").click()
        confirm(page)
        page.get_by_role("search").wait_for()
    expect(page.get_by_text("No threads yet")).to_be_visible()
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".chart:is(.turns, .tokens) .figure")).to_have_text(["4", "20"])


def test_an_open_thread_keeps_a_selection_and_follows_deletes_made_elsewhere(page, http, engine):
    first, holds = ask(http, "private"), (Hold(), Hold())
    engine.script(text("so far"), holds[0], text(" and on"), holds[1], failure())
    body = {"model": "a", "input": "slow", "stream": True, "previous_response_id": first.json()["id"]}
    with http.stream("POST", "/responses", json=body) as second:
        holds[0].wait_until_reached()
    page.clock.install()
    open_thread(page, first)
    page.get_by_text("so far").dblclick(position={"x": 3, "y": 8})
    for hold, shown in zip(holds, ("so far and on", "The turn failed"), strict=True):
        hold.release()
        expect(page.locator(".turn").last).to_contain_text(shown)
        assert page.evaluate("() => getSelection().toString()") == "so"
    for reply, statuses in [(first, ["deleted", "failed"]), (second, ["deleted", "deleted"])]:
        http.delete(f"/responses/{reply.headers['x-response-id']}").raise_for_status()
        page.clock.fast_forward(10_000)
        expect(page.locator(".turn .badge")).to_have_text(statuses)
        expect(page.locator("main")).not_to_contain_text("private")
    expect(page.locator(".heading .badge")).to_have_text("last turn deleted")


def test_a_turn_says_which_of_its_tokens_are_estimates(page, http, engine):
    usage = {"type": "usage", "input_tokens": 7, "output_tokens": 1}
    engine.script(text("four"), usage, DONE)
    first = ask(http)
    for script in [(text("abcd" * 3), DONE), (usage, text("abcd" * 5), failure())]:
        engine.script(*script)
        ask(http, "abcd" * 2, headers={"x-thread-id": first.headers["x-thread-id"]})
    open_thread(page, first)
    tokens = [
        "tokens 7 in, 1 outids",
        "estimated tokens [0-9]+ in, 3 out",
        "1 outand an estimated 0 in, 5 out",
    ]
    expect(page.locator(".turn .facts")).to_have_text([re.compile(it) for it in tokens])


def test_a_thread_shows_what_is_beyond_text(page, http, engine):
    tools = [{"type": "function", "name": "weather", "parameters": {}}]
    engine.script({"type": "function_call", "id": "e1", "name": "weather", "arguments": {"at": "Oslo"}}, DONE)
    file = {"type": "input_file", "filename": "map.txt", "file_data": "bm9ydGg="}
    first = ask(http, [{"role": "user", "content": [file]}], tools=tools)
    thread = {"x-thread-id": first.headers["x-thread-id"]}
    engine.script(
        {"type": "progress", "text": "Looking it up"},
        text("It is sunny."),
        {
            "type": "citation",
            "url": "https://weather.example/oslo",
            "title": "Forecast",
            "start": 0,
            "end": 11,
        },
        {"type": "file", "filename": "sky.txt", "media_type": "text/plain", "data": "Ymx1ZQ=="},
        DONE,
    )
    call_id = first.json()["output"][0]["call_id"]
    ask(http, [{"type": "function_call_output", "call_id": call_id, "output": "21 degrees"}], tools=tools)
    engine.script({"type": "data", "value": {"degrees": 21}}, DONE)
    wanted = {"type": "json_schema", "name": "reading", "schema": {"required": ["degrees"]}}
    ask(http, "As JSON", headers=thread, text={"format": wanted})
    engine.script(text("Tomorrow it"), {**DONE, "reason": "length"})
    ask(http, "And tomorrow?", headers=thread)

    open_thread(page, first)
    parts = {
        ".call": "Asks the caller to run weather.*Oslo",
        ".offer": "Offers tools.*weather",
        ".said:has(.code)": "Output of weather.*21 degrees",
        ".progress": "^Looking it up$",
        ".assistant:has(.sources)": r"It is sunny\[1\]\..*Forecast",
        ".offer:has-text('JSON')": 'reading.*"required"',
        "pre.text": '"degrees": 21',
        ".cut-off": "limit of output tokens",
    }
    for place, words in parts.items():
        expect(page.locator(place).first).to_have_text(re.compile(words, re.S))
    for name, content in [("map.txt", "north"), ("sky.txt", "blue")]:
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        assert (download.value.suggested_filename, download.value.path().read_text()) == (name, content)
