"""Does the store's own jobs of the list, in commits of bounded size. Any process can, and two at once."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable

from adapter.store.database import Database, uncharged
from adapter.store.errors import Conflict
from adapter.store.queries import files, search, summaries
from adapter.store.removal import backlog, erasure, hiding, inherited, leftovers, shortening
from adapter.store.removal.backlog import SEIZED, Job, Key, Kind
from adapter.store.schema.tables import threads
from adapter.store.sql import Transaction

THREADS_PER_COMMIT = 200
Work = Callable[[Database, list[Job]], Awaitable[list[Key]]]
"""Does some jobs of one kind. Returns those that it has not finished, and those that follow from them."""


async def finish(db: Database, keys: Iterable[Key]) -> None:
    """Does the jobs and all that follow from them, but for those that wait for a running turn."""
    pending: dict[Kind, dict[str, None]] = {kind: {} for kind in _WORK}
    while True:
        for kind, subject in keys:
            pending[kind][subject] = None
        # A batch's rows go before the next batch is begun, so that what is pending stays small.
        kinds = [kind for kind in _WORK if pending[kind]]
        if not kinds:
            return
        kind = Kind.RESPONSE if len(pending[Kind.RESPONSE]) >= _WORK[Kind.RESPONSE][1] else kinds[0]
        work, batch = _WORK[kind]
        subjects = [pending[kind].popitem()[0] for _ in range(min(batch, len(pending[kind])))]
        with uncharged():
            jobs = await db.read(backlog.named, kind, subjects)
            keys = await work(db, jobs) if jobs else []


def hide_unstored(tx: Transaction, socket: str) -> list[Key]:
    """Hides the threads that were only for a socket. Its job stays until a commit has found none left."""
    is_its = threads.c.hidden == socket
    jobs = hiding.hide_threads(tx, is_its, limit=hiding.THREADS_PER_STATEMENT)
    if len(jobs) < hiding.THREADS_PER_STATEMENT:
        tx.run_all([backlog.drop(Kind.SOCKET, socket)])
        return jobs
    tx.run_all([backlog.release(Kind.SOCKET, socket)])
    return [*jobs, Key(Kind.SOCKET, socket)]


async def _sockets(db: Database, jobs: list[Job]) -> list[Key]:
    return [key for job in jobs for key in await db.write_bulk(hide_unstored, job.subject)]


async def _threads(db: Database, jobs: list[Job]) -> list[Key]:
    return await db.write_bulk(shortening.shorten, jobs)


async def _contexts(db: Database, jobs: list[Job]) -> list[Key]:
    for job in jobs:
        for response_ids in await db.read(inherited.heirs, job):
            await db.write_bulk(inherited.take_from_responses, job, response_ids)
    await db.write_bulk(backlog.note, [backlog.done(job) for job in jobs])
    return []


async def _summaries(db: Database, jobs: list[Job]) -> list[Key]:
    found = await db.read(summaries.work_out, jobs)
    for first in range(0, len(found), THREADS_PER_COMMIT):
        await db.write_bulk(summaries.keep, found[first : first + THREADS_PER_COMMIT])
    return []


async def _responses(db: Database, jobs: list[Job]) -> list[Key]:
    with contextlib.suppress(Conflict):  # one was listed again, or another process has done it
        if counting := [backlog.seize(job) for job in jobs if job.slices != SEIZED]:
            await db.write_bulk(Transaction.run_all, counting)
        await search.catch_up(db)
        for steps in await db.read(leftovers.plan, jobs):
            await db.write_bulk(Transaction.run_all, steps)
        return []
    return [job.key for job in jobs]


async def _files(db: Database, jobs: list[Job]) -> list[Key]:
    for job in jobs:  # one can be 25 MiB
        await db.write_bulk(files.remove_unkept, job)
    return []


async def _users(db: Database, jobs: list[Job]) -> list[Key]:
    return [key for job in jobs for key in await db.write_bulk(erasure.go_on, job)]


_WORK: dict[Kind, tuple[Work, int]] = {
    Kind.SOCKET: (_sockets, 10),
    Kind.THREAD: (_threads, shortening.THREADS_PER_BATCH),
    Kind.CONTEXT: (_contexts, 10),
    Kind.SUMMARY: (_summaries, summaries.THREADS_PER_READ),
    Kind.RESPONSE: (_responses, leftovers.RESPONSES_PER_PLAN),
    Kind.FILE: (_files, 100),
    Kind.USER: (_users, 10),
}
"""Each kind's work, and how many jobs it takes at once."""
