"""Finding anyone's threads, for operators. No index is kept for it, so each call does a bounded amount."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Select, Table, case, func, or_, select

from adapter.model import transcript
from adapter.model.ids import revisited_range
from adapter.store.console import teams
from adapter.store.queries import parts, paths
from adapter.store.queries.responses import PLACES
from adapter.store.records import (
    DELETED,
    RUNNING,
    EngineState,
    ResponseRef,
    decode_engine_state,
    decode_label,
)
from adapter.store.schema.tables import responses, running, threads
from adapter.store.sql import Row, Transaction

Position = tuple[float, str]
"""A thread's `updated_at` and id."""

THREADS_PER_CALL = 50_000
MOST_FORKS = 200
LATEST_TIME = 1 << 37
NEWEST: Position = (LATEST_TIME, "")
WAITS = {"awaits_approval": b'"pauses":{', "awaits_outputs": b'"calls":{'}
"""What a thread can wait for, each with bytes that its stored `EngineState` then holds."""
# A socket's unstored turns are not for operators either. A deleted thread is, while forks need all of it.
_STORED = or_(threads.c.hidden.is_(None), threads.c.kept_depth >= threads.c.head_depth)
# A thread's own column stays as its last turn ended, even once that is deleted.
_STATUS = select(responses.c.status).where(responses.c.id == threads.c.head_id).scalar_subquery()
_NOT_EMPTIED = or_(threads.c.preview.is_not(None), _STATUS != DELETED)


class Listed(msgspec.Struct):
    updated_at: float
    id: str
    key_name: str
    end_user: str
    agent: str
    status: str
    preview: str | None
    parent_id: str | None
    fork_depth: int
    head_depth: int
    is_deleted: bool = False
    title: str | None = None
    waits: str | None = None
    last_said: str | None = None
    """A fork's last prompt, since it shares its preview with the thread that it came from."""


@dataclass(frozen=True, slots=True)
class Filter:
    agent: str | None = None
    key: str | None = None
    user: str | None = None
    """Empty for no user."""
    status: str | None = None
    """That of the thread's last turn, or one of `WAITS`. A thread that waits is not completed."""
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


def newest(
    tx: Transaction, wanted: Filter, before: Position, limit: int
) -> tuple[list[Listed], Position | None]:
    """Matching threads, and where to go on if there may be more, even when none has been found yet."""
    rows, onward = by_age(tx, _columns(tx), wanted, before, limit)
    return _listed(tx, rows, wanted), onward


def by_age(
    tx: Transaction, query: Select[Any], wanted: Filter, before: Position, limit: int
) -> tuple[list[Row], Position | None]:
    """Like `newest`, for any query of threads whose first columns are a `Position`."""
    team, floor = wanted.team, None
    by_owner = wanted.status != RUNNING and (
        bool(wanted.user) or (team is not None and teams.is_small(tx, team))
    )
    query = query.where(
        *_conditions(tx, wanted, by_owner=by_owner),
        _NOT_EMPTIED,
        threads.c.updated_at <= before[0],
        or_(threads.c.updated_at < before[0], threads.c.id < before[1]),
    )
    if wanted.status == RUNNING:
        query = query.where(threads.c.id.in_(tx.column(select(running.c.thread_id))))
    elif not by_owner:
        if (floor := _floor(tx, before)) is not None:
            query = query.where(threads.c.updated_at >= floor)
    elif team is None:  # the index of owners begins with the key
        query = query.where(threads.c.key_name.in_(key_names(tx)))
    rows = tx.rows(query.order_by(threads.c.updated_at.desc(), threads.c.id.desc()).limit(limit + 1))
    if len(rows) > limit:
        return rows[:limit], rows[limit - 1][:2]
    return rows, None if floor is None else (floor, "")


def among(tx: Transaction, thread_ids: Collection[str], wanted: Filter) -> dict[str, Listed]:
    """Those of the threads that match."""
    query = _columns(tx).where(threads.c.id.in_(thread_ids), *_conditions(tx, wanted))
    return {thread.id: thread for thread in _listed(tx, tx.rows(query), wanted)} if thread_ids else {}


def forks(tx: Transaction, thread_id: str) -> list[Listed]:
    """They have the thread's own key, so whoever sees it may see them."""
    query = _columns(tx).where(threads.c.parent_id == thread_id, _STORED)
    return _listed(tx, tx.rows(query.order_by(threads.c.id).limit(MOST_FORKS)), Filter())


def through(tx: Transaction, place: ResponseRef) -> list[Listed]:
    """The response's thread, and all the forks that share the response."""
    query = _columns(tx).where(threads.c.id.in_(paths.threads_through()), _STORED)
    return _listed(tx, tx.rows(query.params(thread=place.thread_id, depth=place.depth)), Filter())


def shared_depth(tx: Transaction, thread_id: str) -> int:
    """The last of a thread's turns that a fork stands on, or 0."""
    stands = or_(threads.c.kept_depth.is_(None), threads.c.kept_depth > 0)
    return (
        tx.value(select(func.max(threads.c.fork_depth)).where(threads.c.parent_id == thread_id, stands)) or 0
    )


def titles(tx: Transaction, thread_ids: Collection[str]) -> dict[str, str | None]:
    labels = select(threads.c.id, threads.c.label).where(threads.c.id.in_(thread_ids))
    return {name: title_in(label) for name, label in tx.rows(labels)} if thread_ids else {}


def title_in(label: bytes | None) -> str | None:
    return decode_label(label).title if label else None


def waits(state: EngineState) -> str | None:
    """Which of `WAITS` a thread in this state has."""
    if state.awaits_approval:
        return "awaits_approval"
    return "awaits_outputs" if state.calls and not state.calls_taken else None


def revisited(tx: Transaction, request_id: str) -> ResponseRef | None:
    """The response that a retry or a read with this id was about."""
    row = tx.row(PLACES.where(responses.c.id.between(*revisited_range(request_id))).limit(1))
    return ResponseRef(*row) if row else None


def key_names(tx: Transaction) -> list[str]:
    """Every key that has a thread, configured or not. It takes one step of the index for each."""
    names = [""]
    while name := tx.value(select(func.min(threads.c.key_name)).where(threads.c.key_name > names[-1])):
        names.append(name)
    return names[1:]


def _columns(tx: Transaction) -> Select[Any]:
    """For `_listed`. A state can be large, so it is read only if the thread may be waiting."""
    names = Listed.__struct_fields__[: -len(Listed.__struct_defaults__)]
    columns = (_STATUS if name == "status" else threads.c[name] for name in names)
    state = case((or_(*(_may_wait(tx, wait) for wait in WAITS)), threads.c.engine_state))
    return select(*columns, threads.c.hidden, threads.c.label, state, threads.c.head_id)


def _conditions(tx: Transaction, wanted: Filter, *, by_owner: bool = False) -> list[ColumnElement[bool]]:
    """All that the database can tell of a match. `_listed` does the rest."""
    conditions = [_STORED, *wanted.of_owner(threads, by_owner=by_owner)]
    if wanted.status in WAITS:
        return [*conditions, _may_wait(tx, wanted.status)]
    return (
        [*conditions, threads.c.status == wanted.status, _STATUS != DELETED] if wanted.status else conditions
    )


def _may_wait(tx: Transaction, wait: str) -> ColumnElement[bool]:
    position = func.instr if tx.dialect.name == "sqlite" else func.pg_catalog.position
    return position(threads.c.engine_state, WAITS[wait]) > 0


def _listed(tx: Transaction, rows: list[Row], wanted: Filter) -> list[Listed]:
    found = []
    for *columns, hidden, label, state, head_id in rows:
        thread = Listed(*columns)
        thread.is_deleted, thread.title = hidden == DELETED, title_in(label)
        thread.waits = waits(decode_engine_state(state)) if state else None
        if wanted.status in ("completed", *WAITS) and wanted.status != (thread.waits or thread.status):
            continue
        if thread.parent_id and (prompt := parts.start_of_prompt(tx, head_id)):
            thread.last_said = transcript.preview([prompt])
        found.append(thread)
    return found


def _floor(tx: Transaction, before: Position) -> float | None:
    """How far back one call looks."""
    ages = select(threads.c.updated_at).where(threads.c.updated_at < before[0])
    return tx.value(ages.order_by(threads.c.updated_at.desc()).offset(THREADS_PER_CALL).limit(1))
