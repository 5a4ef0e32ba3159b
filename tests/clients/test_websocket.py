"""The snippets of docs/websocket.md, run as they stand by the real SDKs."""

import pytest

from tests.support.adapter import BASES, SECRET
from tests.support.engine import failure, text, tool
from tests.support.manual import snippets

pytestmark = pytest.mark.clients
SNIPPETS = snippets("docs/websocket.md", "python")
each_sdk = pytest.mark.parametrize("source", SNIPPETS, ids=["openai", "agents"])


@pytest.mark.parametrize("base", BASES)
@each_sdk
def test_two_turns_are_one_session(serve, engine, run_python, tmp_path, source, base):
    agent = {"engine": "workflow", "url": f"{engine.url}/run", "forward_headers": ["sec-websocket-version"]}
    adapter = serve(agents={"support": agent})
    env = {"OPENAI_BASE_URL": adapter.url + base.format(agent="support"), "OPENAI_API_KEY": SECRET}
    done = run_python(source, env, tmp_path)
    assert done.stdout.splitlines() == ["re: Where is order 1001?", "re: And 1002?"], done.stderr
    assert [request["input"]["session_id"] for request in engine.requests] == [None, "s1"]
    assert [headers["sec-websocket-version"] for headers in engine.headers] == ["13", "13"]


@each_sdk
def test_a_failure_is_reported_and_the_engine_runs_once(serve, engine, run_python, tmp_path, source):
    engine.script(text("Half"), *tool(), failure())
    adapter = serve(agents={"support": {"engine": "workflow", "url": f"{engine.url}/run"}})
    done = run_python(source, {"OPENAI_BASE_URL": f"{adapter.url}/v1", "OPENAI_API_KEY": SECRET}, tmp_path)
    assert (done.returncode, len(engine.requests)) == (1, 1)
    assert "The agent's engine failed" in done.stderr
