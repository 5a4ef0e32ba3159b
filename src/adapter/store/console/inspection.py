"""All that is stored about anyone's turns, for operators."""

import msgspec
from sqlalchemy import bindparam, select

from adapter.model.events import FunctionCall
from adapter.model.journal import Entry, Header, Returned
from adapter.store.queries import contexts, paths
from adapter.store.queries import responses as response_queries
from adapter.store.records import Context, Diagnosis, Messages, decode_diagnosis
from adapter.store.schema.tables import responses, running, threads
from adapter.store.sql import Sql, Transaction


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
    estimated_input: int | None
    """Tokens that it was charged beyond the engine's counts. None while it runs, and in earlier formats."""
    estimated_output: int | None
    backend: str | None
    diagnosis: Diagnosis
    context: Context
    messages: Messages
    journal: tuple[Header, list[Entry]] | None
    """None once deleted."""
    answered_calls: dict[str, str]
    """The names of the caller's tools whose outputs it brought, by the engine's ids for the calls."""


class Brief(msgspec.Struct):
    id: str
    thread_id: str
    agent: str
    key_name: str
    end_user: str
    created_at: float
    depth: int
    backend: str | None
    preview: str | None
    """Its thread's, as is `head_depth`."""
    head_depth: int
    detail: str


_RECORD = Sql(
    select(*(responses.c[name] for name in Record.__struct_fields__[:-4])).where(
        responses.c.id == bindparam("id")
    )
)
_ANCESTORS = paths.walk(responses.c.depth, responses.c.id)


def record(tx: Transaction, response_id: str) -> Record | None:
    row = tx.row(_RECORD, id=response_id)
    if row is None:
        return None
    *columns, diagnosis = row
    columns += (
        _diagnosis(diagnosis),
        contexts.at(tx, response_id),
        response_queries.messages(tx, response_id),
        response_queries.journal(tx, response_id),
        {},
    )
    found = Record(*columns)
    if found.parent_id and found.journal and Returned in map(type, found.journal[1][:1]):
        _, before = response_queries.journal(tx, found.parent_id) or (None, [])
        found.answered_calls = {call.id: call.name for call in before if isinstance(call, FunctionCall)}
    return found


def at_depth(tx: Transaction, head_id: str, depth: int) -> str | None:
    """The response at a depth on the path that ends at `head_id`."""
    rows = tx.rows(_ANCESTORS, head=head_id, below=depth - 1)
    return min(rows)[1] if rows else None


def running_now(
    tx: Transaction, agent: str | None, keys: frozenset[str] | None, limit: int
) -> tuple[int, list[Brief]]:
    """How many turns of those keys run on all replicas, and the ones that began first."""
    query = select(running.c.response_id).order_by(running.c.response_id)
    if agent:
        query = query.where(running.c.agent == agent)
    if keys is not None:
        query = query.where(running.c.key_name.in_(sorted(keys)))
    ids = tx.column(query)
    return len(ids), briefs(tx, ids[:limit])


def briefs(tx: Transaction, response_ids: list[str]) -> list[Brief]:
    """Describes turns, oldest first. A socket's unstored ones and those of deleted threads are left out."""
    if not response_ids:
        return []
    own = (responses.c[name] for name in Brief.__struct_fields__[:-3])
    query = select(*own, threads.c.preview, threads.c.head_depth, responses.c.diagnosis)
    query = query.where(responses.c.id.in_(response_ids), responses.c.hidden.is_(None))
    query = query.where(response_queries.IS_REMOVED.is_not(True))
    rows = tx.rows(query.join(threads, threads.c.id == responses.c.thread_id).order_by(responses.c.id))
    return [Brief(*row[:-1], detail=_diagnosis(row[-1]).detail) for row in rows]  # type: ignore[misc]


def _diagnosis(stored: bytes | None) -> Diagnosis:
    return decode_diagnosis(stored) if stored else Diagnosis()
