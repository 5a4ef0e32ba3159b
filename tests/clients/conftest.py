import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.adapter import SECRET
from tests.support.node import node_packages, node_path
from tests.support.processes import virtualenv

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def bare_env(tmp_path_factory):
    """Nothing of the developer's own: no key, no proxy, no tracing."""
    return {
        "HOME": str(tmp_path_factory.mktemp("home")),
        "PATH": os.environ["PATH"],
        "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
        "DO_NOT_TRACK": "1",
        "LANGSMITH_TRACING": "false",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "OTEL_SDK_DISABLED": "true",
    }


@pytest.fixture(scope="session")
def run_python(bare_env):
    python = virtualenv("clients", HERE / "python/requirements.txt") / "python"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([python, HERE / "python/runner.py"], env=bare_env, **pipes) as runner:

        def run(source, env, folder):
            program = folder / "program.py"
            program.write_text(source)
            print(json.dumps({"program": str(program), "env": env}), file=runner.stdin, flush=True)
            status = int(runner.stdout.readline())
            printed = (Path(f"{program}.{ending}").read_text() for ending in ("out", "err"))
            return subprocess.CompletedProcess(program, status, *printed)

        yield run


@pytest.fixture(scope="session")
def packages():
    return node_packages("clients-node", HERE / "node")


@pytest.fixture(scope="session")
def node_env(bare_env):
    return bare_env | {"PATH": node_path()}


@pytest.fixture(scope="session")
def run_js(packages, node_env):
    def run(source, env, _folder):
        options = {"cwd": packages, "env": node_env | env, "capture_output": True, "text": True}
        return subprocess.run(["node", "--input-type=module"], input=source, timeout=90, **options)

    return run


@pytest.fixture
def run(request, snippet, tmp_path):
    """Runs a part of the client's snippet against an adapter's base URL."""
    runner = request.getfixturevalue(f"run_{snippet.language}")

    def run_part(part, adapter, base, before=""):
        env = {"OPENAI_BASE_URL": adapter.url + base.format(agent="support"), "OPENAI_API_KEY": SECRET}
        return runner(snippet.program(part, before), env, tmp_path)

    return run_part
