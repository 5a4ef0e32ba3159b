"""One fault run: harmless faults, kills among all faults, the faults alone, and a look at what is left."""

import asyncio
import contextlib
import random
import time

from tests.faults import checker, heavy_neighbour
from tests.faults.clients import SECRET, User, http_client
from tests.faults.engine import FaultyEngine
from tests.faults.leavers import Leaver
from tests.faults.record import Record, mark_ends_in
from tests.faults.replica import Replica
from tests.support import stored

FAULTS_OF_ANY_STORE = ("sessions_lost", "engine_down", "heavy_neighbour")
USERS, LEAVERS = 12, 4
TURNS_BETWEEN_FAULTS = 10
KILLS_PER_STOP = 5
# The longest outlasts the time for which a turn tries to commit.
FAULT_SECONDS = (0.3, 1, 4.5)
# Well past a lease, so that a loaded machine is not taken for a stuck turn.
SETTLE_SECONDS = 60
CONFIG = """
store.url = "{store_url}"
limits.silence_seconds = 3
keys = [{{ name = "shop", secret = "{secret}" }}, {{ name = "heavy", secret = "{heavy_secret}" }}]
agents.a.engine = "workflow"
agents.a.url = "http://127.0.0.1:{engine_port}/run"
agents.a.delete_url = "http://127.0.0.1:{engine_port}/delete"
agents.sink = {{ engine = "workflow", url = "http://127.0.0.1:{engine_port}/sink" }}
"""


class FaultRun:
    def __init__(self, store, folder, seed, advance, without=()):
        """`advance` is called after each kill. `without` names faults to leave out."""
        self.record = Record(over_network=store.over_network)
        self._store, self._folder, self._seed, self._advance = store, folder, seed, advance
        self._random = random.Random(seed)
        self._engine = FaultyEngine(self.record)
        owners = dict.fromkeys(store.faults, store) | dict.fromkeys(FAULTS_OF_ANY_STORE, self)
        self._faults = {name: getattr(owner, name) for name, owner in owners.items() if name not in without}
        self._config = folder / "adapter.toml"
        self._replicas = []
        self._users = 0

    async def run(self, kills):
        async with self._engine.serving(), contextlib.AsyncExitStack() as started:
            config = self._config
            config.write_text(
                CONFIG.format(
                    store_url=self._store.url,
                    secret=SECRET,
                    heavy_secret=heavy_neighbour.SECRET,
                    engine_port=self._engine.port,
                )
            )
            for _ in range(self._store.replicas):
                self._replicas.append(replica := Replica(config, self._engine.port))
                started.push_async_callback(replica.kill)
            await asyncio.gather(*(replica.start() for replica in self._replicas))
            await self._stay_calm()
            await self._kill_often(kills)
            await self._look_for_leaks(rounds=1 + kills // 40)
            await self._read_back()
            for replica in self._replicas:
                await self._stop(replica)
                self.record.surprises += replica.own_faults()
            self._look_for_marks()
        return self.record

    async def sessions_lost(self, replicas, seconds):
        self._engine.forget_sessions()

    async def engine_down(self, replicas, seconds):
        """It goes on, so that the next kill may fall within it."""
        self._engine.is_down = True
        asyncio.get_running_loop().call_later(seconds, setattr, self._engine, "is_down", False)

    async def heavy_neighbour(self, replicas, seconds):
        """Its visit goes on, so that the next fault or kill may fall within it."""

        async def visit(replica, calm):
            error = await heavy_neighbour.visit(replica)
            if error and (calm or not heavy_neighbour.is_excused(error)):
                self.record.surprises.append(f"the heavy neighbour got {type(error).__name__}: {error}")

        self._callers.create_task(visit(self._random.choice(replicas), calm=not self.record.calm_until))

    async def _stay_calm(self):
        """Only the faults that must hurt nobody, both at once."""
        async with self._traffic():
            await self._let_turns_complete(TURNS_BETWEEN_FAULTS)
            for fault in ("heavy_neighbour", "link_slow"):
                if fault in self._faults:
                    await self._strike(fault, max(FAULT_SECONDS))
            await self._let_turns_complete(3 * TURNS_BETWEEN_FAULTS)
        self.record.calm_until = time.monotonic()

    async def _kill_often(self, kills):
        async with self._traffic():
            for number in range(kills):
                await self._let_turns_complete(TURNS_BETWEEN_FAULTS)
                victim = self._random.choice(self._replicas)
                if self._random.random() < 0.25:
                    await self._strike(
                        self._random.choice([*self._faults]), self._random.choice(FAULT_SECONDS)
                    )
                await asyncio.sleep(self._random.uniform(0, 1.5))
                if number % KILLS_PER_STOP == 0:
                    self.record.faults["clean_stop"] += 1
                    await self._stop(victim)
                    await victim.start()
                    await asyncio.sleep(self._random.uniform(0, 1.5))
                self.record.turns_killed += victim.open_turns
                self.record.faults["kill"] += 1
                await victim.kill()
                await victim.start()
                self._advance()
            await self._let_turns_complete(100)  # the new process loads what its first turns need

    async def _look_for_leaks(self, rounds):
        """A kill would hide a leak, so this stretch has none."""
        before = [await self._census(replica) for replica in self._replicas]
        async with self._traffic():
            for fault in [*self._faults] * rounds:
                await self._let_turns_complete(3 * TURNS_BETWEEN_FAULTS)
                await self._strike(fault, max(FAULT_SECONDS))
            await self._let_turns_complete(TURNS_BETWEEN_FAULTS)
        for replica, first in zip(self._replicas, before, strict=True):
            self.record.censuses.append((first, await self._census(replica, first)))

    async def _stop(self, replica):
        if status := await replica.stop():
            self.record.surprises.append(f"SIGTERM ended a replica with status {status}")

    def _look_for_marks(self):
        url, marks = self._store.direct_url, self.record.marks
        marks["the tables"] = set().union(*(mark_ends_in(value) for _, value in stored.values_in(url)))
        marks["the engine"] = mark_ends_in(self._engine.all_text())
        if files := stored.files_of(url):
            marks["the files"] = mark_ends_in(files)
        log = self._config.with_name("erase.log")
        if log.exists() and "Traceback" in log.read_text(errors="replace"):
            self.record.surprises.append(f"adapter erase crashed; see {log}")

    async def _strike(self, fault, seconds):
        self.record.faults[fault] += 1
        await self._faults[fault](self._replicas, seconds)

    @contextlib.asynccontextmanager
    async def _traffic(self):
        stop = asyncio.Event()
        async with http_client() as http, asyncio.TaskGroup() as self._callers:
            for number in range(self._users, self._users + USERS):
                user = User(number, self._seed, self.record, self._replicas, http)
                self._callers.create_task(user.live(stop))
                if number < self._users + LEAVERS:
                    parts = (self.record, self._replicas, http, self._config, self._engine)
                    self._callers.create_task(Leaver(number, self._seed, *parts).live(stop))
            self._users += USERS
            yield
            stop.set()
        await _until(lambda: not any(self._store.leftovers().values()), 1)

    async def _let_turns_complete(self, count):
        def completed():
            return sum(turn.status == "completed" for turn in self.record.turns.values())

        wanted = completed() + count
        if not await _until(lambda: completed() >= wanted, 0.1):
            self.record.surprises.append(f"turns stopped completing, after {dict(self.record.faults)}")

    async def _census(self, replica, first=None):
        """Idle connections take some seconds to close, so it looks until nothing seems to be left."""
        deadline = time.monotonic() + SETTLE_SECONDS / 3
        census = await replica.census()
        while time.monotonic() < deadline:
            await asyncio.sleep(1)
            earlier, census = census, await replica.census()
            if not any(checker.no_leak(Record(censuses=[(first or earlier, census)]))):
                break
        return census

    async def _read_back(self):
        record = self.record
        record.leftovers = self._store.leftovers()
        in_engine = {run.name: run for run in record.engine_runs}
        by_user = {}
        for turn in record.turns.values():
            if place := turn if turn.response_id else in_engine.get(turn.name):
                by_user.setdefault(turn.user, []).append((turn, place))

        async def read(name, turns):
            user = User(name.removeprefix("u"), self._seed, record, self._replicas, http, len(record.turns))
            for turn, place in turns:
                if found := await user.read_back(place.response_id):
                    record.stored[turn.name] = found
            for thread_id in {
                place.thread_id for turn, place in turns if not (turn.status or turn.thread_deleted)
            }:
                turn = await user.go_on_with(thread_id)
                if turn.status != "completed":
                    record.surprises.append(f"the thread {thread_id} takes no turn")
                elif found := await user.read_back(turn.response_id):
                    record.stored[turn.name] = found

        async with http_client() as http:
            await asyncio.gather(*(read(name, turns) for name, turns in by_user.items()))


async def _until(condition, pause):
    deadline = time.monotonic() + SETTLE_SECONDS
    while not (met := condition()) and time.monotonic() < deadline:
        await asyncio.sleep(pause)
    return met
