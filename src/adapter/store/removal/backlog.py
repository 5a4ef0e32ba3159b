"""The one list of what is still to be removed. Each row is a job, and outlasts any stop or crash."""

import enum
import random
import time
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, and_, bindparam, exists, func, or_, select, text

from adapter.model.turn import engine_user
from adapter.store.records import Thread
from adapter.store.schema.tables import removals, runners, running
from adapter.store.sql import Script, Sql, Step, Transaction, update

SEIZED = -1
"""In `slices`: no commit can call for the rows any more."""
AT_ONCE = 0
"""In `due_at`. It holds whatever a replica's clock says."""
LONGEST_PAUSE_SECONDS = 300
JOBS_PER_READ = 1000


class Kind(enum.StrEnum):
    """What a job removes, and so what its subject is. The store's jobs are done in this order."""

    SOCKET = "socket"
    """A socket's unstored threads."""
    THREAD = "thread"
    """A deleted thread's row and responses, but for those that forks stand on."""
    CONTEXT = "context"
    """The copies that later responses have of a deleted one's system messages and vars."""
    SUMMARY = "summary"
    """What a thread's digest and preview still hold of a deleted response."""
    RESPONSE = "response"
    """A response's rows in other tables that its own row, if it has one, does not call for."""
    FILE = "file"
    """A file that was erased, or never kept."""
    USER = "user"
    """The rest of an erased end user."""
    SCRUB = "scrub"
    """Deleted text in SQLite's files. It has a pace of its own."""
    REMOTE = "remote"
    """A session, or anything else that an engine holds."""


class Owner(NamedTuple):
    """Whose data a job removes, by ids that hold no name."""

    bucket: str = ""
    """Empty if it is not known, as for a job that an earlier format left."""
    person: str | None = None
    """Within a key's shared bucket, the one whom a `safety_identifier` named."""

    @classmethod
    def of(cls, key: str, bucket: str, safety_identifier: str | None = None) -> "Owner":
        is_named = safety_identifier and not bucket
        return cls(
            engine_user(key, bucket or None), engine_user(key, safety_identifier) if is_named else None
        )

    @classmethod
    def of_thread(cls, thread: Thread) -> "Owner":
        return cls.of(thread.key_name, thread.end_user, thread.safety_identifier)


class Key(NamedTuple):
    kind: Kind
    subject: str


class Job(NamedTuple):
    kind: Kind
    subject: str
    owner: Owner
    stamp: float
    """Changes whenever the job is listed again, so that work which began before that does not end it."""
    tries: int
    slices: int
    agent: str
    backend: str
    detail: bytes | None

    @property
    def key(self) -> Key:
        return Key(self.kind, self.subject)

    @property
    def as_seen(self) -> dict[str, Any]:
        """The values for `THIS_JOB`."""
        return {"its_kind": self.kind.value, "its_subject": self.subject, "seen": self.stamp}


class Waiting(NamedTuple):
    """The jobs for one of an agent's servers, or with no `agent`, for the store."""

    agent: str
    backend: str
    jobs: int
    since: float
    due_at: float


INSERT = (
    "INSERT INTO removals (kind, subject, owner, person, thread_id, agent, backend, waits_for, "
    "since, stamp, due_at, tries, slices, detail)"
)
OR_LIST_AGAIN = (
    "ON CONFLICT (kind, subject) DO UPDATE SET waits_for = excluded.waits_for, stamp = excluded.stamp, "
    "due_at = excluded.due_at, slices = excluded.slices, detail = excluded.detail, thread_id = NULL, "
    "since = CASE WHEN removals.due_at IS NULL OR removals.waits_for IS NOT NULL "
    "THEN excluded.since ELSE removals.since END"
)
_ADD = Sql(
    text(
        f"{INSERT} VALUES (:kind, :subject, :owner, :person, NULL, :agent, :backend, :waits_for, "
        f":now, :now, :due_at, 0, :slices, :detail) {OR_LIST_AGAIN}"
    )
)
THIS_SUBJECT = and_(removals.c.kind == bindparam("its_kind"), removals.c.subject == bindparam("its_subject"))
THIS_JOB = and_(THIS_SUBJECT, removals.c.stamp == bindparam("seen"))
_DONE = Sql(removals.delete().where(THIS_JOB))
_DROP = Sql(removals.delete().where(THIS_SUBJECT))
_CALL_OFF = Sql(removals.delete().where(THIS_SUBJECT, removals.c.waits_for.is_not(None)))
_SEIZE = Sql(update(removals, slices=SEIZED, waits_for=None).where(THIS_JOB))
_RELEASE = Sql(update(removals, "since", "stamp", slices=SEIZED, waits_for=None).where(THIS_SUBJECT))
_POSTPONE = Sql(update(removals, "due_at", "tries").where(THIS_JOB))
_HURRY = Sql(update(removals, due_at=AT_ONCE).where(removals.c.due_at > bindparam("now")))
_LOCK_OWNERS = Sql(
    text(
        "SELECT pg_advisory_xact_lock(hashtextextended(name, 0)) FROM unnest(CAST(:names AS text[])) AS name"
    )
)

_IS_WORKED_OFF = and_(removals.c.due_at.is_not(None), removals.c.kind != Kind.SCRUB.value)
TURN_IS_OVER = ~exists().where(running.c.response_id == removals.c.waits_for)
_FIELDS = [removals.c[name] for name in ("kind", "subject", "owner", "person", *Job._fields[3:])]


def is_free(runner_id: Any) -> ColumnElement[bool]:
    """Whether a job waits for no turn and no process. SQLite lists no runners: its one asks this."""
    is_leased = exists().where(runners.c.id == removals.c.waits_for)
    return or_(
        removals.c.waits_for.is_(None), and_(removals.c.waits_for != runner_id, TURN_IS_OVER, ~is_leased)
    )


_WAITING = Sql(
    select(
        *(removals.c.agent, removals.c.backend, func.count()),
        *(func.min(removals.c.since), func.min(removals.c.due_at)),
    )
    .where(_IS_WORKED_OFF, is_free(bindparam("runner")))
    .group_by(removals.c.agent, removals.c.backend)
)


def add(
    kind: Kind,
    subject: str,
    owner: Owner,
    *,
    waits_for: str | None = None,
    slices: int = SEIZED,
    agent: str = "",
    backend: str = "",
    detail: bytes | None = None,
    due_at: float = AT_ONCE,
) -> Step:
    """Lists a job. It `waits_for` the end of a running response's turn, or of a process."""
    job = {"kind": kind.value, "subject": subject, "owner": owner.bucket, "person": owner.person}
    when = {"waits_for": waits_for, "now": time.time(), "due_at": float(due_at)}
    return _ADD.step(**job, **when, slices=slices, agent=agent, backend=backend, detail=detail)


def scrub_later(tx: Transaction) -> Script:
    """Goes with a commit that removes text."""
    return [add(Kind.SCRUB, "", Owner())] if tx.dialect.name == "sqlite" else []


def note(tx: Transaction, steps: Script) -> None:
    """Stores what has become of some jobs. The row of one that is over may have held a user's name."""
    tx.run_all([*steps, *scrub_later(tx)])


def done(job: Job) -> Step:
    return _DONE.step(**job.as_seen)


def drop(kind: Kind, subject: str) -> Step:
    """Takes back a job that has turned out not to be needed."""
    return _DROP.step(its_kind=kind.value, its_subject=subject)


def call_off(kind: Kind, subject: str) -> Step:
    """Like `drop`, unless the job has stopped waiting."""
    return _CALL_OFF.step(its_kind=kind.value, its_subject=subject)


def release(kind: Kind, subject: str) -> Step:
    """Ends a job's wait, if it is listed."""
    now = time.time()
    return _RELEASE.step(its_kind=kind.value, its_subject=subject, since=now, stamp=now)


def seize(job: Job) -> Step:
    """Lets a write in only while the job is as it was read, and keeps its rows from any commit."""
    return _SEIZE.guard(**job.as_seen)


def postpone(job: Job, times: float = 1) -> Step:
    """Puts off a job that has failed. Each pause is half as long again as the one before it."""
    pause = min(1.5 ** min(job.tries, 20), LONGEST_PAUSE_SECONDS) * times
    return _POSTPONE.step(**job.as_seen, due_at=time.time() + pause, tries=job.tries + 1)


def spread_out(tx: Transaction, jobs: list[Job]) -> None:
    """Postpones jobs that failed together, each by its own time, so that the sound ones get done."""
    tx.run_all(postpone(job, 1 + random.random()) for job in jobs)


def take(tx: Transaction, query: Select[Any], seconds: float) -> list[Job]:
    """Reads jobs, and keeps other processes from them while this one tries them."""
    jobs, until = read(tx, query.with_for_update(skip_locked=True, of=removals)), time.time() + seconds
    tx.run_all(_POSTPONE.step(**job.as_seen, due_at=until, tries=job.tries) for job in jobs)
    return jobs


def take_now(tx: Transaction, seen: list[Job], seconds: float) -> list[Job] | None:
    """Like `take`, for those of an engine's jobs that are still listed, though they be put off or shelved.

    None while one that has never failed is not due: another process has it, or its run is being stopped.
    """
    these = (removals.c.kind == Kind.REMOTE.value, removals.c.subject.in_([job.subject for job in seen]))
    jobs, now = read(tx, where(*these).with_for_update()), time.time()
    if tx.row(where(*these, removals.c.tries == 0, removals.c.due_at > now)):
        return None
    tx.run(removals.update().where(*these, removals.c.due_at.is_not(None)).values(due_at=now + seconds))
    return jobs


def try_a_write(tx: Transaction) -> None:
    """Lists a job and takes it back, since an empty transaction commits even on a full disk or a standby."""
    tx.run_all([add(Kind.FILE, subject := f"probe {tx.shard}", Owner()), drop(Kind.FILE, subject)])


def hurry(tx: Transaction) -> None:
    """Cuts every pause short."""
    tx.run(_HURRY, now=time.time())


def lock_owners(tx: Transaction, owners: Iterable[Owner]) -> None:
    """Has the removals of one owner take turns, since each may lock threads up or down their tree."""
    if tx.dialect.name == "postgresql":
        tx.run(_LOCK_OWNERS, names=sorted({owner.bucket for owner in owners}))


def waiting(tx: Transaction, runner_id: str) -> list[Waiting]:
    return [Waiting(*row) for row in tx.rows(_WAITING, runner=runner_id)]


def due(runner_id: str, agent: str = "", backend: str = "") -> Select[Any]:
    """The query of the jobs for one server, or for the store, that can be done now."""
    place = (removals.c.agent == agent, removals.c.backend == backend)
    query = where(*place, _IS_WORKED_OFF, removals.c.due_at <= time.time(), is_free(runner_id))
    return query.order_by(removals.c.due_at)


def where(*conditions: Any) -> Select[Any]:
    return select(*_FIELDS).where(*conditions)


def read(tx: Transaction, query: Select[Any]) -> list[Job]:
    rows = tx.rows(query)
    return [
        Job(Kind(kind), subject, Owner(bucket, person), *rest)
        for kind, subject, bucket, person, *rest in rows
    ]


def named(tx: Transaction, kind: Kind, subjects: Collection[str]) -> list[Job]:
    """Those of the jobs that are still listed, and wait for no turn."""
    return read(tx, where(removals.c.kind == kind.value, removals.c.subject.in_(subjects), TURN_IS_OVER))


def of_user(user_id: str) -> ColumnElement[bool]:
    """Whether a job is for the data of the end user with this id."""
    return or_(removals.c.owner == user_id, removals.c.person == user_id)
