"""What goes into an export, as plain JSON values. Each read is short, so none holds up a server."""

import datetime
import itertools
from collections.abc import Iterator
from typing import Any

import msgspec
from sqlalchemy import Select, func, select

from adapter.model.events import Reasoning
from adapter.model.journal import Entry, Made, Returned
from adapter.model.spending import date_of, json_number
from adapter.model.transcript import ThreadMessage
from adapter.store.console import inspection
from adapter.store.queries import files as file_queries
from adapter.store.queries import ledger as ledger_queries
from adapter.store.queries import responses as response_queries
from adapter.store.queries import system_texts
from adapter.store.queries import threads as thread_queries
from adapter.store.queries.files import File
from adapter.store.queries.person import Person
from adapter.store.records import DELETED, Label, Thread
from adapter.store.removal import remote
from adapter.store.schema.tables import SHOWN, SPENT, files, idempotency, ledger, threads
from adapter.store.sql import Transaction

Json = dict[str, Any]
IDS_PER_READ = 10_000


def size(tx: Transaction, person: Person) -> int:
    """About how many responses and files there are."""
    own_responses = func.sum(threads.c.head_depth - threads.c.fork_depth)
    counts = (select(own_responses).where(person.has_thread), select(func.count()).where(person.owns(files)))
    return sum(int(tx.value(query) or 0) for query in counts)


def threads_of(tx: Transaction, person: Person) -> Iterator[Thread]:
    """The user's threads, oldest first. A deleted one is among them while a fork stands on its responses."""
    for thread_id in _ids(tx, select(threads.c.id).where(person.has_thread), threads.c.id):
        if (thread := thread_queries.get(tx, thread_id)) and thread.kept_depth != 0:
            yield thread


def thread_json(tx: Transaction, thread: Thread) -> Json:
    label, state = thread.label or Label(), thread.engine_state
    held = [*state.sessions, *remote.attached(tx, thread.id)]
    about = {
        "id": thread.id,
        "agent": thread.agent,
        "created_at": _time(thread.created_at),
        "updated_at": _time(thread.updated_at),
        "title": label.title,
        "metadata": label.metadata,
        "forked_from": thread.parent_id,
        "deleted": thread.kept_depth is not None,
        "safety_identifier": thread.safety_identifier,
        "chat": thread.chat,
    }
    if thread.kept_depth is not None:
        return about
    return about | {
        "engine_holds": [{"kind": it.kind, "id": it.id} for it in held],
        "engine_memo": state.memo,
    }


def own_responses(tx: Transaction, thread: Thread) -> list[str]:
    """A thread's responses, oldest first. Those before a fork belong to the thread that it came from."""
    count = thread.head_depth - thread.fork_depth
    return list(itertools.islice(thread_queries.back_from(tx, thread.head), count))[::-1]


def response_json(tx: Transaction, response_id: str) -> tuple[Json, list[str]] | None:
    """A response, with the ids of the files that it holds. None if it went with its thread."""
    place = response_queries.place(tx, response_id)
    record = inspection.record(tx, response_id) if place and place.hidden != DELETED else None
    if record is None:
        return None
    said, (header, entries) = record.messages, record.journal or (None, [])
    shown: Json = {
        "id": f"resp_{record.id}",
        "follows": record.parent_id and f"resp_{record.parent_id}",
        "status": record.status,
        "created_at": _time(record.created_at),
        "history": list(map(_message, said.seeds)),
    }
    if header:
        shown |= {
            "ended_at": record.ended_at and _time(record.ended_at),
            "model": header.model,
            "system": system_texts.read(tx, record.context),
            "vars": record.context.vars,
            "metadata": header.metadata,
            "prompt": said.prompt and _message(said.prompt),
            "approvals": said.approvals,
            "answer": list(map(_message, said.answer)),
            "events": list(_events(entries)),
            "diagnosis": record.diagnosis,
        }
    made = [entry.id for entry in entries if type(entry) is Made]
    return shown, [*file_queries.refs(said.asked), *made]


def files_of(tx: Transaction, person: Person, held_elsewhere: set[str]) -> Iterator[File]:
    """The user's files, and those `held_elsewhere`: the shared bucket's that the user's messages hold."""
    own = _ids(tx, select(files.c.id).where(person.owns(files)), files.c.id)
    return filter(
        None, (file_queries.visible(tx, name) for name in itertools.chain(own, sorted(held_elsewhere)))
    )


def file_json(file: File, path: str) -> Json:
    return {
        "id": file.id,
        "path": path,
        "filename": file.filename,
        "media_type": file.media_type,
        "bytes": file.size,
        "purpose": file.purpose,
        "uploaded": file.state == file_queries.UPLOADED,
        "created_at": _time(file.created_at),
    }


def usage_of(tx: Transaction, person: Person) -> Iterator[Json]:
    each = (ledger.c.day, ledger.c.agent)
    query = select(*each, *(func.sum(ledger.c[name]) for name in (*SHOWN, *SPENT)))
    days = query.where(ledger_queries.names(person)).group_by(*each).order_by(*each)
    for day, agent, responses, read, written, *sums in tx.rows(days):
        spent = ledger_queries.spending(sums)
        yield {
            "date": date_of(day),
            "agent": agent,
            "responses": int(responses),
            "input_tokens": int(read),
            "output_tokens": int(written),
            "spent_tokens": spent.tokens,
            "cost": json_number(spent.cost),
        }


def idempotency_keys_of(tx: Transaction, person: Person) -> Iterator[Json]:
    keys = select(idempotency.c.idempotency_key, idempotency.c.response_id).where(person.owns(idempotency))
    for key, response_id in _paged(tx, keys, idempotency.c.idempotency_key):
        yield {"key": key, "response_id": f"resp_{response_id}"}


def _message(message: ThreadMessage) -> Json:
    shown: Json = {"id": message.id, "role": message.role, "text": message.text}
    shown |= {"callers_id": message.alias} if message.alias else {}
    return shown | {"files": [{"id": file.id, "filename": file.filename} for file in message.files]}


def _events(entries: list[Entry]) -> Iterator[Any]:
    """The journal, with what came in pieces put together. An image is among the files instead."""

    def piece_of(entry: Entry) -> object:
        return (type(entry), entry.id) if isinstance(entry, Made | Returned) else type(entry)

    for _, group in itertools.groupby(entries, piece_of):
        pieces: list[Any] = list(group)
        match first := pieces[0]:
            case str():
                if text := "".join(pieces):
                    yield {"type": "text", "text": text}
            case Reasoning():
                yield {"type": "reasoning", "text": "".join(each.delta for each in pieces)}
            case Returned():
                yield Returned(first.id, "".join(each.output for each in pieces))
            case Made():
                yield msgspec.structs.replace(first, image="")
            case _:
                yield from pieces


def _ids(tx: Transaction, query: Select[Any], column: Any) -> Iterator[str]:
    return (name for (name,) in _paged(tx, query, column))


def _paged(tx: Transaction, query: Select[Any], column: Any) -> Iterator[tuple[Any, ...]]:
    """The rows in the order of their first column, which is unique."""
    after = ""
    while rows := tx.rows(query.where(column > after).order_by(column).limit(IDS_PER_READ)):
        yield from rows
        after = rows[-1][0]


def _time(moment: float) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(int(moment), datetime.UTC)
