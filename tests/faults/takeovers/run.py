"""Two replicas behind nginx, before real engines: rolling deploys, kills, and a look at what is left."""

import asyncio
import contextlib
import itertools
import random
import time

import psycopg

from tests.faults.clients import SECRET, http_client
from tests.faults.replica import Replica
from tests.faults.stores import Store
from tests.faults.takeovers.agents.script import read_ledger
from tests.faults.takeovers.clients import Person, answer_in
from tests.faults.takeovers.engines import ENGINES, busy_threads
from tests.faults.takeovers.record import DRAIN_SECONDS, Record
from tests.replicas.cluster import nginx
from tests.support.postgres import Postgres

PEOPLE = 32
SECONDS_BETWEEN_RESTARTS = (0.5, 5)
SECONDS_BETWEEN_KILLS = (1, 8)
SETTLE_SECONDS = 90
CONFIG = """
store.url = "{store_url}"
server.drain_seconds = {drain_seconds}
keys = [{{ name = "shop", secret = "{secret}" }}]
"""
AGENT = 'agents.{engine} = {{ engine = "{engine}", url = "{url}", name = "agent", show = ["tools"] }}\n'


class _Store(Store):
    def __init__(self, url):
        self.url = url

    def connect(self):
        return psycopg.connect(self.url, autocommit=True)

    def responses(self):
        """Each id with its user. No client knows of some."""
        with self.connect() as connection:
            return connection.execute("SELECT 'resp_' || id, end_user FROM responses ORDER BY id").fetchall()


class TakeoverRun:
    def __init__(self, folder, seed, advance, engines):
        """`advance` is called after each deploy and each kill."""
        self.record = Record()
        self._folder, self._advance, self._engine_names = folder, advance, engines
        self._random = random.Random(seed)
        self._conversations = itertools.count()

    async def run(self, kills, deploys):
        async with contextlib.AsyncExitStack() as started:
            await self._start(started)
            await self._deploy_often(deploys)
            await self._kill_often(kills)
            await self._read_back()
            for replica in self._replicas:
                self._note_exit(await replica.stop())
                self._read_log(replica)
        return self.record

    async def _start(self, started):
        self._store = _Store(started.enter_context(Postgres()).new_database())
        self._engines = {
            name: started.enter_context(ENGINES[name](self._folder)) for name in self._engine_names
        }
        config = self._folder / "adapter.toml"
        config.write_text(
            CONFIG.format(store_url=self._store.url, drain_seconds=DRAIN_SECONDS, secret=SECRET)
            + "".join(AGENT.format(engine=name, url=server.url) for name, server in self._engines.items())
        )
        self._replicas = [Replica(config) for _ in range(2)]
        for replica in self._replicas:
            started.push_async_callback(replica.kill)
        await asyncio.gather(*(replica.start() for replica in self._replicas))
        self._url = started.enter_context(nginx(self._folder, [each.port for each in self._replicas])).url

    async def _deploy_often(self, deploys):
        exits = []
        async with self._traffic(among_kills=False):
            for _ in range(deploys):
                for replica in self._replicas:
                    await asyncio.sleep(self._random.uniform(*SECONDS_BETWEEN_RESTARTS))
                    exits.append(await replica.replace())
                self.record.faults["deploy"] += 1
                self._advance()
        for status in await asyncio.gather(*exits):
            self._note_exit(status)

    async def _kill_often(self, kills):
        async with self._traffic(among_kills=True):
            for _ in range(kills):
                await asyncio.sleep(self._random.uniform(*SECONDS_BETWEEN_KILLS))
                victim = self._random.choice(self._replicas)
                await victim.kill()
                await victim.start()
                self.record.faults["kill"] += 1
                self._advance()

    @contextlib.asynccontextmanager
    async def _traffic(self, *, among_kills):
        stop = asyncio.Event()
        async with http_client() as http, asyncio.TaskGroup() as people:
            shared = (self.record, http, self._url, self._engine_names, self._conversations)
            for _ in range(PEOPLE):
                people.create_task(Person(self._random.random(), *shared, among_kills=among_kills).live(stop))
            await asyncio.sleep(1)
            yield
            stop.set()
        deadline = time.monotonic() + SETTLE_SECONDS
        while any(self._store.leftovers().values()) and time.monotonic() < deadline:
            await asyncio.sleep(1)

    async def _read_back(self):
        record = self.record
        record.leftovers = self._store.leftovers()
        if "langgraph" in self._engines:
            record.leftovers["of LangGraph's threads are busy"] = len(
                busy_threads(self._engines["langgraph"])
            )
        for server in self._engines.values():
            record.ledger |= read_ledger(server.output())
        async with http_client() as http:
            for response_id, user in self._store.responses():
                async with http.get(f"{self._url}/v1/responses/{response_id}?user={user}") as reply:
                    response = await reply.json()
                turn = record.turns[response["metadata"]["turn"]]
                turn.response_id = turn.response_id or response_id
                turn.stored.append(answer_in(response))

    def _note_exit(self, status):
        if status != 0:
            self.record.surprises.append(f"SIGTERM ended a replica with status {status}")

    def _read_log(self, replica):
        self.record.surprises += replica.own_faults()
        engines = {turn.response_id: turn.engine for turn in self.record.turns.values()}
        for line in replica.log_lines("turn_taken_over"):
            self.record.takeovers[f"{engines.get(line['response_id'])} after a {line['after']}"] += 1
