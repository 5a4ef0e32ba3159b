"""Other tests and the benchmark trust the cable's counts and silences."""

import select
import time

import psycopg
import pytest

pytestmark = pytest.mark.postgres


@pytest.fixture
def connection(cable, postgres):
    with psycopg.connect(cable.reroute(postgres.url("postgres")), autocommit=True) as opened:
        yield opened


def hears(connection, seconds):
    return bool(select.select([connection], [], [], seconds)[0])


def test_each_statement_is_a_round_trip_and_waits_for_the_latency(cable, connection):
    cable.latency, before, started = 0.05, cable.round_trips, time.monotonic()
    for number in range(3):
        assert connection.execute("SELECT %s", [number]).fetchone() == (number,)
    assert cable.round_trips - before == 3 and time.monotonic() - started >= 0.15


def test_a_pipeline_is_one_round_trip(cable, connection):
    cable.latency, before = 0.5, cable.round_trips
    with connection.pipeline():
        cursors = [connection.execute("SELECT %s", [number]) for number in range(3)]
    assert [cursor.fetchone() for cursor in cursors] == [(0,), (1,), (2,)]
    assert cable.round_trips - before == 1


def test_what_was_sent_in_a_silence_arrives_after_it(cable, connection):
    with cable.silent():
        connection.pgconn.send_query(b"SELECT 7")
        assert not hears(connection, 0.2)
    assert hears(connection, 10)
    assert connection.pgconn.get_result().get_value(0, 0) == b"7"
    assert connection.pgconn.get_result() is None


def test_a_forgotten_connection_is_neither_answered_nor_closed(cable, connection, postgres):
    cable.forget_connections()
    connection.pgconn.send_query(b"SELECT 7")
    with psycopg.connect(cable.reroute(postgres.url("postgres"))) as new:
        assert new.execute("SELECT 8").fetchone() == (8,)
    assert not hears(connection, 0.2)
    connection.close()
