"""A thread's system messages are stored once, however many turns and forks have them."""

import pytest

from tests.support.processes import wait_until
from tests.support.shop import Shop, user
from tests.support.stored import tables_with, values_in

SIZES = {"one chunk": 1000, "staged": 1_000_000}


@pytest.fixture(params=SIZES.values(), ids=SIZES)
def rules(request):
    return "zanzibar " + "é" * request.param


def opening(rules, prompt="hi"):
    return [{"role": "system", "content": rules}, user(prompt)]


def copies(store_url):
    return sum(value.count(b"zanzibar") for _, value in values_in(store_url))


def test_later_turns_forks_and_resent_copies_add_none(adapter, engine, store_url, rules):
    shop = Shop(adapter.http())
    first = shop.say(opening(rules))
    second = shop.say("two", first.id)
    shop.say("a fork", first.id)
    shop.say(opening(rules, "three"), second.id)
    adapter.restart()
    Shop(adapter.http()).say("four", thread=first.thread)

    assert [request["instructions"] == rules for request in engine.requests] == [True] * 5
    assert copies(store_url) == 1


def test_they_go_with_the_last_turn_that_sent_them(shop, engine, store_url, rules):
    first = shop.say(opening(rules))
    second = shop.say(opening(rules, "two"), first.id)
    shop.delete(first.id)
    third = shop.say("three", second.id)
    assert engine.last["instructions"] == rules

    shop.delete(second.id)
    shop.say("four", third.id)
    assert engine.last["instructions"] == ""
    wait_until(lambda: not tables_with(store_url, "zanzibar"))


def test_a_fork_keeps_them_when_their_thread_is_deleted(shop, engine, store_url, rules):
    first = shop.say(opening(rules))
    shop.say("two", first.id)
    fork = shop.say("a fork", first.id)
    shop.http.delete(f"/threads/{first.thread}")
    shop.say("and on", fork.id)
    assert engine.last["instructions"] == rules

    shop.http.delete(f"/threads/{fork.thread}")
    wait_until(lambda: not tables_with(store_url, "zanzibar"))


def test_they_are_no_file_to_a_caller_or_a_quota(serve, rules):
    shop = Shop(serve(key={"limits": {"stored_file_bytes": 100}}).http())
    shop.say(opening(rules))
    assert shop.get("/files").json()["data"] == []
    assert shop.http.post("/files", files={"file": ("a.txt", b"x" * 100)}).status_code == 200
