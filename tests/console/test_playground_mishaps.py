"""The playground when a hand slips, or the engine, the network or the config changes under it."""

import pytest
from playwright.sync_api import expect

from tests.console.playing import button, click, click_twice, send
from tests.support.console import Operator
from tests.support.engine import DONE, failure, pause, text

pytestmark = pytest.mark.browser


def test_an_approval_is_offered_again_only_if_the_engine_never_took_it(page, say, engine):
    engine.script(pause(), DONE)
    say("refund")
    engine.script(429)
    click(page, "Approve")
    engine.script(failure("the bank said no"))
    click(page, "Send again")
    expect(page.locator(".failure")).to_contain_text("the bank said no")
    assert [it["resume"]["approve"] for it in engine.requests[1:]] == [True, True]
    expect(page.get_by_role("link", name="Open thread")).to_have_count(2)
    expect(button(page, "Send again")).to_have_count(0)
    click(page, "curl")
    expect(page.locator(".snippet .notice")).to_contain_text("works once")


def test_the_vars_are_those_of_the_field_whatever_a_failed_turn_left(page, say, engine):
    say("hi")
    click(page, "Options")
    page.get_by_label("Vars").fill('{"constructor": "Acme"}')
    engine.script(failure())
    say("again")
    assert engine.last["vars"] == {"constructor": "Acme"}
    page.get_by_label("Vars").fill("")
    click(page, "Regenerate")
    expect(page.locator(".assistant").last).to_have_text("re: again")
    assert engine.last["vars"] == {}


def test_a_second_click_does_nothing_else(page, say, engine):
    hold = engine.hold()
    page.get_by_label("Message").fill("go")
    again = click_twice(page, "Send")
    expect(page.locator(".assistant")).to_have_text("so far")
    again()
    hold.release()
    expect(page.locator(".assistant")).to_have_text("so far and the rest")
    assert engine.cancels == []

    engine.hold()
    send(page, "slow")
    expect(page.locator(".assistant").nth(1)).to_have_text("so far")
    page.get_by_label("Message").fill("unfinished")
    again = click_twice(page, "Stop")
    expect(button(page, "Send")).to_be_enabled()
    again()
    expect(page.get_by_label("Message")).to_have_value("unfinished")

    for _ in range(2):
        engine.script(pause(), DONE)
    say("refund")
    click(page, "Approve")
    expect(page.get_by_role("link", name="Open thread")).to_have_count(4)
    button(page, "Approve").dispatch_event("click", {"detail": 2})
    say("no")
    assert [it.get("resume", {}).get("approve") for it in engine.requests] == [None, None, None, True, False]


def test_escape_stops_a_turn_from_anywhere_on_the_page_and_says_so_at_once(page, engine):
    engine.hold()
    send(page, "go")
    page.locator(".row.frame summary").last.click()
    expect(page.locator(".assistant")).to_have_text("so far")
    page.get_by_role("link", name="Threads").click()
    page.get_by_label("Search").press("Escape")
    page.go_back()
    page.locator(".row.frame summary").last.click()
    assert engine.cancels == []

    held = []
    page.route("**/cancel", lambda route: held.append(route))
    page.keyboard.press("Escape")
    expect(page.locator(".turn .badge")).to_have_text("stopping the engine")
    page.evaluate("() => fetch('/healthz')")  # any request before it has been routed by now
    held[0].continue_()
    expect(page.locator(".turn .badge")).to_have_text("cancelled")


def test_a_deleted_chat_leaves_the_page(page, say, adapter, engine):
    operator = Operator(adapter.url).sign_in()

    def delete_the_thread():
        operator.delete(f"threads/{engine.last['thread_id']}").raise_for_status()

    say("one")
    page.get_by_role("link", name="Open thread").click()
    delete_the_thread()
    page.get_by_role("link", name="Playground").click()
    expect(page.get_by_role("status")).to_have_text("This chat was deleted.")
    expect(page.locator(".turn")).to_have_count(0)

    say("two")
    delete_the_thread()
    send(page, "three")
    expect(page.get_by_role("alert")).to_contain_text("was deleted, or has expired. Send a message to start")
    click(page, "Send")
    expect(page.locator(".assistant")).to_have_text(["re: three"])


def test_the_lists_follow_a_reload_but_a_chat_keeps_its_agent(page, say, adapter, engine):
    say("one")
    agents, plain = page.get_by_label("Agent").locator("option"), adapter.tables["agents"]["b"]
    adapter.reload(agents={"b": plain, "new": plain})
    page.evaluate("() => dispatchEvent(new Event('focus'))")
    expect(agents).to_have_text(["b", "new", "a"])
    send(page, "two")
    expect(page.get_by_role("alert")).to_contain_text("no longer lets this key use this agent")
    expect(page.locator(".assistant")).to_have_text(["re: one"])
    adapter.reload(agents={"newer": plain})
    click(page, "New chat")
    expect(agents).to_have_text(["newer"])
    expect(say("three")).to_contain_text("re: three")


def test_each_file_that_cannot_be_sent_is_named_and_the_others_stay(page, say, adapter, engine):
    adapter.reload(limits={"attachment_bytes": 1024})
    page.reload()
    sizes = {"large.txt": 1025, "good.txt": 1024, "empty.txt": 0}
    files = [{"name": name, "mimeType": "text/plain", "buffer": b"x" * size} for name, size in sizes.items()]
    page.set_input_files("input[type=file]", files)
    expect(page.get_by_role("alert")).to_have_text(
        "Not attached: large.txt is larger than limits.attachment_bytes (1 KiB). empty.txt is empty."
    )
    say("see")
    assert [it["filename"] for it in engine.last["attachments"]] == ["good.txt"]


def test_stop_says_that_tools_may_have_run(page, say, engine):
    engine.script(pause(), DONE)
    say("refund")
    engine.hold()
    click(page, "Approve")
    expect(page.locator(".assistant").last).to_have_text("so far")
    click(page, "Stop")
    expect(page.locator(".turn").last).to_contain_text("The tool that you approved may have run")
    engine.hold("and now")
    send(page, "go on")
    expect(page.locator(".assistant").last).to_have_text("and now")
    click(page, "Stop")
    expect(page.locator(".turn").last).to_contain_text("The agent's tools may have run")


def test_an_approval_stays_through_turns_that_the_engine_never_took(page, say, engine):
    engine.script(pause(), DONE)
    say("refund")
    engine.script(429)
    click(page, "Approve")
    expect(button(page, "Send again")).to_be_visible()
    engine.script(429)
    expect(say("hello?")).to_contain_text("upstream_rate_limited")
    engine.script(text("Refunded."), DONE)
    click(page, "Approve")
    expect(page.locator(".assistant").last).to_have_text("Refunded.")
    expect(button(page, "Send")).to_be_enabled()
    assert (engine.session, engine.last["resume"]["approve"]) == ("s1", True)
    expect(button(page, "Approve")).to_have_count(0)


def test_a_chat_that_waits_for_an_answer_is_left_only_after_a_question(page, say, engine):
    engine.script(pause(), DONE)
    say("refund")
    page.get_by_label("User").fill("bo")
    click_twice(page, "Approve")
    click(page, "Keep it")
    expect(page.get_by_label("User")).to_have_value("")
    for label, other, own in [("Agent", "b", "a"), ("Key", "other", "shop")]:
        page.get_by_label(label).select_option(other)
        click(page, "Keep it")
        expect(page.get_by_label(label)).to_have_value(own)
    click(page, "New chat")
    click(page, "Keep it")
    assert len(engine.requests) == 1

    engine.script(pause("p2"), DONE)
    click(page, "Approve")
    expect(page.get_by_role("link", name="Open thread")).to_have_count(2)
    assert engine.last["resume"]["approve"] is True
    page.get_by_label("Key").select_option("other")
    click(page, "Start a new chat")
    expect(page.locator(".turn")).to_have_count(0)
    say("hi")
    assert (engine.last["key"], engine.session) == ("other", None)


def test_after_an_engines_restart_the_advice_for_an_approval_works(page, say, engine):
    engine.script(pause(), DONE)
    say("refund")
    engine.sessions.clear()
    click(page, "Approve")
    expect(page.locator(".failure")).to_contain_text("no tool ran. Send a message in this thread")
    thread = engine.last["thread_id"]
    expect(say("again")).to_contain_text("re: again")
    assert engine.last["thread_id"] == thread
