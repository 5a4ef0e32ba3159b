"""Finding anyone's threads, for operators. No index is kept for it, so each call does a bounded amount."""

from dataclasses import dataclass
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Select, Table, func, or_, select

from adapter.model import transcript
from adapter.model.ids import revisited_range
from adapter.model.request import Caller
from adapter.model.transcript import ThreadMessage
from adapter.store.console import teams
from adapter.store.queries import parts, search
from adapter.store.queries.responses import PLACES
from adapter.store.records import DELETED, RUNNING, ResponseRef
from adapter.store.schema.tables import responses, running, threads
from adapter.store.sql import Row, Transaction

THREADS_PER_CALL = 50_000
MESSAGES_PER_CALL = 500
MOST_FORKS = 200
# A socket's unstored turns are not for operators either. A deleted thread is, while forks need all of it.
_STORED = or_(threads.c.hidden.is_(None), threads.c.kept_depth >= threads.c.head_depth)
# A thread's own column stays as its last turn ended, even once that is deleted.
_STATUS = select(responses.c.status).where(responses.c.id == threads.c.head_id).scalar_subquery()
_NOT_EMPTIED = or_(threads.c.preview.is_not(None), _STATUS != DELETED)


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
    is_deleted: bool
    last_said: str | None
    """A fork's last prompt, since it shares its preview with the thread that it came from."""


@dataclass(frozen=True, slots=True)
class Filter:
    agent: str | None = None
    key: str | None = None
    user: str | None = None
    """Empty for no user."""
    status: str | None = None
    """Of the thread's last turn."""
    backend: str | None = None
    since: int | None = None
    until: int | None = None
    keys: frozenset[str] | None = None
    """Those that the operator may see. None is all."""

    @property
    def team(self) -> frozenset[str] | None:
        """The only keys that can match, or None if any can."""
        if self.key is None:
            return self.keys
        return frozenset([self.key] if self.keys is None or self.key in self.keys else [])

    @property
    def needs_turns(self) -> bool:
        """Whether it asks what only a turn can answer, and no thread."""
        return (self.backend, self.since, self.until) != (None, None, None)

    @property
    def users(self) -> list[str]:
        """The name as it is and trimmed. A pasted one often brings a space, but a user's own may have one."""
        return [] if self.user is None else sorted({self.user, self.user.strip() or self.user})

    def of_owner(self, table: Table, *, by_owner: bool = False) -> list[ColumnElement[bool]]:
        """The conditions on an owner. Without `by_owner` they avoid the index, which reads a whole key."""
        key = table.c.key_name if by_owner else table.c.key_name.concat("")
        agents = None if self.agent is None else [self.agent]
        asked = ((table.c.agent, agents), (key, self.team), (table.c.end_user, self.users or None))
        return [column.in_(sorted(values)) for column, values in asked if values is not None]


Position = tuple[float, str]
"""A thread's `updated_at` and id."""


def newest(
    tx: Transaction, wanted: Filter, before: Position | None, limit: int
) -> tuple[list[Listed], Position | None]:
    """Matching threads, and where to go on if there may be more, even when none has been found yet."""
    team = wanted.team
    by_owner = wanted.status != RUNNING and (
        bool(wanted.user) or (team is not None and teams.is_small(tx, team))
    )
    query, floor = _matching(wanted, by_owner=by_owner).where(_NOT_EMPTIED), None
    if before:
        query = query.where(
            threads.c.updated_at <= before[0], or_(threads.c.updated_at < before[0], threads.c.id < before[1])
        )
    if wanted.status == RUNNING:
        query = query.where(threads.c.id.in_(tx.column(select(running.c.thread_id))))
    elif not by_owner:
        if (floor := _floor(tx, before)) is not None:
            query = query.where(threads.c.updated_at >= floor)
    elif team is None:  # the index of owners begins with the key
        query = query.where(threads.c.key_name.in_(key_names(tx)))
    rows = tx.rows(query.order_by(threads.c.updated_at.desc(), threads.c.id.desc()).limit(limit + 1))
    found = [_listed(tx, row) for row in rows[:limit]]
    if len(rows) > limit:
        return found, (found[-1].updated_at, found[-1].id)
    return found, None if floor is None else (floor, "")


def saying(
    tx: Transaction, words: set[str], wanted: Filter, before: int, limit: int
) -> tuple[list[tuple[Listed, ResponseRef, ThreadMessage]], int | None]:
    """Matching threads, each with its newest message that holds the words, and where to go on."""
    hits, onward = _messages(tx, words, wanted, before)
    query = _matching(wanted).where(threads.c.id.in_({place.thread_id for place, _ in hits}))
    unshown = {row[0]: row for row in tx.rows(query)} if hits else {}
    found = []
    for place, said in hits:
        if row := unshown.pop(place.thread_id, None):
            found.append((_listed(tx, row), place, said))
        if len(found) == limit and unshown:
            return found, _position(tx, place, said)
    return found, onward


def _messages(
    tx: Transaction, words: set[str], wanted: Filter, before: int
) -> tuple[list[search.Hit], int | None]:
    team, owner = wanted.team, None
    if team and len(team) == len(wanted.users) == 1 and wanted.agent:
        owner = _owner(min(team), wanted.users[0], wanted.agent)
    elif team is not None:
        return teams.messages(tx, words, team, MESSAGES_PER_CALL, before)
    hits, has_more = search.find(tx, words, owner, MESSAGES_PER_CALL, before)
    return hits, _position(tx, *hits[-1]) if has_more else None


def _position(tx: Transaction, place: ResponseRef, said: ThreadMessage) -> int | None:
    return search.position(tx, said.id or "", _owner(place.key_name, place.end_user, place.agent))


def revisited(tx: Transaction, request_id: str) -> ResponseRef | None:
    """The response that a retry or a read with this id was about."""
    row = tx.row(PLACES.where(responses.c.id.between(*revisited_range(request_id))).limit(1))
    return ResponseRef(*row) if row else None


def forks(tx: Transaction, thread_id: str) -> list[Listed]:
    """They have the thread's own key, so whoever sees it may see them."""
    query = _matching(Filter()).where(threads.c.parent_id == thread_id)
    return [_listed(tx, row) for row in tx.rows(query.order_by(threads.c.id).limit(MOST_FORKS))]


def key_names(tx: Transaction) -> list[str]:
    """Every key that has a thread, configured or not. It takes one step of the index for each."""
    names = [""]
    while name := tx.value(select(func.min(threads.c.key_name)).where(threads.c.key_name > names[-1])):
        names.append(name)
    return names[1:]


def _matching(wanted: Filter, *, by_owner: bool = False) -> Select[Any]:
    names = Listed.__struct_fields__[:-2]
    columns = (_STATUS if name == "status" else threads.c[name] for name in names)
    query = select(*columns, threads.c.hidden, threads.c.head_id)
    query = query.where(_STORED, *wanted.of_owner(threads, by_owner=by_owner))
    return query.where(threads.c.status == wanted.status, _STATUS != DELETED) if wanted.status else query


def _listed(tx: Transaction, row: Row) -> Listed:
    *columns, hidden, head_id = row
    thread = Listed(*columns, is_deleted=hidden == DELETED, last_said=None)  # type: ignore[misc]
    if thread.parent_id and (prompt := parts.start_of_prompt(tx, head_id)):
        thread.last_said = transcript.preview([prompt])
    return thread


def _floor(tx: Transaction, before: Position | None) -> float | None:
    """How far back one call looks."""
    ages = select(threads.c.updated_at).order_by(threads.c.updated_at.desc())
    if before:
        ages = ages.where(threads.c.updated_at < before[0])
    return tx.value(ages.offset(THREADS_PER_CALL).limit(1))


def _owner(key: str, bucket: str, agent: str) -> Caller:
    return Caller(key, bucket or None, frozenset([agent]), {}, {})
