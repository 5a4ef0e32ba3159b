"""What a key, or one of its end users, has used of its limits. `user` is None for the key as a whole."""

from collections.abc import Collection

from sqlalchemy import Select, Table, bindparam, func, select

from adapter.store.queries.files import SYSTEM
from adapter.store.schema.tables import files, key_spending, usage
from adapter.store.sql import Sql, Transaction


def _sum(table: Table, column: str, *fixed: str) -> Select[int]:
    conditions = (table.c[name] == bindparam(name) for name in fixed)
    return select(func.sum(table.c[column])).where(*conditions)


_KEY_TOKENS = Sql(_sum(key_spending, "spent_tokens", "key_name", "day"))
_USER_TOKENS = Sql(_sum(usage, "spent_tokens", "key_name", "end_user", "day"))


def spent_tokens(tx: Transaction, key: str, user: str | None, day: int) -> int:
    if user is None:
        return int(tx.value(_KEY_TOKENS, key_name=key, day=day) or 0)
    return int(tx.value(_USER_TOKENS, key_name=key, end_user=user, day=day) or 0)


def stored_bytes(tx: Transaction, key: str, user: str | None, without: Collection[str]) -> int:
    """The size of uploaded and inline files. `without` has the ids of those that are not to be counted."""
    query = select(func.sum(files.c.size)).where(files.c.key_name == key, files.c.purpose != SYSTEM)
    if user is not None:
        query = query.where(files.c.end_user == user)
    if without:
        query = query.where(files.c.id.not_in(list(without)))
    return int(tx.value(query) or 0)
