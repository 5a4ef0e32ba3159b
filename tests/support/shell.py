"""Shell commands as a reader would paste them, with this virtualenv's programs on the PATH."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.processes import ROOT, Process, free_port

_PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def as_checkout(folder):
    """Gives a folder the parts of a checkout that commands name."""
    (folder / ".venv").symlink_to(sys.prefix)
    for name in ("config", "tests"):
        (folder / name).symlink_to(ROOT / name)
    return folder


def paste(commands, folder, *, status=0, **env):
    """Runs the commands to their end, or to the first that fails, and returns what they printed."""
    options = {"cwd": folder, "env": os.environ | {"PATH": _PATH} | env, "stdin": subprocess.DEVNULL}
    done = subprocess.run(["bash", "-ec", commands], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def paste_server(commands, folder, *, start_seconds=120, **env):
    """A `Process` for commands whose last starts the adapter. That one is given a free port."""
    port = free_port()
    for start in ("adapter serve", "adapter demo"):
        commands = commands.replace(start, f"{start} --port {port}")
    commands = commands.replace("make run", f"make run PORT={port}")
    options = {"cwd": folder, "env": {"PATH": _PATH} | env, "start_seconds": start_seconds}
    return Process(["bash", "-ec", commands], port, folder / f"{port}.log", **options)
