"""The overview's figures by the minute, hour and day. An operator's look counts them, and never a turn.

A response's id begins with its time, so a period is a range of the primary key. A period that is over
is counted once, and its tally kept.
"""

import time
from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import bindparam, select, text

from adapter.model.ids import first_id_at
from adapter.store.console.tally import Adding, ByAgent, Period, Tally, decode_period, has_keys, of_keys
from adapter.store.records import DELETED, encode
from adapter.store.removal import deleted_turns
from adapter.store.schema.tables import console_tallies as tallies
from adapter.store.sql import Sql, Transaction

MINUTE, HOUR, DAY = 60, 3600, 24 * 3600
KEPT_SECONDS = {MINUTE: 3 * HOUR, HOUR: deleted_turns.KEPT_SECONDS, DAY: deleted_turns.KEPT_SECONDS}
# An id is made when its request arrives, and stored only once the body has.
SETTLE_SECONDS = 120

_FIGURES = "agent, key_name, backend, status, first_delta_seconds"
_IN_PERIOD = "id >= :first AND id < :last"
# A response that was emptied before format 0003 has only its own row to be counted by.
_TURNS = (
    f"SELECT {_FIGURES}, input_tokens, output_tokens FROM deleted_turns WHERE {_IN_PERIOD} "
    f"UNION ALL SELECT {_FIGURES}, {deleted_turns.TOKENS} FROM responses WHERE {_IN_PERIOD} "
    f"AND (status != '{DELETED}' OR NOT {deleted_turns.IS_NOTED})"
)
# Two significant digits keep the groups few. Not every SQLite has a logarithm.
_COUNT = Sql(
    text(
        "SELECT agent, key_name, backend, status, CASE "
        "WHEN first_delta_seconds < 0.1 THEN round(first_delta_seconds * 1000) "
        "WHEN first_delta_seconds < 1 THEN round(first_delta_seconds * 100) * 10 "
        "WHEN first_delta_seconds < 10 THEN round(first_delta_seconds * 10) * 100 "
        "ELSE round(first_delta_seconds) * 1000 END, count(*), sum(input_tokens), sum(output_tokens) "
        f"FROM ({_TURNS}) AS turns GROUP BY 1, 2, 3, 4, 5"
    )
)
_HOW_MANY = Sql(
    text(
        f"SELECT (SELECT count(*) FROM responses WHERE {_IN_PERIOD}) + (SELECT count(*) FROM deleted_turns "
        f"WHERE {_IN_PERIOD} AND NOT EXISTS (SELECT 1 FROM responses WHERE responses.id = deleted_turns.id))"
    )
)
_NEWEST_BEFORE = Sql(
    text(
        "SELECT (SELECT max(id) FROM responses WHERE id < :last), "
        "(SELECT max(id) FROM deleted_turns WHERE id < :last)"
    )
)
_OF_LENGTH = tallies.c.seconds == bindparam("seconds")
_KEPT = Sql(
    select(tallies.c.start, tallies.c.by_agent).where(
        _OF_LENGTH, tallies.c.start >= bindparam("since"), tallies.c.start < bindparam("until")
    )
)
_KEEP = Sql(
    text(
        "INSERT INTO console_tallies VALUES (:seconds, :start, :by_agent) "
        "ON CONFLICT (seconds, start) DO UPDATE SET by_agent = excluded.by_agent"
    )
)
_FORGET = Sql(tallies.delete().where(_OF_LENGTH, tallies.c.start < bindparam("before")))

Settled = list[tuple[int, int, bytes]]
"""New tallies that can no longer change, for `keep`."""


class Counted(NamedTuple):
    periods: list[tuple[int, int, ByAgent]]
    """Each with its start and its length, newest first. Empty ones are left out."""
    since: int
    """Time ran out before the periods older than this."""
    settled: Settled


def count(
    tx: Transaction, step: int, since: int, now: float, keys: Collection[str] | None, patience: float
) -> Counted:
    """Those keys' figures from `since` on, in periods that fit in steps, for about `patience` seconds."""
    # The last two hours may still change, so they are made of minutes, of which only a few can.
    minutes_since = since if step < HOUR else max(since, int(now // HOUR - 1) * HOUR)
    hours_since = since if step < DAY else max(since, minutes_since // DAY * DAY)
    stretches = [
        (MINUTE, minutes_since, int(now // MINUTE + 1) * MINUTE),
        (HOUR, hours_since, minutes_since),
        (DAY, since, hours_since),
    ]
    counter = _Counter(tx, now, time.monotonic() + patience)
    found: list[tuple[int, int, ByAgent]] = []
    for seconds, first, until in stretches:
        for start, period in counter.periods(seconds, first, until):
            if period is None:
                return Counted(found, start + seconds, counter.settled)
            if theirs := of_keys(period, keys):
                found.append((start, seconds, theirs))
    return Counted(found, since, counter.settled)


def keep(tx: Transaction, settled: Settled, now: float) -> None:
    for seconds, start, by_agent in sorted(settled):  # in one order, so that two replicas cannot deadlock
        tx.run(_KEEP, seconds=seconds, start=start, by_agent=by_agent)
    for seconds, kept_for in KEPT_SECONDS.items():
        tx.run(_FORGET, seconds=seconds, before=int(now - kept_for))


class _Counter:
    """Goes back in time, and counts the periods that have no tally yet."""

    def __init__(self, tx: Transaction, now: float, deadline: float) -> None:
        self.settled: Settled = []
        self._tx = tx
        self._now = now
        self._deadline = deadline
        self._newest_id = first_id_at(now + DAY)

    def periods(self, seconds: int, since: int, until: int) -> Iterator[tuple[int, Period | None]]:
        """Each period with its start, newest first. It is None if time has run out."""
        rows = self._tx.rows(_KEPT, seconds=seconds, since=since, until=until) if since < until else []
        kept = {start: decode_period(stored) for start, stored in rows}
        good = {start: period for start, period in kept.items() if has_keys(period)}
        if seconds == MINUTE:
            good = self._still_complete(sorted(good.items()))
        for start in range(until - seconds, since - 1, -seconds):
            if start in good:
                yield start, good[start]
            elif seconds == DAY:
                yield start, self._add_up_day(start)
            elif start in kept or not self._is_empty(start, start + seconds):
                earlier = kept[start] if start in kept and not has_keys(kept[start]) else {}
                yield start, None if self._is_late() else self._count(seconds, start, earlier)

    def _still_complete(self, minutes: list[tuple[int, Period]]) -> dict[int, Period]:
        """Leaves out a minute that has gained a turn, as when a request has waited long on its socket."""
        if not minutes:
            return {}
        ids = {"first": first_id_at(minutes[0][0]), "last": first_id_at(minutes[-1][0] + MINUTE)}
        counted = sum(whole.turns for _, period in minutes for whole in period.values())
        if counted >= self._tx.rows(_HOW_MANY, **ids)[0][0]:
            return dict(minutes)
        half = len(minutes) // 2
        return self._still_complete(minutes[:half]) | self._still_complete(minutes[half:]) if half else {}

    def _is_empty(self, start: int, end: int) -> bool:
        last = first_id_at(end)
        if self._newest_id >= last:  # one look passes over any number of empty periods
            self._newest_id = max(found or "" for found in self._tx.rows(_NEWEST_BEFORE, last=last)[0])
        return self._newest_id < first_id_at(start)

    def _is_late(self) -> bool:
        """Never before something has been settled, so that each call gets further than the last."""
        return bool(self.settled) and time.monotonic() > self._deadline

    def _count(self, seconds: int, start: int, earlier: Period) -> Period:
        adding = Adding()
        rows = self._tx.rows(_COUNT, first=first_id_at(start), last=first_id_at(start + seconds))
        for agent, key, backend, status, millis, turns, read, written in rows:
            tally = Tally.of_alike(turns, status, millis, int(read), int(written))
            if backend:
                tally.backends[backend] = Tally.of_alike(turns, status, millis, int(read), int(written))
            if tally.failed:
                tally.failed_hours.add(start % DAY // HOUR)
            adding.add_turns(agent, key, tally)
        adding.take_wholes(earlier)
        return self._settle(seconds, start, adding.period())

    def _add_up_day(self, start: int) -> Period | None:
        hours = []
        for _, hour in self.periods(HOUR, start, start + DAY):
            if hour is None:
                return None
            hours.append(hour)
        if hours and self._is_late():
            return None
        adding = Adding()
        for hour in hours:
            adding.add_period(hour)
        return self._settle(DAY, start, adding.period())

    def _settle(self, seconds: int, start: int, period: Period) -> Period:
        is_over = start + seconds + SETTLE_SECONDS < self._now
        if period and is_over and not any(whole.running for whole in period.values()):
            self.settled.append((seconds, start, encode(period)))
        return period
