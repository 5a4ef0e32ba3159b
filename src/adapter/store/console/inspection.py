"""All that is stored about anyone's turns, for operators."""

from typing import Any

import msgspec
from sqlalchemy import Select, bindparam, func, select

from adapter.model.journal import Entry, Header
from adapter.store.queries import responses as response_queries
from adapter.store.records import Context, Diagnosis, Messages, decode_diagnosis
from adapter.store.schema.tables import responses, running, threads
from adapter.store.sql import Sql, Transaction

FAILURES_AMONG = 20_000


class Record(msgspec.Struct):
    id: str
    thread_id: str
    parent_id: str | None
    depth: int
    agent: str
    key_name: str
    status: str
    created_at: float
    ended_at: float | None
    first_delta_seconds: float | None
    input_tokens: int
    output_tokens: int
    diagnosis: Diagnosis
    context: Context
    messages: Messages
    journal: tuple[Header, list[Entry]] | None
    """None once deleted."""


class Brief(msgspec.Struct):
    id: str
    thread_id: str
    agent: str
    key_name: str
    end_user: str
    created_at: float
    preview: str | None
    """Its thread's."""
    detail: str


_RECORD = Sql(
    select(*(responses.c[name] for name in Record.__struct_fields__[:-3])).where(
        responses.c.id == bindparam("id")
    )
)


def record(tx: Transaction, response_id: str) -> Record | None:
    row = tx.row(_RECORD, id=response_id)
    if row is None:
        return None
    *columns, diagnosis = row
    columns += (
        _diagnosis(diagnosis),
        response_queries.context(tx, response_id),
        response_queries.messages(tx, response_id),
        response_queries.journal(tx, response_id),
    )
    return Record(*columns)


def running_now(tx: Transaction, limit: int) -> tuple[int, list[Brief]]:
    """How many turns run on all replicas, and the ones that began first."""
    oldest = select(running.c.response_id).order_by(running.c.response_id).limit(limit)
    total = tx.rows(select(func.count()).select_from(running))[0][0]
    return total, _briefs(tx, oldest)


def latest_failures(tx: Transaction, first_id: str, limit: int) -> list[Brief]:
    """Newest first, among the last `FAILURES_AMONG` turns from that id on."""
    newest = select(responses.c.id).order_by(responses.c.id.desc())
    edge = tx.row(newest.offset(FAILURES_AMONG).limit(1))
    recent = responses.c.id >= max(first_id, edge[0] if edge else "")
    return _briefs(tx, newest.where(recent, responses.c.status == "failed").limit(limit))[::-1]


def _briefs(tx: Transaction, ids: Select[Any]) -> list[Brief]:
    found = [response_id for (response_id,) in tx.rows(ids)]
    if not found:
        return []
    own = (responses.c[name] for name in Brief.__struct_fields__[:-2])
    query = select(*own, threads.c.preview, responses.c.diagnosis).where(responses.c.id.in_(found))
    query = query.where(responses.c.hidden.is_(None))
    rows = tx.rows(query.join(threads, threads.c.id == responses.c.thread_id).order_by(responses.c.id))
    return [Brief(*row[:-1], detail=_diagnosis(row[-1]).detail) for row in rows]  # type: ignore[misc]


def _diagnosis(stored: bytes | None) -> Diagnosis:
    return decode_diagnosis(stored) if stored else Diagnosis()
