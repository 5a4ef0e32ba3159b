"""No token or secret is shown, whoever quotes it."""

import json
from urllib.parse import quote

import pytest

from adapter.cli import main
from adapter.engines.secrets import SentSecrets
from tests.credentials.servers import ANSWER, CLIENT_SECRET, bearer, token
from tests.support.console import Operator
from tests.support.processes import wait_until
from tests.support.serving import HeldTurn
from tests.support.toml import inline


def quoting(seen):
    sent = seen.headers["authorization"].removeprefix("Bearer ")
    return f"no such bearer: {sent} ({quote(sent, safe='')}), or {sent[:-4]}..."


def everything_shown(adapter, logs, folder):
    """What the caller, the log, the console, the playground and the store have of two turns."""
    adapter.say()
    operator = Operator(adapter.url).sign_in()
    played = operator.play().text
    wait_until(lambda: sum(line["event"] == "turn" for line in logs) == 2)
    turns = [line["response_id"].removeprefix("resp_") for line in logs if line["event"] == "turn"]
    pages = [operator.read(path) for path in ("overview", *(f"turns/{turn}" for turn in turns))]
    shown = [adapter.told, repr(logs), played, repr(pages)]
    assert all("[hidden]" in text for text in shown)
    return "".join(shown) + "".join(file.read_text("latin-1") for file in folder.glob("adapter.db*"))


@pytest.mark.parametrize(
    "answer",
    [
        lambda seen: (
            401,
            quoting(seen).encode(),
            {"www-authenticate": quoting(seen), "x-got": quoting(seen)},
        ),
        lambda seen: (500, {"detail": quoting(seen)}),
        lambda seen: (302, b"", {"location": f"/login?{quoting(seen)}"}),
        lambda seen: (200, [{"type": "error", "message": quoting(seen)}]),
        lambda seen: (200, quoting(seen).encode()),
    ],
    ids=["401", "500", "redirect", "event", "unreadable"],
)
def test_an_engine_that_quotes_the_token(front, issuer, guarded, logs, tmp_path, answer):
    guarded.answer = answer
    assert "number-" not in everything_shown(front(auth=issuer.auth), logs, tmp_path)


@pytest.mark.parametrize("via", ["basic", "body"])
def test_an_issuer_that_quotes_the_secret(front, issuer, logs, tmp_path, via):
    def answer(seen):
        said = f"{seen.headers['authorization']} {seen.body.decode()} {CLIENT_SECRET}"
        return 400, {"error": "invalid_client", "error_description": said, "refresh": token(9)}

    issuer.answer = answer
    shown = everything_shown(front(auth=issuer.auth | {"client_via": via}), logs, tmp_path)
    assert not any(part in shown for part in ("s3cret", "of-the-client", "number-", "dGhlJTIwYWRhcHRlcj"))


def test_a_cancel_that_fails_with_the_token_in_its_reply(front, issuer, engine, guarded, logs):
    guarded.answer = lambda seen: (500, quoting(seen).encode())
    adapter = front(url=f"{engine.url}/run", cancel_url=guarded.url, auth=issuer.auth)
    held = HeldTurn(adapter.http(), engine)
    adapter.openai().responses.cancel(held.id)
    held.rest()
    (line,) = wait_until(lambda: [line for line in logs if line["event"] == "engine_cancel_failed"])
    assert "no such bearer: [hidden] ([hidden]), or [hidden]..." in line["detail"]


def test_the_probe_records_none_and_a_replay_or_a_dry_run_needs_none(
    issuer, guarded, tmp_path, capsys, monkeypatch
):
    def answer(seen):
        if seen.headers["authorization"] == bearer(1):
            return 401, quoting(seen).encode()
        return 200, [{"type": "reasoning", "delta": quoting(seen)}, *ANSWER], {"x-got": quoting(seen)}

    guarded.answer = answer
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "600")
    agent = {"engine": "workflow", "url": guarded.url, "auth": issuer.auth}
    (tmp_path / "a.toml").write_text(f'keys = [{{ name = "k", secret = "s" }}]\nagents.a = {inline(agent)}')
    (tmp_path / "request.json").write_text(json.dumps({"model": "a", "input": "hi"}))
    probe = [
        "probe",
        "--config=a.toml",
        "a",
        *(f"--skip={check}" for check in ("session", "usage", "cancel", "memory")),
    ]

    assert main([*probe, "--record=r.json"]) == 0
    shown = capsys.readouterr().out + (tmp_path / "r.json").read_text()
    assert "no such bearer: [hidden]" in shown and "number-" not in shown
    calls = len(issuer.requests), len(guarded.requests)
    assert main([*probe, "--replay=r.json"]) == 0
    assert main(["check", "--config=a.toml", "--request=request.json"]) == 0
    assert "The engine would get" in capsys.readouterr().out
    assert (len(issuer.requests), len(guarded.requests)) == calls == (2, 3)


def test_each_spelling_is_hidden_and_other_words_are_not():
    secrets, signature = SentSecrets(), "c2lnbmF0dXJlLW9mLWEtand0LXRva2Vu"
    secrets.add_passing([token(1), token(22), f"eyJhbGciOiJub25lIn0.e30.{signature}", "t1"])
    spellings = [token(22), token(1), token(1)[:25], token(1).replace("/", "\\/"), signature, "t1"]
    assert secrets.hide(", ".join(spellings)) == ", ".join(["[hidden]"] * 6)
    assert secrets.hide("part1 of t10, number-1") == "part1 of t10, number-1"
