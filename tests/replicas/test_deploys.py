"""Replicas are replaced behind nginx, under load from clients that never retry."""

import contextlib
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.replicas.cluster import Cluster
from tests.support.processes import listening, wait_until
from tests.support.serving import HeldTurn, ask, code_of, config_text, events_of, text_of

pytestmark = pytest.mark.postgres
METRICS = '[metrics]\nport = "${METRICS_PORT}"'
# Many proxies keep their connections to the replicas.
KEPT_ALIVE = {"default close;": 'default "";', "    # No `keepalive`": "    keepalive 64;\n    #"}
FILE = bytes(range(256)) * 1000


def unstreamed(http):
    response = ask(http).raise_for_status().json()
    assert text_of(response) == "re: hi"
    assert http.get(f"/responses/{response['id']}").raise_for_status().json() == response


def streamed(http):
    *_, last = events_of(ask(http, stream=True).raise_for_status())
    assert (last["type"], text_of(last["response"])) == ("response.completed", "re: hi")


def upload(http):
    reply = http.post("/files", files={"file": ("a.bin", FILE)}, data={"purpose": "user_data"})
    assert http.get(f"/files/{reply.raise_for_status().json()['id']}/content").content == FILE


@contextlib.contextmanager
def load(cluster):
    """Gives the count of each kind of call so far. Any call that fails, fails the test."""
    done, stop = Counter(), threading.Event()

    def repeat(call):
        with cluster.http() as http:
            while not stop.wait(0.02):
                call(http)
                done[call] += 1

    with ThreadPoolExecutor(5) as pool:
        clients = [pool.submit(repeat, call) for call in (unstreamed, unstreamed, streamed, streamed, upload)]
        try:
            yield done
        finally:
            stop.set()
            for client in clients:
                client.result()
    assert len(done) == 3


@pytest.mark.parametrize(
    ("more", "arguments", "changes"),
    [(METRICS, [], None), ("", ["--workers", "2"], None), (METRICS, [], KEPT_ALIVE)],
    ids=["as shipped", "with workers", "with connections kept alive"],
)
def test_replacing_each_replica_fails_no_call(postgres, engine, more, arguments, changes):
    config = config_text(postgres.new_database(), engine, more)
    with Cluster(config, *arguments, changes=changes) as cluster, contextlib.ExitStack() as ends:
        old = [replica.popen for replica in cluster.replicas]
        turns = [HeldTurn(replica.http(), engine) for replica in cluster.replicas]
        for popen, turn in zip(old, turns, strict=True):
            ends.callback(popen.kill)
            ends.callback(turn.release)
        with load(cluster) as done:
            for replica in cluster.replicas:
                before = done.total()
                wait_until(lambda before=before: done.total() > before + 20, 30)
                replica.popen.terminate()
                wait_until(lambda port=replica.port: not listening(port))
                replica.start()
            assert [popen.poll() for popen in old] == [None, None]
            assert [turn.finish()["status"] for turn in turns] == ["completed"] * 2
            assert [popen.wait(30) for popen in old] == [0, 0]
        ran = [request["response_id"] for request in engine.requests]
        assert len(ran) == len(set(ran)) == done[unstreamed] + done[streamed] + len(turns)


def test_calls_that_wait_on_a_stopping_replica_for_anothers_turn_are_sent_on(postgres, engine):
    config = config_text(postgres.new_database(), engine, "[server]\ndrain_seconds = 0.1")
    prompt, key = "so long that nginx keeps it in a file " * 5000, {"idempotency-key": "k"}
    with Cluster(config) as cluster, ThreadPoolExecutor() as pool, contextlib.ExitStack() as ends:
        (stays, stops), hold = cluster.replicas, engine.hold()
        ends.callback(hold.release)
        first = pool.submit(ask, stays.http(), prompt, headers=key)
        hold.wait_until_reached()
        cluster.next_goes_to(stops)
        waiting = pool.submit(ask, cluster.http(), prompt, headers=key)
        wait_until(lambda: stops.log_lines("turn_revisited"))
        with stops.http().stream("GET", f"/responses/{engine.last['response_id']}?stream=true") as stream:
            assert stops.stop() == 0
            *_, last, moved = events_of(stream)
        assert (moved["code"], moved["sequence_number"]) == ("turn_moved", last["sequence_number"])
        wait_until(lambda: stays.log_lines("turn_revisited"))
        hold.release()
        assert waiting.result().json() == first.result().json() and len(engine.requests) == 1


def test_a_refusal_gets_through_while_nginx_is_still_sending_the_body(postgres, engine):
    with Cluster(config_text(postgres.new_database(), engine)) as cluster:
        for _ in range(10):
            reply = cluster.http(secret="wrong").post("/responses", content=FILE * 40)
            assert code_of(reply) == (401, "invalid_api_key")
