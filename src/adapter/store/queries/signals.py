"""Tells other replicas, on commit, of work for them. A trigger on `running` announces progress."""

from sqlalchemy import text

from adapter.store.sql import Sql, Transaction

CHANNEL = "responses_adapter"
CANCEL = "cancel"
HELD_STEPS = "held_steps"

_NOTIFY = Sql(text(f"SELECT pg_notify('{CHANNEL}', :payload)"))


def announce(tx: Transaction, signal: str) -> None:
    if tx.dialect.name == "postgresql":
        tx.run(_NOTIFY, payload=signal)
