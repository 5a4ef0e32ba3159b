"""What a key, or one of its end users, has used of its limits. `user` is None for the key as a whole."""

from collections.abc import Collection

from sqlalchemy import func, select

from adapter.store.queries.files import SYSTEM
from adapter.store.schema.tables import files
from adapter.store.sql import Transaction


def stored_bytes(tx: Transaction, key: str, user: str | None, without: Collection[str]) -> int:
    """The size of uploaded and inline files. `without` has the ids of those that are not to be counted."""
    query = select(func.sum(files.c.size)).where(files.c.key_name == key, files.c.purpose != SYSTEM)
    if user is not None:
        query = query.where(files.c.end_user == user)
    if without:
        query = query.where(files.c.id.not_in(list(without)))
    return int(tx.value(query) or 0)
