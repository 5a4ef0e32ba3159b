"""What the log says of the secrets in use, and of refused keys."""

import hashlib
import re

from adapter.api.auth import key_log
from adapter.cli import main
from tests.support import toml
from tests.support.console import Operator
from tests.support.logs import lines
from tests.support.processes import wait_until


def call(adapter, secret, path="/v1/models", **headers):
    with adapter.http("", secret=secret) as http:
        return http.get(path, headers=headers).status_code


def uses(logs):
    return [(line["key"], line["secret_id"]) for line in lines(logs, "key_used")]


def printed_ids(adapter, capsys):
    """What `adapter check` says of the adapter's config, by key and place."""
    path = adapter.folder / "adapter.toml"
    path.write_text("".join(f"{name} = {toml.inline(table)}\n" for name, table in adapter.tables.items()))
    assert main(["check", "--config", str(path)]) == 0
    keys = re.findall(r"  key (\w+): .*\n((?:    .*\n)*)", capsys.readouterr().out)
    return {key: dict(re.findall(r"(\S+): secret_id (\w+)", secrets)) for key, secrets in keys}


def test_a_secret_keeps_its_id_through_a_rotation_and_on_another_replica(serve, logs, capsys):
    adapter = serve(key={"secret": ["old", "new"]})
    before = printed_ids(adapter, capsys)["shop"]
    old, new = before["secret[0]"], before["secret[1]"]
    assert [call(adapter, secret) for secret in ("new", "old", "new", "old")] == [200] * 4
    assert uses(logs) == [("shop", new), ("shop", old)] and old != new

    adapter.reload(keys=[{"name": "shop", "secret_sha256": hashlib.sha256(b"new").hexdigest()}])
    assert printed_ids(adapter, capsys) == {"shop": {"secret_sha256": new}}
    call(adapter, "new")
    assert len(uses(logs)) == 2
    adapter.restart()
    adapter.openai(secret="new").responses.create(model="a", input="hi")
    assert uses(logs)[2:] == [("shop", new)]
    assert wait_until(lambda: lines(logs, "turn"))[0]["secret_id"] == new


def test_an_id_tells_a_keys_secrets_apart_but_confirms_no_guess(serve, capsys):
    pins = [f"{number:04}" for number in range(2000)]
    keys = [{"name": f"k{pin}", "secret": pin} for pin in pins]
    adapter = serve(keys=[*keys, {"name": "many", "secret": [f"s{pin}" for pin in pins[:100]]}])
    ids = printed_ids(adapter, capsys)
    assert len(set(ids.pop("many").values())) == 100
    assert len({it["secret"] for it in ids.values()}) <= 256


def test_every_kind_of_use_is_logged_and_again_after_a_while(serve, logs, monkeypatch, capsys):
    monkeypatch.setattr(key_log, "USE_SECONDS", 0)
    adapter = serve(keys=[{"name": "ops", "secret": "ops", "admin": True}])
    secret_id = printed_ids(adapter, capsys)["ops"]["secret"]
    call(adapter, "ops", "/metrics", **{"x-forwarded-for": "made up, 192.0.2.7"})
    operator = Operator(adapter.url).sign_in("ops")
    operator.play(key="ops").raise_for_status()
    assert uses(logs) == [("ops", secret_id)] * 3
    assert lines(logs, "console_sign_in")[0]["secret_id"] == secret_id
    assert [lines(logs, "key_used")[0][name] for name in ("peer", "client")] == ["127.0.0.1", "192.0.2.7"]


def test_a_flood_of_wrong_keys_is_bounded_and_hides_no_other_refusal(serve, logs, issuer):
    keys = [
        {"name": "old", "secret": "hunter-old", "expires": "2020-01-01"},
        {"name": "audit", "secret": "hunter-audit", "role": "viewer"},
        {"name": "web", "jwt": issuer.settings},
    ]
    adapter, token = serve(keys=keys), issuer.token(exp=1)
    with adapter.http() as http:
        for number in range(100):
            http.get("/models", headers={"authorization": f"Bearer hunter{number}"})
    for secret in (None, "hunter-old", "hunter-audit", token):
        call(adapter, secret)
    Operator(adapter.url).sign_in("hunter-audit").play()

    refused = lines(logs, "key_refused")
    assert [(line["reason"], line.get("key"), line.get("detail")) for line in refused] == [
        *[("wrong", None, None)] * 10,
        ("missing", None, None),
        ("expired", "old", None),
        ("role", "audit", None),
        ("token", None, "ExpiredSignatureError"),
        ("role", "audit", None),
    ]
    assert {line["peer"] for line in refused} == {"127.0.0.1"}
    assert not any(part in str(logs) for part in ("hunter", *token.split(".")))


def test_refusals_that_were_not_logged_are_counted(adapter, logs, monkeypatch):
    monkeypatch.setattr(key_log, "REFUSAL_SECONDS", 0.3)
    monkeypatch.setattr(key_log, "REFUSAL_LINES", 1)

    def accounted_for():
        counts = [line["count"] for line in lines(logs, "key_refusals_not_logged")]
        return len(lines(logs, "key_refused")) + sum(counts)

    with adapter.http(secret="wrong") as http:
        for _ in range(30):
            http.get("/models")
        wait_until(lambda: accounted_for() == 30)
        assert lines(logs, "key_refusals_not_logged")
        http.get("/models")
    wait_until(lambda: accounted_for() == 31)
