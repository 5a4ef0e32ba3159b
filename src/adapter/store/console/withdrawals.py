"""Settles what became of a request whose reply was lost: either it began a turn, or it now never will."""

from sqlalchemy import select, text

from adapter.model.request import Caller
from adapter.store.schema.tables import idempotency
from adapter.store.sql import Sql, Transaction

# It begins no request's fingerprint, so one that comes late is refused as another use of its key.
_WITHDRAWN = "withdrawn"
_USE_UP = Sql(
    text(
        "INSERT INTO idempotency VALUES (:key_name, :end_user, :key, :fingerprint, :request, :now) "
        "ON CONFLICT (key_name, end_user, idempotency_key) DO NOTHING"
    )
)


def withdraw(tx: Transaction, caller: Caller, key: str, request_id: str, now: float) -> str | None:
    """Uses up an idempotency key, unless a turn has it. Returns that turn's response id.

    To look would not be enough: the request may still be in a proxy, or wait for a guard.
    """
    owner = {"key_name": caller.key, "end_user": caller.bucket}
    tx.run(_USE_UP, **owner, key=key, fingerprint=_WITHDRAWN, request=request_id, now=now)
    used = select(idempotency.c.response_id).filter_by(**owner, idempotency_key=key)
    return tx.value(used.where(idempotency.c.fingerprint != _WITHDRAWN))
