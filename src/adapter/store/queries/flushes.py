"""The flush: what running turns have made so far, stored against a crash and for other replicas to read."""

from dataclasses import dataclass

from sqlalchemy import bindparam, select

from adapter.model.journal import Entry
from adapter.model.run_state import RunState
from adapter.store.queries import parts
from adapter.store.queries.holding import STILL_HELD
from adapter.store.records import encode
from adapter.store.schema.tables import journal_chunks, running
from adapter.store.sql import Sql, Transaction, update


@dataclass(frozen=True, slots=True)
class Unflushed:
    response_id: str
    start: int
    entries: list[Entry]
    size: int
    is_all: bool
    """False if the journal has more than one chunk can hold."""
    state: RunState | None
    """None if it is as it was stored."""

    @classmethod
    def of(cls, response_id: str, journal: list[Entry], start: int, state: RunState | None) -> "Unflushed":
        """The next chunk of a journal. An entry that is larger than a chunk gets one of its own."""
        stop, size = parts.fitting(journal, start, parts.PART_SIZE)
        entries = journal[start : max(stop, start + 1)]
        return cls(response_id, start, entries, size, stop == len(journal), state)


_THIS_TURN = running.c.response_id == bindparam("response")
_MARK_FLUSHED = Sql(update(running, "flushed").where(*STILL_HELD, running.c.flushed == bindparam("start")))
_FLUSHED = Sql(select(running.c.flushed).where(*STILL_HELD))
_NEW_CHUNK = Sql(journal_chunks.insert())
_ITS_CHUNKS = journal_chunks.c.response_id == bindparam("response")
_STARTS = Sql(select(journal_chunks.c.position).where(_ITS_CHUNKS))
_REWRITE = Sql(
    update(journal_chunks, "entries").where(_ITS_CHUNKS, journal_chunks.c.position == bindparam("start"))
)
_KEEP_STATE = Sql(update(running, "state").where(_THIS_TURN))
# The same for any number of turns at once. It passes over locked rows, so it can be part of no deadlock.
# Blobs go in binary (`%b`): the driver would hold up every thread while it wrote a long one as text.
_FLUSH_ALL = """
WITH given (id, start, stop, entries, new_state) AS (
    SELECT * FROM unnest(%s::text[], %s::integer[], %s::integer[], %b::bytea[], %b::bytea[])
), held AS (
    SELECT given.*, flushed FROM given JOIN running ON response_id = given.id AND runner_id = %s
    FOR UPDATE OF running SKIP LOCKED
), due AS (
    SELECT * FROM held WHERE flushed = start
), marked AS (
    UPDATE running SET flushed = stop, state = coalesce(nullif(new_state, ''), state)
    FROM due WHERE response_id = due.id
), chunks AS (
    INSERT INTO journal_chunks SELECT id, start, entries FROM due WHERE stop > start
)
SELECT id, CASE WHEN flushed = start THEN stop ELSE flushed END FROM held
UNION ALL SELECT id, NULL FROM given
WHERE NOT EXISTS (SELECT FROM running WHERE response_id = given.id AND runner_id = %s)
"""
_FOLLOWED = Sql(select(running.c.response_id, running.c.flushed).where(running.c.followed == 1))
_FOLLOW = Sql(update(running, followed=1).where(_THIS_TURN))


def flush(tx: Transaction, holder: str, turns: list[Unflushed]) -> dict[str, int | None]:
    """How many entries each turn now has stored; None if that process no longer holds it.

    A turn is left out if another write held its row, so that nothing was stored.
    """
    if tx.dialect.name == "sqlite":
        return {turn.response_id: _flush(tx, holder, turn) for turn in turns}
    rows = [
        (
            turn.response_id,
            turn.start,
            turn.start + len(turn.entries),
            encode(turn.entries),
            encode(turn.state) if turn.state else b"",
        )
        for turn in turns
    ]
    # Planned each time: a plan that was made for a few turns is quadratic for thousands.
    values = [*map(list, zip(*rows, strict=True)), holder, holder]
    return dict(tx.connection.execute(_FLUSH_ALL, values, prepare=False))


def _flush(tx: Transaction, holder: str, turn: Unflushed) -> int | None:
    name, stored = turn.response_id, turn.start + len(turn.entries)
    if not tx.run(_MARK_FLUSHED, response=name, holder=holder, start=turn.start, flushed=stored):
        # A commit that seemed to fail may have gone through.
        return tx.value(_FLUSHED, response=name, holder=holder)
    if turn.entries:
        entries = encode(turn.entries)
        tx.run(_NEW_CHUNK, response_id=name, position=turn.start, entries=entries)
    if turn.state:
        tx.run(_KEEP_STATE, response=name, state=encode(turn.state))
    return stored


def chunk_starts(tx: Transaction, response_id: str) -> list[int]:
    return sorted(tx.column(_STARTS, response=response_id))


def rewrite(tx: Transaction, response_id: str, start: int, entries: list[Entry]) -> None:
    tx.run(_REWRITE, response=response_id, start=start, entries=encode(entries))


def follow(tx: Transaction, response_id: str) -> None:
    """Has a running turn's flushes and its end announced to every replica."""
    tx.run(_FOLLOW, response=response_id)


def of_followed(tx: Transaction) -> dict[str, int]:
    """How many entries each followed turn has stored."""
    return dict(tx.rows(_FOLLOWED))
