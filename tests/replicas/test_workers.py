"""`adapter serve --workers N`"""

import contextlib
import os
import signal
import socket

import pytest

from tests.support.adapter import SECRET, AdapterProcess
from tests.support.processes import frozen, listening, wait_until
from tests.support.serving import HeldTurn, ask, config_text

pytestmark = pytest.mark.postgres


@pytest.fixture
def parent(postgres, engine, tmp_path):
    with AdapterProcess(config_text(postgres.new_database(), engine), tmp_path, "--workers", "2") as process:
        wait_until(lambda: len(process.log_lines("listening")) == 2, 60)
        yield process
    assert "Traceback" not in process.output()


def workers(parent):
    return {line["worker"]: line["pid"] for line in parent.log_lines("listening")}


@contextlib.contextmanager
def only(parent, index, **client):
    """A client for one worker: the other is frozen, and so accepts no connection."""
    with frozen(workers(parent)[1 - index]), parent.http(**client) as http:
        yield http


def replace(parent, index):
    dead = workers(parent)[index]
    os.kill(dead, signal.SIGKILL)
    wait_until(lambda: workers(parent)[index] != dead, 60, "a new worker")
    return dead


def test_a_thread_goes_from_worker_to_worker_and_on_to_the_one_that_replaces_a_dead_one(parent, engine):
    with only(parent, 0) as http:
        thread = {"x-thread-id": ask(http).headers["x-thread-id"]}
    with only(parent, 1) as http:
        assert ask(http, headers=thread).status_code == 200
    dead = replace(parent, 1)
    with only(parent, 1) as http:
        assert ask(http, headers=thread).status_code == 200
    assert engine.session == "s1"
    assert [(line["pid"], line["status"]) for line in parent.log_lines("worker_died")] == [(dead, -9)]


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGTERM), (os.killpg, signal.SIGINT)],
    ids=["to the parent", "to all, as systemd does", "ctrl-c"],
)
def test_a_signal_drains_every_worker(parent, engine, send, number):
    turn = HeldTurn(parent.http(), engine)
    send(parent.pid, number)
    wait_until(lambda: len(parent.log_lines("draining")) == 2)
    assert not listening(parent.port)
    assert turn.finish()["status"] == "completed"
    assert parent.popen.wait(30) == 0 and not parent.log_lines("worker_died")


def test_a_second_signal_ends_running_turns(parent, engine):
    turn = HeldTurn(parent.http(), engine)
    parent.popen.terminate()
    wait_until(lambda: len(parent.log_lines("draining")) == 2)
    parent.popen.terminate()
    assert turn.rest()[-2]["code"] == "turn_interrupted" and parent.popen.wait(20) == 0


def test_workers_drain_and_free_the_port_when_their_parent_is_killed(parent, engine):
    turn = HeldTurn(parent.http(), engine)
    parent.popen.kill()
    wait_until(lambda: len(parent.log_lines("draining")) == 2)
    assert not listening(parent.port) and turn.finish()["status"] == "completed"


def test_a_worker_that_is_stopped_alone_leaves_the_port_to_the_others(parent):
    stopped = workers(parent)[0]
    os.kill(stopped, signal.SIGTERM)
    wait_until(lambda: workers(parent)[0] != stopped, 60, "a new worker")
    assert ask(parent.http()).status_code == 200 and len(parent.log_lines("draining")) == 1


def test_a_worker_that_cannot_start_is_tried_again(parent, postgres):
    dead = workers(parent)[0]
    postgres.stop()
    try:
        os.kill(dead, signal.SIGKILL)
        wait_until(lambda: parent.log_lines("worker_cannot_start"), 30)
    finally:
        postgres.start()
    wait_until(lambda: workers(parent)[0] != dead, 30)
    with only(parent, 0) as http:
        assert ask(http).status_code == 200


def test_sighup_reloads_every_worker_and_a_new_one_gets_the_last_good_config(parent):
    parent.config.write_text(parent.config.read_text().replace(SECRET, "rotated"))
    parent.popen.send_signal(signal.SIGHUP)
    wait_until(lambda: len(parent.log_lines("reloaded")) == 2)
    parent.config.write_text("not = TOML")
    parent.popen.send_signal(signal.SIGHUP)
    wait_until(lambda: len(parent.log_lines("reload_failed")) == 2)
    replace(parent, 0)
    for index in (0, 1):
        with only(parent, index, secret="rotated") as http:
            assert ask(http).status_code == 200
            assert ask(http, headers={"authorization": f"Bearer {SECRET}"}).status_code == 401


def test_the_start_fails_if_one_workers_metrics_port_is_taken(postgres, engine, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        config = config_text(postgres.new_database(), engine, f"[metrics]\nport = {port - 1}")
        process = AdapterProcess(config, tmp_path, "--workers", "2")
        with contextlib.suppress(AssertionError):  # the other worker may or may not get to listen first
            process.start()
        try:
            assert process.popen.wait(60) == 1
        finally:
            process.kill()
    assert "metrics" in process.log_lines("worker_cannot_start")[0]["detail"]
