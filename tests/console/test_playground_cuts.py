"""Wherever the connection is cut, the playground loses no turn and runs none twice."""

import contextlib
import json
import re
import threading

import pytest
from playwright.sync_api import expect

from adapter.engines import Done, Text
from tests.api.rejoining.lasting import FOUND, HANGS, Lasting
from tests.console.playing import button, click, send, sign_in
from tests.support.cable import Cable
from tests.support.console import KEYS
from tests.support.engine import DONE, Hold, pause, text

pytestmark = pytest.mark.browser
API = "**/console/api/**"
SENDS = re.compile(r"/api/playground\?agent=a&key=shop$")
TOOLS = [{"type": "function", "name": "locate"}]


@contextlib.contextmanager
def behind_a_cable(adapter):
    with Cable(int(adapter.url.rpartition(":")[2])) as adapter.cable:
        adapter.url = f"http://127.0.0.1:{adapter.cable.port}"
        yield adapter


@pytest.fixture
def adapter(serve):
    with behind_a_cable(serve(keys=KEYS, agent={"client_tools": True})) as adapter:
        yield adapter


@pytest.fixture
def asked(say, engine):
    """A chat whose agent waits for an approval."""
    engine.script(pause(), DONE)
    say("refund")


def cut(adapter):
    for relay in adapter.cable.relays.copy():
        relay.hang_up()


def restart(adapter):
    url = adapter.url
    adapter.restart()
    adapter.url = url


def arrive(adapter, request):
    """Takes the page's request to the adapter, and hangs up after the reply's headers. Gives its status."""
    headers = request.all_headers()
    with adapter.http(secret=None).stream(
        "POST", request.url, headers=headers, content=request.post_data
    ) as it:
        return it.status_code


@contextlib.contextmanager
def in_doubt(page, act):
    """Gives the request that `act` sends, which gets no reply. Nothing else passes until the block ends."""
    page.route(API, lambda route: route.abort())
    with page.expect_request(SENDS) as sent:
        act()
    expect(page.locator(".doubt")).to_contain_text("may have arrived")
    yield sent.value
    page.unroute_all()


def nothing_can_be_sent(page):
    expect(button(page, "Send")).to_be_disabled()
    for name in ("Approve", "Decline", "Regenerate", "Send again", "Send the output"):
        expect(button(page, name)).to_have_count(0)


def ends_with(page, answer):
    expect(page.locator(".assistant").last).to_have_text(answer)
    expect(button(page, "Send")).to_be_enabled()
    expect(page.locator(".log .notice, .failure, [role=alert]")).to_have_count(0)


def approvals(engine):
    return [sent["resume"]["approve"] for sent in engine.requests if "resume" in sent]


def test_each_kind_of_send_is_found_again_and_the_thread_goes_on(page, say, adapter, engine):
    call = {"type": "function_call", "id": "c", "name": "locate", "arguments": {}}
    click(page, "Options")
    page.get_by_label("Tools").fill(json.dumps(TOOLS))
    acts = [
        (lambda: send(page, "refund"), []),
        (lambda: click(page, "Regenerate"), [pause()]),
        (lambda: click(page, "Approve"), [call]),
        (lambda: click(page, "Send the output"), []),
    ]
    for number, (act, asks) in enumerate(acts, 1):
        engine.script(text(f"answer {number}"), *asks, DONE)
        with in_doubt(page, act) as request:
            assert arrive(adapter, request) == 200
            nothing_can_be_sent(page)
        ends_with(page, f"answer {number}")
        assert len(engine.requests) == number
    say("thanks")
    assert len({sent["thread_id"] for sent in engine.requests[1:]}) == 1
    assert (engine.history, approvals(engine)) == ([], [True])


def test_the_browsers_own_repeat_joins_the_turn(page, adapter, engine):
    """Chromium sends a POST again by itself when a connection that it has used before breaks."""
    adapter.cable.lose_answer(b"POST /console/api/playground", b'"stream":true')
    send(page, "pay")
    ends_with(page, "re: pay")
    assert adapter.cable.marker is None and len(engine.requests) == 1


@pytest.mark.parametrize("status", [502, 504, 200])
def test_a_proxys_own_page_is_no_answer(page, asked, adapter, engine, status):
    def proxy(route):
        arrive(adapter, route.request)
        route.fulfill(status=status, content_type="text/html", body="<h1>Proxy</h1>\n")

    page.route(SENDS, proxy)
    engine.script(text("Refunded."), DONE)
    click(page, "Approve")
    ends_with(page, "Refunded.")
    assert approvals(engine) == [True]


def test_a_request_that_is_held_up_is_sent_again_and_cannot_run_later(page, say, adapter, engine):
    with in_doubt(page, lambda: send(page, "pay")) as request:
        pass
    ends_with(page, "re: pay")
    assert arrive(adapter, request) == 409
    assert len(engine.requests) == 1


def test_a_request_that_never_gets_through_is_given_back(page, asked, engine):
    page.route(SENDS, lambda route: route.fulfill(status=502))
    click(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    page.unroute_all()
    engine.script(text("Refunded."), DONE)
    click(page, "Approve")
    ends_with(page, "Refunded.")
    assert approvals(engine) == [True]


def test_stop_ends_a_wait_for_a_reply_and_the_request_cannot_run_later(page, asked, adapter, engine):
    page.route(SENDS, lambda _: None)
    with page.expect_request(SENDS) as sent:
        click(page, "Approve")
    click(page, "Stop")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done: it was stopped")
    expect(button(page, "Approve")).to_be_visible()
    assert arrive(adapter, sent.value) == 409
    assert approvals(engine) == []


def test_stop_reaches_an_unseen_turn_through_an_ended_sign_in(page, asked, adapter, engine):
    hold = engine.hold()
    with in_doubt(page, lambda: click(page, "Approve")) as request:
        arrive(adapter, request)
        hold.wait_until_reached()
        click(page, "Stop")
        expect(page.locator(".doubt")).to_contain_text("will be stopped")
        page.context.clear_cookies()
    sign_in(page)
    expect(page.locator(".turn .badge")).to_have_text("cancelled")
    expect(page.locator(".turn").last).to_contain_text("The tool that you approved may have run")
    assert (approvals(engine), len(engine.await_cancels())) == ([True], 1)


def test_an_unseen_turn_is_found_after_a_restart(page, asked, adapter, engine):
    hold = engine.hold()
    with in_doubt(page, lambda: click(page, "Approve")) as request:
        arrive(adapter, request)
        hold.wait_until_reached()
        restart(adapter)
    expect(page.locator(".failure")).to_contain_text("turn_interrupted")
    expect(page.locator(".turn").last).to_contain_text("The tool that you approved may have run")
    expect(button(page, "Send")).to_be_enabled()
    expect(button(page, "Approve").or_(button(page, "Send again"))).to_have_count(0)
    assert approvals(engine) == [True]


def test_a_chat_ends_if_its_last_turn_cannot_be_looked_for(page, asked, adapter, engine):
    with in_doubt(page, lambda: click(page, "Approve")) as request:
        arrive(adapter, request)
        adapter.reload(keys=KEYS[1:])
    expect(page.get_by_role("alert")).to_contain_text("may have run")
    expect(button(page, "Approve").or_(button(page, "Regenerate"))).to_have_count(0)
    adapter.reload(keys=KEYS)
    send(page, "refund, I said")
    expect(page.get_by_label("Message")).to_have_value("refund, I said")
    click(page, "New chat")
    click(page, "Send")
    ends_with(page, "re: refund, I said")
    assert len(engine.requests) == 3


@contextlib.contextmanager
def lost(page, adapter):
    page.route(API, lambda route: route.abort())
    cut(adapter)
    expect(page.locator(".turn .notice")).to_contain_text("The connection was lost")
    yield
    page.unroute_all()


def test_an_answer_goes_on_after_a_cut_and_a_stop_waits_for_the_connection(page, adapter, engine):
    page.get_by_label("User").fill("ana")
    engine.script(text("one"), first := Hold(), text(" two"), second := Hold(), text(" three"), DONE)
    send(page, "go")
    expect(page.locator(".assistant")).to_have_text("one")
    with lost(page, adapter):
        first.release()
        second.wait_until_reached()
        nothing_can_be_sent(page)
    expect(page.locator(".assistant")).to_have_text("one two")
    expect(page.locator(".turn .notice")).to_have_count(0)
    expect(page.locator(".row.resumed .made")).to_contain_text('" two"')
    with lost(page, adapter), page.expect_event("requestfailed", lambda it: it.url.endswith("/cancel")):
        click(page, "Stop")
    expect(page.locator(".turn .badge")).to_have_text("cancelled")
    ends_with(page, "one two")
    assert len(engine.requests) == len(engine.await_cancels()) == 1


def test_stop_ends_a_turn_whose_connection_has_gone_silent(page, adapter, engine):
    engine.hold()
    cut(adapter)  # so that the stream has the only connection
    send(page, "go")
    expect(page.locator(".assistant")).to_have_text("so far")
    adapter.cable.forget_connections()
    click(page, "Stop")
    expect(page.locator(".turn .badge")).to_have_text("cancelled")


def test_a_turn_that_is_deleted_meanwhile_is_given_up(page, adapter, engine):
    engine.hold()
    send(page, "go")
    expect(page.locator(".assistant")).to_have_text("so far")
    with lost(page, adapter):
        adapter.http().delete(f"/responses/{engine.last['response_id']}").raise_for_status()
    expect(page.locator(".failure")).to_contain_text("The turn can no longer be read")
    expect(button(page, "Send")).to_be_enabled()
    expect(button(page, "Regenerate")).to_have_count(0)


class TestATurnThatAnotherProcessTakesOver:
    @pytest.fixture
    def lasting(self, serve, monkeypatch):
        return Lasting(serve, monkeypatch)

    @pytest.fixture
    def adapter(self, lasting):
        lasting.start(keys=KEYS)
        return lasting.adapter

    @pytest.mark.parametrize("answer", ["One two three.", "Other words."])
    def test_it_is_shown_to_its_end(self, page, lasting, answer):
        gate = threading.Event()
        lasting.scripts = [[FOUND, Text("One tw"), HANGS], [gate, Text(answer), Done()]]
        send(page, "count")
        expect(page.locator(".assistant")).to_have_text("One tw")
        lasting.adapter.restart()
        expect(page.locator(".row.resumed")).to_have_count(1)
        gate.set()
        ends_with(page, answer)
        assert lasting.calls == ["run", "rejoin"]

    def test_it_is_read_again_if_the_page_had_seen_more_than_was_stored(self, page, lasting):
        def as_after_a_crash(route):
            route.continue_(
                url=re.sub(r"(?<=starting_after=)\d+", lambda it: str(int(it[0]) + 1), route.request.url)
            )

        lasting.scripts = [[FOUND, Text("One tw"), HANGS], [Text("One two three."), Done()]]
        send(page, "count")
        expect(page.locator(".assistant")).to_have_text("One tw")
        page.route("**/playground?*starting_after=*", as_after_a_crash)
        lasting.adapter.restart()
        ends_with(page, "One two three.")
        expect(page.locator(".assistant")).to_have_count(1)
        expect(page.locator(".row.anew")).to_have_count(1)
