"""Erasing one end user of one key."""

from collections.abc import Mapping
from typing import Any

import msgspec
from sqlalchemy import and_, exists, func, or_, select, union

from adapter.model.ids import first_id_at
from adapter.model.remains import MEMORIES, Remain
from adapter.model.spending import day_of
from adapter.store.queries import files as file_queries
from adapter.store.queries import ledger as ledger_queries
from adapter.store.queries.person import Person
from adapter.store.records import encode
from adapter.store.removal import backlog, hiding, remote
from adapter.store.removal.backlog import Job, Key, Kind, Owner
from adapter.store.removal.expiry import delete_rows
from adapter.store.schema.tables import files, idempotency, ledger, removals, responses, running, threads
from adapter.store.sql import Transaction

ROWS_PER_COMMIT = 10_000
"""Of threads, and of files. To hide more at once would keep other callers' turns waiting for seconds."""
# As an expression, or the planner might read everyone's jobs of a kind.
_IS_REMOTE = removals.c.kind.concat("") == Kind.REMOTE.value


class Erasure(msgspec.Struct, frozen=True, omit_defaults=True):
    """The detail of a user's job. It holds the name only until the job is done."""

    person: Person
    before: float | None = None
    """For an erasure that is repeated: what the user has stored since then stays."""
    agents: tuple[str, ...] = ()
    """Those whose engines may have memories of the user."""
    has_more: bool = False


def holdings(tx: Transaction, erasure: Erasure) -> tuple[int, int]:
    """How many threads and files there are to erase."""
    kept = files.c.state.in_(file_queries.KEPT)
    count, live = select(func.count()), threads.c.kept_depth.is_(None)
    of_threads, of_files = count.where(*_threads(erasure), live), count.where(*_files(erasure), kept)
    return tx.value(of_threads) or 0, tx.value(of_files) or 0


def hide(tx: Transaction, erasure: Erasure) -> list[Key]:
    """Hides all that the user has, and lists the rest. Returns the jobs for threads and files."""
    person = erasure.person
    listed = [_decoded(job).agents for job in backlog.named(tx, Kind.USER, [person.id])]
    talked_to = union(
        select(threads.c.agent).where(*_threads(erasure)), select(ledger.c.agent).where(*_spending(erasure))
    )
    agents = set(erasure.agents).union(*listed, tx.column(talked_to))
    backlog.lock_owners(tx, {Owner.of(person.key, bucket) for bucket in (person.user, "")})
    has_more = _forget_requests(tx, erasure)
    jobs = file_queries.hide(tx, *_files(erasure), limit=ROWS_PER_COMMIT)
    has_more |= len(jobs) == ROWS_PER_COMMIT
    room = ROWS_PER_COMMIT  # a fork can be made while the threads are being locked
    while room > 0 and (more := hiding.hide_threads(tx, *_threads(erasure), limit=room)):
        jobs += more
        room -= len(more)
    rest = msgspec.structs.replace(erasure, agents=tuple(sorted(agents)), has_more=has_more or room <= 0)
    tx.run_all([backlog.add(Kind.USER, person.id, Owner(person.id), detail=encode(rest))])
    return jobs


def go_on(tx: Transaction, job: Job) -> list[Key]:
    """Hides what the first commit had no room for. It ends the job once the user's threads are gone."""
    erasure = _decoded(job)
    if erasure.has_more:
        return [*hide(tx, erasure), job.key]
    if tx.row(backlog.where(backlog.of_user(job.subject), removals.c.kind == Kind.THREAD.value).limit(1)):
        return []
    if _forget_requests(tx, erasure):  # again, since a turn that was running has counted its end
        return [job.key]
    person = erasure.person
    newer = select(threads.c.id).where(person.has_thread, threads.c.kept_depth.is_(None))
    if person.user and not tx.row(newer.limit(1)):  # else the memories may be of what they have said since
        memories = remote.Remote(Remain(person.id, kind=MEMORIES), person.key, person.user)
        tx.run_all(remote.abandon_for_user(agent, memories, job.owner) for agent in erasure.agents)
    tx.run_all([backlog.done(job)])
    return []


def jobs_in_store(tx: Transaction, person: Person) -> list[Job]:
    """A batch of those that can be done now. What is staged for the user is taken from its process."""
    is_theirs = or_(backlog.of_user(person.id), removals.c.owner == "")  # an earlier format named no owner
    kinds = [kind.value for kind in Kind if kind not in (Kind.SOCKET, Kind.SCRUB, Kind.REMOTE)]
    query = backlog.where(is_theirs, removals.c.kind.in_(kinds), backlog.TURN_IS_OVER)
    return backlog.read(tx, query.limit(backlog.JOBS_PER_READ))


def jobs_in_engines(tx: Transaction, person: Person, after: str) -> list[Job]:
    """A batch of all that engines still hold, even what is not due or cannot be deleted."""
    query = backlog.where(backlog.of_user(person.id), _IS_REMOTE)
    query = query.where(removals.c.thread_id.is_(None), backlog.TURN_IS_OVER, removals.c.subject > after)
    return backlog.read(tx, query.order_by(removals.c.subject).limit(backlog.JOBS_PER_READ))


def awaited_turns(tx: Transaction, person: Person) -> list[str]:
    """The running turns that hold up the user's jobs."""
    holds_up = select(removals.c.waits_for).where(backlog.of_user(person.id))
    return tx.column(select(running.c.response_id).where(running.c.response_id.in_(holds_up)))


def is_known(tx: Transaction, person: Person) -> bool:
    """Whether anything is stored of the user, or listed."""
    held = [select(threads.c.id).where(person.has_thread), backlog.where(backlog.of_user(person.id))]
    held += (select(table.c.key_name).where(person.owns(table)) for table in (files, idempotency))
    held.append(select(ledger.c.key_name).where(ledger_queries.names(person)))
    return any(tx.row(query.limit(1)) for query in held)


def among_stored(tx: Transaction, erased: Mapping[tuple[str, str], float]) -> list[Erasure]:
    """The erasures to repeat, given when each was made, by key and user id."""
    found = []
    for key in sorted({key for key, _ in erased}):
        tables = (threads, files, idempotency, ledger)
        named = [select(table.c.end_user).where(table.c.key_name == key) for table in tables]
        named[-1] = named[-1].where(ledger.c.shard != ledger_queries.ERASED)
        shared = select(threads.c.safety_identifier).where(Person(key, "").owns(threads))
        for (name,) in tx.large_rows(union(*named, shared)):
            if name is not None and (before := erased.get((key, Person(key, name).id))):
                found.append(Erasure(Person(key, name), before))
    return found


def _forget_requests(tx: Transaction, erasure: Erasure) -> bool:
    """Takes the user's name out of the ledger, and deletes their idempotency keys. True if more is left."""
    person = erasure.person
    keys = [person.owns(idempotency)]
    if person.user and tx.row(select(threads.c.id).where(person.is_named_in_thread).limit(1)):
        its_turn = (responses.c.id == idempotency.c.response_id, threads.c.id == responses.c.thread_id)
        is_shared = Person(person.key, "").owns(idempotency)
        keys = [or_(*keys, and_(is_shared, exists().where(*its_turn, person.is_named_in_thread)))]
    if erasure.before:
        keys.append(idempotency.c.created_at < erasure.before)
    counts = (
        ledger_queries.take_name_from(tx, *_spending(erasure), limit=ROWS_PER_COMMIT),
        delete_rows(tx, idempotency, *keys, limit=ROWS_PER_COMMIT),
    )
    return ROWS_PER_COMMIT in counts


def _threads(erasure: Erasure) -> list[Any]:
    return [erasure.person.has_thread, *([threads.c.created_at < erasure.before] if erasure.before else [])]


def _files(erasure: Erasure) -> list[Any]:
    older = [files.c.id < first_id_at(erasure.before)] if erasure.before else []
    return [erasure.person.owns(files), *older]


def _spending(erasure: Erasure) -> list[Any]:
    older = [ledger.c.day <= day_of(erasure.before)] if erasure.before else []
    return [ledger_queries.names(erasure.person), *older]


def _decoded(job: Job) -> Erasure:
    return msgspec.json.decode(job.detail or b"", type=Erasure)
