"""Threads and sessions: one turn at a time, forks, failed turns and reseeding."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.engine import DONE, failure, text
from tests.support.processes import wait_until
from tests.support.shop import Shop, assistant, refusal, user


def reseeds(logs):
    return [line["reseed"] for line in logs if "reseed" in line]


def test_without_a_name_each_request_starts_a_thread(shop, engine):
    assert shop.say().thread != shop.say().thread
    assert engine.session is None


def test_the_header_and_the_previous_id_must_agree(shop):
    one, two = shop.say(), shop.say()
    assert refusal(shop.post(after=one.id, thread=two.thread)) == (400, "thread_mismatch")
    assert shop.say(after=one.id, thread=one.thread).thread == one.thread


def test_a_running_thread_is_busy(shop, engine):
    first = shop.say()
    hold = engine.hold()
    with shop.running(after=first.id) as turn:
        for name in ({"thread": turn.thread}, {"after": turn.id}, {"thread": turn.thread, "after": first.id}):
            assert refusal(shop.post("other", **name)) == (409, "thread_busy")
        hold.release()
        turn.finish()
    assert shop.say(thread=turn.thread).thread == turn.thread


def test_of_racing_turns_exactly_one_wins(shop, engine):
    thread = shop.say().thread
    hold = engine.hold()
    with ThreadPoolExecutor(8) as pool:
        replies = [pool.submit(shop.post, f"turn {n}", thread=thread) for n in range(8)]
        wait_until(lambda: sum(reply.done() for reply in replies) == 7)
        hold.release()
    assert sorted(reply.result().status_code for reply in replies) == [200] + [409] * 7


def test_an_earlier_response_forks_with_the_history_and_vars_of_its_time(shop, engine, logs):
    first = shop.say("1", vars={"v": 1})
    second = shop.say("2", first.id, vars={"v": 2})
    fork = shop.say("2b", first.id)
    assert fork.thread != first.thread
    assert (engine.session, engine.history, engine.last["vars"]) == (None, ["1", "re: 1"], {"v": 1})

    shop.say("3b", fork.id)
    assert (engine.session, engine.history) == ("s2", [])
    third = shop.say("3", second.id)
    assert (third.thread, engine.session, engine.history, engine.last["vars"]) == (
        first.thread,
        "s1",
        [],
        {"v": 2},
    )
    assert shop.transcript(fork.id) == ["1", "re: 1", "2b"]
    assert reseeds(logs) == ["fork"]


def test_a_running_turn_counts_as_the_latest(shop, engine):
    first = shop.say("1")
    engine.hold()
    with shop.running("2", first.id) as turn:
        assert shop.say("2b", first.id).thread != turn.thread
    assert engine.history == ["1", "re: 1"]


@pytest.mark.parametrize("names", ["the failed response", "the one before"])
def test_a_retry_after_a_failure_keeps_the_thread_the_session_the_vars_and_the_seeds(shop, engine, names):
    first = shop.say("1")
    engine.script(text("Half"), failure())
    failed = shop.fail([assistant("seed"), user("2")], first.id, vars={"v": 1})
    retry = shop.say("2 again", failed.id if names == "the failed response" else first.id)

    assert (failed.status, failed.texts) == ("failed", ["Half"])
    assert (retry.thread, engine.session, engine.history, engine.last["vars"]) == (
        first.thread,
        "s1",
        [],
        {"v": 1},
    )
    assert shop.transcript(retry.id) == ["1", "re: 1", "seed", "2 again"]
    assert shop.say("2c", failed.id).thread != first.thread
    assert engine.history == ["1", "re: 1", "seed"]


def test_history_that_an_engine_may_not_have_taken_is_sent_again(shop, engine):
    first = shop.say("1")
    engine.script(500)
    shop.fail([assistant("seed"), user("2")], first.id)
    shop.say("2", first.id)
    assert (engine.session, engine.history) == ("s1", ["seed"])


def test_a_fork_whose_first_turn_failed_goes_on_by_its_header(shop, engine):
    first = shop.say("1")
    shop.say("2", first.id)
    engine.script(failure())
    failed = shop.fail("2b", first.id)
    assert shop.say("2b", first.id, failed.thread).thread == failed.thread != first.thread
    assert engine.history == ["1", "re: 1"]


def test_a_cancelled_turn_is_history(shop, engine):
    engine.hold()
    with shop.running("1") as turn:
        shop.cancel(turn.id)
    following = shop.say("2", turn.id)
    assert (following.thread, engine.session, engine.history) == (turn.thread, "s1", [])
    assert shop.transcript(following.id) == ["1", "so far", "2"]


def test_an_engine_without_sessions_gets_the_whole_conversation(shop, engine, logs):
    engine.names_sessions = False
    thread = shop.say("1").thread
    shop.say("2", thread=thread)
    shop.say("3", thread=thread)
    assert (engine.session, engine.history) == (None, ["1", "re: 1", "2", "re: 2"])
    assert reseeds(logs) == ["no_session"] * 2


def test_an_engine_can_rename_its_session(shop, engine):
    thread = shop.say().thread
    engine.sessions.add("later")
    engine.script(text("ok"), {"type": "session", "id": "later"}, DONE)
    shop.say(thread=thread)
    shop.say(thread=thread)
    assert (engine.session, engine.history) == ("later", [])


def test_a_lost_session_is_reseeded(shop, engine, logs):
    first = shop.say("1")
    engine.sessions.clear()
    assert shop.say("2", first.id).texts == ["re: 2"]
    assert (engine.session, engine.history) == (None, ["1", "re: 1"])
    shop.say("3", thread=first.thread)
    assert (engine.session, engine.history) == ("s2", [])
    assert reseeds(logs) == ["lost_session"]


def test_a_lost_sessions_id_is_kept_until_a_new_one_works(shop, engine):
    first = shop.say("1")
    engine.sessions.clear()
    engine.script(text("Half"), failure())
    shop.fail("2", first.id)
    engine.sessions.add("s1")
    shop.say("2", first.id)
    assert (engine.session, engine.history) == ("s1", [])


def test_a_reseed_is_tried_once(shop, engine):
    first = shop.say("1")
    engine.sessions.clear()
    engine.script(404)
    assert refusal(shop.post("2", first.id)) == (424, "upstream_error")
    assert len(engine.requests) == 3


def test_an_agent_can_refuse_to_reseed_a_lost_session(serve, engine):
    shop = Shop(serve(agent={"on_lost_session": "fail"}).http())
    first = shop.say("1")
    engine.sessions.clear()
    assert refusal(shop.post("2", first.id)) == (424, "session_lost")
    assert len(engine.requests) == 2
    engine.sessions.add("s1")
    assert shop.say("2", first.id).thread == first.thread
