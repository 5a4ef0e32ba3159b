"""One adapter on a PostgreSQL that restarts, fails over, blocks, or loses the answer to a commit."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from adapter.engines import Done, registry
from adapter.store.queries.leases import LEASE_SECONDS
from tests.support.adapter import AdapterProcess
from tests.support.engine import DONE, text
from tests.support.processes import wait_until
from tests.support.serving import HeldTurn, ask, code_of, config_text, text_of

pytestmark = pytest.mark.postgres


@pytest.fixture
def store_url(postgres):
    return postgres.new_database()


@pytest.fixture
def cabled(cable, serve, store_url):
    return serve(store={"url": cable.reroute(store_url)}).http()


def statuses(store_url):
    with psycopg.connect(store_url) as connection:
        return [
            status for (status,) in connection.execute("SELECT status FROM responses ORDER BY created_at")
        ]


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_running_turn_outlasts_a_restart(adapter, engine, postgres, mode):
    http, root = adapter.http(), adapter.http("")
    turn = HeldTurn(http, engine)
    postgres.stop(mode)
    try:
        assert code_of(root.get("/readyz")) == code_of(ask(http)) == (503, "store_unavailable")
        assert root.get("/healthz").status_code == 200
    finally:
        postgres.start()
    assert root.get("/readyz").status_code == 200
    assert turn.finish()["status"] == http.get(turn.path).json()["status"] == "completed"


def test_a_turn_that_ends_during_an_outage_fails_and_its_thread_is_freed_later(adapter, engine, postgres):
    http = adapter.http()
    turn = HeldTurn(http, engine)
    postgres.stop()
    try:
        turn.release()
        error, failed = turn.rest()[-2:]
    finally:
        postgres.start()
    assert (error["code"], failed["type"]) == ("store_unavailable", "response.failed")
    wait_until(lambda: ask(http, headers={"x-thread-id": turn.thread_id}).status_code == 200)
    assert http.get(turn.path).json() == failed["response"]


def test_a_connection_to_what_is_now_a_standby_is_replaced(serve, store_url):
    """A database's setting holds for the connections that are made meanwhile, for as long as they last."""
    http, name = serve().http(), store_url.rpartition("/")[2]
    with psycopg.connect(store_url, autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        connection.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE application_name = 'responses-adapter' AND datname = current_database()"
        )
        assert code_of(ask(http)) == (503, "store_unavailable")
        connection.execute(f"ALTER DATABASE {name} RESET ALL")
    wait_until(lambda: ask(http).status_code == 200)


def test_a_row_that_another_replica_holds_does_not_stop_other_turns(adapter, store_url):
    http = adapter.http()
    thread = {"x-thread-id": ask(http).headers["x-thread-id"]}
    with psycopg.connect(store_url) as frozen:
        frozen.execute("SELECT 1 FROM threads FOR UPDATE")
        assert code_of(ask(http, headers=thread)) == (503, "store_unavailable")
        assert ask(http).status_code == 200
    assert ask(http, headers=thread).status_code == 200


def test_a_last_commit_that_loses_its_answer_counts_once(cabled, cable, engine, store_url):
    engine.script(text("the answer"), DONE)
    cable.lose_answer(b"the answer", commit=b"")
    assert text_of(ask(cabled).json()) == "the answer" and cable.arrived.wait(10)
    assert statuses(store_url) == ["completed"] and cabled.get("/usage").json()["responses"] == 1


def test_a_claim_on_a_thread_that_loses_its_answer_runs_once(cabled, cable, engine, store_url):
    thread = {"x-thread-id": ask(cabled).headers["x-thread-id"]}
    cable.lose_answer(b"the prompt", commit=b"")
    assert text_of(ask(cabled, "the prompt", headers=thread).json()) == "re: the prompt"
    assert cable.arrived.wait(10) and statuses(store_url) == ["completed"] * 2 and len(engine.requests) == 2


def test_a_claim_of_a_new_thread_that_loses_its_answer_is_failed(cabled, cable, engine, store_url):
    cable.lose_answer(b"the prompt", commit=b"")
    assert code_of(ask(cabled, "the prompt")) == (503, "store_unavailable")
    wait_until(lambda: statuses(store_url) == ["failed"])
    assert not engine.requests


def test_a_retry_with_the_key_of_a_claim_that_lost_its_answer_runs(cabled, cable, engine, store_url):
    key = {"idempotency-key": "k"}
    cable.lose_answer(b"the prompt", commit=b"")
    assert code_of(ask(cabled, "the prompt", headers=key)) == (503, "store_unavailable")
    wait_until(lambda: statuses(store_url) == ["failed"])
    assert ask(cabled, "the prompt", headers=key).status_code == 200 and len(engine.requests) == 1


def test_a_claim_that_arrives_after_its_second_try_changes_nothing(cabled, cable, engine, store_url):
    thread = {"x-thread-id": ask(cabled).headers["x-thread-id"]}
    cable.delay_commit(b"the prompt", commit=b"")
    assert ask(cabled, "the prompt", headers=thread).status_code == 200
    cable.may_arrive.set()
    assert ask(cabled, headers=thread).status_code == 200
    assert statuses(store_url) == ["completed"] * 3 and len(engine.requests) == 3


def test_a_claim_that_arrives_after_it_was_given_up_does_not_hold_the_thread(serve, cable, store_url):
    adapter = serve(store={"url": cable.reroute(store_url)})
    http = adapter.http()
    thread = {"x-thread-id": ask(http).headers["x-thread-id"]}
    cable.delay_commit(b"the prompt", commit=b"")
    with psycopg.connect(store_url) as holder:  # so that the second try fails too
        holder.execute("SELECT 1 FROM threads FOR UPDATE")
        assert code_of(ask(http, "the prompt", headers=thread)) == (503, "store_unavailable")
    wait_until(lambda: not adapter.services.background._once)  # the first look for the claim is over
    cable.may_arrive.set()
    wait_until(lambda: statuses(store_url) == ["completed", "failed"], 30)
    assert ask(http, headers=thread).status_code == 200


def test_on_a_silent_link_requests_get_503_and_work_again_after(cabled, cable, engine):
    first = ask(cabled).json()
    with cable.silent(), ThreadPoolExecutor(30) as pool:
        turns = [pool.submit(ask, cabled) for _ in range(20)]
        reads = [pool.submit(cabled.get, path) for path in ("/threads", f"/responses/{first['id']}")]
        assert {code_of(reply.result()) for reply in turns + reads} == {(503, "store_unavailable")}
    assert len(engine.requests) == 1
    wait_until(lambda: ask(cabled, previous_response_id=first["id"]).status_code == 200, 30)


def test_a_running_turn_outlasts_connections_that_go_dead_without_closing(cabled, cable, engine):
    turn = HeldTurn(cabled, engine)
    cable.forget_connections()
    wait_until(lambda: ask(cabled).status_code == 200, 30)
    assert turn.finish()["status"] == cabled.get(turn.path).json()["status"] == "completed"


def test_a_turn_that_others_may_have_failed_starts_no_second_run(
    serve, cable, engine, store_url, monkeypatch
):
    class Twice(registry.connector("workflow")):
        async def run(self, turn, link):
            for _ in range(2):
                async for event in super().run(turn, link):
                    if type(event) is not Done:
                        yield event
            yield Done()

    monkeypatch.setattr("adapter.engines.agent.connector", lambda _: Twice)
    turn = HeldTurn(serve(store={"url": cable.reroute(store_url)}).http(), engine)

    with cable.silent():
        time.sleep(LEASE_SECONDS)
        assert (turn.finish()["status"], len(engine.requests)) == ("failed", 1)


def test_the_locks_of_a_connection_that_died_within_a_statement_are_freed(cabled, cable):
    """PostgreSQL's own time-outs count only while a session is idle, or runs a statement."""
    path = f"/threads/{ask(cabled).headers['x-thread-id']}"
    cable.die_within(b"pg_advisory_xact_lock")
    wait_until(lambda: cabled.delete(path).status_code == 200, 40)
    assert cable.last_words is None and cabled.get(path).status_code == 404


def test_sigterm_ends_a_process_whose_database_hangs(cable, engine, store_url, tmp_path):
    config = config_text(cable.reroute(store_url), engine, "[server]\ndrain_seconds = 0.1")
    with AdapterProcess(config, tmp_path) as process:
        turn = HeldTurn(process.http(), engine)
        with cable.silent():
            process.popen.terminate()
            assert process.popen.wait(30) == 0  # the time that docs/deployment.md gives
            assert turn.rest()[-1]["type"] == "response.failed"
    assert "Traceback" not in process.output()
