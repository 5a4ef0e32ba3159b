"""Reading threads and the paths of responses that they are."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Select, and_, bindparam, case, null, or_, select

from adapter.model import transcript
from adapter.model.request import Caller
from adapter.store.records import (
    HISTORY,
    Ancestor,
    Thread,
    decode_context,
    decode_engine_state,
    decode_journal,
    decode_messages,
)
from adapter.store.schema.tables import responses, threads
from adapter.store.sql import Row, Sql, Transaction, update


def _path(journal: Any) -> Sql:
    """A response and its ancestors below a depth, oldest first. The walk itself reads no blobs."""
    deep_enough = responses.c.depth > bindparam("below")
    links = select(responses.c.id, responses.c.parent_id)
    walk = links.where(responses.c.id == bindparam("head"), deep_enough).cte("walk", recursive=True)
    walk = walk.union_all(links.join(walk, responses.c.id == walk.c.parent_id).where(deep_enough))
    columns = select(responses.c.id, responses.c.depth, responses.c.status, responses.c.messages, journal)
    return Sql(columns.select_from(walk.join(responses, responses.c.id == walk.c.id)))


_PATH = _path(null())
_PATH_WITH_TOOLS = _path(case((responses.c.ran_tools == 1, responses.c.entries)))
_THREAD = Sql(select(threads).where(threads.c.id == bindparam("id")))
_SUMMARISE = Sql(
    update(threads, "latest_id", "latest_depth", "digest", "preview").where(
        threads.c.id == bindparam("thread")
    )
)


def thread_of(row: Row) -> Thread:
    *columns, context, engine_state = row
    columns += (decode_context(context), decode_engine_state(engine_state))
    return Thread(*columns)


def get(tx: Transaction, thread_id: str) -> Thread | None:
    row = tx.row(_THREAD, id=thread_id)
    return thread_of(row) if row else None


def readable(tx: Transaction, thread_id: str, caller: Caller) -> Thread | None:
    thread = get(tx, thread_id)
    return thread if thread and caller.owns(thread.key_name, thread.end_user, thread.agent) else None


def path(tx: Transaction, head_id: str, *, below: int = 0, with_tools: bool = False) -> list[Ancestor]:
    rows = tx.rows(_PATH_WITH_TOOLS if with_tools else _PATH, head=head_id, below=below)
    steps = [
        Ancestor(response_id, depth, status, decode_messages(messages), journal and decode_journal(journal))
        for response_id, depth, status, messages, journal in rows
    ]
    return sorted(steps, key=lambda step: step.depth)


def summary(steps: list[Ancestor]) -> dict[str, Any]:
    """The columns of a thread that follow from its path."""
    latest = next((step for step in reversed(steps) if step.status in HISTORY), None)
    return {
        "latest_id": latest.id if latest else None,
        "latest_depth": latest.depth if latest else 0,
        "digest": transcript.digest(message for step in steps for message in step.history),
        "preview": transcript.preview(message for step in steps for message in step.messages.asked),
    }


def summarise(tx: Transaction, thread_id: str, head_id: str) -> None:
    tx.run(_SUMMARISE, thread=thread_id, **summary(path(tx, head_id)))


def with_digest(tx: Transaction, caller: Caller, digests: Iterable[int], limit: int) -> list[Thread]:
    rows = tx.rows(_owned(caller).where(threads.c.digest.in_(list(digests))).limit(limit))
    return [thread_of(row) for row in rows]


def newest(tx: Transaction, caller: Caller, after: Thread | None, limit: int) -> list[Thread]:
    query = _owned(caller).where(threads.c.preview.is_not(None))
    if after:
        older = or_(threads.c.updated_at < after.updated_at, threads.c.id < after.id)
        query = query.where(and_(threads.c.updated_at <= after.updated_at, older))
    rows = tx.rows(query.order_by(threads.c.updated_at.desc(), threads.c.id.desc()).limit(limit))
    return [thread_of(row) for row in rows]


def _owned(caller: Caller) -> Select[Any]:
    return select(threads).where(
        threads.c.key_name == caller.key,
        threads.c.end_user == caller.bucket,
        threads.c.agent.in_(sorted(caller.agents)),
    )
