"""Whether the store takes writes. An empty transaction commits even on a full disk or a standby."""

from adapter.store.removal import backlog
from adapter.store.removal.backlog import Kind, Owner
from adapter.store.sql import Transaction


def try_a_write(tx: Transaction) -> None:
    """Lists a job and takes it back, so that no other transaction ever sees it."""
    subject = f"probe {tx.shard}"
    tx.run_all([backlog.add(Kind.FILE, subject, Owner()), backlog.drop(Kind.FILE, subject)])
