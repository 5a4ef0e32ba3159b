"""A key that accepts an issuer's JWTs."""

import asyncio
import base64
import hmac
import json
import os
import time

import jwt
import openai
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from adapter.api.auth import jwks
from adapter.model.errors import ApiError
from tests.api.gateway.sinks import AUDIENCE, ISSUER, usual_claims
from tests.support.adapter import BASES
from tests.support.processes import free_port

every_base = pytest.mark.parametrize("base", BASES)


@pytest.fixture
def trusting(serve, issuer):
    def start(jwt=None, key=None, **tables):
        settings = issuer.settings | {"var_claims": {"tenant": "tenant"}} | (jwt or {})
        settings = {name: value for name, value in settings.items() if value is not None}
        return serve(keys=[{"name": "web", "jwt": settings, **(key or {})}], **tables)

    return start


def error_for(adapter, token):
    reply = adapter.http(secret=token).get("/models")
    return reply.json().get("error") and (reply.status_code, reply.json()["error"]["message"])


def forged(header, claims, sign=lambda message: b"x"):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    message = b".".join(encoded(json.dumps(part).encode()) for part in (header, claims))
    return (message + b"." + encoded(sign(message))).decode()


def with_payload(payload):
    return jwt.PyJWS().encode(payload, ec.generate_private_key(ec.SECP256R1()), "ES256")


@every_base
def test_claims_fix_the_user_and_lock_vars(trusting, issuer, engine, base):
    adapter = trusting(key={"vars": {"app": "web"}})
    ann, bob = (adapter.openai(base, secret=issuer.token(sub=name)) for name in ("ann", "bob"))
    made = ann.responses.create(model="a", input="hi", user="bob", metadata={"tenant": "rugs", "mine": "1"})

    assert (engine.last["key"], engine.last["user"]) == ("web", "ann")
    assert engine.last["vars"] == {"tenant": "lamps", "app": "web", "mine": "1"}
    with pytest.raises(openai.NotFoundError):
        bob.responses.retrieve(made.id, extra_query={"user": "ann"})
    renewed = adapter.openai(base, secret=issuer.token(jti="another"))
    assert renewed.responses.retrieve(made.id).output_text == "re: hi"
    assert len(issuer.requests) == 1


def test_rules_read_claims_and_a_claim_can_be_nested(trusting, issuer, engine):
    claims = {"user_claim": ["who", "id"], "var_claims": {"roles": "https://example.com/roles"}}
    adapter = trusting(claims, rules=[{"name": "staff", "when": "!claims.staff", "reject": {}}])
    about = {"who": {"id": 17}, "https://example.com/roles": ["buyer"], "aud": ["elsewhere", AUDIENCE]}
    adapter.openai(secret=issuer.token(**about, staff=True)).responses.create(model="a", input="hi")
    assert (engine.last["user"], engine.last["vars"]) == ("17", {"roles": ["buyer"]})
    with pytest.raises(openai.PermissionDeniedError):
        adapter.openai(secret=issuer.token(**about, staff=False)).responses.create(model="a", input="hi")


def test_a_numeric_subject_names_a_user(trusting, issuer, engine):
    trusting().openai(secret=issuer.token(sub=17)).responses.create(model="a", input="hi")
    assert engine.last["user"] == "17"


def test_a_token_that_is_not_right_is_refused_with_the_cause(trusting, issuer):
    adapter, now, good = trusting(), int(time.time()), usual_claims()
    stranger = ec.generate_private_key(ec.SECP256R1())
    header = {"alg": "ES256", "kid": "k1"}
    causes = [
        (issuer.token(exp=now - 100), "expired"),
        (issuer.token(exp=None), '"exp"'),
        (issuer.token(exp="soon"), "exp"),
        (issuer.token(exp=[1]), "exp"),
        (issuer.token(exp=float("inf")), "exp"),
        (issuer.token(nbf=now + 500), "not yet valid"),
        (issuer.token(iss=ISSUER[:-1]), "`iss`"),
        (issuer.token(aud="elsewhere"), "`aud`"),
        (issuer.token(aud=None), "`aud`"),
        (issuer.token(sub=None), "'sub'"),
        (issuer.token(sub=""), "'sub'"),
        (issuer.token(sub=True), "'sub'"),
        (issuer.token(sub=["ann"]), "'sub'"),
        (issuer.token(sub="\ud800"), "JSON"),
        (issuer.token(tenant=None), "'tenant'"),
        (issuer.token(padding="x" * 30_000), "characters"),
        (jwt.encode(good, stranger, "ES256", headers={"kid": "k1"}), "not signed"),
        (jwt.encode(good, stranger, "ES256", headers={"kid": "k9"}), "not signed"),
        (forged({"alg": "RS256", "kid": "k1"}, good), "not signed"),
        (forged({"alg": "none"}, good, lambda _: b""), "algorithm"),
        (forged({"alg": "HS256"}, good, lambda data: hmac.digest(issuer.pem(), data, "sha256")), "algorithm"),
        (forged({"alg": ["ES256"]}, good), "algorithm"),
        (forged(header | {"kid": {}}, good), "Key ID"),
        (forged(header, [good]), "json object"),
        (forged(header, good | {"iss": [ISSUER], "aud": [{}]}), "`iss`"),
        (forged(header | {"crit": ["\ud800"]}, good), "crit"),
        (with_payload(b'{"a":' + b"[" * 5000 + b"]" * 5000 + b"}"), "not accepted"),
        ("a.b.c", "Invalid"),
    ]
    for token, cause in causes:
        status, message = error_for(adapter, token) or (200, "")
        assert status == 401 and cause in message, (cause, message)
    assert not error_for(adapter, issuer.token(exp=now - 1))  # within the leeway


@pytest.mark.parametrize(
    ("algorithm", "make"),
    [
        ("RS256", lambda: rsa.generate_private_key(65537, 2048)),
        ("PS384", lambda: rsa.generate_private_key(65537, 2048)),
        ("ES384", lambda: ec.generate_private_key(ec.SECP384R1())),
        ("EdDSA", ed25519.Ed25519PrivateKey.generate),
    ],
)
@pytest.mark.parametrize("fixed", [True, False])
def test_each_kind_of_key_works_fixed_or_fetched(trusting, issuer, tmp_path, algorithm, make, fixed):
    issuer.add_key("k2", make(), algorithm)
    (tmp_path / "issuer.pem").write_bytes(issuer.pem("k2").replace(b"\n", b"\r\n"))
    source = {"jwks_url": None, "public_key": "issuer.pem"} if fixed else {}
    adapter = trusting({"algorithms": [algorithm, "ES256"], **source})
    assert not error_for(adapter, issuer.token("k2"))
    assert not error_for(adapter, jwt.encode(usual_claims(), issuer.keys["k2"][0], algorithm))
    assert bool(error_for(adapter, issuer.token("k1"))) == fixed
    assert len(issuer.requests) == (not fixed)


def test_the_audience_picks_the_key_and_its_agents(serve, issuer):
    keys = [
        {"name": name, "agents": [name], "jwt": issuer.settings | {"audience": name}} for name in ("a", "b")
    ]
    adapter = serve(keys=keys)
    assert [model.id for model in adapter.openai(secret=issuer.token(aud="b")).models.list()] == ["b"]
    assert [model.id for model in adapter.openai(secret=issuer.token(aud="a")).models.list()] == ["a"]


@pytest.mark.parametrize(
    ("status", "body"),
    [(500, b""), (200, b"<html>"), (200, b" " * 2_000_000 + b"{}")],
    ids=["500", "html", "huge"],
)
def test_an_issuer_that_is_down_is_not_the_tokens_fault(trusting, issuer, logs, status, body):
    issuer.status, issuer.body = status, body
    reply = trusting().http(secret=issuer.token()).get("/models")
    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "issuer_unavailable")
    assert [line["url"] for line in logs if line["event"] == "jwks_unavailable"] == [
        issuer.settings["jwks_url"]
    ]


@pytest.mark.parametrize("proxy", ["socks5://127.0.0.1:{}", "gopher://127.0.0.1:{}", "http://127.0.0.1:{}x"])
def test_a_proxy_that_cannot_be_used_is_not_the_tokens_fault(trusting, issuer, logs, monkeypatch, proxy):
    client = trusting().http(secret=issuer.token())
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ALL_PROXY", proxy.format(free_port()))
    reply = client.get("/models")
    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "issuer_unavailable")
    assert "jwks_unavailable" in [line["event"] for line in logs]


def test_signing_keys_follow_the_issuer_without_flooding_it(issuer, logs):
    now = 0
    keys = jwks.KeySet(issuer.settings["jwks_url"], lambda: now)

    async def knows(kid, after=0):
        nonlocal now
        now += after
        found = await asyncio.gather(*(keys.keys(kid, "ES256") for _ in range(5)))
        return all(found), len(issuer.requests)

    async def story():
        assert await knows("k1") == (True, 1)
        issuer.add_key("k2")
        assert await knows("k2") == (False, 1)
        assert await knows("k2", jwks.PAUSE_SECONDS) == (True, 2)
        del issuer.keys["k1"]
        assert await knows("k1", jwks.FRESH_SECONDS) == (True, 2)
        assert await knows("k1", 1) == (False, 3)
        issuer.status = 503
        assert await knows("k2", jwks.FRESH_SECONDS + 1) == (True, 4)
        with pytest.raises(ApiError, match="cannot be asked"):
            await knows("k2", jwks.STALE_SECONDS)
        issuer.status = 200
        assert await knows("k2", jwks.PAUSE_SECONDS) == (True, 6)

    asyncio.run(story())


def test_a_token_cannot_read_its_keys_totals(trusting, issuer):
    http = trusting().http(secret=issuer.token())
    assert http.get("/spending").json()["error"]["code"] == "key_totals_forbidden"
    assert http.get("/usage").status_code == 200
