"""Reading single responses."""

import functools
from collections.abc import Iterable

from sqlalchemy import bindparam, select

from adapter.model.journal import Entry, Header, append_entry
from adapter.model.request import Caller
from adapter.store.records import (
    DELETED,
    Context,
    Messages,
    ResponseRef,
    decode_context,
    decode_header,
    decode_journal,
    decode_messages,
)
from adapter.store.schema.tables import idempotency, journal_chunks, responses, running
from adapter.store.sql import Sql, Transaction

IDEMPOTENCY_SECONDS = 24 * 3600


def _by_id(*columns: str) -> Sql:
    return Sql(select(*(responses.c[name] for name in columns)).where(responses.c.id == bindparam("id")))


_PLACE = _by_id(*ResponseRef.__struct_fields__)
_CONTEXT = _by_id("context")
_MESSAGES = _by_id("messages")
_JOURNAL = _by_id("header", "entries")
_CHUNKS = Sql(
    select(journal_chunks.c.entries)
    .where(journal_chunks.c.response_id == bindparam("id"), journal_chunks.c.position >= bindparam("start"))
    .order_by(journal_chunks.c.position)
)
_SAME_REQUEST = Sql(
    select(running.c.response_id, running.c.thread_id).where(
        running.c.fingerprint == bindparam("fingerprint")
    )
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


def readable(tx: Transaction, response_id: str, caller: Caller) -> ResponseRef | None:
    found = place(tx, response_id)
    if found and found.status != DELETED and caller.owns(found.key_name, found.end_user, found.agent):
        return found
    return None


def context(tx: Transaction, response_id: str) -> Context:
    row = tx.row(_CONTEXT, id=response_id)
    return decode_context(row[0]) if row and row[0] else Context()


def messages(tx: Transaction, response_id: str) -> Messages:
    row = tx.row(_MESSAGES, id=response_id)
    return decode_messages(row[0]) if row else Messages()


def messages_of(tx: Transaction, response_ids: Iterable[str], caller: Caller) -> dict[str, Messages]:
    """Of the caller's own responses. A deleted one still has its seeded history."""
    places = filter(None, (place(tx, response_id) for response_id in response_ids))
    return {at.id: messages(tx, at.id) for at in places if caller.owns(at.key_name, at.end_user, at.agent)}


def flushed(tx: Transaction, response_id: str, start: int = 0) -> list[Entry]:
    """A running turn's stored entries. Whoever holds those before `start` blanks withdrawn text itself."""
    entries: list[Entry] = []
    add = entries.append if start else functools.partial(append_entry, entries)
    for (chunk,) in tx.rows(_CHUNKS, id=response_id, start=start):
        for entry in decode_journal(chunk):
            add(entry)
    return entries


def journal(tx: Transaction, response_id: str, start: int = 0) -> tuple[Header, list[Entry]] | None:
    """The entries from `start` on, as far as they are stored. None if the response is gone."""
    so_far = flushed(tx, response_id, start)  # first, since the turn's end removes them
    row = tx.row(_JOURNAL, id=response_id)
    if row is None or row[0] is None:
        return None
    return decode_header(row[0]), so_far if row[1] is None else decode_journal(row[1])[start:]


def running_alike(tx: Transaction, fingerprint: str) -> list[tuple[str, str]]:
    """(response id, thread id) of the running turns whose request had this fingerprint."""
    return tx.rows(_SAME_REQUEST, fingerprint=fingerprint)


def idempotent(tx: Transaction, caller: Caller, key: str, now: float) -> tuple[str, str] | None:
    """(response id, fingerprint) of the request that used the key."""
    since = now - IDEMPOTENCY_SECONDS
    return tx.row(_IDEMPOTENT, key_name=caller.key, end_user=caller.bucket, idempotency_key=key, since=since)
