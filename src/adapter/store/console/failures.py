"""Failed turns, for operators.

They have no index, and are not in that of words: either would cost the turns that go well. So a call reads
a bounded range of the primary key, and says where to go on.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from sqlalchemy import Select, select

from adapter.model.ids import first_id_at
from adapter.store.console import browse, teams
from adapter.store.console.browse import Filter
from adapter.store.console.inspection import Brief, briefs
from adapter.store.queries import responses as response_queries
from adapter.store.queries import search
from adapter.store.schema.tables import responses
from adapter.store.sql import Transaction

TURNS_PER_CALL = 50_000
SEARCHED_PER_CALL = 1000
CHARACTERS_PER_CALL = 4 << 20
NEWEST = "g"
"""Sorts after every id."""
_TIME_CHARACTERS = 13


class Match(msgspec.Struct):
    turn: Brief
    said: str = ""
    """A message of the turn that holds one of the words."""


def newest(tx: Transaction, wanted: Filter, before: str, limit: int) -> tuple[list[Brief], str | None]:
    """Failed turns, newest first, and where to go on if there may be more, even when none is found yet."""
    if wanted.until is not None:
        before = min(before, first_id_at(wanted.until))
    first, team = first_id_at(wanted.since or 0), wanted.team
    of_team = None if team is None else teams.failed_turns(tx, team, wanted.since or 0)
    floor = _floor(tx, first, before) if of_team is None else None
    failed = _between(floor or first, before).where(
        responses.c.status == "failed", responses.c.hidden.is_(None), *wanted.of_owner(responses)
    )
    if of_team is not None:
        failed = failed.where(responses.c.id.in_(of_team))
    if wanted.backend:
        failed = failed.where(responses.c.backend == wanted.backend)
    ids = tx.column(failed.limit(limit + 1))
    return briefs(tx, ids[:limit])[::-1], ids[limit - 1] if len(ids) > limit else floor


def saying(
    tx: Transaction, words: set[str], wanted: Filter, before: str, limit: int
) -> tuple[list[Match], str | None]:
    """Like `newest`, for the turns whose prompt, answer and error hold all the words between them."""
    turns, onward = newest(tx, wanted, before, SEARCHED_PER_CALL)
    found: list[Match] = []
    room = CHARACTERS_PER_CALL
    # In a list of failures alone, a row is also found by what it shows of its thread.
    titles = browse.titles(tx, {turn.thread_id for turn in turns}) if wanted.status == "failed" else {}
    for turn, texts in _with_texts(tx, turns):
        held = {text: words & search.words(text) for text in texts}
        title = f"{titles[turn.thread_id] or ''} {turn.preview or ''}" if turn.thread_id in titles else ""
        if words <= search.words(f"{title} {turn.detail}").union(*held.values()):
            found.append(Match(turn, next((text for text in texts if held[text]), "")))
        room -= len(turn.detail) + sum(map(len, texts))
        if (len(found) == limit or room <= 0) and turn is not turns[-1]:
            return found, turn.id
    return found, onward


def _with_texts(tx: Transaction, turns: list[Brief]) -> Iterator[tuple[Brief, list[str]]]:
    by_id = {turn.id: turn for turn in turns}
    for step in response_queries.steps(tx, list(by_id)):
        yield by_id[step.id], [message.text for message in step.messages.exchange]


def _floor(tx: Transaction, first: str, before: str) -> str | None:
    """How far back one call looks. It is only a time, since the turn there may be another team's."""
    last = tx.value(_between(first, before).offset(TURNS_PER_CALL).limit(1))
    return last and last[:_TIME_CHARACTERS] + first[_TIME_CHARACTERS:]


def _between(first: str, before: str) -> Select[Any]:
    ids = select(responses.c.id).where(responses.c.id >= first, responses.c.id < before)
    return ids.order_by(responses.c.id.desc())
