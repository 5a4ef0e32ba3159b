"""The playground, in Chromium."""

import base64

import pytest
from playwright.sync_api import expect

from tests.console.playing import click, run_snippet
from tests.support.engine import DONE, failure, pause, text, tool

pytestmark = pytest.mark.browser


def attach(page, name, content):
    page.set_input_files("input[type=file]", {"name": name, "mimeType": "text/plain", "buffer": content})


def test_a_chat_carries_its_options_and_shows_both_sides(page, say, engine):
    page.get_by_label("Key").select_option("other")
    page.get_by_label("User").fill("ana")
    click(page, "Options")
    page.get_by_label("Instructions").fill("Be brief.")
    page.get_by_label("Vars").fill('{"id": 12345678901234567891}')
    page.get_by_label("Extra fields").fill('{"locale": "pt"}')
    attach(page, "notes.txt", b"hello")
    engine.script({"type": "reasoning", "delta": "hm"}, *tool(), text("It is "), text("sunny."), DONE)
    turn = say("Weather?")

    sent = engine.last
    assert (sent["key"], sent["user"], sent["instructions"]) == ("other", "ana", "Be brief.")
    assert (sent["vars"], sent["input"]["locale"]) == ({"id": 12345678901234567891}, "pt")
    assert [(it["filename"], base64.b64decode(it["data"])) for it in sent["attachments"]] == [
        ("notes.txt", b"hello")
    ]
    expect(turn.locator(".assistant")).to_have_text("It is sunny.")
    turn.get_by_text("weather", exact=True).click()
    expect(turn.get_by_text('"city": "Oslo"')).to_be_visible()
    expect(page.locator(".row.request")).to_contain_text('"id": 12345678901234567891')
    row = page.locator(".row.frame", has_text='"delta": "sunny."')
    expect(row.locator(".made")).to_contain_text('response.output_text.delta "sunny."')
    expect(page.locator(".row.end")).to_contain_text("response.completed")

    page.get_by_label("Vars").fill("")
    say("And tomorrow?")
    assert (engine.session, engine.last["vars"], engine.last["attachments"]) == ("s1", {}, [])
    click(turn, "Inspect")
    expect(page.locator(".row.request")).to_contain_text("Weather?")


def test_text_shows_as_it_comes_and_stop_keeps_it(page, engine):
    engine.hold("so far")
    page.get_by_label("Message").fill("go")
    click(page, "Send")
    expect(page.locator(".assistant")).to_have_text("so far")
    click(page, "Stop")
    expect(page.locator(".turn .badge")).to_have_text("cancelled")
    expect(page.locator(".assistant")).to_have_text("so far")
    assert len(engine.await_cancels()) == 1


def test_regenerate_replaces_the_last_answer_with_a_fork(page, say, engine):
    say("one")
    say("two")
    engine.script(text("another"), DONE)
    click(page, "Regenerate")
    expect(page.locator(".assistant")).to_have_text(["re: one", "another"])
    assert (engine.session, engine.history) == (None, ["one", "re: one"])
    page.get_by_role("link", name="Open thread").nth(1).click()
    expect(page.get_by_role("link", name="a thread, after turn 1")).to_be_visible()
    page.go_back()
    expect(page.locator(".assistant")).to_have_text(["re: one", "another"])


@pytest.mark.parametrize(("choice", "approve"), [("Approve", True), ("Decline", False)])
def test_an_approval_is_answered_once(page, say, engine, choice, approve):
    engine.script(text("Refund?"), pause(), DONE)
    say("refund")
    engine.script(text("Understood."), DONE)
    click(page, choice)
    expect(page.locator(".assistant").last).to_have_text("Understood.")
    assert engine.last["resume"]["approve"] is approve
    expect(page.get_by_role("button", name=choice)).to_have_count(0)


def test_a_failure_shows_the_engines_own_words(say, engine):
    engine.script(text("Let me"), failure("disk full"))
    expect(say("hi").locator(".failure")).to_contain_text("upstream_errordisk full")


def test_a_refusal_says_why_and_keeps_the_message(page, engine):
    click(page, "Options")
    page.get_by_label("Message").fill("keep me")
    for field, value, problem in [
        ("Vars", "{plan: 1}", "Vars must be a JSON object"),
        ("Vars", "5", "Vars must be a JSON object"),
        ("Extra fields", '{"session_id": 1}', "Refused with 400 invalid_extra_fields"),
    ]:
        page.get_by_label(field).fill(value)
        click(page, "Send")
        expect(page.get_by_role("alert")).to_contain_text(problem)
        expect(page.get_by_label("Message")).to_have_value("keep me")
        page.get_by_label(field).fill("")
    assert engine.requests == []


def test_another_user_starts_another_chat(page, say, engine):
    say("one")
    page.get_by_label("User").fill("bo")
    page.keyboard.press("Tab")
    say("two")
    assert (engine.last["user"], engine.session, engine.history) == ("bo", None, [])


@pytest.mark.parametrize("tab", ["curl", "Python"])
def test_the_copied_request_runs_and_sends_the_same(page, say, engine, tab):
    page.get_by_label("Key").select_option("front")
    page.get_by_label("User").fill(" o'bo $x José 李 ")
    click(page, "Options")
    page.get_by_label("Vars").fill(
        '{"on": true, "none": null, "words": ["true", "is null", false], "n": 1.0}'
    )
    attach(page, "it's.txt", b"x" * 200_000)
    say('It\'s "$HOME" `id` \\n\nJSON\ntrue,\né😀')
    code, printed = run_snippet(page, tab, "front-secret")

    assert "re: " in printed
    first, second = ({**sent, "response_id": None, "thread_id": None} for sent in engine.requests)
    assert repr(first) == repr(second)
    assert first["user"] == "o'bo $x José 李"
    assert "front-secret" not in code


def test_the_options_leave_room_for_the_chat(page):
    click(page, "Options")
    for width, height in [(1366, 650), (900, 600), (800, 600), (360, 640)]:
        page.set_viewport_size({"width": width, "height": height})
        assert page.get_by_role("log").bounding_box()["height"] >= height / 2
        for label in ("Instructions", "Strict", "Message"):
            page.get_by_label(label).click(trial=True)
        page.get_by_role("button", name="Python").click(trial=True)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= width
