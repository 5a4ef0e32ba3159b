"""Removals from start to end: one commit hides what goes, and slices then clear it away."""

from collections.abc import AsyncIterator, Callable
from typing import Concatenate, ParamSpec

from adapter.store.database import Database
from adapter.store.queries import leftovers, removal, summaries
from adapter.store.queries.removal import Abandoned, Removed
from adapter.store.sql import Transaction

P = ParamSpec("P")
THREADS_PER_COMMIT = 200


async def delete_response(db: Database, response_id: str, abandon: Callable[[list[Abandoned]], None]) -> bool:
    """Empties an ended response. False if there is none. `abandon` gets the sessions that knew of it."""
    preview = await db.read(removal.preview_of, response_id)
    removed = await db.write_bulk(removal.delete_response, response_id, preview)
    abandon(removed.sessions)
    await _follow_up(db, removed)
    return removed.count > 0


async def in_batches(
    db: Database, batch: Callable[Concatenate[Transaction, P], Removed], *args: P.args, **kw: P.kwargs
) -> AsyncIterator[list[Abandoned]]:
    """Repeats a removal until it finds nothing more. Yields the sessions that each batch has abandoned."""
    while (removed := await db.write_bulk(batch, *args, **kw)).count:
        yield removed.sessions
        await _follow_up(db, removed)


async def catch_up(db: Database, before: float) -> None:
    """Completes what a crash or an outage cut short before that time."""
    while response_ids := await db.read(leftovers.waiting, before):
        await clear_leftovers(db, response_ids)
    await summarise(db, await db.read(summaries.waiting))


async def clear_leftovers(db: Database, response_ids: list[str]) -> None:
    for start in range(0, len(response_ids), leftovers.RESPONSES_PER_PLAN):
        for steps in await db.read(
            leftovers.plan, response_ids[start : start + leftovers.RESPONSES_PER_PLAN]
        ):
            await db.write_bulk(Transaction.run_all, steps)


async def summarise(db: Database, thread_ids: list[str]) -> None:
    for start in range(0, len(thread_ids), summaries.THREADS_PER_READ):
        found = await db.read(summaries.work_out, thread_ids[start : start + summaries.THREADS_PER_READ])
        for first in range(0, len(found), THREADS_PER_COMMIT):
            await db.write_bulk(summaries.keep, found[first : first + THREADS_PER_COMMIT])


async def _follow_up(db: Database, removed: Removed) -> None:
    await summarise(db, removed.stale_threads)
    await clear_leftovers(db, removed.responses)
