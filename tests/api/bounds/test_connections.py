"""What a connection can hold, and for how long, before any key is known."""

import json
import time

import pytest

from tests.support.processes import wait_until
from tests.support.raw_client import RawClient
from tests.support.shop import Shop, refusal

HEALTH = b"GET /healthz HTTP/1.1\r\nhost: x\r\n"
TOO_LARGE = (431, "headers_too_large")
TOO_SLOW = (408, "request_timeout")


def test_headers_just_under_the_limit_pass_with_a_large_body_behind_them(shop):
    assert shop.say("x" * 300_000, headers={"cookie": "c" * 63_000}).status == "completed"


def test_a_client_reads_the_refusal_of_its_headers(shop):
    assert refusal(shop.post(headers={"cookie": "c" * 66_000})) == TOO_LARGE
    assert shop.say().status == "completed"


@pytest.mark.parametrize(
    "start",
    [HEALTH + b"x-long: " + b"a" * 70_000, b"GET /" + b"a" * 70_000, HEALTH + b"a:\r\n" * 3000],
    ids=["a value", "the URL", "many empty ones"],
)
def test_headers_are_refused_before_they_end(adapter, start):
    with RawClient(adapter) as client:
        assert client.send(start).refusal() == TOO_LARGE
        assert client.rest() == b""


def test_a_trailer_is_bounded_like_a_header(adapter, engine):
    with RawClient(adapter) as client:
        client.begin("POST", "/v1/responses", transfer_encoding="chunked").send(b"2\r\n{}\r\n0\r\nx: ")
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                client.send(b"a" * 65536)
    assert engine.requests == []


def test_what_is_not_http_gets_an_error_object(adapter):
    with RawClient(adapter) as client:
        assert client.send(b"hello there\r\n\r\n").refusal() == (400, "invalid_request")


def test_pipelined_requests_are_answered_and_only_so_many_wait(adapter):
    with RawClient(adapter) as client:
        few = client.send((HEALTH + b"\r\n") * 9 + HEALTH + b"connection: close\r\n\r\n").rest()
    with RawClient(adapter) as client:
        many = client.send((HEALTH + b"\r\n") * 1000).rest()

    assert few.count(b"200 OK") == 10
    assert 10 < many.count(b"200 OK") < 100 and many.count(b"connection: close") == 1


def test_headers_that_trickle_in_time_out(serve):
    with RawClient(serve(limits={"header_seconds": 0.3})) as client:
        client.send(HEALTH)
        for _ in range(4):
            client.send(b"a: b\r\n")
            time.sleep(0.1)
        assert client.refusal() == TOO_SLOW


@pytest.mark.parametrize(
    "sent", [b"", b"\r\n", HEALTH + b"\r\n"], ids=["nothing", "a blank line", "a request"]
)
def test_an_idle_connection_is_closed(serve, sent):
    with RawClient(serve(limits={"idle_seconds": 0.3})) as client:
        assert b"408" not in client.send(sent).rest()[:20]


def test_the_rest_of_a_refused_body_cannot_keep_a_connection(serve):
    with RawClient(serve(limits={"idle_seconds": 0.3})) as client:
        client.begin("POST", "/v1/responses", "wrong", content_length=10**6)
        assert client.refusal() == (401, "invalid_api_key")
        assert client.send(b" ").rest() == b""


def test_a_turn_outlasts_every_time_limit_of_its_connection(serve, engine):
    limits = dict.fromkeys(["idle_seconds", "header_seconds", "body_seconds", "reader_seconds"], 0.5)
    hold = engine.hold()
    with Shop(serve(limits=limits).http()).running() as turn:
        time.sleep(1.5)
        hold.release()
        assert turn.finish()["status"] == "completed"


@pytest.mark.parametrize("path", ["/v1/responses", "/v1/files"])
def test_a_body_that_stalls_times_out(serve, path):
    with RawClient(serve(limits={"body_seconds": 0.3})) as client:
        client.begin("POST", path, content_length=1000, content_type="multipart/form-data; boundary=b")
        assert client.send(b"--b").refusal() == TOO_SLOW
        assert client.rest() == b""


def test_a_steady_body_takes_as_long_as_it_needs(serve):
    body = json.dumps({"model": "a", "input": "x" * 400_000}).encode()
    with RawClient(serve(limits={"body_seconds": 1, "header_seconds": 1, "idle_seconds": 1})) as client:
        client.begin("POST", "/v1/responses", content_length=len(body))
        for at in range(0, len(body), 20_000):
            client.send(body[at : at + 20_000])
            time.sleep(0.1)
        assert client.reply().status == 200


def test_a_reader_that_takes_nothing_is_let_go_and_its_turn_goes_on(serve, engine):
    adapter, hold = serve(limits={"reader_seconds": 0.3}), engine.hold(first="x" * 12_000_000)
    body = b'{"model": "a", "input": "hi", "stream": true}'
    with RawClient(adapter, small_buffer=True) as client:
        reply = client.begin("POST", "/v1/responses", content_length=len(body)).send(body).reply()
        (run,) = adapter.services.runs
        wait_until(lambda: not run.journal.readers, 30, "the reader to be let go")
    hold.release()
    wait_until(lambda: run.journal.end, 60, "the turn to end")

    adapter.tables["limits"] = {}  # a client that does read may pause that long too
    events = Shop(adapter.restart().http()).replay(reply.headers["x-response-id"])
    assert events[-1]["type"] == "response.completed"
