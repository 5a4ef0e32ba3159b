"""Each agent's figures by the minute and the hour. They are counted when an operator looks, never by a turn.

A response's id begins with its time, so a period is a range of the primary key. A period that is over
is counted once, and its tally kept.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterable

import msgspec
from sqlalchemy import bindparam, select, text

from adapter.model.ids import first_id_at
from adapter.store.records import DELETED, RUNNING, encode
from adapter.store.removal import deleted_turns
from adapter.store.schema.tables import console_tallies as tallies
from adapter.store.sql import Sql, Transaction

MINUTE, HOUR = 60, 3600
KEPT_SECONDS = {MINUTE: 3 * HOUR, HOUR: deleted_turns.KEPT_SECONDS}
# An id is made when its request arrives, and stored only once the body has.
SETTLE_SECONDS = 120
BINS_PER_DOUBLING = 8


class Tally(msgspec.Struct, omit_defaults=True):
    turns: int = 0
    failed: int = 0
    cancelled: int = 0
    running: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    first_delta: dict[int, int] = {}
    """How many turns fell in each bin. Bin N is around 2 ** (N / BINS_PER_DOUBLING) milliseconds."""
    backends: dict[str, "Tally"] = {}
    """The same figures, for the turns that ended on each backend."""

    def add(self, other: "Tally") -> None:
        self.turns += other.turns
        self.failed += other.failed
        self.cancelled += other.cancelled
        self.running += other.running
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        bins = self.first_delta
        for number, count in other.first_delta.items():
            bins[number] = bins.get(number, 0) + count
        for name, tally in other.backends.items():
            self.backends.setdefault(name, Tally()).add(tally)

    def first_delta_seconds(self, quantile: float) -> float | None:
        rank = quantile * sum(self.first_delta.values())
        for number, count in sorted(self.first_delta.items()):
            rank -= count
            if rank <= 0:
                return math.pow(2, number / BINS_PER_DOUBLING) / 1000
        return None


ByAgent = dict[str, Tally]
_decode = msgspec.json.Decoder(ByAgent).decode

_FIGURES = "agent, backend, status, first_delta_seconds, input_tokens, output_tokens"
_IN_PERIOD = "id >= :first AND id < :last"
# A response that was emptied before format 0003 has only its own row to be counted by.
_TURNS = (
    f"SELECT {_FIGURES} FROM responses WHERE {_IN_PERIOD} "
    f"AND (status != '{DELETED}' OR NOT EXISTS (SELECT 1 FROM deleted_turns AS d WHERE d.id = responses.id)) "
    f"UNION ALL SELECT {_FIGURES} FROM deleted_turns WHERE {_IN_PERIOD}"
)
# Two significant digits keep the groups few. Not every SQLite has a logarithm.
_COUNT = Sql(
    text(
        "SELECT agent, backend, status, CASE "
        "WHEN first_delta_seconds < 0.1 THEN round(first_delta_seconds * 1000) "
        "WHEN first_delta_seconds < 1 THEN round(first_delta_seconds * 100) * 10 "
        "WHEN first_delta_seconds < 10 THEN round(first_delta_seconds * 10) * 100 "
        "ELSE round(first_delta_seconds) * 1000 END, count(*), sum(input_tokens), sum(output_tokens) "
        f"FROM ({_TURNS}) AS turns GROUP BY 1, 2, 3, 4"
    )
)
_NEWEST_BEFORE = Sql(
    text(
        "SELECT (SELECT max(id) FROM responses WHERE id < :last), "
        "(SELECT max(id) FROM deleted_turns WHERE id < :last)"
    )
)
_KEPT = Sql(
    select(tallies.c.start, tallies.c.by_agent).where(
        tallies.c.seconds == bindparam("seconds"), tallies.c.start >= bindparam("since")
    )
)
_KEEP = Sql(text("INSERT INTO console_tallies VALUES (:seconds, :start, :by_agent) ON CONFLICT DO NOTHING"))
_FORGET = Sql(
    tallies.delete().where(tallies.c.seconds == bindparam("seconds"), tallies.c.start < bindparam("before"))
)


class Counted(msgspec.Struct):
    periods: dict[int, ByAgent]
    """By their start. Empty ones are left out."""
    since: int
    """Time ran out before the periods older than this."""
    settled: list[tuple[int, int, bytes]]
    """New tallies that can no longer change, for `keep`."""


def merged(periods: Iterable[ByAgent]) -> ByAgent:
    total: ByAgent = {}
    for period in periods:
        for agent, tally in period.items():
            total.setdefault(agent, Tally()).add(tally)
    return total


def count(tx: Transaction, seconds: int, since: int, now: float, patience: float) -> Counted:
    """The periods of that length from `since` on, newest first, for about `patience` seconds."""
    counter = _Counter(tx, now, time.monotonic() + patience)
    minutes_since = since if seconds == MINUTE else max(since, int(now // HOUR - 1) * HOUR)
    minutes, reached = counter.periods(MINUTE, minutes_since, int(now // MINUTE + 1) * MINUTE)
    if seconds == MINUTE:
        return Counted(minutes, reached, counter.settled)
    # The last two hours may still change, so they are made of minutes, of which only a few can.
    hours = {
        hour: merged(period for start, period in minutes.items() if hour <= start < hour + HOUR)
        for hour in {start - start % HOUR for start in minutes}
    }
    if reached == minutes_since:
        older, reached = counter.periods(HOUR, since, minutes_since)
        hours |= older
    return Counted(hours, reached, counter.settled)


def keep(tx: Transaction, settled: list[tuple[int, int, bytes]], now: float) -> None:
    for seconds, start, by_agent in settled:
        tx.run(_KEEP, seconds=seconds, start=start, by_agent=by_agent)
    for seconds, kept_for in KEPT_SECONDS.items():
        tx.run(_FORGET, seconds=seconds, before=int(now - kept_for))


class _Counter:
    def __init__(self, tx: Transaction, now: float, deadline: float) -> None:
        self.settled: list[tuple[int, int, bytes]] = []
        self._tx = tx
        self._now = now
        self._deadline = deadline

    def periods(self, seconds: int, since: int, until: int) -> tuple[dict[int, ByAgent], int]:
        kept: dict[int, bytes] = dict(self._tx.rows(_KEPT, seconds=seconds, since=since))
        found: dict[int, ByAgent] = {}
        newest = first_id_at(until)
        for start in range(until - seconds, since - 1, -seconds):
            first, last = first_id_at(start), first_id_at(start + seconds)
            if start in kept:
                found[start] = _decode(kept[start])
                continue
            if newest >= last:  # one look passes over any number of empty periods
                newest = max(found_id or "" for found_id in self._tx.rows(_NEWEST_BEFORE, last=last)[0])
            if newest < first:
                continue
            if self.settled and time.monotonic() > self._deadline:  # so each call gets further than the last
                return found, start + seconds
            found[start] = period = self._count(first, last)
            if start + seconds + SETTLE_SECONDS < self._now and not any(t.running for t in period.values()):
                self.settled.append((seconds, start, encode(period)))
        return found, since

    def _count(self, first: str, last: str) -> ByAgent:
        period: defaultdict[str, Tally] = defaultdict(Tally)
        for agent, backend, status, millis, turns, read, written in self._tx.rows(
            _COUNT, first=first, last=last
        ):
            alike = Tally(
                turns=turns,
                failed=turns * (status == "failed"),
                cancelled=turns * (status == "cancelled"),
                running=turns * (status == RUNNING),
                input_tokens=int(read),
                output_tokens=int(written),
            )
            if millis is not None:
                alike.first_delta[round(math.log2(millis or 1) * BINS_PER_DOUBLING)] = turns
            period[agent].add(alike)
            if backend:
                period[agent].backends.setdefault(backend, Tally()).add(alike)
        return dict(period)
