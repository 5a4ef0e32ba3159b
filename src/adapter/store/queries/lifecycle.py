"""The two commits of a turn: its claim and its end. Only the process that `running` names may write."""

import enum
from collections.abc import Iterator

import msgspec
from sqlalchemy import Double, bindparam, cast, func, or_, select, text

from adapter.model.events import FunctionCall, ToolCall, Usage
from adapter.model.journal import End, Entry, Header, Returned
from adapter.model.remains import Remain
from adapter.model.run_state import RunState
from adapter.model.spending import Spending, day_of
from adapter.model.transcript import FileRef
from adapter.store.queries import files, ledger, parts, search
from adapter.store.queries import threads as thread_queries
from adapter.store.queries.holding import STILL_HELD
from adapter.store.queries.responses import IDEMPOTENCY_SECONDS
from adapter.store.queries.system_texts import NewSystem
from adapter.store.records import HISTORY, RUNNING, Diagnosis, Messages, ResponseRef, Thread, encode
from adapter.store.removal import backlog, leftovers, remote
from adapter.store.removal.backlog import Kind, Owner
from adapter.store.schema.tables import idempotency, journal_chunks, responses, running, threads
from adapter.store.sql import Script, Sql, Step, Transaction, insert, update


class Claim(msgspec.Struct, frozen=True, kw_only=True):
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
    state: RunState
    """As the turn begins. Its run then goes on with this very record."""
    system: NewSystem | None = None
    is_large: bool = False
    """Its messages do not fit in a row."""
    brief: bytes | None = None

    @property
    def place(self) -> ResponseRef:
        return self.thread.head


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    place: ResponseRef
    holder: str
    """The process that must still have the turn."""
    thread: Thread
    """As it should be afterwards, if its epoch still holds."""
    messages: Messages
    entries: list[Entry]
    end: End
    diagnosis: Diagnosis
    backend: str | None = None
    reported: Usage
    estimated: Usage
    """The tokens that it is charged beyond those."""
    spent: Spending
    first_delta_seconds: float | None = None
    made_files: tuple[FileRef, ...] = ()
    flushed: int | None
    """At least so many of the entries are stored. None if no flush was begun."""
    unused_key: str | None = None
    """An idempotency key to give back, since the engine was never reached."""
    kept: tuple[Remain, ...] = ()
    """What the engine holds beside the thread's session, and is to delete with the thread."""
    discarded: tuple[Remain, ...] = ()
    """What the engine is to delete now."""

    @property
    def has_large_messages(self) -> bool:
        return parts.is_large(self.messages.exchange if self.end.status in HISTORY else self.messages.answer)


class Ended(enum.Enum):
    STORED = enum.auto()
    SESSION_DROPPED = enum.auto()
    """Stored, but a delete changed the thread's history meanwhile, so its session was not."""
    LEASE_LOST = enum.auto()


_OF_TOOLS = frozenset({ToolCall, FunctionCall, Returned})
_THIS_THREAD = threads.c.id == bindparam("thread")
_SAME_EPOCH = threads.c.epoch == bindparam("seen_epoch")

_NEW_THREAD = Sql(threads.insert())
_CLAIMED = (
    "head_id", "head_depth", "status", "digest", "updated_at", "preview", "context", "engine_state",
    "safety_identifier", "unidentified_depth",
)  # fmt: skip
_CLAIM_THREAD = Sql(
    update(threads, *_CLAIMED).where(
        _THIS_THREAD, _SAME_EPOCH, threads.c.head_id == bindparam("parent"), threads.c.status != RUNNING
    )
)
_IS_KEPT = or_(threads.c.kept_depth.is_(None), threads.c.kept_depth >= bindparam("depth"))
_HOLD_SOURCE = Sql(update(threads, epoch=threads.c.epoch).where(_THIS_THREAD, _SAME_EPOCH, _IS_KEPT))
_ASKED = (*ResponseRef.__struct_fields__, "parent_id", "created_at", "header", "context", "messages", "brief")
_NEW_RESPONSE = Sql(insert(responses, *_ASKED, input_tokens=0, output_tokens=0, ran_tools=0))
_CLAIMANT = ("response_id", "thread_id", "runner_id", "fingerprint", "state", "key_name", "end_user", "agent")
_NEW_RUNNING = Sql(insert(running, *_CLAIMANT, flushed=0, cancel_asked=0))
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

_STOP_RUNNING = Sql(running.delete().where(*STILL_HELD))
# A statement that had to wait for a flush cannot see that flush's chunk, and so could not drop it.
_AS_FIRST_SEEN = "(SELECT flushed FROM running AS seen WHERE seen.response_id = :response)"
_STOP_UNLESS_FLUSHING = Sql(
    running.delete().where(*STILL_HELD),
    postgresql=text(
        "DELETE FROM running "
        f"WHERE response_id = :response AND runner_id = :holder AND flushed = {_AS_FIRST_SEEN}"
    ),
)
_DROP_CHUNKS = Sql(journal_chunks.delete().where(journal_chunks.c.response_id == bindparam("response")))
_THIS_RESPONSE = responses.c.id == bindparam("response")
_ENDED_AT = Sql(select(responses.c.ended_at).where(_THIS_RESPONSE))
_END_RESPONSE = Sql(
    update(
        responses,
        *("status", "ended_at", "first_delta_seconds", "input_tokens", "output_tokens", "ran_tools"),
        *("diagnosis", "messages", "entries", "entries_start", "backend"),
        *("estimated_input", "estimated_output"),
        brief=None,
    ).where(_THIS_RESPONSE)
)
_STOPPING = func.coalesce(cast(bindparam("until"), Double), threads.c.stopping_until)
_ADVANCED = ("status", "latest_id", "latest_depth", "digest", "engine_state")
_ADVANCE_THREAD = Sql(update(threads, *_ADVANCED, stopping_until=_STOPPING).where(_THIS_THREAD, _SAME_EPOCH))
_LOCK_THREAD = Sql(thread_queries.WITHOUT_CONTEXT.where(_THIS_THREAD).with_for_update())
_FREE_THREAD = Sql(update(threads, "status").where(_THIS_THREAD))
_SET_LATEST = Sql(update(threads, "latest_id", "latest_depth").where(_THIS_THREAD))


def ahead_of_claim(claim: Claim) -> Iterator[Script]:
    """The slices that a large claim needs first."""
    yield from ([step] for step in parts.put(claim.header.id, claim.messages, "seeds", "prompt"))
    yield from search.add_in_slices(claim.place, claim.messages.seeds)


def begin(claim: Claim, slices: int | None) -> Script:
    """Claims the thread and stores what was asked. `slices` is how many were written ahead, if any were."""
    thread, header, place = claim.thread, claim.header, claim.place
    columns = msgspec.structs.asdict(thread)
    columns["context"], columns["engine_state"] = encode(thread.context), encode(thread.engine_state)
    script: Script = []
    if claim.continues:
        changes = {name: columns[name] for name in _CLAIMED}
        script.append(
            _CLAIM_THREAD.guard(
                thread=thread.id, seen_epoch=claim.source_epoch, parent=claim.parent_id, **changes
            )
        )
    else:
        if thread.parent_id:  # holding the source's row makes a fork and a delete of its history take turns
            source = {"thread": thread.parent_id, "seen_epoch": claim.source_epoch}
            script.append(_HOLD_SOURCE.guard(**source, depth=thread.fork_depth))
        script.append(_NEW_THREAD.step(**columns | {"label": thread.label and encode(thread.label)}))
        if thread.hidden:
            script.append(backlog.add(Kind.SOCKET, thread.hidden, Owner(), waits_for=claim.runner_id))
    if claim.idempotency_key:
        script.append(_use_key(claim))
    script += (
        _NEW_RESPONSE.step(
            **msgspec.structs.asdict(place),
            parent_id=claim.parent_id,
            created_at=header.created_at,
            header=encode(header),
            context=columns["context"],
            messages=encode(claim.messages if slices is None else parts.for_row(claim.messages)),
            brief=claim.brief,
        ),
        _NEW_RUNNING.step(
            response_id=header.id,
            thread_id=thread.id,
            runner_id=claim.runner_id,
            fingerprint=claim.fingerprint,
            state=encode(claim.state),
            key_name=thread.key_name,
            end_user=thread.end_user,
            agent=thread.agent,
        ),
    )
    if held := files.refs(claim.messages.asked):
        script += files.use(place, held.values())
    if claim.system:
        script += claim.system.keep(place)
    if slices is not None:
        script.append(leftovers.keep(place.id, slices))
    elif claim.messages.seeds:
        script += search.add(place, claim.messages.seeds)
    return script


def _use_key(claim: Claim) -> Step:
    return _USE_KEY.guard(
        key_name=claim.thread.key_name,
        end_user=claim.thread.end_user,
        key=claim.idempotency_key,
        fingerprint=claim.fingerprint,
        response=claim.header.id,
        now=claim.header.created_at,
        expired=claim.header.created_at - IDEMPOTENCY_SECONDS,
    )


def ahead_of_end(outcome: Outcome) -> Iterator[Script]:
    """The slices that an end with large messages needs first."""
    yield from ([step] for step in parts.put(outcome.place.id, outcome.messages, "answer"))
    if outcome.end.status in HISTORY:
        yield from search.add_in_slices(outcome.place, outcome.messages.exchange)


def record(outcome: Outcome, entries_start: int, slices: int | None) -> Script:
    """What a turn's end changes, apart from its thread and its row in `running`."""
    place, end = outcome.place, outcome.end
    tokens = outcome.reported
    script = [
        _END_RESPONSE.step(
            response=place.id,
            status=end.status,
            ended_at=end.at,
            first_delta_seconds=outcome.first_delta_seconds,
            input_tokens=tokens.input_tokens,
            output_tokens=tokens.output_tokens,
            estimated_input=outcome.estimated.input_tokens,
            estimated_output=outcome.estimated.output_tokens,
            ran_tools=int(not _OF_TOOLS.isdisjoint(map(type, outcome.entries))),
            diagnosis=encode(outcome.diagnosis),
            messages=encode(parts.for_row(outcome.messages)),
            entries=encode([*outcome.entries[entries_start:], end]),
            entries_start=entries_start or None,
            backend=outcome.backend,
        )
    ]
    if outcome.made_files:
        script += files.use(place, outcome.made_files)
    if outcome.flushed is not None and not entries_start:
        script.append(_DROP_CHUNKS.step(response=place.id))
    if outcome.unused_key:
        script.append(
            _RETURN_KEY.step(key_name=place.key_name, end_user=place.end_user, key=outcome.unused_key)
        )
    if end.status not in HISTORY:  # it may have been on its way to another end, and written ahead for that
        script.append(leftovers.give_up(place.id))
    elif slices is None:
        script += search.add(place, outcome.messages.exchange)
    else:
        script.append(leftovers.keep(place.id, slices))
    return script + ledger.add(place, day_of(end.at), outcome.spent, tokens)


def finish_plainly(outcome: Outcome, record: Script) -> Script:
    """The end of a turn that nothing has interfered with. If a guard fails, `finish` finds out what has.

    Every write that waits for both locks takes the thread's row before the one in `running`.
    """
    stop = _STOP_UNLESS_FLUSHING.guard(response=outcome.place.id, holder=outcome.holder)
    script = [_advance(outcome), stop, *record]
    return script + _leave(outcome) if outcome.kept or outcome.discarded else script


def finish(tx: Transaction, outcome: Outcome, record: Script) -> Ended:
    place, thread, end = outcome.place, outcome.thread, outcome.end
    row = tx.row(_LOCK_THREAD, thread=thread.id)
    stored = thread_queries.thread_of(row) if row else None
    is_unchanged = stored is not None and stored.epoch == thread.epoch
    known = [*outcome.kept, *outcome.discarded, *thread.engine_state.sessions]
    if not tx.run(_STOP_RUNNING, response=place.id, holder=outcome.holder):
        if (ended_at := tx.row(_ENDED_AT, response=place.id)) == (end.at,):
            return Ended.STORED
        if ended_at == (None,):  # another process has taken it over, with all that it has in the engine
            return Ended.LEASE_LOST
        # Whoever failed the turn knew less of it, and the thread may have gone on in one of these.
        unused = [what for what in known if not stored or what != stored.engine_state.session]
        tx.run_all(remote.attach(thread, unused) if is_unchanged else remote.abandon(thread, unused))
        return Ended.LEASE_LOST
    tx.run_all(record)
    if is_unchanged:
        tx.run_all([_advance(outcome), *_leave(outcome)])
        return Ended.STORED
    summary = backlog.add(Kind.SUMMARY, thread.id, Owner.of_thread(thread))
    tx.run_all(
        [_FREE_THREAD.step(thread=thread.id, status=end.status), summary, *remote.abandon(thread, known)]
    )
    if end.status in HISTORY:
        tx.run(_SET_LATEST, thread=thread.id, latest_id=place.id, latest_depth=place.depth)
    return Ended.SESSION_DROPPED


def _leave(outcome: Outcome) -> Script:
    return remote.attach(outcome.thread, outcome.kept) + remote.abandon(outcome.thread, outcome.discarded)


def _advance(outcome: Outcome) -> Step:
    thread = outcome.thread
    return _ADVANCE_THREAD.guard(
        thread=thread.id,
        seen_epoch=thread.epoch,
        status=outcome.end.status,
        latest_id=thread.latest_id,
        latest_depth=thread.latest_depth,
        digest=thread.digest,
        engine_state=encode(thread.engine_state),
        until=thread.stopping_until,
    )
