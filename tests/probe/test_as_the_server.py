"""`adapter probe` and `adapter check --request` accept and refuse what the server does."""

import json
import os

import pytest

from adapter.cli import main
from tests.support.adapter import AGENT, PLAIN, STATEFUL, run_command
from tests.support.engine import DONE, RESET, failure, pause, text
from tests.support.shop import user
from tests.support.toml import inline

LIMITS = {"body_bytes": 4096, "output_bytes": 1000, "input_items": 3}
USAGE = {"type": "usage", "input_tokens": 3}
REPLIES = {
    "a good one": (text("Hi"), USAGE, DONE),
    "half a token": (text("Hi"), USAGE | {"input_tokens": 1.5}, DONE),
    "too much output": (text("x" * 1001), USAGE, DONE),
    "a pause with no name": (pause(name=None), USAGE, DONE),
    "no end": (text("Hi"), USAGE),
    "a reset": (text("Hi"), USAGE, RESET),
    "an error": (text("Hi"), USAGE, failure()),
}
BODIES = {
    "a good one": {},
    "a long user": {"user": "u" * 300},
    "a large body": {"input": "x" * 5000},
    "too many items": {"input": [user("hi")] * 4},
    "an empty prompt": {"input": " "},
    "a reserved field": {"extra_fields": {"session_id": "s"}},
    "metadata that is no text": {"metadata": {"n": 1}},
    "no model": {"model": None},
    "a stray approval": {
        "input": [{"type": "mcp_approval_response", "approval_request_id": "x", "approve": True}]
    },
}


@pytest.fixture
def adapter(serve, tmp_path):
    adapter = serve(limits=LIMITS)
    (tmp_path / "adapter.toml").write_text(
        "\n".join(f"{name} = {inline(table)}" for name, table in adapter.tables.items())
    )
    return adapter


@pytest.fixture
def command(adapter, tmp_path, capsys):
    def run(name, *options):
        status = main([name, "--config", str(tmp_path / "adapter.toml"), *options])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("steps", REPLIES.values(), ids=REPLIES)
def test_the_probe_passes_a_reply_if_the_server_does(adapter, engine, command, steps):
    engine.script(*steps)
    served = adapter.http().post("/responses", json={"model": "a", "input": "hi"})
    engine.script(*steps)
    status, printed = command("probe", "a", "--skip=cancel")
    assert (status == 0) == served.is_success, printed


@pytest.mark.parametrize("fields", [{"session_id": "s"}, {"depth": 3}])
def test_the_probe_refuses_the_fields_that_the_server_refuses(adapter, command, fields):
    served = adapter.http().post("/responses", json={"model": "a", "input": "hi", "extra_fields": fields})
    status, printed = command("probe", "a", "--skip=cancel", "--extra-fields", json.dumps(fields))
    assert (status == 0) == served.is_success
    assert served.is_success or served.json()["error"]["message"] in printed


@pytest.mark.parametrize(("flag", "base"), [("/api/agents", STATEFUL), ("/agent", AGENT), ("/v1", PLAIN)])
def test_a_trial_gives_the_servers_verdict(adapter, command, tmp_path, flag, base):
    for name, fields in BODIES.items():
        (tmp_path / "body.json").write_text(body := json.dumps({"model": "a", "input": "hi"} | fields))
        served = adapter.http(base).post("/responses", content=body)
        options = ["--key=shop", f"--base={flag}", *([] if base == PLAIN else ["--agent=a"])]
        printed = command("check", "--request", str(tmp_path / "body.json"), *options)[1]
        error = served.json()["error"]
        verdict = error and f"Refused with {served.status_code} {error['code']}: {error['message']}"
        assert (verdict or "The engine would get") in printed, name


def test_a_command_prints_utf_8_under_an_ascii_locale(adapter, tmp_path):
    (tmp_path / "body.json").write_text(json.dumps({"model": "a", "input": "Où?"}))
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    options = ["--config", "adapter.toml", "--request", "body.json", "--key=shop"]
    assert "Où?" in run_command("check", *options, cwd=tmp_path, env=ascii_only, encoding="utf-8")
