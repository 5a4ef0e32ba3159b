"""The columns of a thread that follow from its path, worked out again after a delete.

A delete only marks its threads as stale. Their paths are read beside the writer, each response once.
"""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, select, text

from adapter.model import transcript
from adapter.store.queries import responses as response_queries
from adapter.store.records import HISTORY, RUNNING, Ancestor
from adapter.store.schema.tables import responses, stale_threads, threads
from adapter.store.sql import Sql, Step, Transaction, update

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


_STANDINGS = select(*(threads.c[name] for name in Standing._fields))
_THIS_THREAD = threads.c.id == bindparam("thread")
_MARK = Sql(text("INSERT INTO stale_threads VALUES (:thread) ON CONFLICT DO NOTHING"))
_UNMARK = Sql(stale_threads.delete().where(stale_threads.c.thread_id == bindparam("thread")))
_IDLE = Sql(
    select(stale_threads.c.thread_id)
    .where(
        select(threads.c.status).where(threads.c.id == stale_threads.c.thread_id).scalar_subquery() != RUNNING
    )
    .limit(THREADS_PER_READ)
)
# The epoch, or a turn that was planned from the stale columns would write them back.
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


def mark(thread_id: str) -> Step:
    return _MARK.step(thread=thread_id)


def unmark(thread_id: str) -> Step:
    return _UNMARK.step(thread=thread_id)


def waiting(tx: Transaction) -> list[str]:
    return [thread_id for (thread_id,) in tx.rows(_IDLE)]


def work_out(tx: Transaction, thread_ids: list[str]) -> list[tuple[Standing, Summary]]:
    standings = [Standing(*row) for row in tx.rows(_STANDINGS.where(threads.c.id.in_(thread_ids)))]
    links = select(responses.c.id, responses.c.parent_id, responses.c.depth)
    tree = links.where(responses.c.id.in_([at.head_id for at in standings])).cte("tree", recursive=True)
    tree = tree.union(links.join(tree, responses.c.id == tree.c.parent_id))
    parents: dict[str, str | None] = dict(tx.rows(select(tree.c.id, tree.c.parent_id).order_by(tree.c.depth)))
    summaries: dict[str | None, Summary] = {None: Summary()}
    for step in response_queries.steps(tx, list(parents)):
        if (before := summaries.get(parents[step.id])) is not None:  # else it was removed meanwhile
            summaries[step.id] = before.after(step)
    return [(at, summaries[at.head_id]) for at in standings if at.head_id in summaries]


def keep(tx: Transaction, found: list[tuple[Standing, Summary]]) -> None:
    """Stores the summaries that still hold. A thread stays stale while it runs a turn."""
    these = _STANDINGS.where(threads.c.id.in_([at.id for at, _ in found]))
    now = {Standing(*row) for row in tx.rows(these.order_by(threads.c.id).with_for_update())}
    idle = [(at.id, summary) for at, summary in found if at in now and at.status != RUNNING]
    busy = [(at.id, summary) for at, summary in found if at in now and at.status == RUNNING]
    tx.run_all(_SET.step(thread=thread_id, **summary._asdict()) for thread_id, summary in idle)
    tx.run_all(unmark(thread_id) for thread_id, _ in idle)
    tx.run_all(_SET_PREVIEW.step(thread=thread_id, preview=summary.preview) for thread_id, summary in busy)
