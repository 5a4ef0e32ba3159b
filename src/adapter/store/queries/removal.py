"""Taking things out: one response, all that has expired, or all of one end user's.

Each function is one commit of bounded size. `store.tidying` does the rest of what it begins.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Select, Table, bindparam, case, exists, func, null, or_, select, tuple_

from adapter.model import transcript
from adapter.model.events import Usage
from adapter.model.ids import first_id_at
from adapter.store.queries import deleted_turns, leftovers, lifecycle, parts, signals, summaries
from adapter.store.queries import files as file_queries
from adapter.store.queries import responses as response_queries
from adapter.store.queries import threads as thread_queries
from adapter.store.queries import usage as usage_queries
from adapter.store.queries.unanswered import RETRY_SECONDS
from adapter.store.records import (
    DELETED,
    RUNNING,
    EngineState,
    Messages,
    SessionRef,
    Thread,
    decode_engine_state,
    encode,
)
from adapter.store.schema.tables import deleted_turns as deleted_rows
from adapter.store.schema.tables import (
    files,
    idempotency,
    key_spending,
    responses,
    running,
    threads,
    unanswered,
    usage,
)
from adapter.store.sql import Row, Script, Sql, Transaction, update

BATCH = 50
RESPONSES_PER_BATCH = 200
BYTES_PER_BATCH = 4 << 20
STAGED_SECONDS = 24 * 3600
# No socket lives longer.
UNSTORED_SECONDS = 24 * 3600


@dataclass(frozen=True, slots=True)
class Abandoned:
    """An engine's session that no thread uses any longer."""

    agent: str
    session: SessionRef
    key: str
    user: str | None
    anonymous_id: str | None

    @classmethod
    def by(cls, thread: Thread, sessions: Iterable[SessionRef]) -> list["Abandoned"]:
        owner = thread.key_name, thread.user, thread.anonymous_id
        return [cls(thread.agent, session, *owner) for session in sessions]


@dataclass(frozen=True, slots=True)
class Removed:
    count: int
    sessions: list[Abandoned] = field(default_factory=list)
    responses: list[str] = field(default_factory=list)
    """Those whose leftovers are now to be cleared."""
    stale_threads: list[str] = field(default_factory=list)


def _threads_through() -> Select[Any]:
    """The ids of a thread and of all the forks that share its response at a depth."""
    found = select(threads.c.id).where(_THIS_THREAD).cte("through", recursive=True, nesting=True)
    forks = select(threads.c.id).join(found, threads.c.parent_id == found.c.id)
    return select(found.union_all(forks.where(threads.c.fork_depth >= bindparam("depth"))).c.id)


_THIS_THREAD = threads.c.id == bindparam("thread")
_THIS_RESPONSE = responses.c.id == bindparam("response")
_THROUGH = threads.c.id.in_(_threads_through())
_NO_SESSION = encode(EngineState(dropped=True))
_OF_SESSIONS = (
    "id", "status", "agent", "key_name", "end_user", "stand_in_user", "shares_user", "engine_state",
)  # fmt: skip
_HOLD_THROUGH = Sql(
    select(*(threads.c[name] for name in _OF_SESSIONS))
    .where(_THROUGH)
    .order_by(threads.c.id)
    .with_for_update()
)
_WAS_LATEST = threads.c.latest_id == bindparam("response")
_FORGET = Sql(
    update(
        threads,
        epoch=threads.c.epoch + 1,
        engine_state=_NO_SESSION,
        preview=case((threads.c.preview == bindparam("its_preview"), null()), else_=threads.c.preview),
        latest_id=case((_WAS_LATEST, bindparam("latest_id")), else_=threads.c.latest_id),
        latest_depth=case((_WAS_LATEST, bindparam("latest_depth")), else_=threads.c.latest_depth),
    ).where(_THROUGH)
)
_DEEPEST_FORK = Sql(select(func.max(threads.c.fork_depth)).where(threads.c.parent_id == bindparam("thread")))
_ENDED = Sql(
    select(
        responses.c.parent_id, responses.c.ended_at, responses.c.input_tokens, responses.c.output_tokens
    ).where(_THIS_RESPONSE)
)
_EMPTY = Sql(
    update(
        responses,
        "messages",
        status=DELETED,
        **dict.fromkeys(("header", "context", "diagnosis", "entries", "entries_start")),
        **dict.fromkeys(("input_tokens", "output_tokens", "ran_tools"), 0),
    ).where(_THIS_RESPONSE)
)
_BYTES = func.length(responses.c.messages) + func.coalesce(func.length(responses.c.entries), 0)
_LAST_RESPONSES = thread_queries.walk(responses.c.depth, responses.c.id, responses.c.parent_id, _BYTES)
_DROP_RESPONSE = Sql(responses.delete().where(_THIS_RESPONSE))
_DROP_THREAD = Sql(threads.delete().where(_THIS_THREAD))
_HIDE = Sql(
    update(threads, hidden=DELETED, chat=None, label=None, epoch=threads.c.epoch + 1).where(_THIS_THREAD)
)
_CUT = ("head_id", "head_depth", "status", "context", "latest_id", "latest_depth")
_CUT_THREAD = Sql(
    update(threads, *_CUT, epoch=threads.c.epoch + 1, engine_state=_NO_SESSION).where(_THIS_THREAD)
)
_HOLD_UNCHANGED = Sql(
    select(threads).where(_THIS_THREAD, threads.c.updated_at < bindparam("before")).with_for_update()
)


def preview_of(tx: Transaction, response_id: str) -> str | None:
    """The preview that a thread has if this response's prompt is its first."""
    prompt = parts.start_of_prompt(tx, response_id)
    return transcript.preview([prompt]) if prompt else None


def delete_response(tx: Transaction, response_id: str, preview: str | None) -> Removed:
    """Empties an ended response and leaves its place in the tree. Every thread through it will reseed."""
    place = response_queries.place(tx, response_id)
    if place is None or place.status in (RUNNING, DELETED):
        return Removed(0)
    where = {"thread": place.thread_id, "depth": place.depth}
    through = _hold_through(tx, where)
    if response_queries.place(tx, response_id) != place:
        return Removed(0)  # another replica held the locks, and deleted it

    stored = parts.in_row(tx, response_id)
    seeds = Messages(stored.seeds, in_parts=("seeds",) if "seeds" in stored.in_parts else ())
    parent_id, ended_at, *tokens = tx.rows(_ENDED, response=response_id)[0]
    tx.run(
        _FORGET, response=response_id, its_preview=preview, **where, **thread_queries.latest(tx, parent_id)
    )
    tx.run_all(
        [
            deleted_turns.note(response_id),
            _EMPTY.step(response=response_id, messages=encode(seeds)),
            usage_queries.take_back(place, ended_at, Usage(*tokens)),
            leftovers.mark(response_id),
            *(summaries.mark(thread_id) for thread_id, *_ in through),
        ]
    )
    sessions = [
        Abandoned(agent, session, key, user or stand_in, None if user or stand_in or shares_user else thread)
        for thread, status, agent, key, user, stand_in, shares_user, state in through
        # A running turn gives up its session itself, when it ends.
        if status != RUNNING
        for session in decode_engine_state(state).sessions
    ]
    return Removed(1, sessions, [response_id], [thread_id for thread_id, *_ in through])


def _hold_through(tx: Transaction, where: dict[str, Any]) -> list[Row]:
    """Locks the threads, and then any fork that was made while it waited for them."""
    held: list[Row] = []
    found = tx.rows(_HOLD_THROUGH, **where)
    while tx.dialect.name == "postgresql" and found != held:
        held, found = found, tx.rows(_HOLD_THROUGH, **where)
    return found


def hide_thread(tx: Transaction, thread_id: str) -> Thread | None:
    """Takes a thread from its caller at once. The new epoch stops a claim that was planned before."""
    tx.run(_HIDE, thread=thread_id)
    return thread_queries.get(tx, thread_id)


def delete_thread(tx: Transaction, thread_id: str) -> Removed:
    """One batch of a thread, but for the responses that its forks still stand on."""
    removed = _shorten_all(tx, [thread_id], float("inf"), keep_figures=True)
    return removed if removed.responses or removed.sessions else Removed(0)


def sweep_leftovers(tx: Transaction, now: float) -> Removed:
    """A batch of what has no use whatever the retention: old idempotency keys and figures, broken uploads."""
    expired = idempotency.c.created_at < now - response_queries.IDEMPOTENCY_SECONDS
    count = _delete_batch(tx, idempotency, expired)
    is_over = unanswered.c.response_id.not_in(select(running.c.response_id))
    count += _delete_batch(tx, unanswered, unanswered.c.changed_at < now - RETRY_SECONDS, is_over)
    count += _delete_files(
        tx, files.c.state == file_queries.STAGED, files.c.created_at < now - STAGED_SECONDS
    )
    count += _forget_deleted(tx, now - deleted_turns.KEPT_SECONDS)
    leftovers.give_up_abandoned(tx, now)
    return Removed(count)


def sweep_hidden(tx: Transaction, now: float) -> Removed:
    """One batch of the deleted threads and the sockets' unstored ones that a crash or a fork left behind."""
    is_over = or_(threads.c.hidden == DELETED, threads.c.updated_at < now - UNSTORED_SECONDS)
    found = tx.rows(_unneeded(threads.c.hidden.is_not(None), is_over))
    return _shorten_all(tx, [thread_id for (thread_id,) in found], float("inf"), keep_figures=True)


def _unneeded(*conditions: Any) -> Select[Any]:
    """A batch of idle threads that have responses on which no fork stands."""
    forks = threads.alias("forks")
    needed = exists().where(forks.c.parent_id == threads.c.id, forks.c.fork_depth >= threads.c.head_depth)
    return select(threads.c.id).where(*conditions, threads.c.status != RUNNING, ~needed).limit(BATCH)


def sweep_expired(tx: Transaction, before: float) -> Removed:
    """One batch of the threads last used before a time, then of the uploads and usage as old."""
    if found := tx.rows(_unneeded(threads.c.updated_at < before).order_by(threads.c.updated_at)):
        return _shorten_all(tx, [thread_id for (thread_id,) in found], before)
    old_upload = (files.c.state == file_queries.UPLOADED, files.c.created_at < before, file_queries.UNUSED)
    count = _delete_files(tx, *old_upload) + _forget_deleted(tx, before)
    for table in (usage, key_spending):
        count += _delete_batch(tx, table, table.c.day < usage_queries.day_of(before))
    return Removed(count)


def erase(tx: Transaction, key: str, bucket: str) -> Removed:
    """One batch of all that one end user stored. Forks go before the threads that they stand on."""
    forks = threads.alias("forks")
    owned = select(threads.c.id).where(threads.c.key_name == key, threads.c.end_user == bucket)
    if found := tx.rows(owned.where(~exists().where(forks.c.parent_id == threads.c.id)).limit(BATCH)):
        return _shorten_all(tx, [thread_id for (thread_id,) in found], float("inf"))
    count = _delete_files(tx, files.c.key_name == key, files.c.end_user == bucket)
    for table in (usage, idempotency):
        count += _delete_batch(tx, table, table.c.key_name == key, table.c.end_user == bucket)
    return Removed(count)


def holdings(tx: Transaction, key: str, bucket: str) -> tuple[int, int]:
    """How many threads and files an end user has."""
    thread_count, file_count = (
        tx.rows(select(func.count()).where(table.c.key_name == key, table.c.end_user == bucket))[0][0]
        for table in (threads, files)
    )
    return thread_count, file_count


def _shorten_all(
    tx: Transaction, thread_ids: list[str], before: float, *, keep_figures: bool = False
) -> Removed:
    """Removes the threads' own responses, newest first, until the batch is full."""
    removed, room = Removed(len(thread_ids)), BYTES_PER_BATCH
    dropped: list[str] = []
    for thread_id in sorted(thread_ids):  # the order in which a delete locks them
        if room <= 0:
            break
        if (row := tx.row(_HOLD_UNCHANGED, thread=thread_id, before=before)) is None:
            continue
        thread = thread_queries.thread_of(row)
        needed = tx.rows(_DEEPEST_FORK, thread=thread_id)[0][0] or 0
        floor = max(needed, thread.fork_depth)
        if thread.status == RUNNING and lifecycle.release(tx, thread.head_id):
            signals.announce_cancel(tx, thread.head_id)
        head_id, head_depth = thread.head_id, thread.head_depth
        last = tx.rows(_LAST_RESPONSES, head=head_id, below=max(floor, head_depth - RESPONSES_PER_BATCH))
        for depth, response_id, parent_id, size in sorted(last, reverse=True):
            if room > 0:
                room -= size + BYTES_PER_BATCH // RESPONSES_PER_BATCH
                removed.responses.append(response_id)
                head_id, head_depth = parent_id, depth - 1
        removed.sessions.extend(_abandon(thread))
        if head_depth <= floor and not needed:
            dropped.append(thread_id)
            continue
        tx.run_all(_cut(tx, thread, head_id, head_depth))
        if head_depth <= floor:
            removed.stale_threads.append(thread_id)
    if keep_figures:
        tx.run_all(map(deleted_turns.note, removed.responses))
    tx.run_all(_DROP_RESPONSE.step(response=response_id) for response_id in removed.responses)
    tx.run_all(map(leftovers.mark, removed.responses))
    tx.run_all(_DROP_THREAD.step(thread=thread_id) for thread_id in dropped)
    tx.run_all(map(summaries.unmark, dropped))
    return removed


def _cut(tx: Transaction, thread: Thread, head_id: str, head_depth: int) -> Script:
    """Makes an earlier response the thread's last."""
    head = response_queries.place(tx, head_id)
    assert head  # its thread is locked, and it is that thread's or a parent's
    cut = _CUT_THREAD.step(
        thread=thread.id,
        head_id=head_id,
        head_depth=head_depth,
        status=head.status,
        context=encode(response_queries.context(tx, head_id)),
        **thread_queries.latest(tx, head_id),
    )
    return [cut, summaries.mark(thread.id)]


def _abandon(thread: Thread) -> list[Abandoned]:
    return Abandoned.by(thread, thread.engine_state.sessions)


def _forget_deleted(tx: Transaction, before: float) -> int:
    return _delete_batch(tx, deleted_rows, deleted_rows.c.id < first_id_at(max(before, 0)))


def _delete_files(tx: Transaction, *conditions: Any) -> int:
    found = tx.rows(select(files.c.id).where(*conditions).limit(1))  # one can be 25 MiB
    for (file_id,) in found:
        file_queries.delete(tx, file_id)
    return len(found)


def _delete_batch(tx: Transaction, table: Table, *conditions: Any) -> int:
    batch = select(*table.primary_key).where(*conditions).limit(10 * BATCH)
    return tx.run(table.delete().where(tuple_(*table.primary_key).in_(batch)))
