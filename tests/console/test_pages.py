"""Signing in, threads and the overview, in Chromium."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.api.guarding.service import CARD, GuardService, redacting
from tests.support.adapter import SECRET
from tests.support.console import ADMIN_SECRET, old_turn, store_old_turns
from tests.support.engine import DONE, failure, pause, text, tool
from tests.support.shop import Shop

pytestmark = pytest.mark.browser
MARKUP = '<img src=x onerror="report(1)"><b>&amp;</b>'


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def ask(adapter, prompt, **more):
    return adapter.http().post("/responses", json={"model": "a", "input": prompt, **more})


def test_only_an_admin_signs_in_and_a_link_survives_it(visitor):
    visitor.goto("/console#/overview")
    visitor.get_by_label("Admin key").fill(SECRET)
    visitor.keyboard.press("Enter")
    expect(visitor.get_by_role("alert")).to_have_text("That is not the secret of an admin or a viewer.")
    visitor.keyboard.type(ADMIN_SECRET + "\n")
    expect(visitor.get_by_text("No turn is running.")).to_be_visible()
    visitor.reload()
    expect(visitor.get_by_role("heading", name="Overview")).to_be_visible()
    assert visitor.evaluate("() => [document.cookie, localStorage.length, sessionStorage.length]") == [
        "",
        0,
        0,
    ]
    visitor.get_by_role("button", name="Sign out").click()
    expect(visitor.get_by_label("Admin key")).to_be_visible()
    assert visitor.context.cookies() == []


def test_a_lost_sign_in_leads_back_to_the_form(page):
    page.context.clear_cookies()
    go(page, "Threads")
    expect(page.get_by_label("Admin key")).to_be_visible()


def test_a_request_id_leads_to_why_the_turn_failed(page, adapter, engine):
    first = ask(adapter, "hello", vars={"plan": "pro"})
    engine.script(500)
    failed = ask(adapter, "again", previous_response_id=first.json()["id"])
    go(page, "Threads")
    page.keyboard.type(failed.headers["x-request-id"] + "\n")
    expect(page.locator(".turn:focus .failure")).to_contain_text("the engine's own words")
    expect(page.get_by_role("complementary")).to_contain_text(re.compile('s1.*"plan": "pro"', re.DOTALL))
    page.go_back()
    expect(page.get_by_role("link", name="hello")).to_be_visible()


def test_filters_and_search_narrow_the_list_and_stay_in_the_address(page, adapter, store_url):
    go(page, "Threads")
    expect(page.get_by_text("No threads yet")).to_be_visible()
    store_old_turns(store_url, [old_turn(time.time() - 99 + n, prompt=f"old {n}") for n in range(60)])
    ask(adapter, "red lamp", user="ana")
    ask(adapter, "blue lamp", model="b")
    titles = page.locator("tbody .title")
    page.get_by_role("button", name="Find").click()
    expect(titles).to_have_count(50)
    page.get_by_role("button", name="Show older threads").click()
    expect(titles).to_have_count(62)
    page.get_by_label("Search").fill("lamp")
    page.keyboard.press("Enter")
    expect(titles).to_have_text(["blue lamp", "red lamp"])
    page.get_by_label("Agent").select_option("b")
    page.reload()
    expect(titles).to_have_text(["blue lamp"])
    page.get_by_label("Status").select_option("failed")
    page.get_by_role("button", name="Clear the filters").click()
    expect(titles).to_have_count(50)


def test_a_running_turn_is_watched_cancelled_and_deleted(page, adapter, engine):
    hold = engine.hold("so far")
    with adapter.http().stream("POST", "/responses", json={"model": "a", "input": "slow", "stream": True}):
        hold.wait_until_reached()
    go(page, "Overview")
    page.get_by_role("link", name="slow").click()
    expect(page.locator(".assistant")).to_have_text("so far")
    page.get_by_role("button", name="Cancel turn 1").click()
    expect(page.locator(".turn .badge")).to_have_text("cancelled")
    for choice, status in [("Keep it", "cancelled"), ("Delete", "deleted")]:
        page.get_by_role("button", name="Delete turn 1").click()
        page.get_by_role("dialog").get_by_role("button", name=choice).click()
        expect(page.locator(".turn .badge")).to_have_text(status)
    expect(page.locator("main")).not_to_contain_text("slow")
    address = page.url
    page.get_by_role("button", name="Delete thread").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No threads yet")).to_be_visible()
    page.goto(address)
    expect(page.get_by_text("Thread not found")).to_be_visible()


def test_a_long_thread_is_read_from_either_end(page, adapter):
    first = ask(adapter, "1")
    http = adapter.http()
    http.headers["x-thread-id"] = first.headers["x-thread-id"]
    for number in range(2, 64):
        http.post("/responses", json={"model": "a", "input": str(number)})
    go(page, "Threads")
    page.keyboard.type(first.json()["id"] + "\n")
    numbers, prompts = [str(number) for number in range(1, 64)], page.locator(".user")
    expect(prompts).to_have_text(numbers[:30])
    page.get_by_role("button", name="Skip to the end (33 later turns)").click()
    expect(prompts).to_have_text(numbers[33:])
    page.get_by_role("button", name="Show earlier turns (33)").click()
    expect(prompts).to_have_text(numbers[3:])
    page.reload()
    page.get_by_role("button", name="Show later turns (33)").click()
    expect(page.locator(".turn:focus .user")).to_have_text("31")
    expect(prompts).to_have_text(numbers[:60])


def test_the_overview_has_each_rules_hits_and_each_guards_delay(page, adapter):
    with GuardService() as guard:
        adapter.reload(rules=[redacting(), guard.rule(on=["input"])])
        shop = Shop(adapter.http())
        assert shop.say(CARD).texts == ["re: [card]"]
        guard.reply = 500, b""
        assert shop.post().status_code == 503
    go(page, "Overview")
    expect(page.get_by_role("listitem").filter(has_text="cards")).to_have_text("cards on output1")
    figures = r"guard guard on input2 checks[\d.]+ m?s on average[\d.]+ m?s at most1 with no verdict"
    expect(page.get_by_role("listitem").filter(has_text="guard")).to_have_text(re.compile(figures))


def test_the_overview_charts_each_agent_and_reads_out_by_keyboard(page, store_url):
    now = time.time()
    old = [old_turn(now - 3 * 86400, agent="b", first_delta=2, tokens=(900, 100))] * 2
    store_old_turns(store_url, [*old, old_turn(now - 7200, status="failed")])
    go(page, "Overview")
    figures = page.locator(".chart .figure")
    expect(figures).to_have_text(["1", "1", "200 ms", "5"])
    page.get_by_role("button", name="7 days").click()
    expect(figures).to_have_text(["3", "1", "2 s", "2,005"])
    page.get_by_role("button", name="b", exact=True).press("Enter")
    expect(figures).to_have_text(["2", "0", "2 s", "2,000"])
    expect(page.get_by_role("button", name="b", exact=True)).to_be_focused()
    page.get_by_role("slider", name="Turns").focus()
    for _ in range(12):
        page.keyboard.press("ArrowLeft")
    expect(page.locator(".turns .readout")).to_contain_text("2 turns")


def test_a_server_that_is_gone_is_reported_and_tried_again(page, adapter):
    adapter.stop()
    go(page, "Threads")
    expect(page.get_by_role("alert")).to_contain_text("The adapter cannot be reached.")
    adapter.start()
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_text("No threads yet")).to_be_visible()


@pytest.mark.parametrize("width", [1280, 360])
def test_what_callers_and_engines_wrote_stays_text_and_fits(page, say, engine, width):
    def check(*places):
        for place in places:
            expect(page.locator(place).first).to_contain_text(MARKUP)
        assert page.locator("main img, main b").count() == 0
        assert page.evaluate("() => document.documentElement.scrollWidth") <= width

    written = MARKUP + "W" * 150
    page.set_viewport_size({"width": width, "height": 800})
    page.get_by_label("User").fill(written)
    page.set_input_files("input[type=file]", {"name": written, "mimeType": "text/html", "buffer": b"x"})
    session = {"type": "session", "id": "s1"}
    engine.script(session, *tool(name=written, output=written), text(written), pause(name=written), DONE)
    say(written)
    engine.script(failure(written))
    say("again")
    in_a_turn = (".user .text", ".chip", ".step summary", ".step", ".assistant", ".approval", ".failure")
    check(*in_a_turn)
    go(page, "Overview")
    check(".listing .title", ".listing .facts")
    go(page, "Threads")
    check("tbody .title", "tbody bdi")
    page.locator("tbody .title").click()
    check(".heading h1", "aside", *in_a_turn)
    page.locator("aside").get_by_role("link", name=MARKUP).click()
    expect(page.get_by_label("User")).to_have_value(written)
    check("tbody .title")
