"""A family: one server for all the agents of a framework, and the adapters in front of it."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.oracle.case import APPROVE, Cancelled, Failed, Typed
from tests.support.adapter import SECRET, AdapterProcess
from tests.support.processes import free_port
from tests.support.toml import inline

AGENTS = Path(__file__).with_name("agents")


@dataclass(frozen=True)
class Family:
    name: str
    server: Callable
    """(port, folder, env, the agents' names) -> a `Process`. `env` has `MODEL_URL`."""
    address: Callable
    """(the server's URL, an agent's name) -> the settings that tell the adapter where that agent is."""
    conversation: Callable
    """(an HTTP client for the server, a case) -> an object whose `say(prompt)` gives a turn's outcome.

    It calls the engine directly and without streaming.
    """


class Stack:
    """A family's running servers."""

    def __init__(self, family, cases, model, folder):
        self.model, self._family, self._folder = model, family, folder
        self._names = [case.name for case in cases]
        self._running = contextlib.ExitStack()
        self._clients, self._outcomes = {}, {}

    def __enter__(self):
        env = {"MODEL_URL": self.model.url, "OTEL_SDK_DISABLED": "true"}
        server = self._family.server(free_port(), self._folder, env, self._names)
        self.url = self._running.enter_context(server).url
        self._http = self._running.enter_context(httpx.Client(base_url=self.url, timeout=60, trust_env=False))
        return self

    def __exit__(self, *_):
        self._running.close()

    def client(self, settings):
        """The SDK's client for an adapter that gives all the agents these settings."""
        key = inline(settings)
        if key not in self._clients:
            tables = {
                "store": {"url": f"sqlite:///{self._folder}/adapter-{len(self._clients)}.db"},
                "keys": [{"name": "shop", "secret": SECRET}],
                "agents": {name: self._family.address(self.url, name) | settings for name in self._names},
            }
            config = "".join(f"{name} = {inline(table)}\n" for name, table in tables.items())
            adapter = self._running.enter_context(AdapterProcess(config, self._folder))
            self._clients[key] = self._running.enter_context(adapter.openai())
        return self._clients[key]

    def outcomes(self, case):
        """What the engine itself makes of each turn. The case says what to expect, so it cannot drift."""
        if case.name not in self._outcomes:
            conversation, outcomes = self._family.conversation(self._http, case), []
            for turn in case.turns:
                outcomes.append(self._direct(conversation, case, turn))
                if turn.prompt is APPROVE and turn.outcome == Cancelled():  # it would still be paused
                    conversation = self._family.conversation(self._http, case)
            self._outcomes[case.name] = outcomes
        return self._outcomes[case.name]

    def _direct(self, conversation, case, turn):
        # A broken turn can spoil an engine's own thread. Later turns must go as if it had not happened.
        if turn.outcome == Cancelled():
            return turn.outcome
        if turn.outcome == Failed():
            conversation = self._family.conversation(self._http, case)
        script = self.model.play(turn.models, lacks=turn.lacks)
        prompt = turn.prompt
        outcome = conversation.say(prompt.decision if isinstance(prompt, Typed) else prompt)
        if isinstance(prompt, Typed) and prompt.follows:
            outcome = conversation.say(prompt.words)
        assert not script.faults, f"called directly: {script.faults[0]}"
        if isinstance(turn.outcome, dict) and isinstance(outcome, str):
            outcome = json.loads(outcome)
        assert outcome == turn.outcome, f"called directly, the engine gave {outcome!r}"
        script.check()
        return outcome
