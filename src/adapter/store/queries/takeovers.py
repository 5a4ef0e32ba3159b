"""A running turn's passing from one process to another. Only the process that its row names can write."""

from typing import NamedTuple

from sqlalchemy import bindparam, select

from adapter.model.journal import Entry, Header
from adapter.model.run_state import RunState
from adapter.store.queries import leases, parts, unanswered
from adapter.store.queries.holding import STILL_HELD
from adapter.store.records import (
    Brief,
    Messages,
    Thread,
    decode_brief,
    decode_header,
    decode_run_state,
    encode,
)
from adapter.store.schema.tables import responses, runners, running
from adapter.store.sql import Script, Sql, Transaction, update

NOBODY = ""
"""The runner of a turn that its process has handed over, with all of its journal."""

_HAND_OVER = Sql(update(running, "state", runner_id=NOBODY).where(*STILL_HELD))
_OTHERS = select(runners.c.id).where(runners.c.id != bindparam("taker"))
_TAKE = Sql(
    update(running, runner_id=bindparam("taker"))
    .where(*STILL_HELD, running.c.runner_id.not_in(_OTHERS))
    .returning(running.c.state)
)
_KEEP_STATE = Sql(update(running, "state").where(*STILL_HELD))
_JOINABLE = Sql(
    select(running.c.state)
    .join_from(running, responses, responses.c.id == running.c.response_id)
    .where(running.c.response_id == bindparam("response"), responses.c.brief.is_not(None))
)
_ASKED = Sql(
    select(responses.c.header, responses.c.parent_id, running.c.cancel_asked, responses.c.brief)
    .join_from(running, responses, responses.c.id == running.c.response_id)
    .where(*STILL_HELD)
)


class TakenTurn(NamedTuple):
    header: Header
    thread: Thread
    parent_id: str | None
    messages: Messages
    brief: Brief
    state: RunState
    entries: list[Entry]
    is_unwanted: bool
    """It was cancelled or deleted while it had no process, or it was only for a socket."""
    awaits_retry: bool
    """Its client has left, which cancels it unless a retry comes."""


def hand_over(state: RunState, holder: str) -> Script:
    return [_HAND_OVER.step(response=state.id, holder=holder, state=encode(state))]


def state_if_joinable(tx: Transaction, response_id: str) -> RunState | None:
    """A running turn's state, if its claim stored a brief."""
    stored = tx.value(_JOINABLE, response=response_id)
    return decode_run_state(stored) if stored else None


def take(tx: Transaction, response_id: str, holder: str, taker: str) -> None:
    """Gives `taker` the turn, unless `holder` no longer has it or has a lease again."""
    if (stored := tx.value(_TAKE, response=response_id, holder=holder, taker=taker)) and holder != NOBODY:
        state = decode_run_state(stored)
        state.crashes += 1
        tx.run(_KEEP_STATE, response=response_id, holder=taker, state=encode(state))


def taken(tx: Transaction, response_id: str, holder: str) -> TakenTurn | None:
    """All that is stored of a running turn, if that process holds it."""
    rows = list(tx.large_rows(_ASKED, response=response_id, holder=holder))
    if not rows or (flushed := leases.as_flushed(tx, response_id)) is None:
        return None
    (header, parent_id, cancel_asked, brief), (thread, messages, state, entries) = rows[0], flushed
    return TakenTurn(
        decode_header(header),
        thread,
        parent_id,
        parts.whole(tx, response_id, messages),
        decode_brief(brief),
        state,
        entries,
        is_unwanted=bool(cancel_asked or thread.hidden),
        awaits_retry=unanswered.only_awaits_a_retry(tx, response_id),
    )
