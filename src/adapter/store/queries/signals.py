"""Tells other replicas, on commit, that a running turn has news or should stop."""

from sqlalchemy import text

from adapter.store.sql import Sql, Transaction

CHANNEL = "responses_adapter"
PROGRESS = "progress"
CANCEL = "cancel"

_NOTIFY = Sql(text(f"SELECT pg_notify('{CHANNEL}', :payload)"))


def announce(tx: Transaction, signal: str, response_id: str) -> None:
    if tx.dialect.name == "postgresql":
        tx.run(_NOTIFY, payload=f"{signal} {response_id}")
