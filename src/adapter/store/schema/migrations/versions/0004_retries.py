"""Retries, a thread's `safety_identifier`, held steps, removals, a turn's state and brief."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

# What format 0003 had yet to remove, as (kind of job, query of its subjects).
_UNFINISHED = (
    ("response", "SELECT response_id FROM leftovers"),
    ("summary", "SELECT thread_id FROM stale_threads"),
    ("scrub", "SELECT '' FROM flags WHERE name = 'scrub'"),
    ("file", "SELECT id FROM files WHERE state = 'staged'"),
    ("thread", "SELECT id FROM threads WHERE hidden = 'deleted'"),
    ("socket", "SELECT DISTINCT hidden FROM threads WHERE hidden != 'deleted'"),
)
_INDEX_TOGETHER = """
CREATE TRIGGER index_together AFTER INSERT ON unindexed WHEN new.rowid >= 64 OR length(new.words) > 2048
BEGIN INSERT INTO search SELECT * FROM unindexed ORDER BY rowid; DELETE FROM unindexed; END
"""
_KEEP_WHAT_FORKS_NEED = """
UPDATE threads SET kept_depth = (
    SELECT coalesce(max(fork_depth), 0) FROM threads AS forks
    WHERE forks.parent_id = threads.id AND (forks.kept_depth IS NULL OR forks.kept_depth > 0)
) WHERE id = :id
"""


def upgrade() -> None:
    op.add_column("threads", sa.Column("safety_identifier", sa.Text))
    op.add_column("threads", sa.Column("stand_in_user", sa.Text))
    op.add_column("threads", sa.Column("unidentified_depth", sa.Integer, nullable=False, server_default="0"))
    op.add_column("threads", sa.Column("shares_user", sa.Integer, nullable=False, server_default="1"))
    op.create_table(
        "unanswered",
        sa.Column("response_id", sa.Text, primary_key=True),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("first_left", sa.Integer, nullable=False),
        sa.Column("joiners", sa.Integer, nullable=False),
        sa.Column("runner_id", sa.Text, nullable=False),
        sa.Column("cancels", sa.Integer, nullable=False),
        sa.Column("changed_at", sa.Double, nullable=False),
    )
    op.create_index("unanswered_by_fingerprint", "unanswered", ["fingerprint"])
    op.create_table(
        "held_steps",
        sa.Column("agent", sa.Text, primary_key=True),
        sa.Column("step", sa.Text, primary_key=True),
    )
    _add_removals()
    op.add_column("threads", sa.Column("stopping_until", sa.Double))
    op.add_column("running", sa.Column("state", sa.LargeBinary))
    op.add_column("responses", sa.Column("brief", sa.LargeBinary))
    if op.get_bind().dialect.name == "sqlite":
        op.execute("CREATE TABLE unindexed (words, response_id, message_id)")
        op.execute(_INDEX_TOGETHER)
    _list_what_is_unfinished()
    for table in ("leftovers", "stale_threads", "flags"):
        op.drop_table(table)


def _add_removals() -> None:
    op.add_column("threads", sa.Column("kept_depth", sa.Integer))
    op.create_table(
        "removals",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("kind", "subject")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("owner", "agent", "backend")),
        *(sa.Column(name, sa.Text) for name in ("person", "thread_id", "waits_for")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("since", "stamp")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("tries", "slices")),
        sa.Column("due_at", sa.Double),
        sa.Column("detail", sa.LargeBinary),
    )
    op.create_index("removals_by_owner", "removals", ["owner"])
    op.drop_index("threads_by_parent")
    for name, table, columns in (
        ("threads_by_parent", "threads", ["parent_id", "fork_depth"]),
        ("threads_by_identifier", "threads", ["safety_identifier"]),
        ("removals_by_person", "removals", ["person"]),
        ("removals_by_thread", "removals", ["thread_id"]),
        ("removals_by_time", "removals", ["due_at"]),
    ):
        is_set = sa.text(f"{columns[0]} IS NOT NULL")
        op.create_index(name, table, columns, sqlite_where=is_set, postgresql_where=is_set)


def _list_what_is_unfinished() -> None:
    connection, now = op.get_bind(), time.time()
    forks_first = "SELECT id FROM threads WHERE hidden = 'deleted' ORDER BY fork_depth DESC"
    for thread_id in connection.execute(sa.text(forks_first)).scalars().all():
        connection.execute(sa.text(_KEEP_WHAT_FORKS_NEED), {"id": thread_id})
    for kind, subjects in _UNFINISHED:
        op.execute(
            f"WITH found (subject) AS ({subjects}) INSERT INTO removals "
            "(kind, subject, owner, agent, backend, since, stamp, due_at, tries, slices) "
            f"SELECT '{kind}', subject, '', '', '', {now}, {now}, 0, 0, -1 FROM found"
        )
