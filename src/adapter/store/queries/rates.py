"""Counts turns and requests for the limits that all processes share.

A read says where a limit stands. Only its `condition`, which goes with a write, can take a place under it.
"""

import functools
import hashlib
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
from sqlalchemy import text

from adapter.store.sql import Condition, Sql, Step, Transaction

MINUTE = 60
Setting = Literal["requests_per_minute", "turns_at_once"]


class Rate(NamedTuple):
    """One limit: of an agent, or else of a key or one of its end users."""

    setting: Setting
    most: int
    key: str | None = None
    user: str | None = None
    agent: str | None = None

    @property
    def holder(self) -> str:
        """Names whose it is, with no user's name in it."""
        return hashlib.sha256(msgspec.json.encode([self.key, self.user, self.agent])).hexdigest()[:32]


class Count(NamedTuple):
    used: int = 0
    first_free_seconds: float = MINUTE
    """Until the oldest of those requests stops counting."""
    all_free_seconds: float = 0


# The time is the database's, so replicas need not agree on it.
_SQLITE_NOW = "((julianday('now') - 2440587.5) * 86400)"
_POSTGRESQL_NOW = "CAST(extract(epoch FROM statement_timestamp()) AS float8)"


def _timed(sql: str) -> Sql:
    return Sql(text(sql.format(now=_SQLITE_NOW)), postgresql=text(sql.format(now=_POSTGRESQL_NOW)))


# A holder's requests are numbered in order, so two steps of the index count any number of them.
_NEWEST = (
    "(SELECT number, until FROM counted_requests WHERE holder = :holder "
    "ORDER BY until DESC, number DESC LIMIT 1) AS newest"
)
_OF_OLDEST = (
    "FROM counted_requests AS oldest WHERE oldest.holder = :holder AND oldest.until > {now} "
    "AND oldest.number > newest.number - :most ORDER BY oldest.until, oldest.number LIMIT 1"
)
_USED = f"newest.number - (SELECT oldest.number {_OF_OLDEST}) + 1"
_REQUESTS = f"{_USED}, (SELECT oldest.until {_OF_OLDEST}) - {{now}}, until - {{now}} FROM {_NEWEST}"
_TURNS = {
    "agent": "FROM running WHERE agent = :agent",
    "key": "FROM running WHERE key_name = :key",
    "user": "FROM running WHERE key_name = :key AND end_user = :user",
}
_ADD_REQUEST = (
    f"INSERT INTO counted_requests SELECT :holder, max({{now}} + {MINUTE}, coalesce(until, 0)), "
    f"coalesce(number, 0) + 1 FROM (SELECT 1) LEFT JOIN {_NEWEST} "
    f"WHERE coalesce({_USED}, 0) < :most RETURNING 1"
)

# SQLite has one writer. On PostgreSQL the migration's functions lock the holder, and then count.
_TAKE_REQUEST = Condition(
    text(_ADD_REQUEST.format(now=_SQLITE_NOW)),
    postgresql=text("SELECT 1 WHERE adapter_count_request(:holder, :most)"),
)
_TAKE_TURN = {
    whose: Condition(
        text(f"SELECT 1 WHERE (SELECT count(*) {turns} AND response_id != :own) < :most"),
        postgresql=text("SELECT 1 WHERE adapter_other_turns(:holder, :own, :key, :user, :agent) < :most"),
    )
    for whose, turns in _TURNS.items()
}
_FORGET = _timed(
    "DELETE FROM counted_requests WHERE (holder, until, number) IN "
    "(SELECT holder, until, number FROM counted_requests WHERE until < {now} LIMIT :limit)"
)


def counts(tx: Transaction, rates: Sequence[Rate]) -> list[Count]:
    """Where each limit stands, in one read."""
    values = {
        f"{name}{place}": value for place, rate in enumerate(rates) for name, value in _values(rate).items()
    }
    rows = tx.rows(_counting(tuple((rate.setting, _whose(rate)) for rate in rates)), **values)
    found = {place: Count(*count) for place, *count in rows if count[0]}
    return [found.get(place, Count()) for place in range(len(rates))]


def condition(rate: Rate, response_id: str) -> Step:
    """The step that takes a place. A turn's place is its row in `running`, so it goes when that does.

    On PostgreSQL it locks the holder until the commit. So these come last in a write, and in one order:
    an end user's, a key's, an agent's.
    """
    take = _TAKE_REQUEST if rate.setting == "requests_per_minute" else _TAKE_TURN[_whose(rate)]
    return take.guard(**_values(rate), own=response_id)


def forget_past(tx: Transaction, limit: int) -> int:
    return tx.run(_FORGET, limit=limit)


@functools.cache
def _counting(kinds: tuple[tuple[Setting, str], ...]) -> Sql:
    """A query for each limit, whose row and parameters have its place in the list."""
    queries = []
    for place, (setting, whose) in enumerate(kinds):
        count = _REQUESTS if setting == "requests_per_minute" else f"count(*), 1, 1 {_TURNS[whose]}"
        queries.append(re.sub(r":\w+", rf"\g<0>{place}", f"SELECT {place}, {count}"))
    return _timed(" UNION ALL ".join(queries))


def _whose(rate: Rate) -> str:
    return "agent" if rate.key is None else "key" if rate.user is None else "user"


def _values(rate: Rate) -> dict[str, str | int | None]:
    return {"holder": rate.holder, "most": rate.most, "key": rate.key, "user": rate.user, "agent": rate.agent}
