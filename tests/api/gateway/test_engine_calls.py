"""How an agent's engine is called: forwarded headers, TLS, and retries."""

import ssl

import httpx
import openai
import pytest

from tests.api.gateway.sinks import Sink
from tests.support.adapter import BASES
from tests.support.certificates import self_signed
from tests.support.engine import RESET
from tests.support.processes import free_port

every_base = pytest.mark.parametrize("base", BASES)
ANSWER = b'[{"type": "text", "delta": "ok"}, {"type": "done"}]'


def outcome(adapter, base="/v1"):
    try:
        return adapter.openai(base).responses.create(model="a", input="hi").output_text
    except openai.APIStatusError as error:
        return error.code


@every_base
def test_only_the_listed_headers_reach_the_engine(serve, engine, base):
    adapter = serve(agent={"forward_headers": ["X-Locale", "x-ours", "x-absent"], "headers": {"X-Ours": "1"}})
    sent = {"x-locale": "pt", "x-ours": "2", "x-other": "3", "cookie": "a=b"}
    adapter.openai(base, default_headers=sent).responses.create(model="a", input="hi")
    adapter.openai(base).responses.create(model="a", input="hi")

    first, second = engine.headers
    assert (first["x-locale"], first.getall("x-ours")) == ("pt", ["1"])
    assert not any(name in first for name in ("x-other", "x-absent", "cookie", "authorization"))
    assert "x-locale" not in second


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_forwarded_header_need_not_be_ascii(serve, engine, encoding):
    client = serve(agent={"forward_headers": ["x-name"]}).http()
    reply = client.post(
        "/responses", json={"model": "a", "input": "hi"}, headers={"x-name": "Zoë".encode(encoding)}
    )
    assert (reply.status_code, engine.headers[0]["x-name"]) == (200, "Zoë")


@pytest.mark.parametrize(
    ("settings", "wants_certificate", "works"),
    [
        ({}, False, False),
        ({"ca_bundle": "client.crt"}, False, False),
        ({"ca_bundle": "engine.crt"}, False, True),
        ({"ca_bundle": "engine.crt"}, True, False),
        ({"ca_bundle": "engine.crt", "client_cert": "client.pem"}, True, True),
        ({"ca_bundle": "engine.crt", "client_cert": "client.crt", "client_key": "client.key"}, True, True),
    ],
)
def test_tls_with_a_private_authority_and_a_client_certificate(
    serve, tmp_path, settings, wants_certificate, works
):
    for name in ("engine", "client"):
        self_signed(tmp_path, name)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "engine.pem")
    if wants_certificate:
        tls.verify_mode = ssl.CERT_REQUIRED
        tls.load_verify_locations(tmp_path / "client.crt")
    with Sink(ANSWER, tls=tls) as engine:
        result = outcome(serve(agent={"url": engine.url, "cancel_url": engine.url, **settings}))
    # In TLS 1.3 a client learns that its certificate is missed only after it has sent its request.
    assert result in (["ok"] if works else ["upstream_unreachable", "upstream_error"])
    assert len(engine.requests) == works


@every_base
@pytest.mark.parametrize(("retries", "expected"), [(1, "upstream_unreachable"), (2, "ok")])
def test_a_connection_that_was_never_made_is_tried_again(serve, base, retries, expected):
    tries = []

    def refuses_twice(request):
        tries.append(request)
        if len(tries) <= 2:
            raise httpx.ConnectError("refused")
        return httpx.Response(200, content=ANSWER)

    adapter = serve(agent={"connect_retries": retries}, transport=httpx.MockTransport(refuses_twice))
    assert (outcome(adapter, base), len(tries)) == (expected, retries + 1)


def test_a_closed_port_is_unreachable_after_the_retries(serve):
    adapter = serve(agent={"url": f"http://127.0.0.1:{free_port()}/run", "connect_retries": 2})
    assert outcome(adapter) == "upstream_unreachable"


@pytest.mark.parametrize("reply", [RESET, 503])
def test_a_request_that_the_engine_got_is_never_repeated(serve, engine, reply):
    engine.script(reply)
    assert (outcome(serve(agent={"connect_retries": 3})), len(engine.requests)) == ("upstream_error", 1)
