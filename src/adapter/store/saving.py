"""Stores a turn's claim and its end. Each is one commit; what is too large for it goes ahead in slices."""

import asyncio
import contextlib
import functools
import itertools
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from typing import TypeVar

from adapter.model.journal import Entry, Withdrawn
from adapter.model.run_state import RunState
from adapter.store.database import Database
from adapter.store.errors import Conflict, StoreError
from adapter.store.queries import files, flushes, lifecycle, parts, takeovers, unanswered
from adapter.store.queries.lifecycle import Claim, Ended, Outcome
from adapter.store.removal import backlog, clearing, leftovers
from adapter.store.removal.backlog import Key, Kind, Owner
from adapter.store.sql import Script, Transaction

T = TypeVar("T")
# Long enough for a database to restart, and short enough for a client to wait.
COMMIT_SECONDS = 3


async def stage_file(db: Database, staging: files.Staging, file_id: str, chunks: Iterable[bytes]) -> None:
    """Stores a file ahead of the commit that keeps it. Other turns' commits get in between its chunks."""
    for position, chunk in enumerate(chunks):
        await db.write_bulk(files.stage, staging, file_id, position, chunk)


async def discard_files(db: Database, file_ids: Collection[str]) -> None:
    """Removes those of the staged files that were never kept."""
    await db.write_bulk(Transaction.run_all, [backlog.release(Kind.FILE, file_id) for file_id in file_ids])
    await clearing.finish(db, [Key(Kind.FILE, file_id) for file_id in file_ids])


async def claim(db: Database, claim: Claim, conditions: Script) -> None:
    """Raises `Conflict` if the plan no longer holds. After any error, a large claim needs `withdraw`."""
    written = None
    if claim.is_large:
        owner = Owner.of_thread(claim.thread)
        await db.write_script([leftovers.begin_claim(claim.header.id, owner, claim.runner_id)])
        written = await _write_ahead(db, claim.header.id, lifecycle.ahead_of_claim(claim), _once)
    script = lifecycle.begin(claim, written) + conditions
    is_bulk = claim.is_large or len(claim.brief or b"") > parts.ROW_SIZE
    await (db.write_bulk_script(script) if is_bulk else db.write_script(script))


async def withdraw(db: Database, response_id: str) -> None:
    """Removes what was written ahead of a claim, unless that went through after all."""
    await db.write_script([leftovers.give_up(response_id)])
    await clearing.finish(db, [Key(Kind.RESPONSE, response_id)])


async def finish(db: Database, outcome: Outcome) -> Ended:
    """Stores a turn's end and frees its thread. Each write is tried for `COMMIT_SECONDS`."""
    response_id, entries, written = outcome.place.id, outcome.entries, None
    entries_start: int | None = 0
    if not parts.all_fit(entries):
        start = outcome.flushed or 0
        entries_start = await _flush(db, response_id, outcome.holder, entries, start, spare=parts.ROW_SIZE)
    if entries_start is None:  # the commit will find that the turn is no longer this process's
        return await _insist(lambda: db.write(lifecycle.finish, outcome, []))
    if entries_start and outcome.flushed is not None and Withdrawn in map(type, entries):
        await _blank_withdrawn(db, outcome, entries_start)
    if outcome.has_large_messages:
        owner = Owner.of_thread(outcome.thread)
        await _insist(lambda: db.write_script([leftovers.begin_end(response_id, owner)]))
        written = await _write_ahead(db, response_id, lifecycle.ahead_of_end(outcome), _insist)
    record = lifecycle.record(outcome, entries_start, written)

    async def commit() -> Ended:
        try:
            await db.write_script(lifecycle.finish_plainly(outcome, record))
        except Conflict:
            return await db.write(lifecycle.finish, outcome, record)
        return Ended.STORED

    ended = await _insist(commit)
    if ended is Ended.SESSION_DROPPED:
        with contextlib.suppress(StoreError):  # the turn is stored, and the job stays listed
            await clearing.finish(db, [Key(Kind.SUMMARY, outcome.thread.id)])
    return ended


async def hand_over(
    db: Database, state: RunState, entries: list[Entry], flushed: int, *, is_awaited: bool
) -> None:
    """Stores all that a turn has made, and leaves it to whichever process comes next."""
    if await _flush(db, state.id, db.runner_id, entries, flushed, spare=0) is not None:
        script = takeovers.hand_over(state, db.runner_id)
        if is_awaited:  # its client's retry must find it, whatever else this process fails to store
            script += unanswered.first_is_cut_off(state.id, time.time())
        await _insist(lambda: db.write_script(script))


async def _flush(
    db: Database, response_id: str, holder: str, entries: list[Entry], start: int, *, spare: int
) -> int | None:
    """Flushes until the rest of a journal fits in `spare`. Returns where that starts, or None if not held."""
    while parts.fitting(entries, start, spare)[0] < len(entries):
        chunk = flushes.Unflushed.of(response_id, entries, start, None)
        stored = await _insist(functools.partial(db.write_bulk, flushes.flush, holder, [chunk]))
        if not stored:
            await asyncio.sleep(0.05)  # another write holds the turn's row
        elif (count := stored[response_id]) is None:
            return None
        else:
            start = min(count, len(entries))
    return start


async def _blank_withdrawn(db: Database, outcome: Outcome, entries_start: int) -> None:
    """Rewrites a long journal's chunks, which may have been flushed before their text was taken back."""
    response_id, entries = outcome.place.id, outcome.entries
    first = min(entry.start for entry in entries if type(entry) is Withdrawn)
    starts = await _insist(lambda: db.read(flushes.chunk_starts, response_id))
    for start, stop in itertools.pairwise([*starts, entries_start]):
        if stop > max(first, start):
            await _insist(
                functools.partial(db.write_bulk, flushes.rewrite, response_id, start, entries[start:stop])
            )


async def _write_ahead(
    db: Database,
    response_id: str,
    slices: Iterator[Script],
    attempt: Callable[[Callable[[], Awaitable[None]]], Awaitable[None]],
) -> int:
    """Makes each slice on a thread, and commits it. Returns how many there were."""
    written = 0
    while (steps := await asyncio.to_thread(next, slices, None)) is not None:
        if steps:
            script = [leftovers.count_slice(response_id, written), *steps]
            with contextlib.suppress(Conflict):  # it is there already, or else the last commit will fail
                await attempt(functools.partial(db.write_bulk, Transaction.run_all, script))
            written += 1
    return written


async def _once(write: Callable[[], Awaitable[T]]) -> T:
    return await write()


async def _insist(write: Callable[[], Awaitable[T]]) -> T:
    deadline = time.monotonic() + COMMIT_SECONDS
    while True:
        try:
            return await write()
        except StoreError:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(COMMIT_SECONDS / 10)
