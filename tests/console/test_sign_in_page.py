"""Signing in, and what its end does to the page, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from adapter.console.guesses import PER_CLIENT
from tests.console.playing import button, click, send, sign_in
from tests.support.console import ADMIN_SECRET, KEYS, Operator

pytestmark = pytest.mark.browser


def end_elsewhere(page, adapter):
    """The browser keeps its cookie, which no longer counts."""
    other = Operator(adapter.url)
    other.cookies = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
    other.headers["x-csrf-token"] = other.read("session")["csrf_token"]
    other.delete("session").raise_for_status()


def test_an_ended_sign_in_says_so_and_keeps_the_work(page, say, adapter, engine):
    say("one")
    click(page, "Options")
    page.get_by_label("Instructions").fill("Be brief.")
    end_elsewhere(page, adapter)
    send(page, "my draft")
    expect(page.get_by_role("dialog")).to_contain_text("Your sign-in has ended.")
    for _ in range(3):
        page.keyboard.press("Escape")
    sign_in(page)

    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    expect(page.get_by_label("Message")).to_have_value("my draft")
    assert len(engine.requests) == 1
    click(page, "Send")
    expect(page.locator(".assistant")).to_have_text(["re: one", "re: my draft"])
    assert (engine.session, engine.last["instructions"]) == ("s1", "Be brief.")

    end_elsewhere(page, adapter)
    page.get_by_role("link", name="Threads").click()
    sign_in(page)
    expect(page.locator("tbody .title")).to_have_text(["one"])

    end_elsewhere(page, adapter)
    click(page, "Sign out")
    expect(page.locator("main").get_by_label("Admin key")).to_be_visible()
    sign_in(page)
    page.get_by_role("link", name="Playground").click()
    expect(page.get_by_text("Send the agent a message")).to_be_visible()


def test_a_second_tab_takes_up_a_new_sign_in(page, say):
    say("one")
    first = page.context.new_page()
    first.goto("/console")

    def sign_in_anew():
        click(first, "Sign out")
        sign_in(first)
        button(first, "Sign out").wait_for()

    sign_in_anew()
    say("two")
    expect(page.locator(".assistant")).to_have_text(["re: one", "re: two"])
    sign_in_anew()
    click(page, "Sign out")
    expect(page.get_by_label("Admin key")).to_be_visible()
    assert page.context.cookies() == []


def test_an_adapter_on_another_port_keeps_its_own_sign_in(page, say, serve, tmp_path):
    other = page.context.new_page()
    other.goto(serve(keys=KEYS, store={"url": f"sqlite:///{tmp_path}/other.db"}).url + "/console")
    sign_in(other)
    button(other, "Sign out").wait_for()
    say("one")
    click(other, "Sign out")
    other.get_by_label("Admin key").wait_for()
    expect(say("two")).to_contain_text("re: two")


def test_a_double_click_signs_in_once(visitor):
    held = []
    visitor.get_by_label("Admin key").fill(ADMIN_SECRET)
    visitor.route("**/api/session", lambda route: held.append(route))
    button(visitor, "Sign in").dblclick()
    visitor.get_by_label("Admin key").press("Enter")
    visitor.evaluate("() => fetch('/healthz')")  # any request before it has been routed by now
    assert len(held) == 1
    held[0].continue_()
    button(visitor, "Sign out").wait_for()


def test_too_many_wrong_secrets_say_how_long_to_wait(visitor, adapter):
    visitor.get_by_label("Admin key").fill(ADMIN_SECRET)
    with Operator(adapter.url) as guesser:
        for _ in range(PER_CLIENT):
            guesser.post("session", json={"secret": "guess"})
    click(visitor, "Sign in")
    expect(visitor.get_by_role("alert")).to_have_text(re.compile(r"Too many wrong secrets .* again in \d+ s"))
    expect(button(visitor, "Sign in")).to_be_enabled()


def test_a_viewer_who_signs_in_over_an_admins_page_keeps_nothing_of_it(page, say, adapter):
    viewer = {"name": "audit", "secret": "audit", "role": "viewer", "sees": ["other"]}
    adapter.reload(keys=[*KEYS, viewer])
    adapter.openai(secret="other").responses.create(model="a", input="theirs")
    expect(page.locator(".who")).to_have_text("ops · admin")
    say("not theirs")
    end_elsewhere(page, adapter)
    send(page, "a draft")
    page.get_by_role("dialog").get_by_label("viewer key").fill("audit")
    page.keyboard.press("Enter")

    expect(page.locator(".who")).to_have_text("audit · viewer of other")
    expect(page.get_by_role("navigation", name="Pages").get_by_role("link")).to_have_text(
        ["Threads", "Overview"]
    )
    expect(page.locator("tbody .title")).to_have_text(["theirs"])
    page.goto("/console#/playground")
    expect(page.locator("tbody .title")).to_have_text(["theirs"])
    expect(page.locator("body")).not_to_contain_text("not theirs")


def test_an_expired_key_is_told_so(page, adapter):
    adapter.reload(keys=[KEYS[-1] | {"expires": "2020-01-01"}])
    page.get_by_role("link", name="Threads").click()
    sign_in(page)
    expect(page.get_by_role("alert")).to_contain_text("The key expired at the end of 2020-01-01 UTC.")
