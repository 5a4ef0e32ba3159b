"""Each way of installing gives an `adapter` command that runs from any folder."""

import subprocess
import sys

import httpx
import openai
import pytest

from tests.support.adapter import run_command
from tests.support.processes import ROOT, UV, Process, free_port

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]


@pytest.mark.parametrize("source", ["clone", "wheel", "git"])
def test_pip_install(tmp_path, source):
    wanted = {"clone": ROOT, "git": f"git+{ROOT.as_uri()}"}.get(source)
    if source == "wheel":  # by way of the source distribution, so that both are tested
        subprocess.run([UV, "build", "--quiet", "--out-dir", tmp_path, ROOT], check=True)
        (wanted,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", "--no-compile", wanted], check=True)

    command, port = tmp_path / "venv/bin/adapter", free_port()
    with Process([command, "demo", "--port", port], port, tmp_path / "log", cwd=tmp_path) as demo:
        responses = openai.OpenAI(base_url=f"{demo.url}/v1", api_key="demo").responses
        assert "on its way" in responses.create(model="demo", input="Where is 1001?").output_text
        for page in ("/console", "/openapi.json"):
            assert httpx.get(demo.url + page, follow_redirects=True).status_code == 200

    config = tmp_path / "adapter.toml"
    config.write_text(
        'store.url = "postgresql://127.0.0.1:9/none"\nkeys = [{ name = "k", secret = "s" }]\n'
        'agents.a = { engine = "n8n", url = "http://127.0.0.1:9/chat" }'
    )
    assert "agent a: n8n" in run_command("check", "--config", config, command=command)
    assert "`postgres` extra" in run_command(
        "serve", "--config", config, "--port", 0, command=command, status=1
    )
