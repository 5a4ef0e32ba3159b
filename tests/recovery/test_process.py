"""A whole process on SQLite that is killed, drained, doubled, or runs out of disk."""

import contextlib
import resource
import socket
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from adapter.server import LAST_REQUESTS_SECONDS
from tests.support.adapter import AdapterProcess
from tests.support.processes import frozen, listening, wait_until
from tests.support.serving import HeldTurn, ask, code_of, config_text, events_of, text_of

BODY = b'{"model": "a", "input": "hi"}'


@pytest.fixture
def process(engine, tmp_path):
    with AdapterProcess(config_text("sqlite:///adapter.db", engine), tmp_path) as running:
        yield running
    assert "Traceback" not in running.output()


def wait_for_flush(folder):
    with contextlib.closing(sqlite3.connect(folder / "adapter.db")) as store:
        wait_until(lambda: store.execute("SELECT 1 FROM journal_chunks").fetchone(), 30, "a flush")


def test_after_a_kill_ended_turns_are_kept_and_the_running_one_has_failed(process, engine, tmp_path):
    http = process.http()
    ended = ask(http).json()
    turn = HeldTurn(http, engine, headers={"idempotency-key": "k"})
    wait_for_flush(tmp_path)
    process.kill()
    http = process.start().http()

    assert http.get(f"/responses/{ended['id']}").json() == ended
    cut = http.get(turn.path).json()
    assert (cut["status"], text_of(cut)) == ("failed", "so far")
    with http.stream("GET", turn.path, params={"starting_after": 40}) as reply:
        numbered = [(event["type"], event["sequence_number"]) for event in events_of(reply)]
    assert numbered == [("error", 41), ("response.failed", 42)]
    assert "response.failed" in ask(http, "held", stream=True, headers={"idempotency-key": "k"}).text
    assert len(engine.requests) == 2

    again = ask(http, previous_response_id=turn.id)
    assert (again.headers["x-thread-id"], engine.session) == (turn.thread_id, "s2")
    assert [line["response_id"] for line in wait_until(lambda: process.log_lines("turn_interrupted"))] == [
        turn.id
    ]


def test_a_killed_turn_leaves_its_thread_as_one_that_failed_in_its_process_would(process, engine, tmp_path):
    http = process.http()
    first = ask(http, "one").json()
    engine.sessions.clear()  # so the turn is in the middle of a reseed, which a failure must not count
    turn = HeldTurn(http, engine, previous_response_id=first["id"])
    wait_for_flush(tmp_path)
    process.kill()

    again = ask(process.start().http(), "two", headers={"x-thread-id": turn.thread_id})
    assert (text_of(again.json()), engine.session, engine.history) == ("re: two", None, ["one", "re: one"])


def begin_drain(process):
    process.popen.terminate()
    wait_until(lambda: process.log_lines("draining"))


def post_head(process, length, more=""):
    key = process.http().headers["authorization"]
    head = f"POST /v1/responses HTTP/1.1\r\nhost: a\r\nauthorization: {key}\r\ncontent-length: {length}"
    return f"{head}\r\n{more}\r\n".encode()


def connect(process):
    return socket.create_connection(("127.0.0.1", process.port), timeout=30)


def read_to_close(caller):
    with caller, caller.makefile("rb") as replies:
        return replies.read()


def test_sigterm_closes_the_port_and_each_open_connection_gets_one_more_reply(process, engine):
    finishing, cancelled = HeldTurn(process.http(), engine), HeldTurn(process.http(), engine)
    first_lines = {"ready": b"GET /readyz", "live": b"GET /healthz", "turn": b"POST /v1/responses"}
    first_lines["cancel"] = f"POST /v1{cancelled.path}/cancel".encode()
    callers = {name: connect(process) for name in first_lines}
    for name, caller in callers.items():
        caller.sendall(first_lines[name])
    begin_drain(process)
    assert not listening(process.port)

    replies = {}
    for name, caller in callers.items():
        caller.sendall(post_head(process, len(BODY)).removeprefix(b"POST /v1/responses") + BODY)
        replies[name] = read_to_close(caller)
    assert all(b"connection: close" in reply for reply in replies.values())
    assert [reply[9:12] for reply in replies.values()] == [b"503", b"200", b"200", b"200"]
    assert b"shutting_down" in replies["ready"] and b"re: hi" in replies["turn"]
    assert cancelled.rest()[-1]["type"] == "response.incomplete"
    assert text_of(finishing.finish()) == "so far and the rest"
    assert process.popen.wait(30) == 0


def test_connections_that_wait_to_be_accepted_at_sigterm_are_served(process):
    with frozen(process.pid):
        callers = [connect(process) for _ in range(100)]
        for caller in callers:
            caller.sendall(post_head(process, len(BODY)) + BODY)
        process.popen.terminate()
    assert all(b"re: hi" in read_to_close(caller) for caller in callers)
    assert process.popen.wait(30) == 0


@pytest.mark.parametrize(
    "sent", [b"", b"GET /hea", b"POST /v1/responses HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\n"]
)
def test_a_drain_does_not_wait_for_connections_that_are_idle_or_have_no_key(engine, tmp_path, sent):
    config = config_text("sqlite:///adapter.db", engine, "[server]\ndrain_seconds = 3600")
    with AdapterProcess(config, tmp_path) as process, process.http() as used, connect(process) as stalled:
        stalled.sendall(sent)
        assert ask(used).status_code == 200
        process.popen.terminate()
        assert process.popen.wait(30) == 0


def test_a_drain_waits_for_a_turn_whose_claim_is_not_yet_stored(process, engine, tmp_path):
    with ThreadPoolExecutor() as pool, contextlib.closing(sqlite3.connect(tmp_path / "adapter.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        claiming = pool.submit(HeldTurn, process.http(), engine)
        assert code_of(process.http("").get("/readyz")) == (503, "store_unavailable")
        begin_drain(process)
    assert claiming.result().finish()["status"] == "completed"


def test_a_drain_waits_for_a_body_that_is_still_arriving(process):
    caller = connect(process)
    caller.sendall(post_head(process, len(BODY)) + BODY[:5])
    begin_drain(process)
    time.sleep(LAST_REQUESTS_SECONDS + 1)
    caller.sendall(BODY[5:])
    assert b"re: hi" in read_to_close(caller) and process.popen.wait(30) == 0


def test_a_request_that_outlasts_the_drain_is_cut_off_with_one_warning(engine, tmp_path):
    config = config_text("sqlite:///adapter.db", engine, "[server]\ndrain_seconds = 0.1")
    with AdapterProcess(config, tmp_path) as process, connect(process) as caller:
        caller.sendall(post_head(process, 9, "expect: 100-continue\r\n"))
        assert caller.recv(100).startswith(b"HTTP/1.1 100")
        process.popen.terminate()
        assert process.popen.wait(30) == 0 and caller.recv(100) == b""
    assert '"requests_cut_off"' in process.output() and '"error"' not in process.output()


def test_the_next_process_takes_the_port_of_one_that_drains_and_its_callers_wait(process, engine):
    turn, old = HeldTurn(process.http(), engine), process.popen
    begin_drain(process)
    try:
        caller = connect(process.start())
        caller.sendall(post_head(process, len(BODY), "connection: close\r\n") + BODY)
        wait_until(lambda: process.log_lines("waiting_for_store"))
        assert len(engine.requests) == 1 and old.poll() is None
        assert turn.finish()["status"] == "completed" and old.wait(30) == 0
    finally:
        old.kill()
    assert b"re: hi" in read_to_close(caller)
    assert process.http().get(turn.path).json()["status"] == "completed"


def test_a_process_that_was_killed_as_it_drained_leaves_no_one_waiting(process, engine, tmp_path):
    turn = HeldTurn(process.http(), engine)
    begin_drain(process)
    process.kill()
    assert process.start().http().get(turn.path).json()["status"] == "failed"
    with pytest.raises(AssertionError, match="another adapter is serving from"):
        AdapterProcess(config_text("sqlite:///adapter.db", engine), tmp_path).start()


def test_a_second_process_on_the_file_is_refused_and_harms_no_turn(process, engine, tmp_path):
    turn = HeldTurn(process.http(), engine)
    (tmp_path / "link.db").symlink_to("adapter.db")
    second = AdapterProcess(config_text("sqlite:///link.db", engine), tmp_path)
    with pytest.raises(AssertionError, match="another adapter is serving from"):
        second.start()
    assert second.popen.returncode == 1 and "only on PostgreSQL" in second.output()
    assert turn.finish()["status"] == "completed"


def test_on_a_full_disk_no_turn_is_called_completed_and_all_works_again_after(process, engine, tmp_path):
    http, root = process.http(), process.http("")
    earlier = ask(http).json()
    turn = HeldTurn(http, engine)
    usual = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))  # the log cannot be written either

    assert code_of(root.get("/readyz")) == code_of(ask(http)) == (503, "store_unavailable")
    assert http.get(f"/responses/{earlier['id']}").json() == earlier
    turn.release()
    error, failed = turn.rest()[-2:]
    assert (error["code"], failed["type"]) == ("store_unavailable", "response.failed")
    assert len(engine.requests) == 2

    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, usual)
    wait_until(lambda: ask(http, headers={"x-thread-id": turn.thread_id}).status_code == 200)
    assert root.get("/readyz").status_code == 200 and http.get(turn.path).json() == failed["response"]
    later = HeldTurn(http, engine)
    wait_for_flush(tmp_path)
    assert later.finish()["status"] == "completed"


def test_a_turn_that_outlasts_the_drain_fails_with_its_text_and_is_stopped_in_the_engine(engine, tmp_path):
    config = config_text("sqlite:///adapter.db", engine, "[server]\ndrain_seconds = 0.1")
    with AdapterProcess(config, tmp_path) as process:
        turn = HeldTurn(process.http(), engine)
        process.popen.terminate()
        error, failed = turn.rest()[-2:]
        assert process.popen.wait(30) == 0
    assert (error["code"], text_of(failed["response"])) == ("turn_interrupted", "so far")
    assert engine.cancels == [{"session_id": "s1", "response_id": turn.id}]
    with contextlib.closing(sqlite3.connect(tmp_path / "adapter.db")) as store:
        assert store.execute("SELECT status FROM threads").fetchall() == [("failed",)]


def test_workers_are_refused_on_sqlite(engine, tmp_path):
    process = AdapterProcess(config_text("sqlite:///adapter.db", engine), tmp_path, "--workers", "2")
    with pytest.raises(AssertionError, match=r"--workers needs PostgreSQL.*adapter store copy"):
        process.start()
    assert process.popen.returncode == 1 and not (tmp_path / "adapter.db").exists()


def test_readyz_does_not_wait_for_a_store_that_is_stuck(serve, logs, tmp_path):
    root = serve(store={"url": "sqlite:///adapter.db"}).http("")
    with contextlib.closing(sqlite3.connect(tmp_path / "adapter.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        reply = root.get("/readyz")
    assert code_of(reply) == (503, "store_unavailable") and root.get("/readyz").status_code == 200
    assert "no commit within 2 seconds" in [line.get("detail") for line in logs]
