"""Each way of installing gives an `adapter` command that runs from any folder, on each Python."""

import fcntl
import os
import shutil
import subprocess
import sys

import httpx
import openai
import pytest

from tests.support.adapter import run_command
from tests.support.manual import snippet
from tests.support.processes import CACHE, ROOT, UV, Process, free_port
from tests.support.shell import paste_server

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]
OLDEST, NEWEST_WITH_CEL, NEWEST = "3.11", "3.14", "3.15"
KEY = 'keys = [{ name = "k", secret = "s" }]\n'
PRESET = KEY + 'agents.a = { engine = "n8n", url = "http://engine.example/chat" }\n'
IMPORT_ALL = """
import adapter, importlib, pkgutil, sys
for module in pkgutil.walk_packages(adapter.__path__, "adapter."):
    if module.name != "adapter.__main__":
        importlib.import_module(module.name)
print("%d.%d" % sys.version_info[:2])
"""


def python_of(version):
    """This one, one on the PATH, or else conda-forge's."""
    if sys.version.startswith(f"{version}."):
        return sys.executable
    found = shutil.which(f"python{version}")
    if found and subprocess.run([found, "-c", "import ensurepip"], capture_output=True).returncode == 0:
        return found
    folder = CACHE / f"venvs/python{version}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "bin/python").exists():
            assert shutil.which("micromamba"), f"this test needs Python {version}, or micromamba to get it"
            create = ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", f"python={version}"]
            subprocess.run(create, check=True)
    return folder / "bin/python"


@pytest.fixture
def clone(tmp_path):
    """The checkout's files as they are now, and nothing that was built from them."""
    listing = subprocess.check_output(["git", "ls-files", "-z", ":!tests"], cwd=ROOT, text=True)
    for name in filter(None, listing.split("\0")):
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "clone" / name)
    return tmp_path / "clone"


def check_demo(demo):
    responses = openai.OpenAI(base_url=f"{demo.url}/v1", api_key="demo").responses
    assert "on its way" in responses.create(model="demo", input="Where is 1001?").output_text
    for page in ("/console", "/openapi.json"):
        assert httpx.get(demo.url + page, follow_redirects=True).status_code == 200


def test_the_readmes_first_command(clone):
    with paste_server(snippet("README.md", "sh", "Try it"), clone, start_seconds=800) as demo:
        check_demo(demo)


@pytest.mark.parametrize("version", [OLDEST, NEWEST_WITH_CEL, NEWEST])
def test_the_manuals_install_with_every_extra(clone, version):
    steps = snippet("docs/install.md", "sh").replace("python3", str(python_of(version)))
    with paste_server(steps, clone, start_seconds=800, PIP_COMPILE="false") as demo:
        check_demo(demo)

    assert (
        subprocess.check_output([clone / "venv/bin/python", "-c", IMPORT_ALL], text=True).strip() == version
    )
    (clone / "preset.toml").write_text(PRESET)
    options = {"command": clone / "venv/bin/adapter", "cwd": clone, "env": os.environ | {"ADAPTER_KEY": "k"}}
    preset = ["check", "--config=preset.toml"]
    rules = ["check", "--config=config/gateway.toml", "--request=config/gateway-request.json", "--key=web"]
    rules.append('--claims={"sub": "ann", "tenant": "lamps"}')
    if version == NEWEST:
        for arguments in (preset, rules):
            assert f"Python {OLDEST} to {NEWEST_WITH_CEL}" in run_command(*arguments, status=1, **options)
    else:
        assert "agent a: n8n" in run_command(*preset, **options)
        assert "Please charge [card]" in run_command(*rules, **options)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_install_with_no_extra(tmp_path, source):
    wanted = f"git+{ROOT.as_uri()}"
    if source == "wheel":  # by way of the source distribution, so that both are tested
        subprocess.run([UV, "build", "--quiet", "--out-dir", tmp_path, ROOT], check=True)
        (wanted,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", "--no-compile", wanted], check=True)

    command, port = tmp_path / "venv/bin/adapter", free_port()
    with Process([command, "demo", "--port", port], port, tmp_path / "log", cwd=tmp_path) as demo:
        check_demo(demo)

    config = tmp_path / "adapter.toml"
    config.write_text(f'store.url = "postgresql://127.0.0.1:{port}/none"\n{PRESET}')
    assert "agent a: n8n" in run_command("check", "--config", config, command=command)
    assert "`postgres` extra" in run_command(
        "serve", "--config", config, "--port", 0, command=command, status=1
    )
