"""Who is signed in to the console. It is stored, so that every replica knows, and a sign-out is final."""

from collections.abc import Iterable

from sqlalchemy import select

from adapter.store.schema.tables import console_sign_ins as sign_ins
from adapter.store.sql import Transaction


def add(tx: Transaction, digest: str, now: float, seconds: float) -> None:
    tx.run(sign_ins.delete().where(sign_ins.c.expires_at <= now))
    tx.run(sign_ins.insert().values(digest=digest, expires_at=now + seconds))


def valid(tx: Transaction, digests: Iterable[str], now: float) -> str | None:
    """Whichever of the digests is signed in."""
    query = select(sign_ins.c.digest).where(sign_ins.c.digest.in_(list(digests)), sign_ins.c.expires_at > now)
    row = tx.row(query)
    return row[0] if row else None


def remove(tx: Transaction, digest: str) -> None:
    tx.run(sign_ins.delete().where(sign_ins.c.digest == digest))
