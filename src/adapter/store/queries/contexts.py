"""A response's system messages and vars, less what deleted turns gave them.

Later responses have copies, which a job rewrites after a delete. No read waits for that.
"""

from sqlalchemy import bindparam, select

from adapter.store.queries.paths import walk
from adapter.store.records import DELETED, Context, decode_context
from adapter.store.schema.tables import responses
from adapter.store.sql import Sql, Transaction

_THIS_RESPONSE = responses.c.id == bindparam("id")
_STORED = Sql(select(responses.c.context).where(_THIS_RESPONSE))
_STATUS = Sql(select(responses.c.status).where(_THIS_RESPONSE))
_BACK_TO_KEPT = walk(responses.c.id, responses.c.status, past=lambda status: status == DELETED)


def at(tx: Transaction, response_id: str | None) -> Context:
    """The context as it stood after the response. A deleted one has that of the last one before it."""
    return current(tx, stored_at(tx, response_id))


def stored_at(tx: Transaction, response_id: str | None) -> Context:
    row = tx.row(_STORED, id=response_id)
    if row and row[0] is None:
        path = tx.rows(_BACK_TO_KEPT, head=response_id, below=0)
        row = tx.row(_STORED, id=next((name for name, status in path if status != DELETED), None))
    return decode_context(row[0]) if row and row[0] else Context()


def current(tx: Transaction, context: Context) -> Context:
    while gone := next((author for author in context.authors if is_deleted(tx, author)), None):
        context = context.without(gone, stored_at(tx, gone))
    return context


def is_deleted(tx: Transaction, response_id: str) -> bool:
    return tx.row(_STATUS, id=response_id) == (DELETED,)
