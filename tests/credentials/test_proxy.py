"""`proxy`, with a real one."""

import asyncio

import pytest

from adapter.config.limits import Limits
from adapter.engines import Link, Unreachable
from adapter.engines.connectors.workflow import WorkflowSettings
from adapter.engines.errors import CannotConnect
from adapter.engines.transport.upstream import Upstream
from tests.api.gateway.sinks import Issuer, Sink
from tests.credentials.servers import Proxy, Server, TokenEndpoint, bearer
from tests.credentials.test_secrets import everything_shown
from tests.support.processes import free_port
from tests.support.serving import ask


def test_plain_calls_go_through_it(front, issuer, guarded, proxy):
    assert front(proxy=proxy.setting, auth=issuer.auth).say() == "ok"
    assert proxy.carried == [("POST", f"{issuer.url}/token"), ("POST", f"{guarded.url}/run")]
    assert guarded.sent() == [bearer(1)]


def test_tls_goes_through_a_tunnel_and_neither_side_sees_the_others_secret(front, proxy, started, tls):
    issuer, engine = started(TokenEndpoint(tls)), started(Server(tls=tls))
    assert front(url=engine.url, proxy=proxy.setting, auth=issuer.auth, ca_bundle="server.crt").say() == "ok"
    assert proxy.carried == [("CONNECT", issuer.address), ("CONNECT", engine.address)]
    assert (engine.sent(), proxy.sent()) == ([bearer(1)], [None, None])
    assert engine.sent("proxy-authorization") + issuer.sent("proxy-authorization") == [None, None]


def test_a_guard_has_an_agents_proxy_tls_and_credentials(serve, proxy, started, tls):
    issuer = started(TokenEndpoint(tls))
    with Sink(b'{"action": "BLOCKED"}', tls=tls) as service:
        way = {"url": service.url, "proxy": proxy.setting, "auth": issuer.auth, "ca_bundle": "server.crt"}
        assert (
            ask(serve(rules=[{"name": "g", "guard": {"kind": "generic", **way}}]).http()).status_code == 403
        )
    assert proxy.carried == [("CONNECT", issuer.address), ("CONNECT", service.url.removeprefix("https://"))]
    assert service.requests[0][1]["authorization"] == bearer(1)


def test_the_proxy_itself_can_speak_tls(front, guarded, started, tls):
    proxy = started(Proxy(tls=tls))
    assert front(proxy=proxy.setting, ca_bundle="server.crt").say() == "ok"
    assert proxy.carried == [("POST", f"{guarded.url}/run")]


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("engine down", CannotConnect, "CONNECT with HTTP 502"),
        ("wrong password", Unreachable, "CONNECT with HTTP 407"),
        ("proxy down", Unreachable, "the proxy is down"),
    ],
)
def test_only_an_engine_that_is_down_counts_against_its_server(proxy, fault, kind, words):
    nowhere = f"127.0.0.1:{free_port()}"
    setting = {
        "engine down": proxy.setting,
        "wrong password": proxy.setting.replace("ops:", "dev:"),
        "proxy down": proxy.setting.replace(proxy.address, nowhere),
    }[fault]
    settings = WorkflowSettings(engine="workflow", url=f"https://{nowhere}", proxy=setting)

    async def main():
        link = Link(Upstream(settings, Limits()))
        with pytest.raises(Unreachable, match=words) as raised:
            await link.call("POST", settings.url)
        await link.upstream.close()
        assert (
            type(raised.value) is kind and not link.state.reached and "of-the-proxy" not in str(raised.value)
        )

    asyncio.run(main())


def test_its_password_is_hidden(front, proxy, logs, tmp_path):
    proxy.answer = lambda seen: (407, f"{seen.headers['proxy-authorization']} is {Proxy.PASSWORD}".encode())
    adapter = front(proxy=proxy.setting)
    shown = everything_shown(adapter, logs, tmp_path)
    assert "of-the-proxy" not in shown and Proxy.BASIC not in shown
    assert "None of its tools ran" in adapter.told


def test_without_the_setting_only_a_key_set_obeys_the_environment(
    front, serve, issuer, proxy, started, monkeypatch
):
    signer = started(Issuer())
    adapter = front(auth=issuer.auth)
    monkeypatch.setenv("HTTP_PROXY", proxy.setting)
    assert ask(adapter.http()).is_success
    adapter.stop()
    client = serve(keys=[{"name": "web", "jwt": signer.settings}]).http(secret=signer.token())
    assert client.get("/models").is_success
    assert proxy.carried == [("GET", signer.settings["jwks_url"])]


@pytest.mark.parametrize("is_tls", [False, True])
def test_a_key_set_is_fetched_through_it_whatever_the_environment_says(
    serve, proxy, started, tls, tmp_path, monkeypatch, is_tls
):
    signer = started(Issuer())
    keys = started(Server(lambda _: (200, signer.answer()), tls if is_tls else None))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "server.crt"))
    monkeypatch.setenv("NO_PROXY", "*")
    jwt = signer.settings | {"jwks_url": f"{keys.url}/jwks", "proxy": proxy.setting}
    assert serve(keys=[{"name": "web", "jwt": jwt}]).http(secret=signer.token()).get("/models").is_success
    assert proxy.carried == [("CONNECT", keys.address) if is_tls else ("GET", f"{keys.url}/jwks")]


def test_a_key_sets_proxy_that_refuses_is_logged_without_its_password(serve, proxy, started, logs):
    signer = started(Issuer())
    jwt = signer.settings | {"proxy": proxy.setting.replace("ops:", "dev:")}
    assert (
        serve(keys=[{"name": "web", "jwt": jwt}]).http(secret=signer.token()).get("/models").status_code
        == 503
    )
    assert "407" in repr(logs) and "of-the-proxy" not in repr(logs)
