"""Which process runs which turn, and what becomes of a turn whose process is gone."""

import time

from sqlalchemy import bindparam, select, text

from adapter.model.journal import interrupted
from adapter.store.queries import lifecycle, responses, signals, threads
from adapter.store.records import Diagnosis
from adapter.store.schema.tables import runners, running
from adapter.store.sql import Sql, Transaction, update

LEASE_SECONDS = 9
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
_ORPHANS = Sql(select(running.c.response_id).where(running.c.runner_id.not_in(select(runners.c.id))))
_HELD = Sql(select(running.c.response_id).where(running.c.runner_id == bindparam("id")))
_ASK_TO_CANCEL = Sql(update(running, cancel_asked=1).where(running.c.response_id == bindparam("response")))
_ASKED_TO_CANCEL = Sql(
    select(running.c.response_id).where(running.c.runner_id == bindparam("id"), running.c.cancel_asked == 1)
)


def renew(tx: Transaction, runner_id: str) -> list[str]:
    """Extends a replica's lease. Returns its turns that another replica wants cancelled."""
    tx.run(_RENEW, id=runner_id)
    return [response_id for (response_id,) in tx.rows(_ASKED_TO_CANCEL, id=runner_id)]


def forget_expired(tx: Transaction) -> None:
    tx.run(_FORGET_EXPIRED)


def orphans(tx: Transaction) -> list[str]:
    """Running turns whose process holds no lease. SQLite has no leases, so there it is all of them."""
    return [response_id for (response_id,) in tx.rows(_ORPHANS)]


def held_by(tx: Transaction, runner_id: str) -> list[str]:
    return [response_id for (response_id,) in tx.rows(_HELD, id=runner_id)]


def ask_to_cancel(tx: Transaction, response_id: str) -> None:
    tx.run(_ASK_TO_CANCEL, response=response_id)
    signals.announce(tx, signals.CANCEL, response_id)


def fail_orphan(tx: Transaction, response_id: str, unused_key: str | None = None) -> bool:
    """Ends a turn as failed, with the text that it had flushed. False if it was not running.

    `unused_key` is its idempotency key, if the turn surely never reached the engine.
    """
    if not lifecycle.release(tx, response_id):
        return False
    place = responses.place(tx, response_id)
    thread = place and threads.get(tx, place.thread_id)
    assert place and thread  # whatever removes them removes the row in `running` first
    outcome = lifecycle.Outcome(
        place=place,
        thread=thread,
        messages=responses.messages(tx, response_id),
        entries=responses.flushed(tx, response_id),
        end=interrupted(time.time(), cut=True),
        diagnosis=Diagnosis(thread.engine_state.session_id, detail="the process that ran the turn is gone"),
        unused_key=unused_key,
    )
    lifecycle.record(tx, outcome)
    return True
