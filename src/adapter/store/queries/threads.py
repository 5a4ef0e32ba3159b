"""Reading threads and the paths of responses that they are."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Select, and_, bindparam, case, literal, null, or_, select

from adapter.model.ids import parse_item_id
from adapter.model.pieces import text_of
from adapter.model.request import Caller
from adapter.model.transcript import ThreadMessage
from adapter.store.queries import pages, parts
from adapter.store.queries import responses as response_queries
from adapter.store.queries.paths import walk
from adapter.store.records import (
    HISTORY,
    Ancestor,
    Label,
    ResponseRef,
    Thread,
    decode_context,
    decode_engine_state,
    decode_journal,
    decode_label,
    decode_messages,
    encode,
)
from adapter.store.schema.tables import responses, threads
from adapter.store.sql import Row, Sql, Step, Transaction

LINKS_PER_READ = 256
_CONTEXT_AT = Thread.__struct_fields__.index("context")


_STEP = (responses.c.id, responses.c.depth, responses.c.status, responses.c.messages)
_PATH = walk(*_STEP, responses.c.parent_id, null(), null(), most=response_queries.RESPONSES_PER_READ)
_TOOLS = (case((responses.c.ran_tools == 1, responses.c.entries)), responses.c.entries_start)
_PATH_WITH_TOOLS = walk(*_STEP, responses.c.parent_id, *_TOOLS, most=response_queries.RESPONSES_PER_READ)
_LINKS = walk(responses.c.depth, responses.c.id, responses.c.parent_id)
_BACK_TO_HISTORY = walk(*_STEP[:3], past=lambda status: and_(*(status != ended for ended in HISTORY)))
WITHOUT_CONTEXT = select(*(literal(b"{}") if column is threads.c.context else column for column in threads.c))
"""For `thread_of`, where the context is of no use, since it can be large."""
_THREAD = Sql(select(threads).where(threads.c.id == bindparam("id")))
_STOPPING = Sql(select(threads.c.stopping_until).where(threads.c.id == bindparam("id")))
_HAS_STOPPED = Sql(
    threads.update()
    .values(stopping_until=None)
    .where(threads.c.id == bindparam("thread"), threads.c.stopping_until == bindparam("until"))
)
_IDENTIFIER = Sql(
    select(threads.c.safety_identifier)
    .join_from(responses, threads, threads.c.id == responses.c.thread_id)
    .where(responses.c.id == bindparam("id"), responses.c.depth > threads.c.unidentified_depth)
)


def thread_of(row: Row) -> Thread:
    context, engine_state, hidden, chat, label, *rest = row[_CONTEXT_AT:]
    decoded = decode_context(context), decode_engine_state(engine_state), hidden, chat
    return Thread(*row[:_CONTEXT_AT], *decoded, label and decode_label(label), *rest)  # type: ignore[call-arg]


def get(tx: Transaction, thread_id: str) -> Thread | None:
    row = tx.row(_THREAD, id=thread_id)
    return thread_of(row) if row else None


def readable(tx: Transaction, thread_id: str, caller: Caller) -> Thread | None:
    thread = get(tx, thread_id)
    return thread if thread and caller.owns(thread) else None


def stopping_until(tx: Transaction, thread_id: str) -> float | None:
    return tx.value(_STOPPING, id=thread_id)


def has_stopped(thread_id: str, until: float) -> Step:
    """Lets the thread's next turn call its engine, which has now answered the call to stop the last."""
    return _HAS_STOPPED.step(thread=thread_id, until=until)


def safety_identifier_at(tx: Transaction, response_id: str) -> str | None:
    """That of a response's thread, if the thread had one by then."""
    return tx.value(_IDENTIFIER, id=response_id)


def path(tx: Transaction, head_id: str, *, below: int = 0, with_tools: bool = False) -> list[Ancestor]:
    """A response and its ancestors below a depth, oldest first."""
    steps: dict[int, Ancestor] = {}
    size = 0
    newest: str | None = head_id
    oldest: tuple[float, str | None] = (math.inf, None)
    while newest:
        rows = tx.large_rows(_PATH_WITH_TOOLS if with_tools else _PATH, head=newest, below=below)
        for name, depth, status, stored, parent_id, entries, entries_start in rows:
            if entries and entries_start:
                _, journal = response_queries.journal(tx, name) or (None, None)
            else:
                journal = entries and decode_journal(entries)
            steps[depth] = Ancestor(
                name, depth, status, parts.whole(tx, name, decode_messages(stored)), journal
            )
            tx.keeps_history(size := size + steps[depth].size)
            oldest = min(oldest, (depth, parent_id))
        newest = oldest[1] if below + 1 < oldest[0] and oldest[1] != newest else None
    return [steps[depth] for depth in sorted(steps)]


def latest(tx: Transaction, head_id: str | None) -> dict[str, Any]:
    """A thread's columns for the last response that is history, on the path that ends at `head_id`."""
    for name, depth, status in tx.rows(_BACK_TO_HISTORY, head=head_id, below=0) if head_id else ():
        if status in HISTORY:
            return {"latest_id": name, "latest_depth": depth}
    return {"latest_id": None, "latest_depth": 0}


def input_items(
    tx: Transaction, head: ResponseRef, after: str | None = None, limit: int = 0, newest_first: bool = False
) -> tuple[list[ThreadMessage], bool] | None:
    """A page of the messages that led to a response, with its own prompt, and whether more follow.

    None if `after` is not one of them. Only the page's messages are read, and a long text stays in parts.
    """
    links: Iterator[str] = back_from(tx, head)
    if not newest_first:
        links = reversed(list(links))
    if after:
        holder, _ = parse_item_id(after) or (None, None)
        links = itertools.dropwhile(lambda name: name != holder, links)

    def messages() -> Iterator[ThreadMessage]:
        while some := list(itertools.islice(links, limit + 1 if limit else LINKS_PER_READ)):
            for step in response_queries.steps(tx, some, text_of):
                tx.keeps_history(0 if limit else tx.fetched)
                own = step.messages.asked if step.id == head.id else step.history
                yield from reversed(own) if newest_first else own

    page = messages()
    if after and not any(message.id == after for message in page):
        return None
    return pages.first_page(page, limit, lambda said: len(said.text)) if limit else (list(page), False)


def back_from(tx: Transaction, head: ResponseRef) -> Iterator[str]:
    name, depth = head.id, head.depth
    while name and (rows := sorted(tx.rows(_LINKS, head=name, below=depth - LINKS_PER_READ), reverse=True)):
        yield from (response_id for _, response_id, _ in rows)
        name, depth = rows[-1][2], rows[-1][0] - 1


def with_digest(tx: Transaction, caller: Caller, digests: Iterable[int], limit: int) -> list[Thread]:
    """The threads with one of the digests that are known to be the end user's. Anyone's can match."""
    query = _continuable(caller).where(threads.c.digest.in_(list(digests)))
    if not caller.user:
        query = query.where(threads.c.safety_identifier.is_not(None))
    return [thread_of(row) for row in tx.rows(query.limit(limit))]


def of_chat(tx: Transaction, caller: Caller, chat: str, limit: int) -> list[Thread]:
    """The last used first."""
    query = _continuable(caller).where(threads.c.chat == chat).order_by(threads.c.updated_at.desc())
    return [thread_of(row) for row in tx.rows(query.limit(limit))]


def relabel(tx: Transaction, thread_id: str, caller: Caller, changes: dict[str, Any]) -> Thread | None:
    """Changes some of a label's fields. None if the caller has no such thread."""
    row = tx.row(_owned(caller).where(threads.c.id == thread_id).with_for_update())
    if row is None:
        return None
    thread = thread_of(row)
    label = replace(thread.label or Label(), **changes)
    tx.run(threads.update().where(threads.c.id == thread_id).values(label=encode(label)))
    return replace(thread, label=label)


def newest(tx: Transaction, caller: Caller, after: Thread | None, limit: int) -> list[Thread]:
    query = _owned(caller).where(threads.c.preview.is_not(None))
    if after:
        older = or_(threads.c.updated_at < after.updated_at, threads.c.id < after.id)
        query = query.where(and_(threads.c.updated_at <= after.updated_at, older))
    rows = tx.rows(query.order_by(threads.c.updated_at.desc(), threads.c.id.desc()).limit(limit))
    return [thread_of(row) for row in rows]


def _continuable(caller: Caller) -> Select[Any]:
    """The threads that the caller owns and `may_continue`."""
    if caller.safety_identifier is None and caller.user:
        return _owned(caller)
    identifier = threads.c.safety_identifier
    return _owned(caller).where(or_(identifier.is_(None), identifier == caller.safety_identifier))


def _owned(caller: Caller) -> Select[Any]:
    return select(threads).where(
        threads.c.hidden.is_(None),
        threads.c.key_name == caller.key,
        threads.c.end_user == caller.bucket,
        threads.c.agent.in_(sorted(caller.agents)),
    )
