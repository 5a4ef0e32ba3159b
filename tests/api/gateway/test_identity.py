"""Hashed and rotating secrets, a trusted header, and CORS."""

import hashlib

import openai
import pytest

from tests.support.adapter import BASES, SECRET

every_base = pytest.mark.parametrize("base", BASES)
APP = "https://app.example"


def sha256(secret):
    return hashlib.sha256(secret.encode()).hexdigest()


@every_base
@pytest.mark.parametrize(
    "secrets",
    [
        {"secret": ["old", "new\n"]},
        {"secret_sha256": [sha256("old"), sha256("new").upper()]},
        {"secret": "old", "secret_sha256": sha256("new")},
    ],
)
def test_both_secrets_of_a_rotation_open_the_same_threads(serve, base, secrets):
    adapter = serve(keys=[{"name": "shop", **secrets}])
    made = adapter.openai(base, secret="old").responses.create(model="a", input="hi")
    assert adapter.openai(base, secret="new").responses.retrieve(made.id).output_text == "re: hi"
    for wrong in (sha256("new"), "ne", "a.b.c"):
        with pytest.raises(openai.AuthenticationError):
            adapter.openai(base, secret=wrong).responses.retrieve(made.id)


@every_base
def test_a_front_ends_header_names_the_user(serve, engine, base):
    adapter = serve(key={"user_header": "X-End-User"})
    ann, bob = (adapter.openai(base, default_headers={"x-end-user": name}) for name in ("ann", "bob"))
    reply = ann.responses.with_raw_response.create(model="a", input="hi", user="bob")

    assert (engine.last["user"], reply.headers["x-adapter-ignored"]) == ("ann", "user")
    assert ann.responses.retrieve(reply.parse().id).status == "completed"
    with pytest.raises(openai.NotFoundError):
        bob.responses.retrieve(reply.parse().id, extra_query={"user": "ann"})
    with pytest.raises(openai.BadRequestError, match="x-end-user"):
        adapter.openai(base).responses.retrieve(reply.parse().id, extra_query={"user": "ann"})


def test_the_headers_user_is_utf_8(serve, engine):
    client, body = serve(key={"user_header": "x-end-user"}).http(), {"model": "a", "input": "hi"}
    client.post("/responses", json=body, headers={"x-end-user": "Zoë".encode()})
    assert engine.last["user"] == "Zoë"
    for unusable in ("Zoë".encode("latin-1"), b"", b"x" * 257):
        reply = client.post("/responses", json=body, headers={"x-end-user": unusable})
        assert reply.json()["error"]["code"] == "invalid_user"


def preflight(client, path, origin):
    asked = {"access-control-request-method": "POST", "access-control-request-headers": "authorization,x-a"}
    return client.options(path, headers={"origin": origin, **asked})


@every_base
def test_a_listed_origin_may_call_and_read_our_headers(serve, base):
    limits = {"limits": {"requests_per_minute": 1, "tokens_per_day": 100}}
    adapter = serve(server={"cors_origins": ["https://App.example:443/"]}, key=limits)
    allowed = preflight(adapter.http(base, secret=None), "/responses", APP)
    assert (allowed.status_code, allowed.headers["access-control-allow-origin"]) == (204, APP)
    assert allowed.headers["access-control-allow-headers"] == "authorization,x-a"

    create = adapter.openai(base, default_headers={"origin": APP}).responses.with_raw_response.create
    streamed = create(model="a", input="hi", stream=True, temperature=1)
    assert [*streamed.parse()][-1].type == "response.completed"
    with pytest.raises(openai.RateLimitError) as raised:
        create(model="a", input="hi")
    for headers in (streamed.headers, raised.value.response.headers):
        ours = {name for name in headers if name.startswith(("x-", "retry-"))} - {"x-accel-buffering"}
        assert ours <= set(headers["access-control-expose-headers"].split(", "))
        assert (headers["access-control-allow-origin"], headers["vary"]) == (APP, "origin")
        assert "access-control-allow-credentials" not in headers


def test_other_origins_and_other_routes_stay_closed(serve):
    adapter = serve(server={"cors_origins": [APP]}, key={"admin": True})
    client = adapter.http("", secret=SECRET)
    closed = [("/v1/models", origin) for origin in (APP + ".evil.example", "http://app.example", "null")]
    for path, origin in [*closed, ("/metrics", APP), ("/console", APP)]:
        for reply in (preflight(client, path, origin), client.get(path, headers={"origin": origin})):
            assert not [name for name in reply.headers if name.startswith("access-control")]


def test_there_is_no_cors_unless_it_is_asked_for(adapter):
    assert "access-control-allow-origin" not in preflight(adapter.http(), "/responses", APP).headers
