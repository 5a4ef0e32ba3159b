"""Rows that are written ahead of a response's commit, or removed after it, a slice at a time.

No read sees them until the response's own row calls for them. A mark in `leftovers` outlasts a crash, so
what was begun is always cleared away.
"""

import time
from collections.abc import Iterable, Iterator

from sqlalchemy import bindparam, exists, func, select, text

from adapter.store.queries import files, parts, search
from adapter.store.records import DELETED, HISTORY, RUNNING, Messages, decode_messages
from adapter.store.schema.tables import (
    file_uses,
    journal_chunks,
    leftovers,
    message_parts,
    responses,
    running,
)
from adapter.store.schema.tables import files as file_rows
from adapter.store.sql import Script, Sql, Step, Transaction, update

UNWANTED = -1
ABANDONED_SECONDS = 600
RESPONSES_PER_PLAN = 200
SLICE_BYTES = 1 << 20
ROW_BYTES = 2048
"""What the removal of a row costs, however small it is."""

_THIS_MARK = leftovers.c.response_id == bindparam("response")
_SO_FAR = leftovers.c.slices == bindparam("written")
_ON_CONFLICT = (
    "ON CONFLICT (response_id) DO UPDATE SET slices = excluded.slices, touched_at = excluded.touched_at"
)
_MARK = Sql(text(f"INSERT INTO leftovers VALUES (:response, :slices, :now) {_ON_CONFLICT}"))
_MARK_RUNNING = Sql(
    text(
        "INSERT INTO leftovers SELECT response_id, 0, :now FROM running "
        f"WHERE response_id = :response {_ON_CONFLICT}"
    )
)
_COUNT_SLICE = Sql(update(leftovers, "touched_at", slices=leftovers.c.slices + 1).where(_THIS_MARK, _SO_FAR))
_KEEP = Sql(leftovers.delete().where(_THIS_MARK, _SO_FAR))
_GIVE_UP = Sql(update(leftovers, "touched_at", slices=UNWANTED).where(_THIS_MARK))
_GIVE_UP_ABANDONED = Sql(
    update(leftovers, slices=UNWANTED).where(
        leftovers.c.touched_at < bindparam("before"),
        ~exists().where(running.c.response_id == leftovers.c.response_id),
    )
)
_WAITING = Sql(
    select(leftovers.c.response_id)
    .where(leftovers.c.slices == UNWANTED, leftovers.c.touched_at < bindparam("before"))
    .where(~exists().where(running.c.response_id == leftovers.c.response_id))
    .limit(RESPONSES_PER_PLAN)
)
_UNMARK = Sql(leftovers.delete().where(_THIS_MARK, leftovers.c.touched_at == bindparam("touched_at")))
_DROP_PART = Sql(
    message_parts.delete().where(*(column == bindparam(column.name) for column in message_parts.primary_key))
)
_DROP_CHUNK = Sql(
    journal_chunks.delete().where(
        *(column == bindparam(column.name) for column in journal_chunks.primary_key)
    )
)


def begin(response_id: str, *, claimed: bool) -> Step:
    """Opens the count of slices. For a `claimed` turn it does so only while that still runs."""
    if claimed:
        return _MARK_RUNNING.step(response=response_id, now=time.time())
    return _MARK.step(response=response_id, slices=0, now=time.time())


def count_slice(response_id: str, written: int) -> Step:
    """Lets a slice in once, and only after the one before it."""
    return _COUNT_SLICE.guard(response=response_id, written=written, touched_at=time.time())


def keep(response_id: str, written: int) -> Step:
    """Goes with the commit that calls for the slices, and fails it unless all are there."""
    return _KEEP.guard(response=response_id, written=written)


def give_up(response_id: str) -> Step:
    """Has the slices removed, if any were begun."""
    return _GIVE_UP.step(response=response_id, touched_at=time.time())


def mark(response_id: str) -> Step:
    """Goes with a commit that empties or removes a response."""
    return _MARK.step(response=response_id, slices=UNWANTED, now=time.time())


def give_up_abandoned(tx: Transaction, now: float) -> None:
    """Gives up the slices of the claims that a crash cut short."""
    tx.run(_GIVE_UP_ABANDONED, before=now - ABANDONED_SECONDS)


def waiting(tx: Transaction, before: float) -> list[str]:
    return [response_id for (response_id,) in tx.rows(_WAITING, before=before)]


def plan(tx: Transaction, response_ids: list[str]) -> list[Script]:
    """The slices that remove what these responses have left over, and last their marks. It only reads."""
    marks = select(leftovers.c.response_id, leftovers.c.touched_at).where(leftovers.c.slices == UNWANTED)
    marked: dict[str, float] = dict(tx.rows(marks.where(leftovers.c.response_id.in_(response_ids))))
    if not marked:
        return []
    rows = select(responses.c.id, responses.c.status, responses.c.messages).where(responses.c.id.in_(marked))
    left = {name: (status, decode_messages(stored)) for name, status, stored in tx.large_rows(rows)}
    marked = {name: at for name, at in marked.items() if name not in left or left[name][0] != RUNNING}
    untidy = {name: left.get(name, (DELETED, Messages())) for name in marked}
    untidy = {name: row for name, row in untidy.items() if row[0] not in HISTORY}
    unmarks = [(0, [_UNMARK.step(response=name, touched_at=at)]) for name, at in marked.items()]
    return _sliced([*(_removals(tx, untidy) if untidy else ()), *unmarks])


def _removals(tx: Transaction, untidy: dict[str, tuple[str, Messages]]) -> Iterator[tuple[int, Script]]:
    """Each removal with its bytes. A failed response keeps its journal and files, a deleted one its seeds."""
    deleted = [name for name, (status, _) in untidy.items() if status == DELETED]
    seed_ids: set[str | None] = set()
    seed_files: set[tuple[str, str]] = set()
    for name, (_, stored) in untidy.items():
        seeds = parts.whole(tx, name, stored).seeds if "seeds" in stored.in_parts else stored.seeds
        seed_ids.update(seed.id for seed in seeds)
        seed_files.update((name, file_id) for file_id in files.refs(seeds))

    yield from search.removals(tx, list(untidy), sparing=seed_ids)
    stored_parts = select(*message_parts.primary_key, func.length(message_parts.c.data))
    for name, field, position, size in tx.rows(stored_parts.where(message_parts.c.response_id.in_(untidy))):
        if field not in untidy[name][1].in_parts:
            yield size, [_DROP_PART.step(response_id=name, field=field, position=position)]
    if not deleted:
        return
    chunks = select(*journal_chunks.primary_key, func.length(journal_chunks.c.entries))
    for name, position, size in tx.rows(chunks.where(journal_chunks.c.response_id.in_(deleted))):
        yield size, [_DROP_CHUNK.step(response_id=name, position=position)]
    uses = select(file_uses, file_rows.c.size).outerjoin(file_rows, file_rows.c.id == file_uses.c.file_id)
    for name, file_id, size in tx.rows(uses.where(file_uses.c.response_id.in_(deleted))):
        if (name, file_id) not in seed_files:
            yield size or 0, files.stop_using(name, file_id)


def _sliced(removals: Iterable[tuple[int, Script]]) -> list[Script]:
    slices: list[Script] = []
    room = 0
    for size, steps in removals:
        if size + ROW_BYTES > room:
            slices.append([])
            room = SLICE_BYTES
        slices[-1] += steps
        room -= size + ROW_BYTES
    return slices
