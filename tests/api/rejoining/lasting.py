"""A connector whose runs outlive their connection, and that gives each reading of a run a script."""

import asyncio
import threading

from adapter.engines import Abilities, Bookmark, Engine, registry
from tests.support.processes import wait_until
from tests.support.serving import events_of
from tests.support.shop import Shop

FOUND = Bookmark("run-1")
HANGS = threading.Event()


class Lasting:
    """Each call of `run` or `rejoin` takes the next script: events, errors to raise, and gates to wait at."""

    def __init__(self, serve, monkeypatch):
        self.scripts, self.calls, self.turns, self.headers = [], [], [], []
        self.found, self.replies, self.is_waiting = [], [], False
        self._serve, self._monkeypatch = serve, monkeypatch

    def start(self, *scripts, seconds=25, **tables):
        lasting, self.scripts = self, list(scripts)

        class Connector(Engine):
            Settings = registry.settings_of("workflow")
            abilities = Abilities(
                vars=True, instructions=True, history=True, client_tools=True, rejoin_seconds=seconds
            )

            def run(self, turn, link):
                return lasting._play("run", turn, link)

            def rejoin(self, turn, link):
                return lasting._play("rejoin", turn, link)

            async def cancel(self, turn, link):
                lasting.calls.append(f"cancel {turn.bookmark}")

        self._monkeypatch.setattr("adapter.engines.agent.connector", lambda _: Connector)
        self.adapter = self._serve(**tables)
        return self.shop

    @property
    def shop(self):
        return Shop(self.adapter.http())

    def stream(self, prompt="hi", **fields):
        """Starts a turn, and returns its id and its events once it waits at a gate."""
        http, headers, self.is_waiting = self.adapter.http(), fields.pop("headers", None), False
        body = {"model": "a", "input": prompt, "stream": True, **fields}
        reply = http.send(http.build_request("POST", "/responses", json=body, headers=headers), stream=True)
        self.replies.append(reply)
        wait_until(lambda: self.is_waiting)
        return reply.headers["x-response-id"], events_of(reply)

    def resumed(self, response_id, after):
        with self.adapter.http().stream("GET", f"/responses/{response_id}?starting_after={after}") as reply:
            return list(events_of(reply))

    def ended(self, response_id):
        shop = self.shop
        wait_until(lambda: shop.get(f"/responses/{response_id}").json()["status"] != "in_progress", 30)
        return shop.get(f"/responses/{response_id}").json()

    async def _play(self, method, turn, link):
        self.calls.append(method)
        self.turns.append(turn)
        self.found.append((turn.session_id, turn.memo, turn.bookmark))
        self.headers.append(dict(link._request("GET", "http://engine.test", None, {}).headers))
        for step in self.scripts.pop(0) if len(self.scripts) > 1 else self.scripts[0]:
            if isinstance(step, Exception):
                raise step
            if isinstance(step, threading.Event):
                self.is_waiting = True
                while not step.is_set():
                    await asyncio.sleep(0.01)
            else:
                yield step


def deltas(events):
    return "".join(event["delta"] for event in events if event["type"] == "response.output_text.delta")


def shown(response):
    """Its items as (type, words), where a call's words are its name and its output."""
    return [(item["type"], _words(item)) for item in response["output"]]


def _words(item):
    if item["type"] == "message":
        return item["content"][0]["text"]
    return item["summary"][0]["text"] if "summary" in item else f"{item['name']}: {item.get('output')}"
