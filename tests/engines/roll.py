"""Under load, a roll from one LangGraph server to another by reloads, with the first killed on the way.

`python -m tests.engines.roll` runs a long one.
"""

import argparse
import contextlib
import itertools
import json
import re
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import openai

from tests.api.gateway.test_reload import reload
from tests.engines.conformance.targets import langgraph
from tests.support.adapter import SECRET, AdapterProcess
from tests.support.postgres import Postgres
from tests.support.processes import free_port, wait_until
from tests.support.toml import inline

PATIENCE_SECONDS = 600
TURNS_IN_A_THREAD = 8


@dataclass(frozen=True)
class Turn:
    prompt: str
    history: list[str]
    """Of the turns that its caller had seen complete."""
    began_after_the_kill: bool
    response_id: str
    answer: str | None
    """None if it failed."""


class Roll:
    def __init__(self, folder, store_url, replicas, clients):
        self._store_url, self._clients = store_url, clients
        self.old, self.new = (self._server(folder / name) for name in ("old", "new"))
        config = self._config({"url": self.old.url})
        self.replicas = [AdapterProcess(config, folder) for _ in range(replicas)]
        self.turns = []
        self._sdks = [replica.openai(timeout=PATIENCE_SECONDS) for replica in self.replicas]
        self._threads = []
        self._numbers = itertools.count()
        self._killed = False
        self._over = threading.Event()

    def run(self, turns_a_step):
        with contextlib.ExitStack() as running, ThreadPoolExecutor(self._clients + 2) as pool:
            for process in (self.old, self.new, *self.replicas):
                running.enter_context(process)
            try:
                self._roll(pool, turns_a_step)
            except BaseException:
                self._over.set()
                self.old.kill()
                raise
            list(pool.map(self._say, self._threads))  # every thread goes on, however long it was idle
            self.stored = {
                turn.response_id: self._sdks[0].responses.retrieve(turn.response_id) for turn in self.turns
            }
        return self

    def check(self):
        """Returns what happened, in figures."""
        ran_on = {server.url: re.findall("began <(.*?)>", server.output()) for server in (self.old, self.new)}
        runs = Counter(itertools.chain(*ran_on.values()))
        lines = {line["response_id"]: line for replica in self.replicas for line in replica.log_lines("turn")}
        assert [prompt for prompt, count in runs.items() if count > 1] == [], "ran twice"
        for turn in self.turns:
            stored, line = self.stored[turn.response_id], lines[turn.response_id]
            if turn.answer is None:
                assert stored.status == "failed" and not turn.began_after_the_kill, line
                assert line["backend"] == self.old.url and turn.prompt not in ran_on[self.new.url], line
            else:
                assert turn.answer == f"re: {turn.prompt}\n{json.dumps(turn.history)}", line
                assert (stored.status, stored.output_text) == ("completed", turn.answer)
                assert turn.prompt in ran_on[line.get("backend", self.old.url)]
        moves = [line for line in lines.values() if "reseed" in line]
        assert {line["reseed"] for line in moves} == {"moved"}
        assert max(Counter(line["thread_id"] for line in moves).values()) == 1
        return {
            "threads": len(self._threads),
            "completed": sum(turn.answer is not None for turn in self.turns),
            "failed at the kill": sum(turn.answer is None for turn in self.turns),
            "runs on the old server": len(ran_on[self.old.url]),
            "runs on the new server": len(ran_on[self.new.url]),
            "moved after the kill": sum("unreachable" in line for line in moves),
            "moved after the last reload": sum("unreachable" not in line for line in moves),
        }

    def _roll(self, pool, turns_a_step):
        def go_on(turns=turns_a_step):
            enough = len(self.turns) + turns
            wait_until(
                lambda: len(self.turns) >= enough or any(client.done() for client in clients),
                PATIENCE_SECONDS,
                "the clients' turns",
            )

        cut, idle = self._new_thread(), self._new_thread()
        list(pool.map(self._say, (cut, idle)))
        clients = [pool.submit(self._converse) for _ in range(self._clients)]
        go_on()
        self._reload({self.new: 1, self.old: 3})
        go_on()
        self._reload({self.new: 1, self.old: 0})
        go_on(self._clients)  # the drain is far from over
        endless = pool.submit(self._say, cut, " endless")
        wait_until(lambda: "endless>" in self.old.output(), PATIENCE_SECONDS, "a turn on the old server")
        self.old.kill()
        self._killed = True
        endless.result()
        self._say(cut)
        go_on()
        self._reload({self.new: 1})
        go_on()
        self._over.set()
        for client in clients:
            client.result()

    def _converse(self):
        while not self._over.is_set():
            thread = self._new_thread()
            while len(thread) < TURNS_IN_A_THREAD and not self._over.is_set():
                self._say(thread)

    def _new_thread(self):
        """A thread is the list of its completed turns."""
        self._threads.append(thread := [])
        return thread

    def _say(self, thread, ending=""):
        number, after_the_kill = next(self._numbers), self._killed
        prompt, create = f"turn {number}{ending}", self._sdks[number % len(self._sdks)].responses.create
        body = {
            "model": "a",
            "input": prompt,
            "previous_response_id": thread[-1].response_id if thread else None,
        }
        response_id, answer = (_streamed if number % 3 else _whole)(create, body)
        history = [text for turn in thread for text in (turn.prompt, f"re: {turn.prompt}")]
        self.turns.append(turn := Turn(prompt, history, after_the_kill, response_id, answer))
        if answer is not None:
            thread.append(turn)

    def _server(self, folder):
        server = langgraph.server(free_port(), folder)
        server.command += ["--n-jobs-per-worker", str(self._clients + 2)]
        graphs = {"dependencies": ["."], "graphs": {"a": "./ledger.py:graph"}}
        (folder / "langgraph.json").write_text(json.dumps(graphs))
        return server

    def _config(self, where):
        return (
            f"store.url = {inline(self._store_url)}\n"
            f"keys = {inline([{'name': 'shop', 'secret': SECRET}])}\n"
            f"agents.a = {inline({'engine': 'langgraph', **where})}\n"
        )

    def _reload(self, weights):
        backends = [{"url": server.url, "weight": weight} for server, weight in weights.items()]
        for replica in self.replicas:
            reload(replica, self._config({"backends": backends}))


def _whole(create, body):
    """A response's id and its text, which is None if it failed."""
    try:
        response = create(**body)
    except openai.APIStatusError as error:
        return error.response.headers["x-response-id"], None
    return response.id, response.output_text


def _streamed(create, body):
    try:
        stream = create(**body, stream=True)
    except openai.APIStatusError as error:
        return error.response.headers["x-response-id"], None
    last = None
    with contextlib.suppress(openai.APIError):  # the SDK's way to pass on an `error` event
        *_, last = stream
    is_complete = last and last.type == "response.completed"
    return stream.response.headers["x-response-id"], last.response.output_text if is_complete else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=24)
    parser.add_argument("--turns", type=int, default=200, help="between one step and the next")
    parser.add_argument("--replicas", type=int, default=1, help="more than one share a PostgreSQL")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        is_shared = args.replicas > 1
        url = (
            running.enter_context(Postgres()).new_database()
            if is_shared
            else f"sqlite:///{folder}/adapter.db"
        )
        figures = Roll(Path(folder), url, args.replicas, args.clients).run(args.turns).check()
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
