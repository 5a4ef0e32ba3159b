"""Cancels and deletes in Chromium: what the page says of each is what its caller then finds."""

import pytest
from playwright.sync_api import expect

from tests.console.browsing import confirm, open_thread, search
from tests.support.console import KEYS
from tests.support.serving import ask

pytestmark = pytest.mark.browser
VIEWER = {"name": "reader", "secret": "viewer-secret-0123456789", "role": "viewer", "sees": ["shop"]}


@pytest.fixture
def adapter(serve):
    return serve(keys=[*KEYS, VIEWER])


@pytest.fixture
def http(adapter):
    return adapter.http()


def after(http, reply, prompt):
    return ask(http, prompt, previous_response_id=reply.json()["id"])


def start_slow_turn(http, engine):
    hold = engine.hold()
    with http.stream("POST", "/responses", json={"model": "a", "input": "slow", "stream": True}) as reply:
        hold.wait_until_reached()
    return reply


def test_the_page_says_which_turns_outlive_their_thread_and_what_the_caller_can_do(page, http):
    first = ask(http, "lamp")
    second, fork = (after(http, first, it) for it in ("rug", "chair"))
    dialog = page.get_by_role("dialog")
    page.goto("/console#/threads?q=rug")
    page.locator("tbody .title").click()
    page.get_by_role("button", name="Delete thread").click()
    expect(dialog).to_contain_text("Turn 2 goes for good.")
    expect(dialog).to_contain_text(
        "Turn 1 stays, since a fork stands on it. The caller can still read, search"
    )
    confirm(page)
    expect(page.locator(".notice")).to_contain_text("The caller can still read, search and continue it")
    expect(page.locator(".user")).to_have_text(["lamp"])
    assert [http.get(f"/responses/{it.json()['id']}").status_code for it in (first, second)] == [200, 404]
    assert http.get("/search?q=lamp").json()["data"]
    later_fork = after(http, first, "sofa").raise_for_status()
    page.go_back()
    expect(page.get_by_text("No thread matches")).to_be_visible()

    http.delete(f"/threads/{later_fork.headers['x-thread-id']}").raise_for_status()
    open_thread(page, fork)
    page.get_by_role("button", name="Delete thread").click()
    expect(dialog).to_contain_text("Turn 1 is from a deleted thread, and goes too unless another fork")
    confirm(page)
    page.get_by_role("search").wait_for()
    assert http.get(f"/responses/{first.json()['id']}").status_code == 404


def test_a_shared_turn_is_deleted_with_a_warning_and_leaves_every_row(page, http):
    first = ask(http, "private")
    _, fork, _ = (after(http, first, it) for it in ("two", "red", "blue"))
    dialog, original = page.get_by_role("dialog"), first.headers["x-thread-id"]
    open_thread(page, first)
    for depth, check in [(1, expect(dialog).to_contain_text), (2, expect(dialog).not_to_contain_text)]:
        page.get_by_role("button", name=f"Delete turn {depth}").click()
        check("fork")
        page.get_by_role("button", name="Keep it").click()

    page.goto("/console#/threads?q=private")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("navigation").get_by_role("link", name="Threads").click()
    expect(page.locator("tbody .title")).to_have_text(["private"] * 3)
    page.locator(f"tbody .title[href*='{fork.headers['x-thread-id']}']").click()
    page.get_by_role("button", name="Delete turn 1").click()
    expect(dialog).to_contain_text(f"It belongs to the original thread, {original}, which loses it too")
    expect(page.get_by_role("button", name="Keep it")).to_be_focused()
    confirm(page)
    expect(page.locator(".turn .badge").first).to_have_text("deleted")
    page.go_back()
    expect(page.locator("tbody .title")).to_have_text(["blue", "red", "two"])
    page.go_back()
    expect(page.get_by_text("No thread matches")).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(0)


def test_a_row_loses_the_words_of_a_turn_that_its_thread_shows_as_deleted(page, http):
    second = after(http, ask(http, "one"), "private")
    page.goto("/console#/threads?q=private")
    expect(page.locator(".excerpt")).to_contain_text("private")
    http.delete(f"/responses/{second.json()['id']}").raise_for_status()
    page.locator("tbody .title").click()
    expect(page.locator(".turn .badge").last).to_have_text("deleted")
    page.go_back()
    expect(page.get_by_text("No thread matches")).to_be_visible()


def test_the_dialogs_say_that_seeded_history_and_uploads_stay(page, http):
    form = {"files": {"file": ("a.txt", b"a")}, "data": {"purpose": "user_data"}}
    upload = http.post("/files", **form).json()["id"]
    prompt = {"role": "user", "content": [{"type": "input_file", "file_id": upload}]}
    open_thread(page, ask(http, [{"role": "user", "content": "seeded"}, prompt]))
    for action, words in [
        ("Delete turn 1", "The 1 earlier message that came with it stays until the thread is deleted."),
        ("Delete thread", "Turn 1 goes for good."),
    ]:
        assert http.get("/search?q=seeded").json()["data"]
        page.get_by_role("button", name=action).click()
        expect(page.get_by_role("dialog")).to_contain_text(words)
        expect(page.get_by_role("dialog")).to_contain_text("uploaded separately stay")
        with page.expect_response(lambda reply: reply.request.method == "DELETE"):
            confirm(page)
    assert http.get("/search?q=seeded").json()["data"] == []
    assert http.get(f"/files/{upload}").is_success


def test_a_double_click_acts_once(page, http, engine):
    open_thread(page, start_slow_turn(http, engine))
    held = []
    page.route("**/cancel", lambda route: held.append(route))
    page.get_by_role("button", name="Cancel turn 1").dblclick()
    page.get_by_role("button", name="Copy the thread id").dblclick()
    page.get_by_text("Copied").first.wait_for()
    (request,) = held
    request.continue_()
    expect(page.locator(".turn .badge")).to_have_text("cancelled")
    assert sorted(page.locator(".toast").all_inner_texts()) in (
        ["Copied", "The turn is cancelled."],
        ["The turn is cancelled."],  # on a slow machine the first has timed out
    )


def test_a_viewer_is_offered_no_cancel_or_delete_and_no_other_teams_thread(visitor, adapter, http, engine):
    theirs = ask(adapter.http(secret="other"), "merger")
    start_slow_turn(http, engine)
    visitor.goto("/console#/threads")
    visitor.locator("input[type=password]").fill(VIEWER["secret"])
    visitor.keyboard.press("Enter")
    expect(visitor.locator("tbody .title")).to_have_text(["slow"])
    visitor.locator("tbody .title").click()
    expect(visitor.locator(".turn .badge")).to_have_text("running")
    expect(visitor.locator("main button", has_text="Delete")).to_have_count(0)
    expect(visitor.locator("main button", has_text="Cancel")).to_have_count(0)
    visitor.go_back()
    search(visitor, theirs.headers["x-request-id"])
    expect(visitor.get_by_text("Nothing has this id")).to_be_visible()
