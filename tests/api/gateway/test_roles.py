"""What a key with a role, or one that has expired, gets from the API and at the console's door."""

import re
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from adapter.api.router import ROUTES
from adapter.store.console import sign_ins
from tests.support.adapter import BASES
from tests.support.console import ADMIN_SECRET, KEYS, Operator
from tests.support.logs import lines
from tests.support.processes import wait_until
from tests.support.shop import refusal
from tests.support.websocket import Socket, refused_handshake

SHOP, OTHER, OPS = KEYS
VIEWER = {"name": "audit", "secret": "audit", "role": "viewer"}
SCRAPER = {"name": "prometheus", "secret": "prometheus", "role": "metrics"}
PAST = {"expires": "2020-02-29"}


def every_api_reply(adapter, secret):
    http = adapter.http("", secret=secret)
    for route in ROUTES:
        for method in route.methods if route.needs_key else ():
            path = re.sub("{.*?}", "a", route.path)
            yield refusal(http.request(method, path, json={"model": "a", "input": "hi"}))
    for base in BASES:
        yield refused_handshake(adapter, base, secret=secret)


@pytest.fixture
def clock(monkeypatch):
    """Sets the time by which keys expire."""

    def set_to(moment):
        now = datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp()
        monkeypatch.setattr("adapter.api.auth.keyring.time", SimpleNamespace(time=lambda: now))

    return set_to


@pytest.mark.parametrize(
    ("key", "wanted"),
    [
        (VIEWER, (403, "role_not_allowed")),
        (SCRAPER, (403, "role_not_allowed")),
        (OPS | PAST, (401, "key_expired")),
    ],
)
def test_no_route_of_the_api_takes_it(serve, engine, key, wanted):
    replies = list(every_api_reply(serve(keys=[SHOP, key]), key["secret"]))
    assert len(replies) > 50 and set(replies) == {wanted}
    assert engine.requests == []


def test_who_may_scrape_and_who_may_sign_in(serve):
    rights = {
        "caller": ({}, 403, 401),
        "admin": ({"admin": True, "user_header": "x-user"}, 200, 200),
        "viewer": ({"role": "viewer"}, 200, 200),
        "scraper": ({"role": "metrics"}, 200, 401),
        "team admin": ({"admin": True, "sees": ["caller"]}, 403, 200),
        "team viewer": ({"role": "viewer", "sees": ["caller"]}, 403, 200),
        "old scraper": ({"role": "metrics", **PAST}, 401, 401),
        "old viewer": ({"role": "viewer", **PAST}, 401, 401),
    }
    adapter = serve(keys=[{"name": name, "secret": name, **it} for name, (it, _, _) in rights.items()])
    for name, (_, scrape, sign_in) in rights.items():
        assert adapter.http("", secret=name).get("/metrics").status_code == scrape, name
        assert Operator(adapter.url).post("session", json={"secret": name}).status_code == sign_in, name


def test_a_scraper_alone_opens_the_metrics_and_not_the_console(serve):
    http = serve(keys=[SHOP, SCRAPER]).http("", secret="prometheus")
    assert "adapter_" in http.get("/metrics").text
    assert http.get("/console").status_code == 404


@pytest.mark.parametrize(
    ("expires", "last", "first_refused", "said"),
    [
        ("2031-12-31", "2031-12-31T23:59:59.999", "2032-01-01T00:00:00", "the end of 2031-12-31 UTC"),
        (
            "2031-06-30T18:00:00+02:00",
            "2031-06-30T15:59:59",
            "2031-06-30T16:00:00",
            "2031-06-30 16:00:00 UTC",
        ),
    ],
)
def test_a_key_works_until_its_last_moment(serve, clock, expires, last, first_refused, said):
    adapter = serve(keys=[OPS | {"expires": expires}])
    clock(last)
    http, operator = adapter.http(secret=ADMIN_SECRET), Operator(adapter.url).sign_in()
    with Socket(adapter, secret=ADMIN_SECRET) as socket:
        socket.ask()
        assert http.get("/models").status_code == operator.get("threads").status_code == 200
        clock(first_refused)
        assert socket.refused() == (401, "key_expired")
        assert socket.close_code() == 1008
    anew = Operator(adapter.url).post("session", json={"secret": ADMIN_SECRET})
    replies = [http.get("/models"), operator.get("threads"), anew]
    assert [*map(refusal, replies)] == [(401, "key_expired"), (401, "not_signed_in"), (401, "key_expired")]
    assert all(f"The key expired at {said}." in reply.text for reply in replies)
    assert "set-cookie" not in anew.headers


def test_a_sign_out_is_final_even_if_an_expired_key_is_renewed(serve):
    adapter = serve(keys=KEYS)
    operator = Operator(adapter.url).sign_in()
    cookie = {"cookie": f"adapter_console={operator.cookies['adapter_console']}"}
    adapter.reload(keys=[OPS | PAST])
    operator.delete("session").raise_for_status()
    adapter.reload(keys=KEYS)
    assert refusal(operator.get("session", headers=cookie)) == (401, "not_signed_in")


def test_a_key_that_takes_tokens_expires_and_tells_only_its_holders(serve, issuer):
    adapter = serve(keys=[{"name": "web", "jwt": issuer.settings, **PAST}])
    assert refusal(adapter.http(secret=issuer.token()).get("/models")) == (401, "key_expired")
    stale = issuer.token(exp=int(time.time()) - 100)
    assert refusal(adapter.http(secret=stale).get("/models")) == (401, "invalid_api_key")


def test_an_open_socket_closes_when_its_key_gets_a_role(adapter):
    with Socket(adapter) as socket:
        socket.ask()
        adapter.reload(keys=[SHOP | {"role": "viewer"}])
        assert socket.refused() == (403, "role_not_allowed")
        assert socket.close_code() == 1008


def test_the_playground_cannot_send_as_a_key_that_could_not_itself(serve, engine):
    operator = Operator(serve(keys=[OPS, VIEWER, SHOP | PAST]).url).sign_in()
    assert [key["name"] for key in operator.read("session")["keys"]] == ["ops", "shop"]
    assert operator.play(key="audit").is_client_error
    assert refusal(operator.play(key="shop")) == (401, "key_expired")
    assert engine.requests == []


def test_a_reload_narrows_an_open_sign_in_at_once(serve):
    callers = [SHOP | {"agents": ["a"]}, OTHER]
    adapter = serve(keys=[*callers, OPS])
    operator = Operator(adapter.url).sign_in()
    operator.play().raise_for_status()
    adapter.reload(keys=[*callers, OPS | {"admin": False, "role": "viewer", "sees": ["shop"]}])

    assert refusal(operator.play()) == (403, "role_not_allowed")
    session = operator.read("session")
    assert (session["may_change"], session["sees"]) == (False, ["shop"])
    assert [[it["name"] for it in session[part]] for part in ("keys", "agents")] == [["shop"], ["a"]]
    adapter.reload(keys=[*callers, OPS | {"admin": False, "role": "metrics"}, VIEWER])
    assert refusal(operator.get("session")) == (401, "not_signed_in")


def test_a_reload_keeps_a_viewer_signed_in(serve):
    adapter = serve(keys=[OPS, VIEWER])
    viewer = Operator(adapter.url).sign_in("audit")
    Operator(adapter.url).sign_in()
    adapter.reload(keys=[VIEWER])
    wait_until(lambda: len(adapter.read(sign_ins.secret_tags)) < 2)
    assert viewer.read("session")["key"] == "audit"


def test_a_request_looks_for_its_sign_in_once(serve, monkeypatch, logs):
    operator, asked, valid = Operator(serve(keys=KEYS).url).sign_in(), [], sign_ins.valid
    monkeypatch.setattr(sign_ins, "valid", lambda *given: asked.append(1) or valid(*given))
    operator.play().raise_for_status()
    assert len(asked) == len(lines(logs, "console_playground")) == 1
