"""Turns that wait for a retry, a thread's `safety_identifier`, and the steps whose text is held."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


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
