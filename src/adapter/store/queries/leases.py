"""Which process runs which turn, and what becomes of a turn whose process is gone."""

from sqlalchemy import bindparam, select, text

from adapter.model.journal import Entry
from adapter.model.run_state import RunState
from adapter.store.queries import responses, signals, threads
from adapter.store.records import Messages, Thread, decode_messages, decode_run_state
from adapter.store.schema.tables import responses as response_rows
from adapter.store.schema.tables import runners, running
from adapter.store.schema.tables import threads as thread_rows
from adapter.store.sql import Script, Sql, Transaction, update

LEASE_SECONDS = 9
SOLE_SERVER = "server"
"""The row that marks a SQLite store as being served. It is no lease, and no turn names it."""
# The database's clock, so that replicas need not agree on the time.
_NOW = "extract(epoch FROM clock_timestamp())"

_RENEW = Sql(
    text(
        f"INSERT INTO runners VALUES (:id, {_NOW} + {LEASE_SECONDS}) "
        "ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at"
    )
)
_FORGET_EXPIRED = Sql(
    text(
        "DELETE FROM runners WHERE id IN "
        f"(SELECT id FROM runners WHERE expires_at < {_NOW} FOR UPDATE SKIP LOCKED)"
    )
)
_ANY_EXPIRED = Sql(text(f"SELECT 1 FROM runners WHERE expires_at < {_NOW} LIMIT 1"))
_MARK = Sql(text("INSERT INTO runners VALUES (:id, 0) ON CONFLICT (id) DO NOTHING"))
_GIVE_UP = Sql(text("DELETE FROM runners WHERE id = :id"))
_ORPHANS = Sql(
    select(running.c.response_id, running.c.runner_id).where(running.c.runner_id.not_in(select(runners.c.id)))
)
_HOLDER = Sql(select(running.c.runner_id).where(running.c.response_id == bindparam("response")))
_HAS_LEASE = Sql(
    text(
        "SELECT 1 FROM running JOIN runners ON id = runner_id "
        f"WHERE response_id = :response AND expires_at > {_NOW}"
    )
)
_HELD = Sql(select(running.c.response_id).where(running.c.runner_id == bindparam("id")))
_ASK_TO_CANCEL = Sql(update(running, cancel_asked=1).where(running.c.response_id == bindparam("response")))
_ASKED_TO_CANCEL = Sql(
    select(running.c.response_id).where(running.c.runner_id == bindparam("id"), running.c.cancel_asked == 1)
)
_RUNNING_TURN = Sql(
    select(response_rows.c.messages, running.c.state, *thread_rows.c)
    .join_from(running, response_rows, response_rows.c.id == running.c.response_id)
    .join(thread_rows, thread_rows.c.id == running.c.thread_id)
    .where(running.c.response_id == bindparam("response"))
)


def renew(runner_id: str) -> Script:
    return [_RENEW.step(id=runner_id)]


def asked_to_cancel(tx: Transaction, runner_id: str) -> list[str]:
    """A replica's turns that another wants cancelled."""
    return tx.column(_ASKED_TO_CANCEL, id=runner_id)


def give_up(runner_id: str) -> Script:
    return [_GIVE_UP.step(id=runner_id)]


def any_expired(tx: Transaction) -> bool:
    return bool(tx.row(_ANY_EXPIRED))


def forget_expired(tx: Transaction) -> int:
    return tx.run(_FORGET_EXPIRED)


def mark_as_served(tx: Transaction) -> bool:
    """Returns whether the process before has left its mark behind."""
    return not tx.run(_MARK, id=SOLE_SERVER)


def orphans(tx: Transaction) -> list[tuple[str, str]]:
    """Each running turn whose process holds no lease, with that process. On SQLite that is all of them."""
    return tx.rows(_ORPHANS)


def holder(tx: Transaction, response_id: str) -> str | None:
    """The process that a running turn's row names."""
    found: str | None = tx.value(_HOLDER, response=response_id)
    return found


def has_lease(tx: Transaction, response_id: str) -> bool:
    """Whether the lease of a running turn's process has yet to run out. Only for PostgreSQL."""
    return bool(tx.row(_HAS_LEASE, response=response_id))


def held_by(tx: Transaction, runner_id: str) -> list[str]:
    return tx.column(_HELD, id=runner_id)


def ask_to_cancel(tx: Transaction, response_id: str) -> None:
    tx.run(_ASK_TO_CANCEL, response=response_id)
    signals.announce(tx, f"{signals.CANCEL} {response_id}")


def as_flushed(tx: Transaction, response_id: str) -> tuple[Thread, Messages, RunState, list[Entry]] | None:
    """A running turn's thread, its messages as its row has them, its state and its journal."""
    if (row := tx.row(_RUNNING_TURN, response=response_id)) is None:
        return None
    thread = threads.thread_of(row[2:])
    state = decode_run_state(row[1]) if row[1] else RunState(epoch=thread.epoch)
    return thread, decode_messages(row[0]), state, responses.flushed(tx, response_id)
