"""A retry that an SDK has marked joins the turn that its client left, and no other."""

import gzip
import json
import time

import httpx
import openai
import pytest
import respx

from adapter.store.queries import unanswered
from adapter.turns import retries
from tests.support.engine import DONE, Hold, failure, pause, text
from tests.support.processes import wait_until
from tests.support.shop import Shop, refusal
from tests.support.tries import CHAT, RESPONSES, WHOLE, Try, begun, left

FRONTS = pytest.mark.parametrize("front", [RESPONSES, CHAT], ids=["responses", "chat"])
ANEW = "re: Refund it"


@pytest.fixture
def brisk(monkeypatch):
    """Shortens the wait for a client that may have left, where a test knows that none has."""
    monkeypatch.setattr(retries, "NOTICE_SECONDS", 0.1)


def joined(logs, count=1):
    wait_until(
        lambda: sum(line["event"] == "turn_revisited" for line in logs) >= count, what="a retry to join"
    )


def noted_as_left(adapter, engine):
    turn = engine.last["response_id"].removeprefix("resp_")
    wait_until(lambda: adapter.read(unanswered.is_left, turn), what="the store to know")


def end(adapter, hold):
    hold.release()
    wait_until(lambda: not list(adapter.services.runs), what="the turn to end")


@pytest.mark.parametrize("front", ["responses", "chat", "chained"])
def test_the_sdk_times_out_twice_and_the_agent_runs_once(adapter, engine, front):
    chained = {"previous_response_id": Shop(adapter.http()).say().id} if front == "chained" else {}
    hold = engine.hold()

    def let_the_last_try_wait(request):
        if request.headers["x-stainless-retry-count"] == "2":
            request.extensions["timeout"]["read"] = 60
            hold.release()

    http = openai.DefaultHttpxClient(event_hooks={"request": [let_the_last_try_wait]})
    client = adapter.openai(max_retries=openai.DEFAULT_MAX_RETRIES, timeout=0.3, http_client=http)
    if front == "chat":
        said = client.chat.completions.create(**CHAT[1]).choices[0].message.content
    else:
        said = client.responses.create(**RESPONSES[1], **chained).output_text
    assert (said, len(engine.requests), engine.cancels) == (WHOLE, 1 + len(chained), [])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("has_ended", [False, True])
def test_a_retry_gets_the_turn_and_its_thread_goes_on(adapter, shop, engine, logs, stream, has_ended):
    hold = left(adapter, engine, stream=stream)
    if has_ended:
        noted_as_left(adapter, engine)
        end(adapter, hold)
    retry = Try(adapter, 1, stream=stream)
    joined(logs)
    hold.release()
    assert (retry.answer(), retry.id) == (WHOLE, engine.last["response_id"])
    assert shop.say(after=retry.id).thread == retry.thread
    assert (len(engine.requests), engine.session) == (2, "s1")


@FRONTS
def test_a_retry_gets_the_failure_of_its_first_try(adapter, engine, front):
    engine.script(hold := Hold(), failure())
    with Try(adapter, 0, front):
        hold.wait_until_reached()
    noted_as_left(adapter, engine)
    end(adapter, hold)
    assert (Try(adapter, 1, front).answer(), len(engine.requests)) == ("upstream_error", 1)


@pytest.mark.parametrize("names", ["response", "thread", "approval"])
def test_a_retry_of_a_later_turn_that_has_ended_neither_forks_nor_runs(adapter, shop, engine, names):
    engine.script(pause(), DONE)
    asked = shop.say()
    yes = {"type": "mcp_approval_response", "approval_request_id": asked.output[-1]["id"], "approve": True}
    how = {
        "response": {"previous_response_id": asked.id},
        "thread": {"headers": {"x-thread-id": asked.thread}},
        "approval": {"input": [yes]},
    }[names]
    hold = left(adapter, engine, **how)
    noted_as_left(adapter, engine)
    end(adapter, hold)
    retry = Try(adapter.restart(), 1, **how)
    assert (retry.answer(), retry.thread, len(engine.requests)) == (WHOLE, asked.thread, 2)


@FRONTS
def test_a_retry_that_comes_just_before_its_first_try_is_seen_to_leave_joins_it(adapter, engine, logs, front):
    first, hold = begun(adapter, engine, 0, front)
    retry = Try(adapter, 1, front)
    time.sleep(0.3)
    first.leave()
    joined(logs)
    hold.release()
    assert (retry.answer(), len(engine.requests)) == (WHOLE, 1)


@FRONTS
def test_a_turn_whose_client_waits_or_was_answered_is_not_joined(adapter, engine, brisk, front):
    first, hold = begun(adapter, engine, 0, front)
    meanwhile = Try(adapter, 1, front)
    assert meanwhile.answer() == ANEW
    hold.release()
    assert first.answer() == WHOLE
    later = Try(adapter, 1, front)
    assert later.answer() == ANEW and len({first.thread, meanwhile.thread, later.thread}) == 3


def test_one_retry_at_a_time_has_a_turn_and_none_once_it_is_answered(adapter, engine, logs, brisk):
    hold = left(adapter, engine)
    noted_as_left(adapter, engine)
    retry = Try(adapter, 1)
    joined(logs)
    assert Try(adapter, 1).answer() == ANEW
    hold.release()
    assert (retry.answer(), Try(adapter, 2).answer()) == (WHOLE, ANEW)


def test_two_people_with_the_same_words_each_get_a_thread(adapter, engine, logs):
    holds = [left(adapter, engine), left(adapter, engine)]
    theirs = [Try(adapter, 1), Try(adapter, 1)]
    joined(logs, 2)
    for hold in holds:
        hold.release()
    assert [retry.answer() for retry in theirs] == [WHOLE, WHOLE]
    assert {retry.thread for retry in theirs} == {request["thread_id"] for request in engine.requests}
    assert len(engine.requests) == 2


def test_only_a_marked_request_that_means_the_same_joins(serve, engine):
    adapter = serve(agent={"forward_headers": ["X-Tenant", "traceparent"]})
    same = {"headers": {"x-tenant": "t1", "traceparent": "first"}}
    hold = left(adapter, engine, **same)
    noted_as_left(adapter, engine)
    end(adapter, hold)
    others = [
        *({"count": count} for count in (None, 0, "x", -1, "9" * 5000)),
        {"headers": {"x-tenant": "t2"}},
        {"headers": {}},
        {"headers": same["headers"] | {"idempotency-key": "k"}},
        {"headers": same["headers"] | {"x-workflow-run-id": "r"}},
        {"user": "ann"},
        {"safety_identifier": "ann"},
        {"model": "b"},
        {"temperature": 1},
    ]
    for other in others:
        assert Try(adapter, **{"count": 1, **same, **other}).answer() == ANEW, other
    assert Try(adapter, 1, headers={"x-tenant": "t1", "traceparent": "second"}).answer() == WHOLE


def test_a_left_turn_can_be_joined_for_a_minute(adapter, engine, monkeypatch):
    hold, now = left(adapter, engine), time.time
    noted_as_left(adapter, engine)
    end(adapter, hold)
    monkeypatch.setattr(time, "time", lambda: now() + 61)
    assert Try(adapter, 1).answer() == ANEW
    adapter.restart()
    turn = engine.requests[0]["response_id"].removeprefix("resp_")
    wait_until(lambda: not adapter.read(unanswered.is_left, turn), what="the sweep")


@pytest.mark.parametrize("client", ["resumes", "goes on", "deletes"])
def test_a_stream_whose_client_came_back_by_its_id_is_not_joined(adapter, shop, engine, client):
    hold = left(adapter, engine, stream=True)
    noted_as_left(adapter, engine)
    end(adapter, hold)
    use = {"resumes": shop.replay, "goes on": lambda turn: shop.say(after=turn), "deletes": shop.delete}
    use[client](engine.last["response_id"])
    assert Try(adapter, 1, stream=True).answer() == ANEW


def test_a_turn_that_never_reached_the_engine_runs_again(serve):
    hold, router = Hold(), respx.Router()

    async def refuse_slowly(_):
        await hold._wait()
        raise httpx.ConnectError("refused")

    route = router.post().mock(side_effect=refuse_slowly)
    adapter = serve(transport=httpx.MockTransport(router.async_handler))
    with Try(adapter):
        hold.wait_until_reached()
    (run,) = adapter.services.runs
    wait_until(lambda: adapter.read(unanswered.is_left, run.state.id))
    end(adapter, hold)
    route.mock(side_effect=None, return_value=httpx.Response(200, json=[text("ok"), DONE]))
    assert Try(adapter, 1).answer() == "ok"


def test_a_retry_after_a_stop_is_told_that_its_turn_was_interrupted(adapter, engine):
    left(adapter, engine)
    noted_as_left(adapter, engine)
    assert (Try(adapter.restart(), 1).answer(), len(engine.requests)) == ("turn_interrupted", 1)


@pytest.mark.parametrize("front", [CHAT, RESPONSES], ids=["chat", "cancel_on_disconnect"])
def test_a_turn_is_cancelled_once_its_last_try_has_left_and_no_retry_comes(
    serve, engine, logs, monkeypatch, front
):
    monkeypatch.setattr(retries, "TRAVEL_SECONDS", 0.5)
    adapter = serve(agent={"cancel_on_disconnect": front is RESPONSES})
    hold = left(adapter, engine, 0, front)
    with Try(adapter, 1, front):
        joined(logs)
        time.sleep(1.2)
        assert not engine.cancels
    wait_until(lambda: hold.abandoned and engine.cancels)
    assert (Try(adapter, 2, front).answer(), len(engine.requests)) == ("so far", 1)


def test_a_chat_stream_is_stopped_at_once_unless_its_client_left_before_any_byte(
    adapter, engine, logs, monkeypatch
):
    monkeypatch.setattr(retries, "TRAVEL_SECONDS", 600)
    stopped, hold = begun(adapter, engine, 0, CHAT, stream=True, user="stops")
    with stopped:
        stopped.reply().close()
    wait_until(lambda: hold.abandoned)

    hold = engine.hold()
    adapter._loop.call_soon_threadsafe(time.sleep, 0.3)  # it is too busy to answer
    Try(adapter, 0, CHAT, stream=True).leave()
    hold.wait_until_reached()
    retry = Try(adapter, 1, CHAT, stream=True)
    joined(logs)
    hold.release()
    assert (retry.answer(), len(engine.requests)) == (WHOLE, 2)


def test_a_new_message_does_not_wait_for_a_turn_that_only_awaits_a_retry(adapter, shop, engine, monkeypatch):
    monkeypatch.setattr(retries, "TRAVEL_SECONDS", 600)
    thread = shop.say().thread
    hold = left(adapter, engine, 0, CHAT, headers={"x-thread-id": thread})
    noted_as_left(adapter, engine)
    assert shop.say("Never mind", thread=thread).thread == thread
    assert len(engine.cancels) == 1 and wait_until(lambda: hold.abandoned)


@pytest.mark.parametrize("size", [10, 3 << 20])
def test_a_retry_is_not_refused_for_what_its_first_try_uses(serve, engine, logs, brisk, size):
    adapter = serve(
        key={"limits": {"turns_at_once": 1, "requests_per_minute": 1}},
        limits={"key_in_flight_bytes": 4 << 20},
    )
    hold = left(adapter, engine, input="x" * size)
    noted_as_left(adapter, engine)
    assert Try(adapter, 1, input="y" * size).answer() == "rate_limit_exceeded"
    retry = Try(adapter, 1, input="x" * size)
    joined(logs)
    hold.release()
    assert (retry.answer(), len(engine.requests)) == (WHOLE, 1)
    wait_until(lambda: adapter.services.memory.used == 0)


def test_a_marked_request_that_joins_nothing_is_counted_in_full(serve, engine):
    adapter = serve(limits={"key_in_flight_bytes": 4 << 20})
    left(adapter, engine, input="x" * (3 << 20))
    assert Try(adapter, 1, input="y" * (3 << 20)).answer() == "rate_limit_exceeded"


def test_a_compressed_retry_with_no_mark_joins_the_turn_that_it_names(serve, engine):
    shop = Shop(serve(key={"limits": {"turns_at_once": 1}}).http())
    words = " ".join(map(str, range(100_000)))
    body = {"model": "a", "input": words, "previous_response_id": shop.say().id, "stream": True}
    sent = {"content": gzip.compress(json.dumps(body).encode()), "headers": {"content-encoding": "gzip"}}
    hold = engine.hold()
    with shop.http.stream("POST", "/responses", **sent) as first:
        assert refusal(shop.post(words)) == (429, "rate_limit_exceeded")
        with shop.http.stream("POST", "/responses", **sent) as retry:
            assert (retry.status_code, retry.headers["x-response-id"]) == (
                200,
                first.headers["x-response-id"],
            )
    hold.release()
