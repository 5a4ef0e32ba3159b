"""What engines hold of threads: sessions, and whatever else their connectors have named.

A thread's own session is in its row. Each other thing has a row in the list, which is attached to the
thread until a delete makes it due. One that its engine cannot delete stays as a record, with no name in it.
"""

import functools
import hashlib
import time
from collections.abc import Collection, Iterable, Iterator

import msgspec
from sqlalchemy import bindparam, select, text

from adapter.model.remains import Remain
from adapter.store.records import Thread, encode
from adapter.store.removal import backlog
from adapter.store.removal.backlog import SEIZED, Job, Kind, Owner
from adapter.store.schema.tables import removals
from adapter.store.sql import Script, Sql, Step, Transaction, update

WITHHELD = ""
"""In place of a user's name."""


class Remote(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that the delete of one thing needs, once its thread is gone."""

    what: Remain
    key: str
    user: str | None = None
    anonymous_id: str | None = None

    @property
    def is_nameless(self) -> bool:
        return self.user == WITHHELD


_decode = msgspec.json.Decoder(Remote).decode

_ATTACH = Sql(
    text(
        f"{backlog.INSERT} VALUES (:kind, :subject, :owner, :person, :thread, :agent, :backend, NULL, "
        f":now, :now, NULL, 0, {SEIZED}, :detail) ON CONFLICT DO NOTHING"
    )
)
_DETACH = Sql(
    update(removals, "person", "waits_for", "due_at", thread_id=None, since=bindparam("now")).where(
        removals.c.thread_id == bindparam("thread")
    )
)
_SHELVE = Sql(update(removals, "detail", due_at=None, tries=0).where(backlog.THIS_JOB))


def attach(thread: Thread, remains: Iterable[Remain]) -> Script:
    """Has these go when the thread does, or any of its responses."""
    owner, now = Owner.of_thread(thread), time.time()
    fixed = {"kind": Kind.REMOTE.value, "owner": owner.bucket, "person": owner.person, "agent": thread.agent}
    return [
        _ATTACH.step(subject=subject, thread=thread.id, backend=backend, now=now, detail=detail, **fixed)
        for subject, backend, detail in _of_thread(thread, remains)
    ]


def abandon(thread: Thread, remains: Iterable[Remain], waits_for: str | None = None) -> Script:
    """Has these go now, or once the turn that it `waits_for` has ended."""
    owner, due_at = Owner.of_thread(thread), _due_at(thread)
    add = functools.partial(backlog.add, Kind.REMOTE, waits_for=waits_for, agent=thread.agent, due_at=due_at)
    found = _of_thread(thread, remains)
    return [add(subject, owner, backend=backend, detail=detail) for subject, backend, detail in found]


def abandon_all(thread: Thread, waits_for: str | None = None) -> Script:
    """Has all that the thread's engine holds of it go. Run the steps in order."""
    person = Owner.of_thread(thread).person
    detach = _DETACH.step(
        thread=thread.id, person=person, waits_for=waits_for, due_at=_due_at(thread), now=time.time()
    )
    return [detach, *abandon(thread, thread.engine_state.sessions, waits_for)]


def abandon_for_user(agent: str, remote: Remote, owner: Owner) -> Step:
    """Has a thing go that belongs to no one thread."""
    return backlog.add(Kind.REMOTE, _subject(agent, remote.what), owner, agent=agent, detail=encode(remote))


def of(job: Job) -> Remote:
    return _decode(job.detail or b"")


def shelve(job: Job, what: Remain) -> Step:
    """Keeps only the record of a thing that cannot be deleted."""
    remote = of(job)
    nameless = msgspec.structs.replace(remote, what=what, user=remote.user and WITHHELD)
    return _SHELVE.step(**job.as_seen, detail=encode(nameless))


def forget(
    tx: Transaction, agent: str, backend: str | None, ids: Collection[str], after: str
) -> tuple[int, str]:
    """Drops one batch of an agent's jobs and records, undone. Returns how many, and where to go on."""
    query = backlog.where(removals.c.kind == Kind.REMOTE.value, removals.c.subject > after)
    query = query.where(removals.c.agent == agent, removals.c.thread_id.is_(None))
    if backend is not None:
        query = query.where(removals.c.backend.in_({backend, backend.rstrip("/"), f"{backend}/"}))
    jobs = backlog.read(tx, query.order_by(removals.c.subject).limit(backlog.JOBS_PER_READ))
    meant = [job for job in jobs if not ids or of(job).what.id in ids]
    tx.run_all(map(backlog.done, meant))
    return len(meant), jobs[-1].subject if jobs else ""


def attached(tx: Transaction, thread_id: str) -> list[Remain]:
    rows = tx.rows(select(removals.c.detail).where(removals.c.thread_id == thread_id))
    return [_decode(detail).what for (detail,) in rows]


def _due_at(thread: Thread) -> float:
    """A run that is still being stopped could write its session anew."""
    return thread.stopping_until or backlog.AT_ONCE


def _of_thread(thread: Thread, remains: Iterable[Remain]) -> Iterator[tuple[str, str, bytes]]:
    """(subject, backend, detail) of each, once."""
    for subject, what in {_subject(thread.id, what): what for what in remains}.items():
        yield subject, what.backend, encode(Remote(what, thread.key_name, thread.user, thread.anonymous_id))


def _subject(holder: str, what: Remain) -> str:
    """A job's subject, as a hash. An engine's id can be of any length, and two may be the same."""
    return hashlib.sha256(encode([holder, what.backend, what.kind, what.id])).hexdigest()[:32]
