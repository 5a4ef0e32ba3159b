"""Rows that are written ahead of a response's commit, or removed after it, a slice at a time.

No read sees them until the response's own row calls for them. Until then their removal is listed, so what
was begun is always cleared away.
"""

import time
from collections.abc import Iterator

from sqlalchemy import bindparam, func, select, text

from adapter.store.queries import files, pages, parts, search
from adapter.store.records import DELETED, HISTORY, RUNNING, Messages, decode_messages
from adapter.store.removal import backlog
from adapter.store.removal.backlog import Job, Kind, Owner
from adapter.store.schema.tables import file_uses, journal_chunks, message_parts, removals, responses
from adapter.store.schema.tables import files as file_rows
from adapter.store.sql import Script, Sql, Step, Transaction, update

RESPONSES_PER_PLAN = 200


_ITS_JOB = (
    removals.c.kind == Kind.RESPONSE.value,
    removals.c.subject == bindparam("response"),
    removals.c.slices == bindparam("written"),
)
_BEGIN_WHILE_RUNNING = Sql(
    text(
        f"{backlog.INSERT} SELECT '{Kind.RESPONSE}', response_id, :owner, :person, NULL, '', '', "
        f"response_id, :now, :now, {backlog.AT_ONCE}, 0, 0, NULL "
        f"FROM running WHERE response_id = :response {backlog.OR_LIST_AGAIN}"
    )
)
_COUNT_SLICE = Sql(update(removals, slices=removals.c.slices + 1).where(*_ITS_JOB))
_KEEP = Sql(removals.delete().where(*_ITS_JOB))
_DROP_PART = Sql(
    message_parts.delete().where(*(column == bindparam(column.name) for column in message_parts.primary_key))
)
_DROP_CHUNK = Sql(
    journal_chunks.delete().where(
        *(column == bindparam(column.name) for column in journal_chunks.primary_key)
    )
)


def begin_claim(response_id: str, owner: Owner, runner_id: str) -> Step:
    """Opens the count of slices. They go if the process ends before its claim has called for them."""
    return backlog.add(Kind.RESPONSE, response_id, owner, waits_for=runner_id, slices=0)


def begin_end(response_id: str, owner: Owner) -> Step:
    """Opens the count of slices, if the turn still runs."""
    values = {"owner": owner.bucket, "person": owner.person, "now": time.time()}
    return _BEGIN_WHILE_RUNNING.step(response=response_id, **values)


def count_slice(response_id: str, written: int) -> Step:
    """Lets a slice in once, and only after the one before it."""
    return _COUNT_SLICE.guard(response=response_id, written=written)


def keep(response_id: str, written: int) -> Step:
    """Goes with the commit that calls for the slices, and fails it unless all are there."""
    return _KEEP.guard(response=response_id, written=written)


def give_up(response_id: str) -> Step:
    """Has the slices removed, if any were begun."""
    return backlog.release(Kind.RESPONSE, response_id)


def plan(tx: Transaction, jobs: list[Job]) -> list[Script]:
    """The slices that remove what these responses have left over, and last end their jobs. It only reads.

    A slice raises `Conflict` if its job has changed, since a claim may be writing the same rows anew.
    """
    by_id = {job.subject: job for job in jobs}
    rows = select(responses.c.id, responses.c.status, responses.c.messages).where(responses.c.id.in_(by_id))
    left = {name: (status, decode_messages(stored)) for name, status, stored in tx.large_rows(rows)}
    untidy = {name: left.get(name, (DELETED, Messages())) for name in by_id}
    untidy = {name: row for name, row in untidy.items() if row[0] not in (*HISTORY, RUNNING)}
    scripts: list[Script] = []
    for some in pages.in_slices(_removals(tx, untidy) if untidy else ()):
        guards = [backlog.seize(by_id[name]) for name in sorted({name for name, _, _ in some})]
        scripts.append(guards + [step for _, _, steps in some for step in steps])
    *slices, last = scripts or [[]]
    return [*slices, [*last, *map(backlog.done, jobs), *backlog.scrub_later(tx)]]


def _removals(tx: Transaction, untidy: dict[str, tuple[str, Messages]]) -> Iterator[tuple[str, int, Script]]:
    """Yields (response, bytes, steps). A failed one keeps its journal and files, a deleted one its seeds."""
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
            yield name, size, [_DROP_PART.step(response_id=name, field=field, position=position)]
    if not deleted:
        return
    chunks = select(*journal_chunks.primary_key, func.length(journal_chunks.c.entries))
    for name, position, size in tx.rows(chunks.where(journal_chunks.c.response_id.in_(deleted))):
        yield name, size, [_DROP_CHUNK.step(response_id=name, position=position)]
    uses = select(file_uses, file_rows.c.size).outerjoin(file_rows, file_rows.c.id == file_uses.c.file_id)
    for name, file_id, size in tx.rows(uses.where(file_uses.c.response_id.in_(deleted))):
        if (name, file_id) not in seed_files:
            yield name, size or 0, files.stop_using(name, file_id)
