"""The probe names the setting that mends a forgetful or silent agent, and only one that it has seen work."""

import json
import re
from collections import defaultdict

import pytest

from adapter.cli import main
from tests.credentials.servers import Server
from tests.engines.mapped.recorded import write_config

MAPPING = {
    "session": {"minted_by": "adapter"},
    "request": {"url": "/run", "body": {"chat": "{{ session_id }}", "say": "{{ prompt }}"}},
    "rules": [{"when": "true", "text": "event.say", "done": True}],
}


def model(*seen):
    """It knows what it is shown."""
    known = re.findall(r"order number is (\d+)", " ".join(seen))
    return f"It is {int(known[-1]):,}." if known and "What is" in seen[-1] else "Tell me more."


def sse(*events):
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return 200, body.encode(), {"content-type": "text/event-stream"}


def ag_ui(reply):
    """`reply` gets the texts of a run's messages."""

    def serve(body):
        ids = {"threadId": body["threadId"], "runId": body["runId"]}
        said = reply(*(message["content"] for message in body["messages"]))
        chunk = {"type": "TEXT_MESSAGE_CHUNK", "messageId": body["runId"], "role": "assistant", "delta": said}
        return sse({"type": "RUN_STARTED", **ids}, chunk, {"type": "RUN_FINISHED", **ids})

    return serve


def workflow(reply, *more):
    """`reply` gets the texts of a session's prompts."""
    sessions = defaultdict(list)

    def serve(body):
        session = body["input"]["session_id"] or f"s{len(sessions)}"
        sessions[session].append(body["input"]["user_prompt"])
        said = {"type": "text", "delta": reply(*sessions[session])}
        return sse({"type": "session", "id": session}, said, *more, {"type": "done"})

    return serve


def last_only(*seen):
    return model(seen[-1])


@pytest.fixture
def probe(tmp_path, capsys, monkeypatch):
    """Gives the exit status, and all that was printed with its white space made even."""
    monkeypatch.setenv("COLUMNS", "600")

    def probe(serve, *options, **settings):
        with Server(lambda seen: serve(json.loads(seen.body))) as engine:
            config = write_config({"url": f"{engine.url}/run", **settings}, tmp_path)
            status = main(["probe", f"--config={config}", "agent", "--skip=usage", "--skip=cancel", *options])
        return status, " ".join(capsys.readouterr().out.split())

    return probe


@pytest.mark.parametrize(
    ("serve", "settings", "mend"),
    [
        (ag_ui(last_only), {"engine": "ag-ui"}, {"history_via": "prompt"}),
        (ag_ui(model), {"engine": "ag-ui", "replay": False}, {"replay": True}),
        (
            lambda body: sse({"say": model(body["say"])}),
            {"engine": "mapped", "mapping": MAPPING},
            {"stateless": True},
        ),
    ],
    ids=["reads the last message", "keeps no thread", "keeps no session"],
)
def test_the_setting_that_is_named_mends_the_agent(probe, serve, settings, mend):
    status, printed = probe(serve, **settings)
    named = " and ".join(f"`{name} = {json.dumps(value)}`" for name, value in mend.items())
    assert status == 1 and "miss memory" in printed and f"Set {named} on the agent" in printed

    status, printed = probe(serve, **settings | mend)
    assert status == 0 and "ok memory" in printed


def test_an_agent_that_no_setting_mends_is_a_miss_unless_the_check_is_skipped(probe):
    status, printed = probe(workflow(last_only), engine="workflow")
    assert status == 1 and "No setting of the adapter mends it" in printed
    status, printed = probe(workflow(last_only), "--skip=memory", engine="workflow")
    assert status == 0 and "n/a memory skipped" in printed and "order number" not in printed


def test_a_question_that_is_missed_once_is_no_miss(probe):
    lapses = ["Sorry?"]

    def absent_minded(*seen):
        return lapses.pop() if lapses and "order number?" in seen[-1] else model(*seen)

    status, printed = probe(ag_ui(absent_minded), engine="ag-ui")
    assert not lapses and status == 0 and "ok memory" in printed


@pytest.mark.parametrize(
    ("serve", "engine", "cause"),
    [
        (ag_ui(lambda *_: "Welcome to the shop."), "ag-ui", "does not answer the question"),
        (ag_ui(lambda *seen: seen[-1]), "ag-ui", "only repeats its prompt"),
        (workflow(lambda *seen: f"You said: {seen[-1]}"), "workflow", "does not answer the question"),
        (workflow(model, {"type": "pause", "id": "p", "name": "go_on"}), "workflow", "waited for a person"),
    ],
    ids=["a fixed reply", "an echo", "a quote", "a pause"],
)
def test_a_scripted_agent_is_not_called_forgetful(probe, serve, engine, cause):
    printed = probe(serve, engine=engine)[1]
    assert re.search(f"n/a memory cannot tell: the agent {cause}", printed)


def chat(streamed, whole):
    def serve(body):
        if body.get("stream"):
            return sse({"choices": [{"index": 0, "delta": {"content": streamed}, "finish_reason": "stop"}]})
        choice = {"index": 0, "message": {"role": "assistant", "content": whole}, "finish_reason": "stop"}
        return 200, {"choices": [choice]}

    return serve


def test_a_server_that_answers_only_unstreamed_is_told_to_omit_the_stream(probe):
    status, printed = probe(chat("", "Hello."), engine="chat-completions")
    assert status == 1 and 'turn 1 gave no text Set `omit = ["stream"]` on the agent' in printed
    assert (
        'Set `omit = ["stream", "user"]`'
        in probe(chat("", "Hello."), engine="chat-completions", omit=["user"])[1]
    )
    assert probe(chat("", "Hello."), engine="chat-completions", omit=["stream"])[0] == 0

    status, printed = probe(chat("", ""), engine="chat-completions")
    assert status == 1 and "Set `omit" not in printed
