"""A process that stops hands its turns over, and the next one ends them."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from adapter import app
from adapter.engines import (
    Done,
    FunctionCall,
    Memo,
    Pause,
    RunNotFound,
    Session,
    SessionLost,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from adapter.model.outlet import Outlet
from adapter.store.database import Database
from adapter.store.queries import leases
from adapter.store.queries.person import Person
from adapter.store.removal.erasure import Erasure
from adapter.store.schema.tables import responses
from adapter.turns.removing.erasing import Eraser
from adapter.turns.stage import Stage, Stages
from tests.api.rejoining.lasting import FOUND, HANGS, deltas, shown
from tests.support import strict
from tests.support.adapter import SECRET
from tests.support.processes import wait_until
from tests.support.shop import refusal

HALF = [FOUND, Session("s"), Usage(5, 1), Text("One "), Text("tw"), HANGS]
WHOLE = [Session("s"), Usage(5, 1), Text("One two"), Text(" three."), Usage(0, 2), Memo("m"), Done()]
ANSWER = [("message", "One two three.")]


def beside(store_url, work):
    """Does some work on the store as a command would, with no server."""

    async def on_the_store():
        await (db := Database(store_url)).open(serving=False)
        await work(db)
        await db.close()

    asyncio.run(on_the_store())


def test_the_next_process_ends_the_same_response_and_the_thread_goes_on(lasting, logs):
    lasting.start(HALF, WHOLE, [Text("Next."), Done()])
    response_id, events = lasting.stream()

    lasting.adapter.restart()

    response = lasting.ended(response_id)
    assert (response["status"], shown(response), response["usage"]["total_tokens"]) == (
        "completed",
        ANSWER,
        8,
    )
    assert lasting.shop.get("/usage").json()["total_tokens"] == 8
    assert [event.get("code") for event in events][-2:] == [None, "turn_moved"]
    lasting.shop.say(after=response_id)
    assert lasting.calls == ["run", "rejoin", "run"]
    assert (lasting.turns[-1].session_id, lasting.turns[-1].memo, lasting.turns[-1].history) == ("s", "m", ())
    told = [
        (line["event"], line.get("output_tokens")) for line in logs if line.get("response_id") == response_id
    ]
    assert [each for each in told if each[0] != "turn_revisited"] == [
        ("turn_moved", None),
        ("turn_taken_over", None),
        ("turn", 3),
    ]


def test_its_stream_is_resumed_with_nothing_repeated_or_skipped(lasting):
    lasting.start(HALF, WHOLE)
    response_id, events = lasting.stream()
    lasting.adapter.restart()
    *before, moved = events

    after = lasting.resumed(response_id, before[-1]["sequence_number"])

    assert shown(strict.check_stream(before + after)) == ANSWER
    [lost] = lasting.resumed(response_id, moved["sequence_number"])  # the next process gave that number too
    assert (lost["code"], lost["sequence_number"]) == ("events_lost", moved["sequence_number"] + 1)
    assert "GET the response" in lost["message"]


def test_a_client_that_would_send_the_turn_again_is_told_not_to(lasting):
    lasting.start(HALF, WHOLE)
    _, events = lasting.stream(headers={"originator": "codex_cli"})

    lasting.adapter.restart()

    assert list(events)[-1]["response"]["error"]["code"] == "invalid_prompt"


@pytest.mark.parametrize(
    ("first", "again"), [({}, {"x-stainless-retry-count": "1"}), ({"idempotency-key": "k"},) * 2]
)
@pytest.mark.parametrize("cancels", [False, True])
def test_a_retry_gets_the_same_turn(lasting, first, again, cancels):
    shop = lasting.start(HALF, WHOLE, agent={"cancel_on_disconnect": cancels})
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(shop.post, headers=first)
        wait_until(lambda: lasting.is_waiting)
        lasting.adapter.restart()

    assert (refusal(asked.result())[:2], asked.result().headers["x-should-retry"]) == (
        (503, "turn_moved"),
        "true",
    )
    reply = lasting.shop.post(headers=again).json()
    assert (reply["id"], shown(reply)) == (asked.result().headers["x-response-id"], ANSWER)
    assert lasting.calls == ["run", "rejoin"]


def test_a_turn_that_nobody_waits_for_does_not_hold_up_the_drain(lasting):
    lasting.start(HALF, WHOLE, server={"drain_seconds": 600})
    response_id, _ = lasting.stream()
    lasting.replies[0].close()

    lasting.adapter._loop.call_soon_threadsafe(lasting.adapter._server.stop)
    lasting.adapter._thread.join(30)

    assert not lasting.adapter._thread.is_alive()
    lasting.adapter.start()
    assert shown(lasting.ended(response_id)) == ANSWER


def test_a_turn_that_cannot_be_joined_fails_with_its_text_and_is_cancelled(lasting, monkeypatch):
    monkeypatch.setattr("adapter.turns.running.exchange.SEARCH_SECONDS", 0)
    lasting.start(HALF, [RunNotFound("none")])
    response_id, _ = lasting.stream()

    lasting.adapter.restart()

    response = lasting.ended(response_id)
    assert (response["status"], shown(response)) == ("failed", [("message", "One tw")])
    assert lasting.resumed(response_id, -1)[-2]["code"] == "turn_interrupted"
    assert lasting.calls == ["run", "rejoin", "cancel run-1"]


@pytest.mark.parametrize("action", ["cancel", "delete"])
def test_it_can_be_cancelled_and_deleted(lasting, action):
    lasting.start(HALF)
    response_id, _ = lasting.stream()
    shop = lasting.adapter.restart() and lasting.shop
    wait_until(lambda: "rejoin" in lasting.calls)

    reply = getattr(shop, action)(response_id).json()

    assert reply.get("deleted") or (reply["status"], shown(reply)) == ("cancelled", [("message", "One tw")])
    assert lasting.calls == ["run", "rejoin", "cancel run-1"]


def test_a_cancel_that_came_while_it_had_no_process_stops_the_run_unjoined(lasting, store_url):
    lasting.start(HALF, WHOLE)
    response_id, _ = lasting.stream()
    lasting.adapter.stop()
    beside(store_url, lambda db: db.write(leases.ask_to_cancel, response_id.removeprefix("resp_")))

    lasting.adapter.start()

    assert lasting.ended(response_id)["status"] == "cancelled"
    assert lasting.calls == ["run", "cancel run-1"]


def test_an_approval_is_asked_for_and_answered_across_handovers(lasting):
    call = ToolCall("c", "refund")
    asks = [Session("s"), call, Pause("p", "refund", call_id="c", token={"at": 1}), Done()]
    refunds = [ToolResult("c", "paid"), Text("Done."), Done()]
    scripts = [FOUND, call, HANGS], asks, [FOUND, refunds[0], HANGS], refunds
    lasting.start(*scripts, agent={"show": ["tools"]})
    asked, _ = lasting.stream()
    lasting.adapter.restart()
    request = lasting.ended(asked)["output"][-1]
    yes = {"type": "mcp_approval_response", "approval_request_id": request["id"], "approve": True}

    answered, _ = lasting.stream([yes], previous_response_id=asked, instructions="Be brief.")
    lasting.adapter.restart()

    assert shown(lasting.ended(answered)) == [("mcp_call", "refund: paid"), ("message", "Done.")]
    first, again = lasting.turns[2:]
    assert (again.answers, again.instructions, again.session_id) == (first.answers, "Be brief.", "s")
    assert again.answers[0].approve and again.answers[0].pause.token == {"at": 1}


def test_the_callers_tools_and_their_outputs_pass_a_handover(lasting):
    tools = [{"type": "function", "name": "locate", "parameters": {}}]
    scripts = [FOUND, HANGS], [Session("s"), FunctionCall("c", "locate"), Done()], [FOUND, HANGS], WHOLE
    lasting.start(*scripts, agent={"client_tools": True})
    asked, _ = lasting.stream(tools=tools)
    lasting.adapter.restart()
    output = {"type": "function_call_output", "call_id": lasting.ended(asked)["output"][-1]["call_id"]}

    answered, _ = lasting.stream([output | {"output": "Bergen"}], previous_response_id=asked, tools=tools)
    lasting.adapter.restart()

    assert shown(lasting.ended(answered)) == ANSWER
    assert [result.output for result in lasting.turns[-1].results] == ["Bergen"]


def test_it_takes_its_place_under_a_limit(lasting):
    go_on = threading.Event()
    lasting.start(HALF, [go_on, *WHOLE], key={"limits": {"turns_at_once": 1}})
    response_id, _ = lasting.stream()
    lasting.adapter.restart()
    wait_until(lambda: "rejoin" in lasting.calls)

    assert refusal(lasting.shop.post("another"))[0] == 429

    go_on.set()
    lasting.ended(response_id)
    wait_until(lambda: lasting.shop.post("another").status_code == 200)


def test_its_time_counts_from_its_start_but_an_answer_that_waits_is_still_fetched(lasting, monkeypatch):
    lasting.start(HALF, HALF, WHOLE, HALF)
    ids = [lasting.stream(prompt)[0] for prompt in "ab"]
    monkeypatch.setattr("adapter.turns.running.run.COLLECTING_SECONDS", 2)
    lasting.adapter.tables["limits"] = {"turn_seconds": 0.01}

    lasting.adapter.restart()

    assert sorted(lasting.ended(each)["status"] for each in ids) == ["completed", "failed"]


class Masking(Outlet):
    """Holds all text until the end, since only the whole shows the secret."""

    text = ""

    def add(self, entry):
        if type(entry) is str:
            self.text += entry
        else:
            super().add(entry)

    async def finish(self, done):
        super().add(self.text.replace("two", "***"))
        return await super().finish(done)


class Masks(Stage):
    def outlet(self, draft, state, onward):
        return Masking(onward)


@pytest.mark.parametrize("holder", ["stage", "setting"])
def test_held_text_stays_held(lasting, monkeypatch, holder):
    if holder == "stage":
        monkeypatch.setattr(app, "Stages", lambda *usual: Stages(*usual, Masks()))
    go_on = threading.Event()
    lasting.start(
        HALF, [*WHOLE[:3], go_on, *WHOLE[3:]], agent={"answer": "final"} if holder == "setting" else {}
    )
    response_id, events = lasting.stream()
    lasting.is_waiting = False
    lasting.adapter.restart()
    wait_until(lambda: lasting.is_waiting)

    assert (deltas(events), lasting.shop.read(response_id).texts) == ("", [])

    go_on.set()
    wanted = "One *** three." if holder == "stage" else "One two three."
    assert shown(lasting.ended(response_id)) == [("message", wanted)]


@pytest.mark.parametrize("secrets", [[SECRET, "old"], [SECRET]])
def test_vars_and_forwarded_headers_reach_the_next_process_and_no_reader_of_the_store(lasting, secrets):
    key = {"secret": [SECRET, "old"], "vars": {"crm": "crm-token"}}
    lasting.start(HALF, WHOLE, key=key, agent={"forward_headers": ["x-user-token"]})
    response_id, _ = lasting.stream(headers={"x-user-token": "user-token"})
    stored = lambda tx: b"".join(filter(None, tx.column(select(responses.c.brief))))  # noqa: E731
    assert b"sealed" in lasting.adapter.read(stored) and b"-token" not in lasting.adapter.read(stored)
    lasting.adapter.tables["keys"][0]["secret"] = secrets

    lasting.adapter.restart()

    assert shown(lasting.ended(response_id)) == ANSWER
    assert (lasting.turns[-1].vars, lasting.headers[-1]["x-user-token"]) == (
        {"crm": "crm-token"},
        "user-token",
    )
    assert lasting.adapter.read(stored) == b""


def test_a_long_answer_passes_whole(lasting):
    pieces = [Text(f"{number:07} " * 1000) for number in range(150)]
    lasting.start([FOUND, *pieces[:100], HANGS], [Text("".join(each.delta for each in pieces)), Done()])
    response_id, events = lasting.stream()
    with ThreadPoolExecutor() as pool:
        pool.submit(list, events)
        lasting.adapter.restart()

    assert shown(lasting.ended(response_id)) == [("message", "".join(each.delta for each in pieces))]


def test_an_erasure_with_no_server_stops_the_run_of_a_turn_that_was_handed_over(lasting, store_url):
    lasting.start(HALF)
    response_id, _ = lasting.stream(user="ann")
    agents = lasting.adapter.services.loaded.agents
    lasting.adapter.stop()

    beside(store_url, lambda db: Eraser(db, agents, print).erase(Erasure(Person("shop", "ann"))))

    assert lasting.calls == ["run", "cancel run-1"]
    lasting.adapter.start()
    assert lasting.shop.get(f"/responses/{response_id}", user="ann").status_code == 404


def test_a_delete_of_an_earlier_response_does_not_hide_the_runs_session(lasting):
    shop = lasting.start(WHOLE, HALF, WHOLE)
    earlier = shop.say().id
    response_id, _ = lasting.stream(previous_response_id=earlier)
    shop.delete(earlier).raise_for_status()

    lasting.adapter.restart()

    assert shown(lasting.ended(response_id)) == ANSWER
    assert lasting.found[-1] == ("s", "m", FOUND.value)
    lasting.shop.say(after=response_id)
    assert lasting.found[-1] == (None, None, None)  # that session knows the deleted turn


def test_the_bookmark_of_a_session_that_was_lost_is_forgotten(lasting):
    shop = lasting.start(WHOLE, [FOUND, SessionLost("gone")], WHOLE)

    shop.say(after=shop.say().id)

    assert lasting.found[-1] == (None, None, None)
