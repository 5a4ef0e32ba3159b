"""Tells other replicas, on commit, that a turn should stop. A trigger on `running` announces progress."""

from sqlalchemy import text

from adapter.store.sql import Sql, Transaction

CHANNEL = "responses_adapter"
CANCEL = "cancel"

_NOTIFY = Sql(text(f"SELECT pg_notify('{CHANNEL}', :payload)"))


def announce_cancel(tx: Transaction, response_id: str) -> None:
    if tx.dialect.name == "postgresql":
        tx.run(_NOTIFY, payload=f"{CANCEL} {response_id}")
