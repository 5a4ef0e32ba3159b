"""Finding anyone's threads, for operators. No index is kept for it, so each call does a bounded amount."""

from dataclasses import dataclass
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Select, func, or_, select

from adapter.model.ids import revisited_range
from adapter.model.request import Caller
from adapter.model.transcript import ThreadMessage
from adapter.store.queries import search
from adapter.store.records import DELETED, RUNNING, ResponseRef
from adapter.store.schema.tables import responses, running, threads
from adapter.store.sql import Transaction

THREADS_PER_CALL = 50_000
MESSAGES_PER_CALL = 500
MOST_FORKS = 200
# A socket's unstored turns are not for operators either.
_STORED = or_(threads.c.hidden.is_(None), threads.c.hidden == DELETED)


class Listed(msgspec.Struct):
    id: str
    key_name: str
    end_user: str
    agent: str
    status: str
    preview: str | None
    parent_id: str | None
    fork_depth: int
    head_depth: int
    updated_at: float


@dataclass(frozen=True, slots=True)
class Filter:
    agent: str | None = None
    key: str | None = None
    user: str | None = None
    status: str | None = None
    """Of the thread's last turn."""


Position = tuple[float, str]
"""A thread's `updated_at` and id."""


def newest(
    tx: Transaction, wanted: Filter, before: Position | None, limit: int
) -> tuple[list[Listed], Position | None]:
    """Matching threads, and where to go on if there may be more, even when none has been found yet."""
    query, floor = _matching(wanted), None
    if before:
        query = query.where(
            threads.c.updated_at <= before[0], or_(threads.c.updated_at < before[0], threads.c.id < before[1])
        )
    if wanted.status == RUNNING:
        query = query.where(threads.c.id.in_([found for (found,) in tx.rows(select(running.c.thread_id))]))
    elif wanted.user is None:
        if (floor := _floor(tx, before)) is not None:
            query = query.where(threads.c.updated_at >= floor)
    elif wanted.key is None:  # the index of owners begins with the key
        query = query.where(threads.c.key_name.in_(key_names(tx)))
    rows = tx.rows(query.order_by(threads.c.updated_at.desc(), threads.c.id.desc()).limit(limit + 1))
    found = [Listed(*row) for row in rows[:limit]]
    if len(rows) > limit:
        return found, (found[-1].updated_at, found[-1].id)
    return found, None if floor is None else (floor, "")


def saying(
    tx: Transaction, words: set[str], wanted: Filter, before: int, limit: int
) -> tuple[list[tuple[Listed, ResponseRef, ThreadMessage]], int | None]:
    """Matching threads, each with its newest message that holds the words, and where to go on."""
    owner = None
    if wanted.key and wanted.user and wanted.agent:
        owner = _owner(wanted.key, wanted.user, wanted.agent)
    hits, has_more = search.find(tx, words, owner, MESSAGES_PER_CALL, before)
    query = _matching(wanted, by_id=True).where(threads.c.id.in_({place.thread_id for place, _ in hits}))
    unshown = {row[0]: Listed(*row) for row in tx.rows(query)} if hits else {}
    found = []
    for number, (place, said) in enumerate(hits, 1):
        if thread := unshown.pop(place.thread_id, None):
            found.append((thread, place, said))
        if (number == len(hits) and has_more) or (len(found) == limit and unshown):
            speaker = _owner(place.key_name, place.end_user, place.agent)
            return found, search.position(tx, said.id or "", speaker)
    return found, None


def revisited(tx: Transaction, request_id: str) -> ResponseRef | None:
    """The response that a retry or a read with this id was about."""
    columns = (responses.c[name] for name in ResponseRef.__struct_fields__)
    row = tx.row(select(*columns).where(responses.c.id.between(*revisited_range(request_id))).limit(1))
    return ResponseRef(*row) if row else None


def forks(tx: Transaction, thread_id: str) -> list[Listed]:
    query = _matching(Filter()).where(threads.c.parent_id == thread_id)
    return [Listed(*row) for row in tx.rows(query.order_by(threads.c.id).limit(MOST_FORKS))]


def key_names(tx: Transaction) -> list[str]:
    """Every key that has a thread, configured or not. It takes one step of the index for each."""
    names = [""]
    while name := tx.rows(select(func.min(threads.c.key_name)).where(threads.c.key_name > names[-1]))[0][0]:
        names.append(name)
    return names[1:]


def _matching(wanted: Filter, *, by_id: bool = False) -> Select[Any]:
    key: ColumnElement[str] = threads.c.key_name
    if by_id or wanted.user is None or wanted.status == RUNNING:
        key = key.concat("")  # or the planner takes the index of owners, and reads all of a key's threads
    asked = (
        (threads.c.agent, wanted.agent),
        (key, wanted.key),
        (threads.c.end_user, wanted.user),
        (threads.c.status, wanted.status),
    )
    columns = (threads.c[name] for name in Listed.__struct_fields__)
    return select(*columns).where(_STORED, *(column == value for column, value in asked if value is not None))


def _floor(tx: Transaction, before: Position | None) -> float | None:
    """How far back one call looks."""
    ages = select(threads.c.updated_at).order_by(threads.c.updated_at.desc())
    if before:
        ages = ages.where(threads.c.updated_at < before[0])
    row = tx.row(ages.offset(THREADS_PER_CALL).limit(1))
    return row[0] if row else None


def _owner(key: str, bucket: str, agent: str) -> Caller:
    return Caller(key, bucket or None, frozenset([agent]), {}, {})
