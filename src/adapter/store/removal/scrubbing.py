"""Takes deleted text out of SQLite's files: the word index, the log, and the gaps in pages."""

import asyncio

from sqlalchemy import text

from adapter.store.database import Database
from adapter.store.removal import backlog
from adapter.store.removal.backlog import Kind
from adapter.store.sql import Sql, Transaction

PAGES_PER_COMMIT = 200
# Another process only gets the write lock if it finds it free.
PAUSE_SECONDS = 0.002

_MERGE = Sql(text("INSERT INTO search (search, rank) VALUES ('merge', :pages)"))
_CHANGES = Sql(text("SELECT total_changes()"))


async def scrub(db: Database) -> bool:
    """Returns whether the files are clean. They are not while another program is in the middle of a read."""
    if db.dbms.shared:
        return True
    jobs = await db.read(backlog.named, Kind.SCRUB, [""])
    pages = -PAGES_PER_COMMIT  # less than 0 begins a merge of the whole index
    while bool(jobs) and await db.write_bulk(_merge, pages):
        pages = PAGES_PER_COMMIT
        await asyncio.sleep(PAUSE_SECONDS)
    if not await asyncio.to_thread(db.dbms.wipe):
        return False
    if jobs:
        await db.write_bulk(Transaction.run_all, [backlog.done(job) for job in jobs])
    return True


def _merge(tx: Transaction, pages: int) -> bool:
    """Returns whether there was any work, which FTS5 tells only by the rows that it has changed."""
    (before,) = tx.column(_CHANGES)
    tx.run(_MERGE, pages=pages)
    return bool(tx.column(_CHANGES)[0] - before >= 2)
