"""A real engine behind `adapter serve`, with a tap between them."""

import contextlib
import json
import sys
from pathlib import Path

import openai

from tests.engines.conformance.tap import Tap
from tests.support.processes import Process, free_port

KEY = "conformance-secret"
VISIBLE = {"show": ["reasoning", "tools"], "expose_errors": True}


class Stack(contextlib.ExitStack):
    """The target's agent is named `agent`. Those of `Target.variants` are served beside it."""

    def __init__(self, target, new_folder):
        super().__init__()
        self._target = target
        self._new_folder = new_folder

    def start(self):
        self.engine = self._target.server(free_port(), self._new_folder()).start()
        self.callback(lambda: self.engine.kill())
        self.tap = self.enter_context(Tap(self.engine.url))
        settings = VISIBLE | self._target.settings(self.tap.url)
        agents = {
            name: settings | changes for name, changes in {"agent": {}, **self._target.variants}.items()
        }
        folder, port = self._new_folder(), free_port()
        config = folder / "adapter.toml"
        config.write_text(f'keys = [{{name = "suite", secret = "{KEY}"}}]\nagents = {_toml(agents)}\n')
        command = [Path(sys.executable).with_name("adapter"), "serve", "--config", config, "--port", port]
        self.adapter = self.enter_context(Process(command, port, folder / "log"))
        self.client = self.enter_context(
            openai.OpenAI(base_url=f"{self.adapter.url}/v1", api_key=KEY, max_retries=0)
        )

    def kill_and_replace_engine(self):
        """The new server has the same port, and none of the sessions."""
        self.engine.kill()
        self.engine = self._target.server(self.engine.port, self._new_folder()).start()

    def stopped_runs(self):
        return self.engine.output().count("slow: cancelled")


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(name)} = {_toml(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, default=str, ensure_ascii=False)
