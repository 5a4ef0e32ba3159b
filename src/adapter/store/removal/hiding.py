"""The first commit of a removal. It takes a thing from every read and turn, and lists what must follow."""

import heapq
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import bindparam, case, exists, null, or_, select

from adapter.model import transcript
from adapter.model.events import Usage
from adapter.model.spending import day_of
from adapter.store.queries import leases, ledger, parts, paths
from adapter.store.queries import responses as response_queries
from adapter.store.queries import threads as thread_queries
from adapter.store.records import DELETED, RUNNING, Context, EngineState, Messages, Thread, encode
from adapter.store.removal import backlog, deleted_turns, inherited, remote
from adapter.store.removal.backlog import Key, Kind, Owner
from adapter.store.schema.tables import responses, threads
from adapter.store.sql import Script, Sql, Step, Transaction, update

THREADS_PER_STATEMENT = 1000
NO_SESSION = encode(EngineState(dropped=True))


class _Standing(NamedTuple):
    """What hiding needs of a thread."""

    id: str
    key_name: str
    end_user: str
    safety_identifier: str | None
    parent_id: str | None
    fork_depth: int
    head_id: str
    status: str
    kept_depth: int | None

    @property
    def owner(self) -> Owner:
        return Owner.of(self.key_name, self.end_user, self.safety_identifier)

    def job(self) -> Step:
        turn = self.head_id if self.status == RUNNING else None
        return backlog.add(Kind.THREAD, self.id, self.owner, waits_for=turn)


_THIS_THREAD = threads.c.id == bindparam("thread")
_THIS_RESPONSE = responses.c.id == bindparam("response")
_THROUGH = threads.c.id.in_(paths.threads_through())
_HOLD_THROUGH = Sql(thread_queries.WITHOUT_CONTEXT.where(_THROUGH).order_by(threads.c.id).with_for_update())
_WAS_LATEST = threads.c.latest_id == bindparam("response")
_FORGET = Sql(
    update(
        threads,
        epoch=threads.c.epoch + 1,
        engine_state=NO_SESSION,
        preview=case((threads.c.preview == bindparam("its_preview"), null()), else_=threads.c.preview),
        latest_id=case((_WAS_LATEST, bindparam("latest_id")), else_=threads.c.latest_id),
        latest_depth=case((_WAS_LATEST, bindparam("latest_depth")), else_=threads.c.latest_depth),
    ).where(_THROUGH)
)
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
        **dict.fromkeys(("estimated_input", "estimated_output")),
        **dict.fromkeys(("input_tokens", "output_tokens", "ran_tools"), 0),
    ).where(_THIS_RESPONSE)
)

_STANDINGS = select(*(threads.c[name] for name in _Standing._fields))
_IS_LIVE = threads.c.kept_depth.is_(None)
_HIDE = update(
    threads,
    hidden=DELETED,
    kept_depth=0,
    epoch=threads.c.epoch + 1,
    context=encode(Context()),
    **dict.fromkeys(("chat", "label")),
)
_HOLD = Sql(_STANDINGS.where(_THIS_THREAD).with_for_update())
_KEEP = Sql(update(threads, "kept_depth", epoch=threads.c.epoch + 1).where(_THIS_THREAD))
_forks = threads.alias("forks")
_FORK_STANDS = or_(_forks.c.kept_depth.is_(None), _forks.c.kept_depth > 0)
_HAS_FORK = exists().where(_forks.c.parent_id == threads.c.id, _FORK_STANDS)
_DEEPEST_FORK = Sql(
    select(_forks.c.fork_depth)
    .where(_forks.c.parent_id == bindparam("thread"), _FORK_STANDS)
    .order_by(_forks.c.fork_depth.desc())
    .limit(1)
)


def preview_of(tx: Transaction, response_id: str) -> str | None:
    """The preview that a thread has if this response's prompt is its first."""
    prompt = parts.start_of_prompt(tx, response_id)
    return transcript.preview([prompt]) if prompt else None


def hide_response(tx: Transaction, response_id: str, preview: str | None) -> list[Key]:
    """Empties an ended response and leaves its place in the tree. Every thread through it will reseed.

    Returns the store's jobs, or none if there is no such response.
    """
    place = response_queries.place(tx, response_id)
    if place is None or place.status in (RUNNING, DELETED):
        return []
    backlog.lock_owners(tx, [Owner.of(place.key_name, place.end_user)])
    where = {"thread": place.thread_id, "depth": place.depth}
    through = _hold_through(tx, where)
    if response_queries.place(tx, response_id) != place:
        return []  # another replica held the locks, and deleted it

    owner = next(Owner.of_thread(thread) for thread in through if thread.id == place.thread_id)
    stored = parts.in_row(tx, response_id)
    seeds = Messages(stored.seeds, in_parts=("seeds",) if "seeds" in stored.in_parts else ())
    parent_id, ended_at, *tokens = tx.rows(_ENDED, response=response_id)[0]
    given = inherited.given_by(tx, response_id, parent_id)
    latest = thread_queries.latest(tx, parent_id)
    tx.run(_FORGET, response=response_id, its_preview=preview, **where, **latest)
    tx.run_all(
        [
            deleted_turns.before_emptying(response_id),
            _EMPTY.step(response=response_id, messages=encode(seeds)),
            ledger.hide_from_user(place, day_of(ended_at), Usage(*tokens)),
            backlog.add(Kind.RESPONSE, response_id, owner),
            *(backlog.add(Kind.SUMMARY, thread.id, Owner.of_thread(thread)) for thread in through),
            *_leave_engines(through),
        ]
    )
    jobs = [Key(Kind.RESPONSE, response_id), *(Key(Kind.SUMMARY, thread.id) for thread in through)]
    if given:
        inherited.take_from_threads(tx, [thread.id for thread in through], response_id, given)
        tx.run_all([backlog.add(Kind.CONTEXT, response_id, owner, detail=encode(given))])
        jobs.append(Key(Kind.CONTEXT, response_id))
    return jobs


def _leave_engines(through: list[Thread]) -> Script:
    """Lists the threads' sessions, a running turn's for after its end. Like steps share a round trip."""
    each = [
        remote.abandon_all(thread, thread.head_id if thread.status == RUNNING else None) for thread in through
    ]
    return [*(steps[0] for steps in each), *(step for steps in each for step in steps[1:])]


def _hold_through(tx: Transaction, where: dict[str, Any]) -> list[Thread]:
    """Locks the threads, and then any fork that was made while it waited for them."""
    held, found = None, tx.rows(_HOLD_THROUGH, **where)
    while tx.dialect.name == "postgresql" and found != held:
        held, found = found, tx.rows(_HOLD_THROUGH, **where)
    return [thread_queries.thread_of(row) for row in found]


def hide_thread(tx: Transaction, thread_id: str) -> list[Key]:
    return hide_threads(tx, threads.c.id == thread_id, limit=1)


def hide_threads(tx: Transaction, *conditions: Any, limit: int) -> list[Key]:
    """Hides up to `limit` threads, but for the responses that forks stand on, and has their turns cancelled.

    The new epoch stops a claim that was planned before. Returns the jobs, or none if no thread matches.
    """
    found = [_Standing(*row) for row in tx.rows(_STANDINGS.where(_IS_LIVE, *conditions).limit(limit))]
    if not found:
        return []
    backlog.lock_owners(tx, (thread.owner for thread in found))
    hidden: list[_Standing] = []
    for some in _in_batches([thread.id for thread in found]):
        held = _STANDINGS.where(some, _IS_LIVE, *conditions).order_by(threads.c.id).with_for_update()
        if rows := [_Standing(*row) for row in tx.rows(held)]:
            tx.run(_HIDE.where(threads.c.id.in_([thread.id for thread in rows])))
            hidden += rows
    tx.run_all(thread.job() for thread in hidden)
    for thread in hidden:
        if thread.status == RUNNING:
            leases.ask_to_cancel(tx, thread.head_id)
    changed = [thread.id for thread in hidden] + _settle(tx, hidden)
    return [Key(Kind.THREAD, thread_id) for thread_id in dict.fromkeys(changed)]


def _settle(tx: Transaction, hidden: list[_Standing]) -> list[str]:
    """Works out again how much of each deleted thread its forks need. Returns those for which that changed.

    It goes up the tree only as far as something changes.
    """
    unsure = [thread.id for thread in hidden]
    with_forks = select(threads.c.fork_depth, threads.c.id).where(_HAS_FORK)
    found = [row for some in _in_batches(unsure) for row in tx.rows(with_forks.where(some))]
    parents = sorted({thread.parent_id for thread in hidden if thread.parent_id} - set(unsure))
    deleted = select(threads.c.fork_depth, threads.c.id).where(~_IS_LIVE)
    found += (row for some in _in_batches(parents) for row in tx.rows(deleted.where(some)))
    pending = sorted((-depth, thread_id) for depth, thread_id in found)  # forks before their parents
    changed = []
    while pending:
        thread = _Standing(*tx.rows(_HOLD, thread=heapq.heappop(pending)[1])[0])
        if thread.kept_depth is None:
            continue
        needed = tx.value(_DEEPEST_FORK, thread=thread.id) or 0
        if needed != thread.kept_depth:
            tx.run_all([_KEEP.step(thread=thread.id, kept_depth=needed), thread.job()])
            changed.append(thread.id)
            if thread.parent_id and not (needed and thread.kept_depth):
                heapq.heappush(pending, (-thread.fork_depth, thread.parent_id))
    return changed


def _in_batches(thread_ids: list[str]) -> Iterator[Any]:
    for start in range(0, len(thread_ids), THREADS_PER_STATEMENT):
        yield threads.c.id.in_(thread_ids[start : start + THREADS_PER_STATEMENT])
