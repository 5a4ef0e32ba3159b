"""What the others do when one replica dies, freezes or drains."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from adapter.store.queries.leases import LEASE_SECONDS
from tests.replicas.cluster import Cluster
from tests.support.processes import frozen, wait_until
from tests.support.serving import HeldTurn, ask, config_text, events_of, text_of, wait_for_text

pytestmark = pytest.mark.postgres


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def cluster(database, engine):
    with Cluster(config_text(database, engine)) as running:
        yield running


def test_the_turn_of_a_killed_replica_fails_and_its_thread_goes_on(cluster, engine, database):
    http, hold = cluster.http(), engine.hold()
    victim, survivor = cluster.replicas
    direct = survivor.http()
    cluster.next_goes_to(victim)
    with ThreadPoolExecutor() as pool:
        doomed = pool.submit(ask, http)
        hold.wait_until_reached()
        response_id, thread = engine.last["response_id"], {"x-thread-id": engine.last["thread_id"]}
        wait_for_text(direct, response_id)
        victim.kill()
        assert doomed.result().status_code == 502
    assert len(engine.requests) == 1, "nginx sent the turn to the other replica too"
    with psycopg.connect(database) as connection:
        leases = connection.execute("SELECT expires_at - extract(epoch FROM clock_timestamp()) FROM runners")
        assert max(left for (left,) in leases) <= LEASE_SECONDS < 15

    with http.stream("GET", f"/responses/{response_id}", params={"starting_after": 40}) as reply:
        error, failed = events_of(reply)
    assert (error["code"], error["sequence_number"]) == ("turn_interrupted", 41)
    assert (failed["type"], text_of(failed["response"])) == ("response.failed", "so far")
    assert [ask(http, headers=thread).status_code for _ in range(2)] == [200, 200]
    assert engine.session == "s1"


def test_a_frozen_replica_cannot_complete_the_turn_that_it_lost(cluster, engine):
    victim, other = cluster.replicas
    turn, http = HeldTurn(victim.http(), engine), other.http()
    wait_for_text(http, turn.id)
    with frozen(victim.pid):
        turn.release()
        assert http.post(f"{turn.path}/cancel").json()["status"] == "failed"
        later = ask(http, headers={"x-thread-id": turn.thread_id}).json()
    error, failed = turn.rest()[-2:]
    assert (error["code"], failed["type"]) == ("turn_interrupted", "response.failed")
    assert http.get(turn.path).json()["status"] == "failed"
    again = ask(victim.http(), previous_response_id=later["id"])
    assert (again.status_code, again.headers["x-thread-id"]) == (200, turn.thread_id)


def test_the_sdk_notices_nothing_of_a_rolling_restart(cluster, engine):
    client = cluster.openai(max_retries=2)
    previous = client.responses.create(model="a", input="first")
    for replica in cluster.replicas:
        turn = HeldTurn(replica.http(), engine)
        replica.popen.terminate()
        wait_until(lambda replica=replica: replica.log_lines("draining"))
        for _ in range(2):
            previous = client.responses.create(model="a", input="more", previous_response_id=previous.id)
        assert turn.finish()["status"] == "completed" and replica.popen.wait(30) == 0
        previous = client.responses.create(model="a", input="more", previous_response_id=previous.id)
        replica.start()
        cluster.next_goes_to(cluster.other(replica), seconds=30)  # nginx leaves out a server that refused
    assert len(client.responses.input_items.list(previous.id).data) == 13


def test_turns_on_both_replicas_outlast_an_outage_longer_than_a_lease(cluster, engine, postgres, database):
    turns = [HeldTurn(replica.http(), engine) for replica in cluster.replicas]
    root = cluster.replicas[0].http("")
    postgres.set_read_only(True)
    try:
        wait_until(lambda: root.get("/readyz").status_code == 503)
        with psycopg.connect(database, autocommit=True) as connection:
            live = "SELECT 1 FROM runners WHERE expires_at > extract(epoch FROM clock_timestamp())"
            wait_until(lambda: not connection.execute(live).fetchone(), 30, "the leases to run out")
    finally:
        postgres.set_read_only(False)
    with psycopg.connect(database, autocommit=True) as connection:
        connection.execute("INSERT INTO runners VALUES ('gone', 0)")
        gone = "SELECT 1 FROM runners WHERE id = 'gone'"
        wait_until(lambda: not connection.execute(gone).fetchone(), 30, "leases to be judged again")
    assert [turn.finish()["status"] for turn in turns] == ["completed", "completed"]
