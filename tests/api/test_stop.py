"""Stop frees a thread at once, and nothing overtakes the call that stops its engine."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.engine import Hold
from tests.support.processes import wait_until
from tests.support.shop import Shop


@pytest.fixture
def slow_cancel(engine):
    engine.cancel_hold = Hold()
    return engine.cancel_hold


def stopped(shop, engine, slow_cancel):
    """A turn that has been stopped, while the engine has yet to answer the call that says so."""
    engine.hold()
    with shop.running() as turn:
        assert shop.cancel(turn.id).json()["status"] == "cancelled"
    slow_cancel.wait_until_reached()
    assert not slow_cancel.abandoned
    return turn


def check_that_the_next_turn_waits(first, second, engine, slow_cancel):
    turn = stopped(first, engine, slow_cancel)
    assert second.get(f"/threads/{turn.thread}").json()["status"] == "idle"
    with ThreadPoolExecutor() as pool:
        following = pool.submit(second.say, "next", turn.id)
        wait_until(lambda: second.get(f"/threads/{turn.thread}").json()["status"] == "running")
        time.sleep(0.3)
        assert len(engine.requests) == 1
        slow_cancel.release()
        assert (following.result().thread, engine.session) == (turn.thread, "s1")


def test_the_next_turn_is_taken_and_waits_for_the_call(shop, engine, slow_cancel):
    check_that_the_next_turn_waits(shop, shop, engine, slow_cancel)


@pytest.mark.postgres
def test_so_does_one_on_another_replica(serve, postgres, engine, slow_cancel):
    store = {"url": postgres.new_database()}
    first, second = (Shop(serve(store=store).http()) for _ in range(2))
    check_that_the_next_turn_waits(first, second, engine, slow_cancel)


def test_a_call_that_is_never_answered_is_given_up(shop, engine, slow_cancel, logs):
    turn = stopped(shop, engine, slow_cancel)
    assert shop.say("next", turn.id).thread == turn.thread
    assert wait_until(lambda: "engine_cancel_failed" in [line["event"] for line in logs])


def test_a_turn_that_waits_can_be_stopped_and_the_one_after_it_still_waits(shop, engine, slow_cancel):
    turn = stopped(shop, engine, slow_cancel)
    with ThreadPoolExecutor() as pool:
        pool.submit(shop.post, "never mind", turn.id)
        waiting = wait_until(lambda: shop.get(f"/threads/{turn.thread}").json()["running_response_id"])
        assert shop.cancel(waiting).json()["status"] == "cancelled"
        following = pool.submit(shop.say, "next", thread=turn.thread)
        time.sleep(0.3)
        assert len(engine.requests) == 1
        slow_cancel.release()
        assert following.result().texts == ["re: next"]


def test_the_delete_of_its_session_waits_too(serve, engine, slow_cancel):
    shop = Shop(serve(agent={"delete_url": f"{engine.url}/delete"}).http())
    turn = stopped(shop, engine, slow_cancel)
    assert shop.http.delete(f"/threads/{turn.thread}").status_code == 200
    time.sleep(0.3)
    assert engine.sessions == {"s1"}
    slow_cancel.release()
    wait_until(lambda: not engine.sessions, 30)
