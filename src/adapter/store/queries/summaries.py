"""The columns of a thread that follow from its path, worked out again after a delete.

A delete only lists that as a job. Their paths are read beside the writer, each response once.
"""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, or_, select

from adapter.model import transcript
from adapter.store.queries import paths
from adapter.store.queries import responses as response_queries
from adapter.store.records import HISTORY, RUNNING, Ancestor
from adapter.store.removal import backlog
from adapter.store.removal.backlog import Job, Kind
from adapter.store.schema.tables import threads
from adapter.store.sql import Sql, Transaction, update

THREADS_PER_READ = 5000


class Standing(NamedTuple):
    """What must not have changed for a summary to hold."""

    id: str
    epoch: int
    head_id: str
    status: str


class Summary(NamedTuple):
    digest: int = 0
    preview: str | None = None

    def after(self, step: Ancestor) -> "Summary":
        preview = transcript.preview(step.messages.asked) if self.preview is None else self.preview
        return Summary(transcript.digest(step.history, self.digest), preview)


class Found(NamedTuple):
    job: Job
    at: Standing | None
    summary: Summary | None


_STANDINGS = select(*(threads.c[name] for name in Standing._fields)).where(
    or_(threads.c.kept_depth.is_(None), threads.c.kept_depth >= threads.c.head_depth)
)
_THIS_THREAD = threads.c.id == bindparam("thread")
# It also raises the epoch, so a turn that was planned from the old digest must plan again.
_SET = Sql(update(threads, *Summary._fields, epoch=threads.c.epoch + 1).where(_THIS_THREAD))
_SET_PREVIEW = Sql(update(threads, "preview").where(_THIS_THREAD))


def of_path(steps: list[Ancestor]) -> dict[str, Any]:
    latest = next((step for step in reversed(steps) if step.status in HISTORY), None)
    summary = Summary()
    for step in steps:
        summary = summary.after(step)
    return {
        "latest_id": latest.id if latest else None,
        "latest_depth": latest.depth if latest else 0,
        **summary._asdict(),
    }


def work_out(tx: Transaction, jobs: list[Job]) -> list[Found]:
    these = _STANDINGS.where(threads.c.id.in_([job.subject for job in jobs]))
    standings = {row[0]: Standing(*row) for row in tx.rows(these)}
    parents = paths.parents(tx, [at.head_id for at in standings.values()])
    summaries: dict[str | None, Summary] = {None: Summary()}
    for step in response_queries.steps(tx, list(parents)):
        if (before := summaries.get(parents[step.id])) is not None:  # else it was removed meanwhile
            summaries[step.id] = before.after(step)
    found = ((job, standings.get(job.subject)) for job in jobs)
    return [Found(job, at, summaries.get(at.head_id) if at else None) for job, at in found]


def keep(tx: Transaction, found: list[Found]) -> None:
    """Stores the summaries that still hold. A thread that runs a turn is worked out again after that."""
    backlog.lock_owners(tx, (each.job.owner for each in found))
    these = _STANDINGS.where(threads.c.id.in_([each.job.subject for each in found]))
    now = {row[0]: Standing(*row) for row in tx.rows(these.order_by(threads.c.id).with_for_update())}
    changes, ends = [], []
    for job, at, summary in found:
        if at != now.get(job.subject):
            continue
        if at is None or summary is None:  # the thread is gone, or going
            ends.append(backlog.done(job))
        elif at.status == RUNNING:
            changes.append(_SET_PREVIEW.step(thread=at.id, preview=summary.preview))
            ends.append(backlog.add(Kind.SUMMARY, at.id, job.owner, waits_for=at.head_id))
        else:
            changes.append(_SET.step(thread=at.id, **summary._asdict()))
            ends.append(backlog.done(job))
    backlog.note(tx, [*changes, *ends])
