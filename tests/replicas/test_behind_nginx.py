"""Whichever replica a request reaches, the answer is the same."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.replicas.cluster import Cluster
from tests.support import strict
from tests.support.engine import ScriptedEngine
from tests.support.processes import wait_until
from tests.support.serving import HeldTurn, ask, code_of, config_text, events_of, text_of, wait_for_text
from tests.support.websocket import Socket

pytestmark = pytest.mark.postgres
MORE_KEYS = """
[[keys]]
name = "operator"
secret = "operator"
admin = true

[[keys]]
name = "budgeted"
secret = "budgeted"
limits = { tokens_per_day = 20, stored_file_bytes = 15 }
user_limits = { tokens_per_day = 10 }

[[keys]]
name = "paced"
secret = "paced"
limits = { requests_per_minute = 1 }
"""


@pytest.fixture(scope="module")
def engine():
    with ScriptedEngine() as running:
        yield running


@pytest.fixture(scope="module")
def cluster(postgres, engine):
    with Cluster(config_text(postgres.new_database(), engine, MORE_KEYS)) as running:
        yield running


@pytest.fixture
def http(cluster, engine):
    engine.requests.clear()
    with cluster.http() as client:
        yield client


@pytest.fixture
def held(cluster, http, engine):
    """A running turn. The next request goes to the replica that does not run it, `held.bystander`."""
    turn = HeldTurn(http, engine)
    turn.bystander = cluster.other(cluster.answered(turn.reply))
    with turn.bystander.http() as direct:
        wait_for_text(direct, turn.id)
    cluster.next_goes_to(turn.bystander)
    yield turn
    turn.release()
    turn.reply.close()


def at_once(count, request):
    start = threading.Barrier(count)

    def one(index):
        start.wait()
        return request(index)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(one, range(count)))


def test_a_thread_continues_on_either_replica_in_one_session(cluster, http, engine):
    replies = [ask(http, "0")]
    for number in "123":
        replies.append(ask(http, number, previous_response_id=replies[-1].json()["id"]))
    assert [cluster.answered(reply) for reply in replies[1:]] == [
        cluster.other(cluster.answered(reply)) for reply in replies[:-1]
    ]
    assert len({reply.headers["x-thread-id"] for reply in replies}) == 1
    first, *later = [(request["input"]["session_id"], request["history"]) for request in engine.requests]
    assert first == (None, []) and later == [(engine.session, [])] * 3 and engine.session


def test_the_sdk_streams_through_nginx(cluster):
    with cluster.openai().responses.stream(model="a", input="hi") as stream:
        assert stream.get_final_response().output_text == "re: hi"


def test_get_in_mid_turn_gives_the_text_so_far(cluster, http, held):
    reply = http.get(held.path)
    assert cluster.answered(reply) is held.bystander
    assert (reply.json()["status"], text_of(reply.json())) == ("in_progress", "so far")


def test_a_stream_resumes_on_the_other_replica_and_follows_the_turn(cluster, http, held):
    with http.stream("GET", held.path, params={"starting_after": held.seen[-1]["sequence_number"]}) as reply:
        assert cluster.answered(reply) is held.bystander
        held.release()
        resumed = list(events_of(reply))
    assert resumed == held.rest()
    assert text_of(strict.check_stream(held.seen + resumed)) == "so far and the rest"


def test_a_cancel_on_the_other_replica_stops_the_engine_and_frees_the_thread(cluster, http, held, engine):
    reply = http.post(f"{held.path}/cancel")
    assert cluster.answered(reply) is held.bystander
    assert (reply.json()["status"], text_of(reply.json())) == ("cancelled", "so far")
    assert engine.await_cancels()[-1]["response_id"] == held.id
    assert ask(http, headers={"x-thread-id": held.thread_id}).status_code == 200
    assert held.rest()[-1]["type"] == "response.incomplete"


def test_a_delete_on_the_other_replica_ends_the_turn(cluster, http, held):
    reply = http.delete(held.path)
    assert cluster.answered(reply) is held.bystander and reply.json()["deleted"]
    assert held.rest()[-1]["type"] == "response.incomplete"
    assert [http.get(held.path).status_code for _ in cluster.replicas] == [404, 404]


def test_a_running_thread_is_busy_on_the_other_replica(cluster, http, held):
    reply = ask(http, headers={"x-thread-id": held.thread_id})
    assert cluster.answered(reply) is held.bystander and code_of(reply) == (409, "thread_busy")


@pytest.mark.parametrize("attempt", range(5))
def test_racing_turns_on_one_thread_have_one_winner(cluster, http, engine, attempt):
    thread = {"x-thread-id": ask(http).headers["x-thread-id"]}
    hold = engine.hold()

    def race(index):
        body = {"model": "a", "input": f"racer {index}", "stream": True}
        return http.send(http.build_request("POST", "/responses", json=body, headers=thread), stream=True)

    replies = at_once(8, race)
    hold.release()
    for reply in replies:
        reply.read()
    assert set(map(cluster.answered, replies)) == set(cluster.replicas)
    assert sorted(reply.status_code for reply in replies) == [200] + [409] * 7
    assert len(engine.requests) == 2


@pytest.mark.parametrize("attempt", range(5))
def test_racing_requests_with_one_idempotency_key_run_once(cluster, http, engine, attempt):
    key = {"idempotency-key": f"key {attempt}"}
    replies = at_once(8, lambda _: ask(http, headers=key))
    assert set(map(cluster.answered, replies)) == set(cluster.replicas)
    assert [reply.json() for reply in replies] == [replies[0].json()] * 8
    assert replies[0].json()["status"] == "completed" and len(engine.requests) == 1
    for _ in cluster.replicas:
        assert code_of(ask(http, "another body", headers=key)) == (409, "idempotency_conflict")


def test_a_retry_joins_the_turn_that_runs_on_the_other_replica(cluster, http, engine):
    previous = ask(http).json()["id"]
    first = HeldTurn(http, engine, previous_response_id=previous)
    body = {"model": "a", "input": "held", "stream": True, "previous_response_id": previous}
    with http.stream("POST", "/responses", json=body) as retry:
        assert cluster.answered(retry) is not cluster.answered(first.reply)
        assert first.finish() == list(events_of(retry))[-1]["response"]
    assert len(engine.requests) == 2


def test_usage_search_and_threads_cover_both_replicas(cluster, http):
    replies = [ask(http, f"lamp {number}", user="lister") for number in range(4)]
    assert set(map(cluster.answered, replies)) == set(cluster.replicas)
    for _ in cluster.replicas:
        usage = http.get("/usage?user=lister").json()
        assert (usage["responses"], usage["total_tokens"]) == (4, 20)
    assert len(http.get("/search?user=lister&q=lamp").json()["data"]) == 8
    assert len(http.get("/threads?user=lister").json()["data"]) == 4


def test_daily_budgets_hold_across_replicas(cluster):
    """Each turn spends 5 tokens, so no replica alone has seen enough to refuse one."""
    http = cluster.http(secret="budgeted")
    for user in ("ann", "bob"):
        replies = [ask(http, user=user) for _ in range(4)]
        assert set(map(cluster.answered, replies[:2])) == set(cluster.replicas)
        assert [reply.status_code for reply in replies] == [200, 200, 429, 429]
    assert [code_of(ask(http, user="cy")) for _ in cluster.replicas] == [(429, "insufficient_quota")] * 2


def test_the_limit_on_stored_files_holds_across_replicas(cluster):
    http, form = cluster.http(secret="budgeted"), {"purpose": "user_data"}
    first, second = (http.post("/files", files={"file": ("a", b"ten bytes!")}, data=form) for _ in range(2))
    assert cluster.answered(first) is not cluster.answered(second)
    assert (first.status_code, second.status_code) == (200, 429)


def test_requests_a_minute_hold_across_replicas(cluster):
    http = cluster.http(secret="paced")
    assert [ask(http).status_code for _ in range(4)] == [200, 429, 429, 429]


def test_a_console_sign_in_and_its_end_hold_on_both_replicas(cluster):
    console = cluster.http("/console/api", secret=None)
    signed_in = console.post("/session", json={"secret": "operator"}, headers={"x-csrf-token": "none"})
    assert [console.get("/overview").status_code for _ in cluster.replicas] == [200, 200]
    console.delete("/session", headers={"x-csrf-token": signed_in.json()["csrf_token"]})
    cookie = {"cookie": signed_in.headers["set-cookie"].partition(";")[0]}
    assert [console.get("/overview", headers=cookie).status_code for _ in cluster.replicas] == [401, 401]


def test_a_file_above_nginxs_default_limit_is_read_from_the_other_replica(cluster, http):
    data = bytes(range(256)) * 12_000
    upload = http.post("/files", files={"file": ("a.bin", data)}, data={"purpose": "user_data"})
    content = http.get(f"/files/{upload.json()['id']}/content")
    assert cluster.answered(content) is not cluster.answered(upload) and content.content == data


def test_a_chat_client_that_leaves_cancels_its_turn_through_nginx(http, engine):
    hold = engine.hold()
    body = {"model": "a", "messages": [{"role": "user", "content": "hi"}], "stream": True}
    with http.stream("POST", "/chat/completions", json=body):
        hold.wait_until_reached()
    wait_until(lambda: hold.abandoned, what="the engine's connection to close")


def test_a_socket_passes_through_and_the_other_replica_continues_its_turn(cluster, http, engine):
    with Socket(cluster) as socket:
        unstored = socket.ask(store=False)["id"]
        assert socket.ask(previous_response_id=unstored, store=False)
        stored = socket.ask()["id"]
        for replica in cluster.replicas:
            with replica.http() as direct:
                assert code_of(direct.get(f"/responses/{unstored}")) == (404, "response_not_found")
                stored = ask(direct, previous_response_id=stored).raise_for_status().json()["id"]
    assert [bool(sent["input"]["session_id"]) for sent in engine.requests] == [False, True, False, True, True]
