"""Who gets into the console, and what every reply of it carries."""

import hashlib

import httpx
import pytest

from adapter.console import access
from adapter.model.ids import new_id
from tests.support.adapter import SECRET
from tests.support.console import ADMIN_SECRET, KEYS, Operator

ID = new_id()
READS = [("GET", path) for path in ("session", "overview", "threads", f"threads/{ID}", f"turns/{ID}")]
CHANGES = [
    ("POST", "playground?key=shop&agent=a"),
    ("POST", f"turns/{ID}/cancel"),
    ("DELETE", f"turns/{ID}"),
    ("DELETE", f"threads/{ID}"),
    ("DELETE", "session"),
]


def refusal(reply):
    return reply.status_code, reply.json()["error"]["code"]


def test_it_is_off_until_a_key_is_an_admin(serve):
    adapter = serve()
    http = adapter.http("", secret=None)
    for method, path in [("GET", ""), ("GET", "/static/app/main.js"), ("POST", "/api/session")]:
        reply = http.request(method, f"/console{path}")
        assert reply.status_code == 404
        assert "`admin = true`" in reply.json()["error"]["message"]
    adapter.reload(keys=KEYS)
    assert http.get("/console").status_code == 200


@pytest.mark.parametrize("secret", [SECRET, "wrong", "", "ünïcode\0"])
def test_only_an_admin_key_signs_in(adapter, secret):
    reply = Operator(adapter.url).post("session", json={"secret": secret})
    assert refusal(reply) == (401, "invalid_api_key")
    assert "set-cookie" not in reply.headers


def test_a_malformed_sign_in_is_refused(adapter):
    client = Operator(adapter.url)
    assert refusal(client.post("session", content=b"{")) == (400, "invalid_json")
    assert refusal(client.post("session", json={"secret": 5})) == (400, "invalid_type")
    assert refusal(client.post("session", json={"secret": "x" * 20_000})) == (413, "request_too_large")


@pytest.mark.parametrize(
    "headers",
    [{}, {"authorization": f"Bearer {SECRET}"}, {"cookie": f"adapter_console={'0' * 64}"}],
    ids=["nothing", "an ordinary key", "a made-up cookie"],
)
def test_nothing_opens_without_a_sign_in(adapter, operator, headers):
    for method, path in READS + CHANGES:
        assert refusal(Operator(adapter.url).request(method, path, headers=headers)) == (401, "not_signed_in")


def test_a_change_needs_the_sign_ins_own_token(adapter, operator, engine):
    another = Operator(adapter.url).sign_in().headers["x-csrf-token"]
    del operator.headers["x-csrf-token"]
    for headers in ({}, {"x-csrf-token": another}):
        for method, path in CHANGES:
            reply = operator.request(method, path, headers=headers, json={"model": "a", "input": "hi"})
            assert refusal(reply) == (403, "invalid_csrf_token")
    assert refusal(operator.post("session", json={"secret": ADMIN_SECRET})) == (403, "invalid_csrf_token")
    assert operator.read("session")["key"] == "ops"
    assert engine.requests == []


@pytest.mark.parametrize(
    ("origin", "more"), [("http://ops.example", []), ("https://ops.example", ["Secure"])]
)
def test_the_cookie_is_out_of_reach_and_holds_no_secret(adapter, origin, more):
    reply = Operator(adapter.url).post(
        "session", json={"secret": f" {ADMIN_SECRET}\n"}, headers={"origin": origin}
    )
    _, *attributes = reply.headers["set-cookie"].split("; ")
    assert attributes == ["Path=/console", "Max-Age=43200", "HttpOnly", "SameSite=Strict", *more]
    assert not any(secret in reply.text + str(reply.headers) for secret in (ADMIN_SECRET, SECRET))


def test_the_cookie_is_found_among_others_and_opens_no_api_route(adapter, operator):
    cookie = {"cookie": f'theme={{"a": 1}}; adapter_console={operator.cookies["adapter_console"]}; z'}
    assert Operator(adapter.url).get("session", headers=cookie).status_code == 200
    assert adapter.http(secret=None).get("/models", headers=cookie).status_code == 401


def test_a_sign_in_outlives_a_restart_but_not_a_sign_out(adapter, operator):
    copy = Operator(adapter.url)
    copy.cookies = httpx.Cookies(operator.cookies)
    adapter.restart()
    assert copy.read("session")["key"] == "ops"
    operator.delete("session").raise_for_status()
    assert not operator.cookies
    assert refusal(copy.get("session")) == (401, "not_signed_in")


def test_a_sign_in_expires(adapter, monkeypatch):
    monkeypatch.setattr(access, "SIGN_IN_SECONDS", -1)
    reply = Operator(adapter.url).post("session", json={"secret": ADMIN_SECRET})
    cookie = {"cookie": reply.headers["set-cookie"].partition(";")[0]}
    assert refusal(Operator(adapter.url).get("session", headers=cookie)) == (401, "not_signed_in")


@pytest.mark.parametrize("change", [{"secret": "a new secret"}, {"admin": False}, {"name": "renamed"}])
def test_a_sign_in_ends_with_its_key(adapter, operator, change):
    spare = {"name": "spare", "secret": "spare", "admin": True}
    adapter.reload(keys=[*KEYS, spare])
    assert operator.read("session")["key"] == "ops"
    adapter.reload(keys=[KEYS[-1] | change, spare])
    assert refusal(operator.get("session")) == (401, "not_signed_in")


def test_a_rotation_ends_only_the_old_secrets_sign_ins(adapter, operator):
    new = {"name": "ops", "admin": True, "secret_sha256": hashlib.sha256(b"next").hexdigest()}
    adapter.reload(keys=[new | {"secret": ADMIN_SECRET}])
    with_new = Operator(adapter.url).sign_in("next")
    assert operator.get("session").status_code == 200
    adapter.reload(keys=[new])
    assert [it.get("session").status_code for it in (operator, with_new)] == [401, 200]


def test_origins_that_may_call_the_api_may_not_call_the_console(serve):
    adapter = serve(keys=KEYS, server={"cors_origins": ["https://app.example"]})
    preflight = {"origin": "https://app.example", "access-control-request-method": "POST"}
    paths = ("/v1/responses", "/console/api/playground")
    replies = [adapter.http("", secret=None).options(path, headers=preflight) for path in paths]
    assert ["access-control-allow-origin" in reply.headers for reply in replies] == [True, False]


def test_every_reply_has_the_policy_and_a_request_id(adapter, operator):
    http = adapter.http("/console", secret=None)
    paths = ("", "/static/app/main.js", "/static/app/missing.js", "/api/threads")
    for reply in [*map(http.get, paths), operator.get("overview"), operator.play()]:
        policy = reply.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'; script-src 'self';")
        assert "unsafe" not in policy
        assert reply.headers["x-request-id"].startswith("req_")
        assert reply.headers["x-content-type-options"] == "nosniff"


def test_only_the_consoles_files_are_served_and_browsers_can_keep_them(adapter):
    http = adapter.http("/console/static", secret=None)
    first = http.get("/styles/base.css")
    assert first.headers["content-type"] == "text/css; charset=utf-8"
    assert http.get("/styles/base.css", headers={"if-none-match": first.headers["etag"]}).status_code == 304
    assert http.get("/%2e%2e/access.py").status_code == 404
