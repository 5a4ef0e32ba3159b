"""The figures of removed turns. They stay a while, so that no removal changes the overview.

They have their response's id only while that has a row, so that the turn is not counted twice. From then
on their id tells the minute and nothing else.
"""

import secrets
import time

from sqlalchemy import text

from adapter.model.ids import first_id_at, time_of
from adapter.store.records import RUNNING
from adapter.store.sql import Script, Sql, Step

KEPT_SECONDS = 32 * 24 * 3600

# Both of a row of `responses`. The tokens are those of the ledger.
IS_NOTED = "EXISTS (SELECT 1 FROM deleted_turns AS noted WHERE noted.id = responses.id)"
TOKENS = "input_tokens + coalesce(estimated_input, 0), output_tokens + coalesce(estimated_output, 0)"

_NOTE = Sql(
    text(
        "INSERT INTO deleted_turns SELECT :id, agent, backend, "
        f"CASE status WHEN '{RUNNING}' THEN 'cancelled' ELSE status END, "
        f"first_delta_seconds, {TOKENS}, key_name "
        f"FROM responses WHERE id = :response AND id >= :oldest AND NOT {IS_NOTED}"
    )
)
_UNLINK = Sql(text("UPDATE deleted_turns SET id = :id WHERE id = :response"))


def before_emptying(response_id: str) -> Step:
    return _note(response_id, response_id)


def before_dropping(response_id: str) -> Script:
    """The steps that go, in this order, before the one that removes the response's row."""
    nameless = f"{first_id_at(time_of(response_id) // 60 * 60)}-{secrets.token_hex(8)}"
    return [_note(response_id, nameless), _UNLINK.step(response=response_id, id=nameless)]


def _note(response_id: str, under: str) -> Step:
    return _NOTE.step(response=response_id, id=under, oldest=first_id_at(time.time() - KEPT_SECONDS))
