"""The real Presidio, as examples/presidio serves it."""

import fcntl
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import CACHE, ROOT, Process, free_port, virtualenv

EXAMPLE = ROOT / "examples/presidio"
MODEL, VERSION = "en_core_web_sm", "3.8.0"


def spacy_model():
    """The model's folder, installed once. It is conda-forge's, since `spacy download` needs GitHub."""
    folder = CACHE / "venvs" / f"{MODEL}-{VERSION}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".ready").exists():
            assert shutil.which("micromamba"), "these tests need micromamba, to get a spaCy model"
            shutil.rmtree(folder, ignore_errors=True)
            create = ["micromamba", "create", "-qy", "--no-deps", "-p", folder, "-c", "conda-forge"]
            subprocess.run([*create, f"spacy-model-{MODEL}={VERSION}"], check=True)
            (folder / ".ready").touch()
    return next(folder.rglob("config.cfg")).parent


@pytest.fixture(scope="session")
def presidio_command():
    python = virtualenv("presidio", EXAMPLE / "requirements.txt") / "python"
    return [python, Path(__file__).with_name("offline.py"), EXAMPLE / "server.py"]


@pytest.fixture(scope="module")
def presidio(presidio_command, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("presidio"), free_port()
    command = [*presidio_command, "--port", port, "--model", spacy_model()]
    # A suffix list in the user's cache would hide a try to fetch one.
    with Process(command, port, folder / "log", env={"TLDEXTRACT_CACHE": str(folder)}) as server:
        yield server
    assert "network call" not in server.output()
