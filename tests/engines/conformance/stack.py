"""A real engine behind `adapter serve`, with a tap between them."""

import contextlib
import json

import openai

from tests.api.removing.steps import command
from tests.engines.conformance.tap import Tap
from tests.support import strict, toml
from tests.support.adapter import SECRET, AdapterProcess
from tests.support.processes import free_port

VISIBLE = {"show": ["reasoning", "tools"], "expose_errors": True}
RICH = {"show": ["reasoning", "tools", "sources", "files", "progress"]}


class Stack(contextlib.ExitStack):
    """The target's agent is named `agent`. Beside it are `rich`, with all turned on, and the variants."""

    def __init__(self, target, new_folder):
        super().__init__()
        self._target = target
        self._new_folder = new_folder
        self._replies = []

    def start(self):
        self.engine = self._target.server(free_port(), self._new_folder()).start()
        self.callback(lambda: self.engine.kill())
        self.tap = self.enter_context(Tap(self.engine.url))
        settings = VISIBLE | self._target.settings(self.tap.url)
        rich = RICH | {"client_tools": "client_tools" in self._target.can}
        variants = {"agent": {}, "rich": rich, **self._target.variants}
        agents = {name: settings | changes for name, changes in variants.items()}
        config = f'keys = [{{name = "suite", secret = "{SECRET}"}}]\nagents = {toml.inline(agents)}\n'
        self.adapter = self.enter_context(AdapterProcess(config, self._new_folder()))
        watched = openai.DefaultHttpxClient(trust_env=False, event_hooks={"response": [self._keep]})
        self.client = self.enter_context(self.adapter.openai(agent="agent", http_client=watched))

    def check_replies(self):
        """Checks strictly all that the client has read since the last call."""
        replies, self._replies = self._replies, []
        for is_stream, body in replies:
            if not is_stream:
                strict.check_body(json.loads(body))
                continue
            whole = body.endswith(b"data: [DONE]\n\n")
            events = strict.read_events(b"".join(body.rpartition(b"\n\n")[:2]), whole=whole)
            assert events
            strict.check_events(events)
            if whole:
                strict.check_stream(events)

    def kill_and_replace_engine(self):
        """The new server has the same port, and none of the sessions."""
        self.engine.kill()
        self.engine = self._target.server(self.engine.port, self._new_folder()).start()

    def erase(self, user):
        return command(self.adapter, "erase", "--key", "suite", "--user", user)

    def waiting_runs(self):
        return self.engine.output().count("slow: waiting")

    def stopped_runs(self):
        return self.engine.output().count("slow: cancelled")

    def _keep(self, reply):
        if "content-disposition" in reply.headers:  # a file
            return
        body, read = bytearray(), reply.iter_raw

        def read_and_keep():
            for chunk in read():
                body.extend(chunk)
                yield chunk

        reply.iter_raw = read_and_keep
        self._replies.append((reply.headers["content-type"].startswith("text/event-stream"), body))
