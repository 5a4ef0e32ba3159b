"""The figures of deleted turns. They stay a while, so that a delete does not change the overview."""

import time

from sqlalchemy import text

from adapter.model.ids import first_id_at
from adapter.store.records import RUNNING
from adapter.store.sql import Sql, Step

KEPT_SECONDS = 32 * 24 * 3600

NOTE = Sql(
    text(
        "INSERT INTO deleted_turns SELECT id, agent, backend, "
        f"CASE status WHEN '{RUNNING}' THEN 'cancelled' ELSE status END, "
        "first_delta_seconds, input_tokens + coalesce(estimated_input, 0), "
        "output_tokens + coalesce(estimated_output, 0), key_name "
        "FROM responses WHERE id = :response AND id >= :oldest ON CONFLICT DO NOTHING"
    )
)


def note(response_id: str) -> Step:
    """Goes before the step that empties or removes the response."""
    return NOTE.step(response=response_id, oldest=first_id_at(time.time() - KEPT_SECONDS))
