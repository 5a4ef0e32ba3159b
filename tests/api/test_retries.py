"""A repeated request runs the engine once."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import respx

from tests.support.adapter import STATEFUL
from tests.support.engine import DONE, failure, text
from tests.support.shop import Shop, refusal

KEY = {"idempotency-key": "k1"}


def test_an_idempotency_key_gives_the_first_response_again(adapter, engine):
    first = Shop(adapter.http()).say(headers=KEY, instructions="Be brief.")
    shop = Shop(adapter.restart().http())
    again = shop.say(headers=KEY, instructions="Be brief.")
    assert (again.body, again.thread, len(engine.requests)) == (first.body, first.thread, 1)
    assert refusal(shop.post("other", headers=KEY)) == (409, "idempotency_conflict")
    assert shop.say(headers=KEY, user="ann").id != first.id


def test_a_key_is_refused_for_a_request_whose_headers_give_it_another_meaning(serve, engine):
    rules = [
        {
            "name": "plan",
            "when": "'x-plan' in headers",
            "set_vars": {"tier": "{{ headers[?'x-tier'].orValue('') }}"},
        }
    ]
    adapter = serve(agent={"forward_headers": ["X-Tenant", "X-Request-Id"]}, rules=rules)
    shop = Shop(adapter.http())
    sent = KEY | {"x-thread-id": shop.say().thread, "x-tenant": "t1", "x-plan": "free", "x-tier": "1"}
    others = {"x-thread-id": shop.say().thread, "x-tenant": "t2", "x-plan": "gold", "x-tier": "2"}
    first = shop.say(headers=sent)
    for name, value in others.items():
        assert refusal(shop.post(headers=sent | {name: value})) == (409, "idempotency_conflict"), name
    assert refusal(Shop(adapter.http(STATEFUL)).post(headers=sent)) == (409, "idempotency_conflict")
    assert shop.say(headers=sent | {"x-request-id": "another try", "x-unread": "1"}).id == first.id
    assert len(engine.requests) == 3


def test_requests_that_race_with_one_key_share_one_turn(shop, engine):
    hold = engine.hold()
    with ThreadPoolExecutor(6) as pool:
        replies = [pool.submit(shop.events, headers=KEY) for _ in range(6)]
        hold.wait_until_reached()
        hold.release()
    assert all(reply.result() == replies[0].result() for reply in replies)
    assert len(engine.requests) == 1


def test_a_key_tells_bodies_apart_that_have_too_many_names_to_sort(shop, engine):
    data, keyed = {f"name {number}": 0 for number in range(250_000)}, {"idempotency-key": "wide"}
    first, again = (shop.say(extra_fields={"data": data}, headers=keyed) for _ in range(2))
    assert (again.id, len(engine.requests)) == (first.id, 1)
    other = shop.post(extra_fields={"data": data | {"name 7": 1}}, headers=keyed)
    assert refusal(other) == (409, "idempotency_conflict")


def test_a_failure_is_repeated_without_the_engine(shop, engine):
    engine.script(failure())
    assert shop.fail(headers=KEY).id == shop.fail(headers=KEY).id
    assert len(engine.requests) == 1


def test_a_key_lasts_24_hours(shop, monkeypatch):
    first, now = shop.say(headers=KEY), time.time
    monkeypatch.setattr(time, "time", lambda: now() + 24 * 3600 - 60)
    assert shop.say(headers=KEY).id == first.id
    monkeypatch.setattr(time, "time", lambda: now() + 24 * 3600 + 1)
    assert shop.say("other", headers=KEY).id != first.id


def test_a_turn_that_never_reached_the_engine_gives_its_key_back(serve):
    router = respx.Router()
    router.post().side_effect = [httpx.ConnectError("refused"), httpx.Response(200, json=[text("ok"), DONE])]
    shop = Shop(serve(transport=httpx.MockTransport(router.async_handler)).http())
    assert refusal(shop.post(headers=KEY)) == (502, "upstream_unreachable")
    assert shop.say(headers=KEY).texts == ["ok"]


@pytest.mark.parametrize("names", ["thread", "latest response", "earlier response"])
def test_a_retry_joins_its_running_turn(shop, engine, names):
    first = shop.say()
    second = shop.say(after=first.id)
    name = {
        "thread": {"headers": {"x-thread-id": first.thread}},
        "latest response": {"after": second.id},
        "earlier response": {"after": first.id},
    }[names]
    hold = engine.hold()
    with shop.running(**name) as turn, shop.running(**name) as retry:
        hold.release()
        assert turn.finish() == retry.finish()
    assert len(engine.requests) == 3


def test_the_same_body_for_another_thread_is_another_turn(shop, engine):
    threads = [{"x-thread-id": shop.say().thread} for _ in range(2)]
    engine.hold(), engine.hold()
    with shop.running("same", headers=threads[0]), shop.running("other", headers=threads[1]):
        assert refusal(shop.post("same", headers=threads[1], stream=True)) == (409, "thread_busy")
