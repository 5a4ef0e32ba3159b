"""A retry joins its turn on another replica, and after its first try's process was killed."""

import time

import openai
import pytest

from tests.replicas.cluster import Cluster
from tests.support.adapter import AdapterProcess
from tests.support.engine import ScriptedEngine
from tests.support.processes import wait_until
from tests.support.serving import config_text
from tests.support.tries import CHAT, RESPONSES, WHOLE, Try, begun, left

pytestmark = pytest.mark.postgres


@pytest.fixture(scope="module")
def shared_engine():
    with ScriptedEngine() as running:
        yield running


@pytest.fixture
def engine(shared_engine):
    shared_engine.requests.clear()
    shared_engine.cancels.clear()
    return shared_engine


@pytest.fixture(scope="module")
def config(postgres, shared_engine):
    return config_text(postgres.new_database(), shared_engine)


@pytest.fixture(scope="module")
def cluster(config):
    with Cluster(config, read_timeout="1s") as running:
        yield running


def joined(replica, engine):
    turn = engine.last["response_id"]
    wait_until(lambda: turn in [line["response_id"] for line in replica.log_lines("turn_revisited")], 30)


@pytest.mark.parametrize("front", [RESPONSES, CHAT], ids=["responses", "chat"])
def test_the_sdk_gets_one_run_through_a_proxy_that_times_out(cluster, engine, front):
    hold, replies = engine.hold(), []

    def note(reply):
        replies.append(reply)
        if len(replies) == 2:
            hold.release()

    http = openai.DefaultHttpxClient(event_hooks={"response": [note]})
    client = cluster.openai(max_retries=openai.DEFAULT_MAX_RETRIES, http_client=http)
    if front is CHAT:
        said = client.chat.completions.create(**CHAT[1]).choices[0].message.content
    else:
        said = client.responses.create(**RESPONSES[1]).output_text
    assert (said, len(engine.requests), engine.cancels) == (WHOLE, 1, [])
    assert [reply.status_code for reply in replies] == [504, 504, 200]
    assert set(map(cluster.answered, replies)) == set(cluster.replicas)


def test_a_retry_waits_for_the_other_replica_to_say_whether_its_client_left(cluster, engine):
    here, there = cluster.replicas
    first, hold = begun(here, engine)
    assert Try(there, 1).answer() == "re: Refund it"
    del engine.requests[1]
    retry = Try(there, 1)
    time.sleep(0.3)
    first.leave()
    joined(there, engine)
    hold.release()
    assert (retry.answer(), len(engine.requests)) == (WHOLE, 1)


def test_of_retries_that_race_one_takes_the_turn(cluster, engine):
    left(cluster.replicas[0], engine).release()
    racers = [Try(replica, 1) for replica in cluster.replicas * 3]
    assert sorted(racer.answer() for racer in racers) == ["re: Refund it"] * 5 + [WHOLE]
    assert len({racer.thread for racer in racers}) == 6


def test_a_chat_turn_lives_while_a_retry_waits_elsewhere_and_is_cancelled_from_there(cluster, engine):
    here, there = cluster.replicas
    hold = left(here, engine, 0, CHAT)
    with Try(there, 1, CHAT):
        joined(there, engine)
        time.sleep(4.5)
        assert not hold.abandoned
    wait_until(lambda: hold.abandoned and engine.cancels, 30)


def test_retries_outlive_a_replica_that_is_killed(cluster, config, engine, tmp_path):
    survivor = cluster.replicas[0]
    with AdapterProcess(config, tmp_path) as doomed:
        hold = left(survivor, engine, user="joined there")
        with Try(doomed, 1, user="joined there"):
            joined(doomed, engine)
            with begun(doomed, engine, user="began there")[0]:
                doomed.kill()
    retries = [Try(survivor, 2, user="joined there"), Try(survivor, 1, user="began there")]
    hold.release()
    assert [retry.answer() for retry in retries] == [WHOLE, "turn_interrupted"]
    assert len(engine.requests) == 2


def test_a_retry_outlives_a_killed_process_on_sqlite(engine, tmp_path):
    config = config_text(f"sqlite:///{tmp_path}/adapter.db", engine)
    with AdapterProcess(config, tmp_path) as doomed, begun(doomed, engine)[0]:
        doomed.kill()
    with AdapterProcess(config, tmp_path) as restarted:
        assert (Try(restarted, 1).answer(), len(engine.requests)) == ("turn_interrupted", 1)
