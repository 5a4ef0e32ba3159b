"""What a whole process on SQLite counts of its own failures, and of those of the process before it."""

import signal

import pytest

from tests.recovery.test_process import wait_for_flush
from tests.support.adapter import AdapterProcess
from tests.support.metrics import moved, scrape
from tests.support.processes import wait_until
from tests.support.serving import HeldTurn, config_text

OPS = '[[keys]]\nname = "ops"\nsecret = "ops"\nrole = "metrics"'


@pytest.fixture
def process(engine, tmp_path):
    with AdapterProcess(config_text("sqlite:///adapter.db", engine, OPS), tmp_path) as running:
        yield running


def test_a_turn_that_is_found_lost_at_the_start_is_a_failed_turn(process, engine, tmp_path):
    turn = HeldTurn(process.http(), engine)
    wait_for_flush(tmp_path)
    process.kill()

    figures = scrape(process.start(), secret="ops")
    assert moved(figures, "turns_lost_total") == {("a",): 1}
    assert moved(figures, "turns_total") == {("a", "failed"): 1}
    assert moved(figures, "turn_failures_total") == {("a", "turn_interrupted"): 1}
    assert moved(figures, "key_turns_total") == {("a", "shop", "failed"): 1}
    assert moved(figures, "turn_duration_seconds_count") == {}
    for event in ("turn", "turn_interrupted"):
        (line,) = wait_until(lambda event=event: process.log_lines(event))
        assert (line["response_id"], line["key"], line["agent"]) == (turn.id, "shop", "a")


def test_warnings_and_errors_count_by_their_event(process):
    assert scrape(process, secret="ops")["log_warnings_total", "reload_failed"] == 0
    process.http(secret="made-up").get("/models")
    process.config.write_text("broken")
    process.popen.send_signal(signal.SIGHUP)
    wait_until(lambda: process.log_lines("reload_failed"))
    counted = moved(scrape(process, secret="ops"), "log_warnings_total")
    assert counted == {("key_refused",): 1, ("reload_failed",): 1}


def test_an_idle_process_that_was_killed_counts_and_one_that_drained_does_not(process):
    assert scrape(process.restart(), secret="ops")["log_warnings_total", "process_died"] == 0
    process.kill()
    assert scrape(process.start(), secret="ops")["log_warnings_total", "process_died"] == 1
