"""Takes the responses off deleted threads, newest first, and then the threads themselves."""

from sqlalchemy import bindparam, func

from adapter.store.queries import contexts, parts, paths
from adapter.store.queries import responses as response_queries
from adapter.store.queries import threads as thread_queries
from adapter.store.records import RUNNING, Thread, encode
from adapter.store.removal import backlog, deleted_turns, remote
from adapter.store.removal.backlog import Job, Key, Kind
from adapter.store.removal.hiding import NO_SESSION
from adapter.store.schema.tables import responses, threads, unanswered
from adapter.store.sql import Script, Sql, Transaction, update

THREADS_PER_BATCH = 100
RESPONSES_PER_BATCH = 200
BYTES_PER_BATCH = 4 << 20

_THIS_THREAD = threads.c.id == bindparam("thread")
_BYTES = sum(func.coalesce(func.length(responses.c[name]), 0) for name in ("messages", "entries", "context"))
_LAST_RESPONSES = paths.walk(responses.c.depth, responses.c.id, responses.c.parent_id, _BYTES)
_DROP_RESPONSE = Sql(responses.delete().where(responses.c.id == bindparam("response")))
_DROP_UNANSWERED = Sql(unanswered.delete().where(unanswered.c.response_id == bindparam("response")))
_DROP_THREAD = Sql(threads.delete().where(_THIS_THREAD))
_MOVE_HEAD = Sql(update(threads, "head_id", "head_depth", engine_state=NO_SESSION).where(_THIS_THREAD))
_AS_IT_WAS = ("status", "context", "latest_id", "latest_depth", "preview", "safety_identifier")
_CUT = Sql(update(threads, *_AS_IT_WAS, digest=0).where(_THIS_THREAD))


def shorten(tx: Transaction, jobs: list[Job]) -> list[Key]:
    """One commit's share of some threads' jobs. Returns those that are not done, and those that follow."""
    backlog.lock_owners(tx, (job.owner for job in jobs))
    these = thread_queries.WITHOUT_CONTEXT.where(threads.c.id.in_([job.subject for job in jobs]))
    held = {row[0]: row for row in tx.rows(these.order_by(threads.c.id).with_for_update())}
    steps: Script = []
    following: list[Key] = []
    room = BYTES_PER_BATCH
    for job in jobs:
        if job.subject not in held:
            steps.append(backlog.done(job))
        elif room <= 0:
            following.append(job.key)
        elif (thread := thread_queries.thread_of(held[job.subject])).status != RUNNING:
            room = _shorten(tx, thread, job, room, steps, following)
    # No step depends on one of another thread, so like ones can share a round trip.
    order = list(dict.fromkeys(step.sql for step in steps))
    tx.run_all(sorted(steps, key=lambda step: order.index(step.sql)))
    return following


def _shorten(
    tx: Transaction, thread: Thread, job: Job, room: int, steps: Script, following: list[Key]
) -> int:
    """Adds one thread's steps, and the jobs that follow from them. Returns the room that is left."""
    assert thread.kept_depth is not None
    floor = max(thread.kept_depth, thread.fork_depth)
    head_id, head_depth = thread.head_id, thread.head_depth
    last = tx.rows(_LAST_RESPONSES, head=head_id, below=max(floor, head_depth - RESPONSES_PER_BATCH))
    for depth, response_id, parent_id, size in sorted(last, reverse=True):
        if room <= 0:
            break
        room -= size + BYTES_PER_BATCH // RESPONSES_PER_BATCH
        steps += deleted_turns.before_dropping(response_id)
        steps += (statement.step(response=response_id) for statement in (_DROP_RESPONSE, _DROP_UNANSWERED))
        steps.append(backlog.add(Kind.RESPONSE, response_id, job.owner))
        following.append(Key(Kind.RESPONSE, response_id))
        head_id, head_depth = parent_id, depth - 1
    steps += remote.abandon_all(thread)
    if head_depth > floor:
        steps.append(_MOVE_HEAD.step(thread=thread.id, head_id=head_id, head_depth=head_depth))
        following.append(job.key)
    elif thread.kept_depth:
        # Only if the last kept response has no prompt can the preview be of one that has gone.
        preview = thread.preview if parts.start_of_prompt(tx, head_id) else None
        steps += (*_end_at(tx, thread, head_id, head_depth, preview), backlog.done(job))
        if preview is None:
            steps.append(backlog.add(Kind.SUMMARY, thread.id, job.owner))
            following.append(Key(Kind.SUMMARY, thread.id))
    else:
        steps += (_DROP_THREAD.step(thread=thread.id), backlog.done(job))
    return room


def _end_at(tx: Transaction, thread: Thread, head_id: str, head_depth: int, preview: str | None) -> Script:
    """Leaves a thread as it was after the last response that a fork stands on."""
    head = response_queries.place(tx, head_id)
    assert head  # it is the thread's own, and the thread is locked
    cut = _CUT.step(
        thread=thread.id,
        status=head.status,
        context=encode(contexts.at(tx, head_id)),
        preview=preview,
        safety_identifier=thread.safety_identifier_at(head_depth),
        **thread_queries.latest(tx, head_id),
    )
    return [_MOVE_HEAD.step(thread=thread.id, head_id=head_id, head_depth=head_depth), cut]
