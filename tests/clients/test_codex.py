"""Codex CLI with the config and the commands of docs/clients.md, over HTTP and over a WebSocket."""

import json
import subprocess
import time

import pytest

from tests.clients.endings import ENDINGS, end_badly, limits_for, told, while_held
from tests.clients.snippets import CODEX_CONFIG, CODEX_TURNS
from tests.clients.test_clients import PROMPTS, THOUGHT
from tests.support.adapter import BASES, PLAIN, SECRET, STATEFUL
from tests.support.engine import DONE, RESET, failure, pause, text, tool

pytestmark = pytest.mark.clients
FIRST, SECOND, _ = CODEX_TURNS.splitlines()
# Nothing but the adapter is called, and no process outlives a command.
OFFLINE = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.apps = false
features.daemon_auto_start = false
features.daemon_updates = false
features.plugins = false
features.remote_plugin = false
features.shell_snapshot = false
"""
either_way = pytest.mark.parametrize("socket", [False, True], ids=["http", "websocket"])


@pytest.fixture
def codex(serve, engine, packages, node_env, tmp_path):
    """Starts an adapter and writes Codex's config. What it returns runs commands."""

    def start(base=PLAIN, socket=False, config=CODEX_CONFIG, limits=(), server=(), **settings):
        usual = {
            "engine": "workflow",
            "url": f"{engine.url}/run",
            "forward_headers": ["sec-websocket-version"],
        }
        adapter = serve(agents={"support": usual | settings}, limits=dict(limits), server=dict(server))
        address = adapter.url + base.format(agent="support")
        config = OFFLINE + config.replace("http://127.0.0.1:8080/v1", address)
        home, work = tmp_path / "codex", tmp_path / "work"
        home.mkdir()
        work.mkdir()
        (home / "config.toml").write_text(config + "supports_websockets = true\n" * socket)
        path = f"{packages}/node_modules/.bin:{node_env['PATH']}"
        env = node_env | {"CODEX_HOME": str(home), "OPENAI_API_KEY": SECRET, "PATH": path}
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 100}

        def run(commands):
            return subprocess.run(["sh", "-ec", commands], cwd=work, env=env, **options)

        run.adapter = adapter
        return run

    return start


def answers(result):
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def sessions(engine):
    return [sent["input"]["session_id"] for sent in engine.requests]


def came_by_socket(engine):
    return ["sec-websocket-version" in headers for headers in engine.headers]


@pytest.mark.parametrize("base", BASES)
def test_three_turns_share_one_session(codex, engine, base):
    engine.script(THOUGHT, text("Looking."), *tool(), text("Sunny."), DONE)
    run = codex(base, show=["reasoning", "tools"], recognise_history=base == STATEFUL)

    assert answers(run(CODEX_TURNS)) == ["Sunny.", *(f"re: {prompt}" for prompt in PROMPTS[1:])]
    assert sessions(engine) == [None, "s1", "s1"]
    assert [(sent["history"], sent["user"]) for sent in engine.requests[1:]] == [([], "customer-1")] * 2


@pytest.mark.parametrize("base", [PLAIN, STATEFUL])
def test_a_resume_on_a_new_socket_brings_the_whole_conversation(codex, engine, base):
    run = codex(base, socket=True)

    assert answers(run(f"{FIRST}\n{SECOND}")) == [f"re: {prompt}" for prompt in PROMPTS[:2]]
    assert (sessions(engine), came_by_socket(engine)) == ([None, None], [True, True])
    assert engine.history[1:] == ["Hello", "re: Hello"]  # the first describes Codex's surroundings


@either_way
@pytest.mark.parametrize(
    "script",
    [(500,), (text("Half"), *tool(), failure()), (text("Half"), RESET)],
    ids=["http-500", "error-after-a-tool", "cut-short"],
)
def test_a_failure_is_reported_and_the_engine_runs_once(codex, engine, socket, script):
    engine.script(*script)

    result = codex(socket=socket, show=["tools"])(CODEX_TURNS)

    assert (result.returncode, result.stdout) == (1, "")
    assert "The agent's engine failed" in result.stderr
    assert came_by_socket(engine) == [socket]


@either_way
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_turn_that_ends_badly_is_reported_and_runs_once(codex, engine, socket, ending):
    # Only this base stores the turns of Codex's socket, so only there can they be cancelled.
    run = codex(STATEFUL if socket and ending == "cancel" else PLAIN, socket, limits=limits_for(ending))

    result = end_badly(ending, run.adapter, engine, lambda: run(FIRST))

    assert (result.returncode, result.stdout) == (1, "")
    words = "context window" if ending == "full-context" else told(ending)  # it has its own for that code
    assert words in result.stderr and "Reconnecting" not in result.stderr
    assert came_by_socket(engine) == [socket]


@either_way
def test_a_person_who_sends_it_again_gets_a_new_run(codex, engine, socket):
    engine.script(*tool(), failure())

    assert answers(codex(socket=socket)(f"! {FIRST}\n{FIRST.replace('check', 'check resume --last')}")) == [
        "re: Hello"
    ]
    assert came_by_socket(engine) == [socket] * 2


def test_it_still_retries_a_turn_that_the_engine_turned_away(codex, engine):
    engine.script(429)

    assert answers(codex()(FIRST)) == ["re: Hello"]
    assert len(engine.requests) == 2


@either_way
def test_a_tool_that_outlasts_its_idle_timer_runs_once(codex, engine, socket):
    def outlast(hold):
        time.sleep(2.5)
        hold.release()

    config = CODEX_CONFIG + "stream_idle_timeout_ms = 2000\n"  # five minutes, unless it is set
    run = codex(socket=socket, config=config, server={"heartbeat_seconds": 0.1})

    assert answers(while_held(engine, lambda: run(FIRST), outlast, text("Refunded."), DONE)) == ["Refunded."]
    assert came_by_socket(engine) == [socket]


def test_the_next_prompt_answers_a_pause(codex, engine):
    engine.script(pause(question="Refund 5?"), DONE)

    assert answers(codex()(f"{FIRST}\n{SECOND}"))[0] == "Refund 5?"
    assert engine.last["resume"] == {"id": "p1", "approve": None, "text": PROMPTS[1]}
    assert sessions(engine) == [None, "s1"]


@either_way
def test_it_runs_its_tool_and_gets_a_typed_result(codex, engine, tmp_path, socket):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    (tmp_path / "place.json").write_text(json.dumps(schema))
    # One of Codex's tools that needs no sandbox. It is in a namespace.
    engine.script({"type": "function_call", "id": "c1", "name": "goals__get_goal", "arguments": {}}, DONE)
    engine.script({"type": "data", "value": {"city": "Oslo"}}, DONE)

    [answer] = answers(codex(socket=socket, client_tools=True)(f"{FIRST} --output-schema ../place.json"))

    assert json.loads(answer) == {"city": "Oslo"}
    assert (sessions(engine), came_by_socket(engine)) == ([None, "s1"], [socket] * 2)
    first, second = engine.requests
    [output] = second["tool_results"]
    assert (output["id"], json.loads(output["output"])["goal"]) == ("c1", None)
    assert first["format"]["schema"] == schema
    assert first["instructions"] == second["instructions"]


def test_its_compaction_runs_no_turn_and_keeps_the_session(codex, engine):
    # Only under this name does Codex leave compaction to the server.
    config = "model_auto_compact_token_limit = 50000\n" + CODEX_CONFIG.replace('"Adapter"', '"OpenAI"')
    engine.script(text("Hi."), {"type": "usage", "input_tokens": 60_000, "output_tokens": 1}, DONE)

    result = codex(config=config)(f"{FIRST}\n{SECOND}")

    assert answers(result) == ["Hi.", f"re: {PROMPTS[1]}"]
    assert "context compacted" in result.stderr
    assert sessions(engine) == [None, "s1"]
    assert "Hello" not in engine.history
