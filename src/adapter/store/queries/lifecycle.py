"""The writes of a turn: its claim, its flushes and its end. A row in `running` is the right to write."""

import enum
from dataclasses import dataclass

import msgspec
from sqlalchemy import bindparam, select, text

from adapter.model.events import ToolCall
from adapter.model.journal import End, Entry, Header, total_usage
from adapter.store.errors import Conflict
from adapter.store.queries import files, search, signals, usage
from adapter.store.queries import threads as thread_queries
from adapter.store.queries.responses import IDEMPOTENCY_SECONDS
from adapter.store.records import (
    HISTORY,
    RUNNING,
    Diagnosis,
    EngineState,
    Messages,
    ResponseRef,
    Thread,
    encode,
)
from adapter.store.schema.tables import idempotency, journal_chunks, responses, running, threads
from adapter.store.sql import Sql, Transaction, update


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    header: Header
    thread: Thread
    """As it will be once claimed: its head is this turn's response."""
    parent_id: str | None
    continues: bool
    source_epoch: int
    """The epoch that the plan saw, of the thread that this one continues or forks from."""
    messages: Messages
    fingerprint: str
    idempotency_key: str | None
    runner_id: str

    @property
    def place(self) -> ResponseRef:
        at = self.thread
        return ResponseRef(at.head_id, at.key_name, at.end_user, at.agent, at.id, at.head_depth, RUNNING)


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    place: ResponseRef
    thread: Thread
    """As it should be afterwards, if its epoch still holds."""
    messages: Messages
    entries: list[Entry]
    end: End
    diagnosis: Diagnosis
    first_delta_seconds: float | None = None
    was_flushed: bool = True
    unused_key: str | None = None
    """An idempotency key to give back, since the engine was never reached."""


class Ended(enum.Enum):
    STORED = enum.auto()
    SESSION_DROPPED = enum.auto()
    """Stored, but a delete changed the thread's history meanwhile, so its session was not."""
    LEASE_LOST = enum.auto()


_THIS_THREAD = threads.c.id == bindparam("thread")
_SAME_EPOCH = threads.c.epoch == bindparam("seen_epoch")
_THIS_TURN = running.c.response_id == bindparam("response")

_NEW_THREAD = Sql(threads.insert())
_CLAIMED = ("head_id", "head_depth", "status", "digest", "updated_at", "preview", "context", "engine_state")
_CLAIM_THREAD = Sql(
    update(threads, *_CLAIMED).where(
        _THIS_THREAD, _SAME_EPOCH, threads.c.head_id == bindparam("parent"), threads.c.status != RUNNING
    )
)
_HOLD_SOURCE = Sql(update(threads, epoch=threads.c.epoch).where(_THIS_THREAD, _SAME_EPOCH))
_NEW_RESPONSE = Sql(responses.insert())
_NEW_RUNNING = Sql(running.insert())
_USE_KEY = Sql(
    text(
        "INSERT INTO idempotency VALUES (:key_name, :end_user, :key, :fingerprint, :response, :now) "
        "ON CONFLICT (key_name, end_user, idempotency_key) DO UPDATE SET fingerprint = :fingerprint, "
        "response_id = :response, created_at = :now WHERE idempotency.created_at <= :expired"
    )
)
_RETURN_KEY = Sql(
    idempotency.delete().where(
        idempotency.c.key_name == bindparam("key_name"),
        idempotency.c.end_user == bindparam("end_user"),
        idempotency.c.idempotency_key == bindparam("key"),
    )
)

_MARK_FLUSHED = Sql(update(running, "flushed").where(_THIS_TURN, running.c.flushed == bindparam("start")))
_FLUSHED = Sql(select(running.c.flushed).where(_THIS_TURN))
_NEW_CHUNK = Sql(journal_chunks.insert())
_KEEP_SESSION = Sql(update(threads, "engine_state").where(_THIS_THREAD, _SAME_EPOCH))

_STOP_RUNNING = Sql(running.delete().where(_THIS_TURN))
_DROP_CHUNKS = Sql(journal_chunks.delete().where(journal_chunks.c.response_id == bindparam("response")))
_THIS_RESPONSE = responses.c.id == bindparam("response")
_ENDED_AT = Sql(select(responses.c.ended_at).where(_THIS_RESPONSE))
_END_RESPONSE = Sql(
    update(
        responses,
        *("status", "ended_at", "first_delta_seconds", "input_tokens", "output_tokens", "ran_tools"),
        *("diagnosis", "messages", "entries"),
    ).where(_THIS_RESPONSE)
)
_ADVANCE_THREAD = Sql(
    update(threads, "status", "latest_id", "latest_depth", "digest", "engine_state").where(
        _THIS_THREAD, _SAME_EPOCH
    )
)
_FREE_THREAD = Sql(update(threads, "status").where(_THIS_THREAD))


def begin(tx: Transaction, claim: Claim) -> None:
    """Claims the thread and stores what was asked. Raises `Conflict` if the plan no longer holds."""
    thread, header = claim.thread, claim.header
    columns = msgspec.structs.asdict(thread)
    columns["context"], columns["engine_state"] = encode(thread.context), encode(thread.engine_state)
    if claim.continues:
        changes = {name: columns[name] for name in _CLAIMED}
        if not tx.run(
            _CLAIM_THREAD, thread=thread.id, seen_epoch=claim.source_epoch, parent=claim.parent_id, **changes
        ):
            raise Conflict
    else:
        # Holding the source's row makes a fork and a delete of its history take turns.
        if thread.parent_id and not tx.run(
            _HOLD_SOURCE, thread=thread.parent_id, seen_epoch=claim.source_epoch
        ):
            raise Conflict
        tx.run(_NEW_THREAD, **columns)
    if claim.idempotency_key and not tx.run(
        _USE_KEY,
        key_name=thread.key_name,
        end_user=thread.end_user,
        key=claim.idempotency_key,
        fingerprint=claim.fingerprint,
        response=header.id,
        now=header.created_at,
        expired=header.created_at - IDEMPOTENCY_SECONDS,
    ):
        raise Conflict
    place = claim.place
    tx.run(
        _NEW_RESPONSE,
        **msgspec.structs.asdict(place),
        parent_id=claim.parent_id,
        created_at=header.created_at,
        ended_at=None,
        first_delta_seconds=None,
        input_tokens=0,
        output_tokens=0,
        ran_tools=0,
        header=encode(header),
        context=columns["context"],
        diagnosis=None,
        messages=encode(claim.messages),
        entries=None,
    )
    tx.run(
        _NEW_RUNNING,
        response_id=header.id,
        thread_id=thread.id,
        runner_id=claim.runner_id,
        fingerprint=claim.fingerprint,
        flushed=0,
        cancel_asked=0,
    )
    files.use(tx, place, claim.messages.asked)
    search.add(tx, place, claim.messages.seeds)


@dataclass(frozen=True, slots=True)
class Progress:
    thread: Thread
    start: int
    entries: list[Entry]
    engine_state: EngineState | None


def flush(tx: Transaction, turns: list[Progress]) -> list[int | None]:
    """For each turn, how many entries are now stored; None if it has lost its lease."""
    return [_flush(tx, progress) for progress in turns]


def _flush(tx: Transaction, progress: Progress) -> int | None:
    thread, stored = progress.thread, progress.start + len(progress.entries)
    if not tx.run(_MARK_FLUSHED, response=thread.head_id, start=progress.start, flushed=stored):
        row = tx.row(_FLUSHED, response=thread.head_id)  # a commit that seemed to fail may have gone through
        return row[0] if row else None
    if progress.entries:
        entries = encode(progress.entries)
        tx.run(_NEW_CHUNK, response_id=thread.head_id, position=progress.start, entries=entries)
        signals.announce(tx, signals.PROGRESS, thread.head_id)
    if progress.engine_state:
        state = encode(progress.engine_state)
        tx.run(_KEEP_SESSION, thread=thread.id, seen_epoch=thread.epoch, engine_state=state)
    return stored


def release(tx: Transaction, response_id: str) -> bool:
    """Takes away a turn's right to write. Only one caller gets True."""
    return tx.run(_STOP_RUNNING, response=response_id) > 0


def finish(tx: Transaction, outcome: Outcome) -> Ended:
    if release(tx, outcome.place.id):
        return record(tx, outcome)
    already = tx.row(_ENDED_AT, response=outcome.place.id) == (outcome.end.at,)
    return Ended.STORED if already else Ended.LEASE_LOST


def record(tx: Transaction, outcome: Outcome) -> Ended:
    """Stores the end of a turn that has been released, and frees its thread."""
    place, thread, end = outcome.place, outcome.thread, outcome.end
    tokens = total_usage(outcome.entries)
    tx.run(
        _END_RESPONSE,
        response=place.id,
        status=end.status,
        ended_at=end.at,
        first_delta_seconds=outcome.first_delta_seconds,
        input_tokens=tokens.input_tokens,
        output_tokens=tokens.output_tokens,
        ran_tools=int(ToolCall in map(type, outcome.entries)),
        diagnosis=encode(outcome.diagnosis),
        messages=encode(outcome.messages),
        entries=encode([*outcome.entries, end]),
    )
    if outcome.was_flushed:
        tx.run(_DROP_CHUNKS, response=place.id)
    if outcome.unused_key:
        tx.run(_RETURN_KEY, key_name=place.key_name, end_user=place.end_user, key=outcome.unused_key)
    if end.status in HISTORY:
        search.add(tx, place, outcome.messages.exchange)
    usage.add(tx, place, end.at, tokens)
    signals.announce(tx, signals.PROGRESS, place.id)
    if tx.run(
        _ADVANCE_THREAD,
        thread=thread.id,
        seen_epoch=thread.epoch,
        status=end.status,
        latest_id=thread.latest_id,
        latest_depth=thread.latest_depth,
        digest=thread.digest,
        engine_state=encode(thread.engine_state),
    ):
        return Ended.STORED
    tx.run(_FREE_THREAD, thread=thread.id, status=end.status)
    thread_queries.summarise(tx, thread.id, place.id)
    return Ended.SESSION_DROPPED
