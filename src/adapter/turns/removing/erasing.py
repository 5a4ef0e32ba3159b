"""Erases one end user from start to end, with or without a server beside it, and finds out what is left."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import structlog
from msgspec.structs import replace

from adapter.engines.agent import Agent
from adapter.store.database import Database
from adapter.store.queries import leases
from adapter.store.queries.person import Person
from adapter.store.removal import backlog, clearing, erasure, remote, scrubbing
from adapter.store.removal.backlog import Job
from adapter.store.removal.erasure import Erasure
from adapter.turns.removing import engine_deletes
from adapter.turns.removing.engine_deletes import DELETES_AT_ONCE, TAKEN_SECONDS, Attempt, Fate
from adapter.turns.running import orphans

log = structlog.get_logger()
BEGUN = "user_erased"
ROUNDS = 3
# A dead replica's lease runs out well within this, and a live one has stopped its turn.
PATIENCE_SECONDS = 30
READERS_SECONDS = 10
PAUSE_SECONDS = 0.1


@dataclass(slots=True)
class Report:
    threads: int = 0
    files: int = 0
    unfinished: list[str] = field(default_factory=list)
    """Why something may be left in the store."""
    failed: list[Attempt] = field(default_factory=list)
    undeletable: list[Attempt] = field(default_factory=list)


class Eraser:
    def __init__(self, db: Database, agents: Mapping[str, Agent], on_step: Callable[[str], None]) -> None:
        """`on_step` is told what it turns to."""
        self.report = Report()
        self._db = db
        self._agents = agents
        self._on_step = on_step
        self._out_of_reach: dict[tuple[str, str], str] = {}

    async def erase(self, wanted: Erasure) -> None:
        """Erases one user, and goes round again if they have stored more meanwhile."""
        person, report = wanted.person, self.report
        counts = await self._db.read(erasure.holdings, wanted)
        for _ in range(ROUNDS):
            # First, so that no erasure goes unlogged.
            moment, (threads, files) = wanted.before or time.time(), counts
            log.info(BEGUN, key=person.key, user_id=person.id, before=moment, threads=threads, files=files)
            self._on_step("Erasing from the store")
            await clearing.finish(self._db, await self._db.write_bulk(erasure.hide, wanted))
            report.threads, report.files = report.threads + threads, report.files + files
            is_cleared = await self._clear_store(person)
            self._on_step("Erasing from engines")
            left = await self._clear_engines(person)
            if not is_cleared:
                report.unfinished.append("a turn of this user has not stopped")
                break
            if not any(counts := await self._db.read(erasure.holdings, wanted)):
                break
        else:
            report.unfinished.append("this user keeps storing more; stop their requests first")
        report.failed += (each for each in left if each.has_failed)
        report.undeletable += (each for each in left if not each.has_failed)

    async def end(self) -> Report:
        """Scrubs SQLite's files, last of all, since the list itself has held the user's name."""
        self._on_step("Scrubbing the store's files")
        report, deadline = self.report, time.monotonic() + READERS_SECONDS
        while not await scrubbing.scrub(self._db):
            if time.monotonic() > deadline:
                report.unfinished.append("another program is reading the store, so its log has the old pages")
                break
            await asyncio.sleep(PAUSE_SECONDS)
        left = {"failed": len(report.failed), "undeletable": len(report.undeletable)}
        log.info(
            "erasure_ended",
            threads=report.threads,
            files=report.files,
            **left,
            store_is_clear=not report.unfinished,
        )
        return report

    async def _clear_store(self, person: Person) -> bool:
        """Returns whether no job of the user's is left in the store, and no turn."""
        before: list[Job] = []
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            turns = await self._db.read(erasure.awaited_turns, person)
            jobs = await self._db.read(erasure.jobs_in_store, person)
            if not (jobs or turns):
                return True
            if jobs != before:
                before, deadline = jobs, time.monotonic() + PATIENCE_SECONDS
            elif time.monotonic() > deadline:
                return False
            else:
                await asyncio.sleep(PAUSE_SECONDS)
            for response_id in turns:
                holder = await self._db.read(leases.holder, response_id)
                if holder is not None and await self._is_orphan(response_id):
                    await orphans.cancel(self._db, self._agents, response_id, holder)
            await clearing.finish(self._db, [job.key for job in jobs])

    async def _is_orphan(self, response_id: str) -> bool:
        if self._db.dbms.shared:
            return not await self._db.read(leases.has_lease, response_id)
        return not await asyncio.to_thread(self._db.dbms.is_served)

    async def _clear_engines(self, person: Person) -> list[Attempt]:
        """Tries each thing that an engine holds, once. Returns those that are left."""
        left: list[Attempt] = []
        after = ""
        while jobs := await self._db.read(erasure.jobs_in_engines, person, after):
            after = jobs[-1].subject
            for start in range(0, len(jobs), DELETES_AT_ONCE):
                batch = jobs[start : start + DELETES_AT_ONCE]
                while (some := await self._db.write_bulk(backlog.take_now, batch, TAKEN_SECONDS)) is None:
                    await asyncio.sleep(PAUSE_SECONDS)
                attempts = await asyncio.gather(*(self._attempt(job, person) for job in some))
                # A record has no name, so a server could not take it up.
                noted = [
                    each for each in attempts if not (each.has_failed and remote.of(each.job).is_nameless)
                ]
                await self._db.write_bulk(backlog.note, [each.step for each in noted])
                for each in attempts:
                    each.log()
                left += (each for each in attempts if each.fate is not Fate.DELETED)
        return left

    async def _attempt(self, job: Job, person: Person) -> Attempt:
        held, server = remote.of(job), (job.agent, job.backend)
        if held.is_nameless and not person.user:
            return Attempt(job, held.what, Fate.NO_CALL, "erase it under its `safety_identifier`")
        if server in self._out_of_reach:
            return Attempt(job, held.what, Fate.OUT_OF_REACH, self._out_of_reach[server])
        held = replace(held, user=person.user) if held.is_nameless else held
        tried = await engine_deletes.attempt(self._agents.get(job.agent), job, held)
        if tried.fate is Fate.OUT_OF_REACH:
            self._out_of_reach[server] = tried.detail
        return tried
