"""The condition under which a process may write a running turn."""

from sqlalchemy import bindparam

from adapter.store.schema.tables import running

STILL_HELD = (running.c.response_id == bindparam("response"), running.c.runner_id == bindparam("holder"))
