"""Whether the store takes writes. An empty transaction commits even on a full disk or a standby."""

from sqlalchemy import bindparam

from adapter.store.schema.tables import flags
from adapter.store.sql import Sql, Transaction

_MARK = Sql(flags.insert())
_UNMARK = Sql(flags.delete().where(flags.c.name == bindparam("name")))


def try_a_write(tx: Transaction) -> None:
    name = f"probe {tx.shard}"
    tx.run(_MARK, name=name)
    tx.run(_UNMARK, name=name)
