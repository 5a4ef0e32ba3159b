"""The responses on a path after which an engine still has the session that they ran in."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import bindparam, case, exists, func, select

from adapter.model.remains import SESSION, Remain
from adapter.store.queries import files as file_queries
from adapter.store.queries import threads as thread_queries
from adapter.store.queries.paths import walk
from adapter.store.records import Thread, decode_diagnosis
from adapter.store.removal import remote
from adapter.store.schema.tables import file_uses, files, responses, threads
from adapter.store.sql import Sql, Transaction

MOST_RESPONSES = 100


class Point(NamedTuple):
    response_id: str
    depth: int
    thread: Thread
    """Without its context."""
    session: Remain
    memo: Any


_LINKS = walk(
    responses.c.depth, responses.c.id, responses.c.thread_id, responses.c.backend, most=MOST_RESPONSES
)
_DIAGNOSIS = Sql(select(responses.c.diagnosis).where(responses.c.id == bindparam("id")))
_THREAD = Sql(thread_queries.WITHOUT_CONTEXT.where(threads.c.id == bindparam("id")))
_IS_KEPT = exists().where(
    files.c.id == file_uses.c.file_id,
    (files.c.state == file_queries.UPLOADED) | (files.c.state == file_queries.INLINE),
)
_HAS_DELETED_FILE = exists().where(file_uses.c.response_id == responses.c.id, ~_IS_KEPT)
_FIRST_WITH_DELETED_FILE = walk(func.min(case((_HAS_DELETED_FILE, responses.c.depth))))


def nearest_first(tx: Transaction, head_id: str) -> Iterator[Point]:
    """The points among a response and its nearest ancestors whose state holds nothing that was deleted.

    A delete takes all sessions from each thread through its response, and no later session gets their ids.
    So a session that its thread still has never saw a deleted turn. A deleted upload is in no row's care,
    and stays in the sessions that saw it, so it bars every point from there on.
    """
    barred_from = tx.value(_FIRST_WITH_DELETED_FILE, head=head_id, below=0)
    holdings = functools.cache(functools.partial(_holdings, tx))
    for depth, name, thread_id, backend in sorted(tx.rows(_LINKS, head=head_id, below=0), reverse=True):
        thread, sessions = holdings(thread_id)
        if not (thread and sessions) or (barred_from and depth >= barred_from):
            continue
        diagnosis = (stored := tx.value(_DIAGNOSIS, id=name)) and decode_diagnosis(stored)
        if diagnosis and diagnosis.after:
            for session in sessions:
                if session.id == diagnosis.session_id and backend in (None, session.backend):
                    yield Point(name, depth, thread, session, diagnosis.after.memo)


def _holdings(tx: Transaction, thread_id: str) -> tuple[Thread | None, list[Remain]]:
    """A thread, with its own session and those that it has left behind. A deleted one has none."""
    row = tx.row(_THREAD, id=thread_id)
    if row is None or (thread := thread_queries.thread_of(row)).kept_depth is not None:
        return None, []
    earlier = [what for what in remote.attached(tx, thread_id) if what.kind == SESSION]
    return thread, thread.engine_state.sessions + earlier
