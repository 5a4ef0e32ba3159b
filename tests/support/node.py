"""Node.js and its packages, for tests. Both are installed once, under the cache."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess

from tests.support.processes import CACHE

OLDEST = 22


def node_path():
    """A PATH that begins with a recent Node.js: the machine's own, or else conda-forge's."""
    if shutil.which("node"):
        version = subprocess.check_output(["node", "--version"], text=True)
        if int(version[1:].partition(".")[0]) >= OLDEST:
            return os.environ["PATH"]
    folder = CACHE / "venvs/node24"
    with _locked(folder):
        if not (folder / "bin/node").exists():
            assert shutil.which("micromamba"), f"these tests need Node.js {OLDEST}+, or micromamba to get it"
            subprocess.run(
                ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", "nodejs=24"], check=True
            )
    return f"{folder}/bin:{os.environ['PATH']}"


def node_packages(name, project):
    """A folder with the packages of `project`'s package-lock.json installed."""
    pins = (project / "package-lock.json").read_bytes()
    folder = CACHE / "venvs" / f"{name}-{hashlib.sha256(pins).hexdigest()[:10]}"
    with _locked(folder):
        if not (folder / ".ready").exists():
            shutil.copytree(project, folder, dirs_exist_ok=True)
            install = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
            subprocess.run(install, cwd=folder, env=os.environ | {"PATH": node_path()}, check=True)
            (folder / ".ready").touch()
    return folder


@contextlib.contextmanager
def _locked(folder):
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
