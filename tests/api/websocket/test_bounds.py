"""What one socket can hold, for how long, and how it ends."""

import contextlib
import datetime
import os
import signal
from socket import create_connection
from unittest.mock import Mock

import pytest
from sqlalchemy import select
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode

from adapter.api.websocket.session import MOST_WAITING
from adapter.app import prepare_config, switch_config
from adapter.config.loader import parse
from adapter.engines.registry import settings_of
from adapter.model.errors import ConfigError
from adapter.store.schema.tables import threads
from tests.api.gateway.sinks import Issuer
from tests.support.adapter import AdapterProcess
from tests.support.engine import DONE, text
from tests.support.processes import wait_until
from tests.support.raw_client import RawClient
from tests.support.serving import ask, config_text, text_of
from tests.support.websocket import Socket

MIB = 1 << 20
DELTA = "response.output_text.delta"
STEER = '{"type": "response.steer", "previous_response_id": "x", "input": "y"}'


def upgraded(client):
    handshake = {"sec_websocket_key": "A" * 22 + "==", "sec_websocket_version": 13}
    client.begin("GET", "/v1/responses", connection="upgrade", upgrade="websocket", **handshake)
    assert client.socket.recv(1000).startswith(b"HTTP/1.1 101")
    return client


def frame(data):
    return Frame(Opcode.TEXT, data).serialize(mask=True)


def is_empty(adapter):
    return not list(adapter.services.memory) and not adapter.services.memory.used


def test_a_message_over_the_body_limit_closes_the_socket(serve):
    adapter = serve(limits={"body_bytes": 1000})
    for message in ("x" * 1001, ["x" * 600] * 2):
        with Socket(adapter) as socket:
            with contextlib.suppress(ConnectionClosed):  # it may close before the last frame is out
                socket.line.send(message)
            assert socket.close_code() == 1009
    with Socket(adapter) as socket:
        socket.line.send(['{"type": "response.create", ', "", '"model": "a", "input": "hi"}'])
        assert text_of(socket.rest()[-1]["response"]) == "re: hi"


def test_a_frame_counts_while_it_arrives(serve):
    adapter = serve(limits={"in_flight_bytes": 64 * MIB, "key_in_flight_bytes": 8 * MIB})
    with RawClient(adapter) as slow, Socket(adapter) as socket:
        upgraded(slow).send(frame(b" " * 6 * MIB)[: 5 * MIB])
        wait_until(lambda: adapter.services.memory.used >= 5 * MIB)
        assert socket.ask("small")
        assert socket.refused("x" * 4 * MIB) == (429, "rate_limit_exceeded")
        assert socket.close_code() == 1013
        assert ask(adapter.http(secret="other"), "x" * 4 * MIB).status_code == 200
    wait_until(lambda: is_empty(adapter))


def test_requests_count_while_they_wait(adapter, engine):
    hold = engine.hold()
    with Socket(adapter) as socket:
        socket.send()
        socket.until(DELTA)
        socket.send("x" * MIB)
        socket.line.send(STEER)
        socket.next()
        assert MIB < adapter.services.memory.used < 2 * MIB
        hold.release()
    wait_until(lambda: is_empty(adapter))


def test_a_frame_that_stalls_is_given_up(serve):
    adapter = serve(limits={"body_seconds": 0.2})
    with RawClient(adapter) as client:
        heard = upgraded(client).send(frame(b" " * 1000)[:500]).rest()
    assert b"request_timeout" in heard and heard.endswith(b"\x88\x02\x03\xf0")  # closed with 1008


def test_a_reader_that_takes_nothing_is_dropped_and_its_turn_is_kept(serve, engine):
    adapter = serve(limits={"reader_seconds": 0.3})
    engine.script(text("x" * 4 * MIB), DONE)
    with RawClient(adapter, small_buffer=True) as client:
        upgraded(client).send(frame(b'{"type": "response.create", "model": "a", "input": "hi"}'))
        wait_until(lambda: engine.requests and is_empty(adapter))
        assert b"response.completed" not in client.rest()
    assert adapter.http().get("/threads").json()["data"][0]["latest_response_id"]


def test_a_client_that_answers_no_ping_is_dropped(serve):
    adapter = serve(server={"heartbeat_seconds": 0.05}, limits={"reader_seconds": 1.5})
    with Socket(adapter) as answering, RawClient(adapter) as silent:
        assert upgraded(silent).rest().startswith(b"\x89")
        assert answering.ask()


def test_too_many_waiting_requests_close_the_socket_once_the_others_are_answered(adapter, engine):
    hold = engine.hold()
    with Socket(adapter) as socket:
        socket.send()
        socket.until(DELTA)
        for _ in range(MOST_WAITING + 5):
            socket.send(model="nobody")
        socket.line.ping().wait(20)
        wait_until(lambda: len(list(adapter.services.memory)) == MOST_WAITING + 2)
        hold.release()
        assert socket.rest()[-1]["type"] == "response.completed"
        assert {socket.error() for _ in range(MOST_WAITING)} == {(404, "model_not_found")}
        assert (socket.error(), socket.close_code()) == ((429, "websocket_queue_full"), 1008)
    wait_until(lambda: is_empty(adapter))


def test_a_socket_that_is_too_old_finishes_its_turn_and_closes(serve, engine):
    adapter, hold = serve(limits={"socket_seconds": 1.5}), engine.hold()
    with Socket(adapter) as busy:
        busy.send()
        with Socket(adapter) as idle:
            assert (idle.error(), idle.close_code()) == ((400, "websocket_connection_limit_reached"), 1001)
        hold.release()
        assert text_of(busy.rest()[-1]["response"]) == "so far and the rest"
        assert busy.error() == (400, "websocket_connection_limit_reached")
    with pytest.raises(ConfigError, match="socket_seconds"):
        serve(limits={"socket_seconds": 24 * 3600 + 1})


def test_a_key_that_a_reload_removes_gets_no_more_turns(adapter, engine):
    with Socket(adapter) as socket:
        socket.ask()
        config = parse(adapter.tables | {"keys": adapter.tables["keys"][1:]}, adapter.folder, settings_of)
        loaded = prepare_config(config, adapter.services)
        adapter._loop.call_soon_threadsafe(switch_config, adapter.services, loaded)
        wait_until(lambda: adapter.services.loaded is loaded)
        assert (socket.refused(), socket.close_code()) == ((401, "invalid_api_key"), 1008)
    assert len(engine.requests) == 1


def test_a_drain_lets_the_turn_end_and_leaves_no_unstored_thread(engine, store_url, tmp_path, serve):
    with (
        AdapterProcess(config_text(store_url, engine), tmp_path) as process,
        Socket(process) as busy,
        Socket(process) as idle,
    ):
        idle.ask(store=False)
        hold = engine.hold()
        busy.send(store=False)
        busy.until(DELTA)
        busy.send("waits", store=False)
        busy.line.send(STEER)
        busy.next()
        os.kill(process.pid, signal.SIGTERM)
        assert idle.close_code() == 1012
        hold.release()
        assert text_of(busy.rest()[-1]["response"]) == "so far and the rest"
        assert (text_of(busy.rest()[-1]["response"]), busy.close_code()) == ("re: waits", 1012)
        assert process.popen.wait(60) == 0
        assert '"level":"error"' not in process.output() and "WebSocket" not in process.output()
    assert serve().read(lambda tx: tx.rows(select(threads.c.id))) == []


def test_a_socket_that_opens_as_a_drain_begins_gets_one_turn(engine, store_url, tmp_path):
    with AdapterProcess(config_text(store_url, engine), tmp_path) as process:
        line = create_connection(("127.0.0.1", process.port))
        process.popen.terminate()
        wait_until(lambda: process.log_lines("draining"))
        with Socket(process, sock=line) as late:
            assert (late.ask()["status"], late.close_code()) == ("completed", 1012)
        assert process.popen.wait(60) == 0


def test_a_token_that_has_expired_gets_no_more_turns(serve, engine, monkeypatch):
    with Issuer() as issuer:
        adapter = serve(keys=[{"name": "web", "jwt": issuer.settings}])
        with Socket(adapter, secret=issuer.token()) as socket:
            socket.ask()
            tomorrow = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=1)
            monkeypatch.setattr("jwt.api_jwt.datetime", Mock(**{"now.return_value": tomorrow}))
            socket.send()
            assert "expired" in socket.next()["error"]["message"] and socket.close_code() == 1008
    assert len(engine.requests) == 1
