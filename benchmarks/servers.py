"""The servers that the benchmark compares, each in a process of its own."""

import sys
from pathlib import Path

from benchmarks.drive import KEY
from tests.support.adapter import COMMAND, AdapterProcess
from tests.support.processes import Process, free_port, virtualenv

HERE = Path(__file__).parent
NO_DOWNLOADS = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)


def upstream(folder):
    port = free_port()
    return Process([sys.executable, HERE / "upstream.py", port], port, folder / "upstream.log")


def floor(folder, engine):
    port = free_port()
    return Process([sys.executable, HERE / "floor.py", port, engine.port], port, folder / "floor.log")


def adapter(folder, engine, store, connector='engine = "workflow"', program=COMMAND, limits="{}"):
    """As shipped: its store on disk, a key, a log line for each turn, metrics and the console.

    `store` is a URL, or the name of an SQLite file.
    """
    url = store if "://" in store else f"sqlite:///{store}.db"
    config = f"""
        store.url = "{url}"
        keys = [{{ name = "bench", secret = "{KEY}", admin = true, limits = {limits} }}]
        [agents.m]
        url = "{engine.url}/run"
        {connector}
    """
    return AdapterProcess(config, folder, program=program)


def mapped(folder, engine):
    return adapter(folder, engine, "mapped", f'engine = "mapped"\nmapping_file = "{HERE / "mapped.toml"}"')


def litellm(folder, engine):
    port, programs = free_port(), virtualenv("litellm", HERE / "requirements.txt")
    command = [programs / "litellm", "--config", HERE / "litellm.yaml", "--host", "127.0.0.1", "--port", port]
    env = {"BENCH_UPSTREAM": f"{engine.url}/v1", "LITELLM_LOG": "ERROR", "LITELLM_TELEMETRY": "False"}
    env |= {f"LITELLM_LOCAL_{name}": "True" for name in NO_DOWNLOADS}
    return Process(command, port, folder / "litellm.log", cwd=folder, env=env, start_seconds=600)
