"""Every reply of the API is counted once, whatever path made it."""

import pytest

from tests.support.engine import failure, text
from tests.support.metrics import moved, scrape
from tests.support.processes import wait_until
from tests.support.raw_client import RawClient
from tests.support.serving import HeldTurn, ask
from tests.support.websocket import Socket, refused_handshake

OK, LEFT = ("", "shop", "200"), ("client_left", "shop", "499")
FAILED, OPENED = ("upstream_error", "shop", "424"), ("", "shop", "101")
ORIGIN = "https://shop.example"


@pytest.fixture
def adapter(serve):
    return serve(key={"admin": True}, server={"cors_origins": [ORIGIN]})


def counted(adapter, total):
    def once_all_are():
        replies = moved(scrape(adapter), "requests_total")
        return sum(replies.values()) >= total and replies

    return wait_until(once_all_are, what=f"{total} replies to be counted")


def test_replies_count_by_status_code_and_key(adapter, engine):
    http = adapter.http()
    ask(http)
    ask(adapter.http(secret="other"))
    ask(http, model="made-up")
    ask(adapter.http(secret="made-up"))
    http.get("/made-up")
    http.put("/responses")
    http.options("/responses", headers={"origin": ORIGIN, "access-control-request-method": "POST"})
    engine.script(failure())
    ask(http)

    assert counted(adapter, 8) == {
        OK: 1,
        ("", "other", "200"): 1,
        ("model_not_found", "shop", "404"): 1,
        ("invalid_api_key", "", "401"): 1,
        ("unknown_route", "", "404"): 1,
        ("method_not_allowed", "", "405"): 1,
        ("", "", "204"): 1,
        FAILED: 1,
    }


def test_probes_scrapes_and_the_console_are_left_out(adapter):
    with adapter.http("") as http:
        for path in ("/healthz", "/readyz/", "/metrics", "/console", "/console/api/session"):
            http.get(path)
    assert moved(scrape(adapter), "requests_total") == {}


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/responses", {"input": "hi"}),
        ("/chat/completions", {"messages": [{"role": "user", "content": "hi"}]}),
    ],
)
def test_a_stream_counts_as_it_ended(adapter, engine, path, fields):
    http, body = adapter.http(), {"model": "a", "stream": True, **fields}
    http.post(path, json=body)
    engine.script(text("so far"), failure())
    assert http.post(path, json=body).status_code == 200
    assert counted(adapter, 2) == {OK: 1, FAILED: 1}


def test_reading_an_old_failure_is_no_new_one(adapter, engine):
    engine.script(failure())
    path = f"/responses/{ask(adapter.http()).headers['x-response-id']}"
    assert "response.failed" in adapter.http().get(path, params={"stream": "true"}).text
    assert counted(adapter, 2) == {FAILED: 1, OK: 1}


def test_clients_that_leave(adapter, engine):
    HeldTurn(adapter.http(), engine).reply.close()
    hold, body = engine.hold(), b'{"model": "a", "input": "hi"}'
    with RawClient(adapter) as waiting, RawClient(adapter) as sending:
        waiting.begin_body("/v1/responses", len(body)).send(body)
        sending.begin_body("/v1/responses", len(body))
        hold.wait_until_reached()
    assert counted(adapter, 3) == {LEFT: 3}


def test_requests_that_cannot_be_parsed(adapter):
    with RawClient(adapter) as broken, RawClient(adapter) as large, RawClient(adapter) as chunked:
        assert broken.send(b"GET / nonsense\r\n\r\n").refusal() == (400, "invalid_request")
        assert large.begin("GET", "/v1/models", padding="x" * 100_000).refusal()[0] == 431
        chunked.begin("POST", "/v1/responses", transfer_encoding="chunked", expect="100-continue")
        chunked.socket.recv(1000)
        assert chunked.send(b"nonsense\r\n").refusal() == (400, "invalid_request")
    assert counted(adapter, 3) == {
        ("invalid_request", "", "400"): 1,
        ("headers_too_large", "", "431"): 1,
        ("invalid_request", "shop", "400"): 1,
    }


def test_a_socket_and_each_of_its_turns(adapter, engine):
    refused_handshake(adapter, secret="made-up")
    with Socket(adapter) as socket:
        socket.ask()
        engine.script(failure())
        socket.send()
        socket.rest()
        engine.hold()
        socket.send()
        socket.until("response.output_text.delta")
    assert counted(adapter, 5) == {("invalid_api_key", "", "401"): 1, OPENED: 1, OK: 1, FAILED: 1, LEFT: 1}


def test_a_first_failure_is_an_increase(serve, engine):
    adapter = serve(key={"admin": True, "limits": {"tokens_per_day": 1}})
    before = scrape(adapter)
    for script in ([failure()], [429], None, None):
        if script:
            engine.script(*script)
        ask(adapter.http(secret="other") if script else adapter.http())
    after = scrape(adapter)

    for name in ("requests_total", "turn_failures_total", "key_turns_total"):
        assert moved(after, name) and {before[name, *labels] for labels in moved(after, name)} == {0}
    assert after["requests_total", "insufficient_quota", "shop", "429"] == 1
    assert moved(after, "key_turns_total") == {("a", "other", "failed"): 2, ("a", "shop", "completed"): 1}


def test_what_a_socket_refuses(serve):
    adapter = serve(key={"admin": True}, limits={"socket_seconds": 2})
    with RawClient(adapter) as keyless:
        assert (
            keyless.begin("GET", "/v1/responses", upgrade="websocket", connection="upgrade").reply().status
            == 400
        )
    with Socket(adapter) as socket:
        assert socket.refused(model="made-up") == (404, "model_not_found")
        socket.line.send('{"type": "response.steer", "previous_response_id": "resp_1", "input": "no"}')
        socket.until("response.steer.failed")
        assert socket.error() == (400, "websocket_connection_limit_reached")
    assert counted(adapter, 5) == {
        ("invalid_request", "", "400"): 1,
        OPENED: 1,
        ("model_not_found", "shop", "404"): 1,
        ("steering_not_supported", "shop", "400"): 1,
        ("websocket_connection_limit_reached", "shop", "400"): 1,
    }
