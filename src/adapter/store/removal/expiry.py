"""What goes by the clock. Each function is one batch, and returns 0 or no jobs once nothing is left."""

from typing import Any

from sqlalchemy import Table, select, tuple_

from adapter.model.ids import first_id_at
from adapter.model.spending import day_of
from adapter.store.queries import files as file_queries
from adapter.store.queries import ledger, rates
from adapter.store.queries.responses import IDEMPOTENCY_SECONDS
from adapter.store.queries.unanswered import RETRY_SECONDS
from adapter.store.records import RUNNING
from adapter.store.removal import deleted_turns, hiding
from adapter.store.removal.backlog import Key
from adapter.store.schema.tables import deleted_turns as deleted_rows
from adapter.store.schema.tables import files, idempotency, running, threads, unanswered
from adapter.store.sql import Transaction

THREADS_PER_BATCH = 200
ROWS_PER_BATCH = 500


def hide_unused(tx: Transaction, before: float) -> list[Key]:
    """Hides threads that have had no turn since a time, and then uploads as old that no message holds."""
    is_unused = (threads.c.updated_at < before, threads.c.status != RUNNING)
    if jobs := hiding.hide_threads(tx, *is_unused, limit=THREADS_PER_BATCH):
        return jobs
    old_upload = (files.c.state == file_queries.UPLOADED, files.c.created_at < before, file_queries.UNUSED)
    return file_queries.hide(tx, *old_upload, limit=ROWS_PER_BATCH)


def forget_stale(tx: Transaction, now: float) -> int:
    """What has no use whatever the retention: old idempotency keys, marks for retries, and counts."""
    count = delete_rows(tx, idempotency, idempotency.c.created_at < now - IDEMPOTENCY_SECONDS)
    is_over = unanswered.c.response_id.not_in(select(running.c.response_id))
    count += delete_rows(tx, unanswered, unanswered.c.changed_at < now - RETRY_SECONDS, is_over)
    count += rates.forget_past(tx, ROWS_PER_BATCH)
    count += ledger.fold_totals(tx, day_of(now) - 1, ROWS_PER_BATCH)
    return count + delete_rows(
        tx, deleted_rows, deleted_rows.c.id < first_id_at(now - deleted_turns.KEPT_SECONDS)
    )


def delete_rows(tx: Transaction, table: Table, *conditions: Any, limit: int = ROWS_PER_BATCH) -> int:
    batch = select(*table.primary_key).where(*conditions).limit(limit)
    return tx.run(table.delete().where(tuple_(*table.primary_key).in_(batch)))
