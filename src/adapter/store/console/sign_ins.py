"""Who is signed in to the console. It is stored, so that every replica knows, and a sign-out is final."""

from collections.abc import Iterable

from sqlalchemy import select

from adapter.store.schema.tables import console_sign_ins as sign_ins
from adapter.store.sql import Transaction


def add(tx: Transaction, digest: str, secret_tag: str, now: float, seconds: float) -> None:
    tx.run(sign_ins.delete().where(sign_ins.c.expires_at <= now))
    tx.run(sign_ins.insert().values(digest=digest, secret_tag=secret_tag, expires_at=now + seconds))


def valid(tx: Transaction, digests: Iterable[str], now: float) -> str | None:
    """Whichever of the digests signed in last."""
    query = select(sign_ins.c.digest).where(sign_ins.c.digest.in_(list(digests)), sign_ins.c.expires_at > now)
    return tx.value(query.order_by(sign_ins.c.expires_at.desc()))


def remove(tx: Transaction, digests: Iterable[str]) -> None:
    tx.run(sign_ins.delete().where(sign_ins.c.digest.in_(list(digests))))


def secret_tags(tx: Transaction) -> set[str]:
    return {tag for (tag,) in tx.rows(select(sign_ins.c.secret_tag).distinct()) if tag}


def remove_tagged(tx: Transaction, tags: Iterable[str]) -> None:
    tx.run(sign_ins.delete().where(sign_ins.c.secret_tag.in_(list(tags))))
