"""Taking things out: one response, all that has expired, or all of one end user's."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Table, bindparam, exists, func, select, tuple_

from adapter.model.events import Usage
from adapter.store.queries import files as file_queries
from adapter.store.queries import lifecycle, search, signals
from adapter.store.queries import responses as response_queries
from adapter.store.queries import threads as thread_queries
from adapter.store.queries import usage as usage_queries
from adapter.store.records import DELETED, RUNNING, EngineState, Messages, Thread, encode
from adapter.store.schema.tables import (
    files,
    idempotency,
    journal_chunks,
    key_spending,
    responses,
    threads,
    usage,
)
from adapter.store.sql import Sql, Transaction, update

BATCH = 50
STAGED_SECONDS = 24 * 3600


@dataclass(frozen=True, slots=True)
class Abandoned:
    """An engine's session that no thread uses any longer."""

    agent: str
    session_id: str
    key: str
    user: str | None


@dataclass(frozen=True, slots=True)
class Removed:
    count: int
    sessions: list[Abandoned]


_THIS_THREAD = threads.c.id == bindparam("thread")
_THIS_RESPONSE = responses.c.id == bindparam("response")
_RAISE_EPOCH = Sql(update(threads, epoch=threads.c.epoch + 1).where(_THIS_THREAD))
_DROP_SESSION = Sql(update(threads, engine_state=encode(EngineState(dropped=True))).where(_THIS_THREAD))
_FORKS = Sql(
    select(threads.c.id, threads.c.fork_depth).where(
        threads.c.parent_id == bindparam("thread"), threads.c.fork_depth >= bindparam("depth")
    )
)
_TOKENS = Sql(
    select(responses.c.ended_at, responses.c.input_tokens, responses.c.output_tokens).where(_THIS_RESPONSE)
)
_EMPTY = Sql(
    update(
        responses,
        "messages",
        status=DELETED,
        **dict.fromkeys(("header", "context", "diagnosis", "entries")),
        **dict.fromkeys(("input_tokens", "output_tokens", "ran_tools"), 0),
    ).where(_THIS_RESPONSE)
)
_PARENT = Sql(select(responses.c.parent_id).where(_THIS_RESPONSE))
_DROP_RESPONSE = Sql(responses.delete().where(_THIS_RESPONSE))
_DROP_CHUNKS = Sql(journal_chunks.delete().where(journal_chunks.c.response_id == bindparam("response")))
_DROP_THREAD = Sql(threads.delete().where(_THIS_THREAD))
_CUT_THREAD = Sql(update(threads, "head_id", "head_depth", "status", "context").where(_THIS_THREAD))
_HOLD_UNCHANGED = Sql(
    update(threads, epoch=threads.c.epoch + 1).where(_THIS_THREAD, threads.c.updated_at < bindparam("before"))
)


def delete_response(tx: Transaction, response_id: str) -> Removed:
    """Empties an ended response and leaves its place in the tree. Every thread through it will reseed."""
    place = response_queries.place(tx, response_id)
    if place is None or place.status in (RUNNING, DELETED):
        return Removed(0, [])
    through, pending = [], [place.thread_id]
    while pending:
        # The epoch first: that takes the row's lock, so no fork can slip in after its forks are listed.
        tx.run(_RAISE_EPOCH, thread=pending[-1])
        through.append(pending.pop())
        pending += [fork for fork, _ in tx.rows(_FORKS, thread=through[-1], depth=place.depth)]
    if response_queries.place(tx, response_id) != place:
        return Removed(0, [])  # another replica held the lock, and deleted it

    messages = response_queries.messages(tx, response_id)
    for ended_at, *tokens in tx.rows(_TOKENS, response=response_id):
        usage_queries.take_back(tx, place, ended_at, Usage(*tokens))
    tx.run(_EMPTY, response=response_id, messages=encode(Messages(seeds=messages.seeds)))
    search.remove(tx, response_id, messages.exchange)
    own_files = file_queries.refs(messages.exchange).keys() - file_queries.refs(messages.seeds).keys()
    file_queries.stop_using(tx, response_id, own_files)

    sessions = []
    for thread in filter(None, (thread_queries.get(tx, thread_id) for thread_id in through)):
        tx.run(_DROP_SESSION, thread=thread.id)
        thread_queries.summarise(tx, thread.id, thread.head_id)
        if thread.status != RUNNING:  # a running turn gives up its session itself, when it ends
            sessions += _abandon(thread)
    return Removed(1, sessions)


def delete_thread(tx: Transaction, thread_id: str) -> Removed:
    """Removes a thread, but for the responses that its forks still stand on."""
    return _shorten_all(tx, [thread_id], float("inf"))


def sweep_leftovers(tx: Transaction, now: float) -> Removed:
    """One batch of what has no use whatever the retention: old idempotency keys and broken uploads."""
    expired = idempotency.c.created_at < now - response_queries.IDEMPOTENCY_SECONDS
    count = _delete_batch(tx, idempotency, expired)
    count += _delete_files(
        tx, files.c.state == file_queries.STAGED, files.c.created_at < now - STAGED_SECONDS
    )
    return Removed(count, [])


def sweep_expired(tx: Transaction, before: float) -> Removed:
    """One batch of the threads last used before a time, then of the uploads and usage as old."""
    forks = threads.alias("forks")
    still_needed = exists().where(
        forks.c.parent_id == threads.c.id, forks.c.fork_depth >= threads.c.head_depth
    )
    expired = select(threads.c.id).where(
        threads.c.updated_at < before, threads.c.status != RUNNING, ~still_needed
    )
    if found := tx.rows(expired.order_by(threads.c.updated_at).limit(BATCH)):
        return _shorten_all(tx, [thread_id for (thread_id,) in found], before)
    old_upload = (files.c.state == file_queries.UPLOADED, files.c.created_at < before, file_queries.UNUSED)
    count = _delete_files(tx, *old_upload)
    for table in (usage, key_spending):
        count += _delete_batch(tx, table, table.c.day < usage_queries.day_of(before))
    return Removed(count, [])


def erase(tx: Transaction, key: str, bucket: str) -> Removed:
    """One batch of all that one end user stored. Forks go before the threads that they stand on."""
    forks = threads.alias("forks")
    owned = select(threads.c.id).where(threads.c.key_name == key, threads.c.end_user == bucket)
    if found := tx.rows(owned.where(~exists().where(forks.c.parent_id == threads.c.id)).limit(BATCH)):
        return _shorten_all(tx, [thread_id for (thread_id,) in found], float("inf"))
    count = _delete_files(tx, files.c.key_name == key, files.c.end_user == bucket)
    for table in (usage, idempotency):
        count += _delete_batch(tx, table, table.c.key_name == key, table.c.end_user == bucket)
    return Removed(count, [])


def holdings(tx: Transaction, key: str, bucket: str) -> tuple[int, int]:
    """How many threads and files an end user has."""
    thread_count, file_count = (
        tx.rows(select(func.count()).where(table.c.key_name == key, table.c.end_user == bucket))[0][0]
        for table in (threads, files)
    )
    return thread_count, file_count


def _shorten_all(tx: Transaction, thread_ids: list[str], before: float) -> Removed:
    sessions: list[Abandoned] = []
    for thread_id in thread_ids:
        if tx.run(_HOLD_UNCHANGED, thread=thread_id, before=before):
            thread = thread_queries.get(tx, thread_id)
            assert thread
            _shorten(tx, thread)
            sessions += _abandon(thread)
    return Removed(len(thread_ids), sessions)


def _shorten(tx: Transaction, thread: Thread) -> None:
    """Removes a thread's own responses, but for those that its forks still stand on."""
    needed = max((depth for _, depth in tx.rows(_FORKS, thread=thread.id, depth=0)), default=0)
    head = thread.head_id
    for _ in range(thread.head_depth - max(needed, thread.fork_depth)):
        if lifecycle.release(tx, head):
            tx.run(_DROP_CHUNKS, response=head)
            signals.announce(tx, signals.CANCEL, head)
        search.remove(tx, head)
        file_queries.stop_using(tx, head, file_queries.refs(response_queries.messages(tx, head).asked))
        (parent,) = tx.rows(_PARENT, response=head)[0]
        tx.run(_DROP_RESPONSE, response=head)
        head = parent
    kept = response_queries.place(tx, head) if needed else None
    if kept is None:
        tx.run(_DROP_THREAD, thread=thread.id)
        return
    context = encode(response_queries.context(tx, head))
    tx.run(
        _CUT_THREAD, thread=thread.id, head_id=head, head_depth=needed, status=kept.status, context=context
    )
    tx.run(_DROP_SESSION, thread=thread.id)
    thread_queries.summarise(tx, thread.id, head)


def _abandon(thread: Thread) -> list[Abandoned]:
    session_id = thread.engine_state.session_id
    return (
        [Abandoned(thread.agent, session_id, thread.key_name, thread.end_user or None)] if session_id else []
    )


def _delete_files(tx: Transaction, *conditions: Any) -> int:
    found = tx.rows(select(files.c.id).where(*conditions).limit(1))  # one can be 25 MiB
    for (file_id,) in found:
        file_queries.delete(tx, file_id)
    return len(found)


def _delete_batch(tx: Transaction, table: Table, *conditions: Any) -> int:
    batch = select(*table.primary_key).where(*conditions).limit(10 * BATCH)
    return tx.run(table.delete().where(tuple_(*table.primary_key).in_(batch)))
