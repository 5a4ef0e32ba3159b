"""Reading single responses."""

import functools
from collections.abc import Collection, Iterator

import msgspec
from sqlalchemy import bindparam, case, select

from adapter.model.journal import Entry, Header, append_entry
from adapter.model.pieces import joined
from adapter.model.request import Caller
from adapter.store.errors import StoreError
from adapter.store.queries import contexts, parts
from adapter.store.records import (
    DELETED,
    Ancestor,
    Messages,
    ResponseRef,
    decode_header,
    decode_journal,
    decode_messages,
)
from adapter.store.schema.tables import idempotency, journal_chunks, responses, running, threads
from adapter.store.sql import Sql, Transaction

IDEMPOTENCY_SECONDS = 24 * 3600
RESPONSES_PER_READ = 100
IDS_PER_READ = 1000


def _by_id(*columns: str) -> Sql:
    return Sql(select(*(responses.c[name] for name in columns)).where(responses.c.id == bindparam("id")))


IS_REMOVED = responses.c.depth > threads.c.kept_depth
"""Whether a response went with its thread, and only waits for its rows to be removed."""
PLACES = select(
    *(responses.c[name] for name in ResponseRef.__struct_fields__[:-1]),
    case((IS_REMOVED, DELETED), else_=responses.c.hidden),
).join_from(responses, threads, threads.c.id == responses.c.thread_id)
_PLACE = Sql(PLACES.where(responses.c.id == bindparam("id")))
_JOURNAL = _by_id("header", "entries", "entries_start")
_CHUNKS = Sql(
    select(journal_chunks.c.entries)
    .where(journal_chunks.c.response_id == bindparam("id"), journal_chunks.c.position >= bindparam("start"))
    .order_by(journal_chunks.c.position)
)
_SAME_REQUEST = Sql(
    select(running.c.response_id, running.c.thread_id)
    .join_from(running, threads, threads.c.id == running.c.thread_id)
    .where(running.c.fingerprint == bindparam("fingerprint"), threads.c.kept_depth.is_(None))
)
_IDEMPOTENT = Sql(
    select(idempotency.c.response_id, idempotency.c.fingerprint).where(
        idempotency.c.key_name == bindparam("key_name"),
        idempotency.c.end_user == bindparam("end_user"),
        idempotency.c.idempotency_key == bindparam("idempotency_key"),
        idempotency.c.created_at > bindparam("since"),
    )
)


def place(tx: Transaction, response_id: str) -> ResponseRef | None:
    row = tx.row(_PLACE, id=response_id)
    return ResponseRef(*row) if row else None


def places(tx: Transaction, response_ids: Collection[str]) -> dict[str, ResponseRef]:
    if len(response_ids) <= 1:
        return {found.id: found for response_id in response_ids if (found := place(tx, response_id))}
    names = list(response_ids)
    batches = (names[start : start + IDS_PER_READ] for start in range(0, len(names), IDS_PER_READ))
    rows = (row for some in batches for row in tx.rows(PLACES.where(responses.c.id.in_(some))))
    return {row[0]: ResponseRef(*row) for row in rows}


def readable(tx: Transaction, response_id: str, caller: Caller) -> ResponseRef | None:
    return readable_among(tx, [response_id], caller).get(response_id)


def readable_among(tx: Transaction, response_ids: Collection[str], caller: Caller) -> dict[str, ResponseRef]:
    return {at.id: at for at in places(tx, response_ids).values() if at.status != DELETED and caller.owns(at)}


def messages(tx: Transaction, response_id: str) -> Messages:
    tx.may_take_long()
    return parts.whole(tx, response_id, parts.in_row(tx, response_id))


def steps(tx: Transaction, response_ids: list[str], join: parts.Join = joined) -> Iterator[Ancestor]:
    """Those of the responses that exist, in the order given. They are read as they are asked for."""
    columns = select(responses.c.id, responses.c.depth, responses.c.status, responses.c.messages)
    for start in range(0, len(response_ids), RESPONSES_PER_READ):
        some = response_ids[start : start + RESPONSES_PER_READ]
        rows = {row[0]: row for row in tx.large_rows(columns.where(responses.c.id.in_(some)))}
        for name, depth, status, stored in filter(None, map(rows.get, some)):
            yield Ancestor(name, depth, status, parts.whole(tx, name, decode_messages(stored), join))


def flushed(tx: Transaction, response_id: str, start: int = 0) -> list[Entry]:
    """A running turn's stored entries. Whoever holds those before `start` blanks withdrawn text itself."""
    entries: list[Entry] = []
    for (chunk,) in tx.large_rows(_CHUNKS, id=response_id, start=start):
        _extend(entries, decode_journal(chunk), start)
    return entries


def journal(tx: Transaction, response_id: str, start: int = 0) -> tuple[Header, list[Entry]] | None:
    """The entries from `start` on, as far as they are stored. None if the response is gone."""
    row = tx.row(_JOURNAL, id=response_id)
    if row and row[1] is None:
        so_far = flushed(tx, response_id, start)
        row = tx.row(_JOURNAL, id=response_id)  # again, since the turn's end may have removed its chunks
        if row and row[0] and row[1] is None:
            return _header(tx, row[0]), so_far
    if row is None or row[0] is None:
        return None
    header, rest, rest_start = _header(tx, row[0]), decode_journal(row[1]), row[2] or 0
    if start >= rest_start:
        return header, rest[start - rest_start :]
    entries = flushed(tx, response_id, start)[: rest_start - start]
    if len(entries) < rest_start - start:
        if tx.row(_JOURNAL, id=response_id) == row:
            raise StoreError(f"a part of the response {response_id} is missing from the store")
        return None  # it was deleted meanwhile
    _extend(entries, rest, start)
    return header, entries


def _header(tx: Transaction, stored: bytes) -> Header:
    header = decode_header(stored)
    if header.metadata_by and contexts.is_deleted(tx, header.metadata_by):
        return msgspec.structs.replace(header, metadata=contexts.at(tx, header.id).shown_vars)
    return header


def _extend(entries: list[Entry], more: list[Entry], start: int) -> None:
    add = entries.append if start else functools.partial(append_entry, entries)
    for entry in more:
        add(entry)


def running_alike(tx: Transaction, fingerprint: str) -> list[tuple[str, str]]:
    """(response id, thread id) of the running turns whose request had this fingerprint."""
    return tx.rows(_SAME_REQUEST, fingerprint=fingerprint)


def idempotent(tx: Transaction, caller: Caller, key: str, now: float) -> tuple[str, str] | None:
    """(response id, fingerprint) of the request that used the key."""
    since = now - IDEMPOTENCY_SECONDS
    return tx.row(_IDEMPOTENT, key_name=caller.key, end_user=caller.bucket, idempotency_key=key, since=since)
