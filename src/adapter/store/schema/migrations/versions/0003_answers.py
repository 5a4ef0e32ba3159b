"""Journals can hold withdrawn text, an incomplete end and the details of usage. Large turns go in slices."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_REQUIRE = """
CREATE FUNCTION adapter_require(holds boolean) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF holds THEN RETURN true; END IF;
    RAISE 'a row changed since the adapter read it; the adapter will look again' USING ERRCODE = 'RA001';
END $$
"""
# Transactions that notify commit one at a time, so only a turn that another replica follows does.
_ANNOUNCE = """
CREATE FUNCTION adapter_announce() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('responses_adapter', 'progress ' || OLD.response_id);
    RETURN NULL;
END $$
"""
_ON_PROGRESS = """
CREATE TRIGGER progress AFTER UPDATE OF flushed OR DELETE ON running
FOR EACH ROW WHEN (OLD.followed = 1) EXECUTE FUNCTION adapter_announce()
"""
# By default new words wait in a list, and whichever turn comes next merges all of them, whoever brought them.
_INDEX_AT_ONCE = "ALTER INDEX search_by_words SET (fastupdate = off)"


def upgrade() -> None:
    # A process of format 0002 never checks the format again. If one was cut off during the upgrade and
    # comes back, the new name keeps it from reading a journal or claiming a turn.
    op.execute("ALTER TABLE responses RENAME COLUMN journal TO entries")
    op.add_column("responses", sa.Column("entries_start", sa.Integer))
    op.add_column("responses", sa.Column("hidden", sa.Text))
    op.add_column("responses", sa.Column("backend", sa.Text))
    for column in (
        sa.Column("hidden", sa.Text),
        sa.Column("chat", sa.Text),
        sa.Column("label", sa.LargeBinary),
    ):
        op.add_column("threads", column)
    for first, *more in (["hidden"], ["chat", "key_name", "end_user", "updated_at"]):
        is_set = sa.text(f"{first} IS NOT NULL")
        op.create_index(
            f"threads_by_{first}", "threads", [first, *more], sqlite_where=is_set, postgresql_where=is_set
        )
    op.add_column("console_sign_ins", sa.Column("secret_tag", sa.Text))
    op.add_column("running", sa.Column("followed", sa.Integer))
    op.create_table(
        "message_parts",
        sa.Column("response_id", sa.Text, primary_key=True),
        sa.Column("field", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "leftovers",
        sa.Column("response_id", sa.Text, primary_key=True),
        sa.Column("slices", sa.Integer, nullable=False),
        sa.Column("touched_at", sa.Double, nullable=False),
    )
    op.create_table(
        "deleted_turns",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("agent", sa.Text, nullable=False),
        sa.Column("backend", sa.Text),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("first_delta_seconds", sa.Double),
        sa.Column("input_tokens", sa.BigInteger, nullable=False),
        sa.Column("output_tokens", sa.BigInteger, nullable=False),
    )
    op.create_table("stale_threads", sa.Column("thread_id", sa.Text, primary_key=True))
    if op.get_context().dialect.name == "postgresql":
        for statement in (_REQUIRE, _ANNOUNCE, _ON_PROGRESS, _INDEX_AT_ONCE):
            op.execute(statement)
