"""Journals can hold withdrawn text, an incomplete end and the details of usage."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # A process of format 0002 never checks the format again. If one was cut off during the upgrade and
    # comes back, the new name keeps it from reading a journal or claiming a turn.
    op.execute("ALTER TABLE responses RENAME COLUMN journal TO entries")
