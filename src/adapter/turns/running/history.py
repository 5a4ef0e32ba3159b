"""Stored messages and files, as a connector gets them."""

import dataclasses
from collections.abc import AsyncIterator, Container, Iterable, Sequence
from typing import assert_never

from adapter.model import turn
from adapter.model.events import (
    Break,
    FunctionCall,
    Pause,
    Progress,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from adapter.model.ids import item_id
from adapter.model.journal import (
    Cited,
    End,
    Entry,
    Made,
    MessageKind,
    Noted,
    Returned,
    Seam,
    Withdrawn,
    returned_outputs,
)
from adapter.model.request import Caller
from adapter.model.transcript import FileRef, ThreadMessage
from adapter.model.turn import NOT_RUN, Attachment, FunctionResult, Message
from adapter.store.database import Database
from adapter.store.errors import StoreError
from adapter.store.queries import files, threads
from adapter.store.queries.lifecycle import Claim
from adapter.store.records import HISTORY, RUNNING, Ancestor
from adapter.store.sql import Transaction
from adapter.wire.output import BLANK_LINE


async def unseen(
    db: Database, claim: Claim, seen_depth: int, results: Sequence[FunctionResult] = ()
) -> tuple[Message, ...]:
    """The thread's messages below `seen_depth`, up to this turn's `results` and prompt."""
    thread = claim.thread
    if not (claim.messages.seeds or (claim.parent_id and seen_depth < thread.head_depth - 1)):
        return ()
    if claim.parent_id or claim.is_large or files.refs(claim.messages.seeds):
        return await db.read(_read_unseen, db, claim, seen_depth, results)
    return _as_history(db, [_own_step(claim, ())], ())


def _read_unseen(
    tx: Transaction, db: Database, claim: Claim, seen_depth: int, results: Sequence[FunctionResult]
) -> tuple[Message, ...]:
    thread = claim.thread
    steps: list[Ancestor] = []
    if claim.parent_id and seen_depth < thread.head_depth - 1:
        steps = threads.path(tx, claim.parent_id, below=seen_depth, with_tools=True)
    steps.append(_own_step(claim, results))
    named = files.refs(message for step in steps for message in step.history)
    owner = Caller(thread.key_name, thread.end_user, frozenset())
    return _as_history(db, steps, files.readable(tx, named, owner))


def _own_step(claim: Claim, results: Sequence[FunctionResult]) -> Ancestor:
    returned: list[Entry] = [Returned(result.call.id, result.output) for result in results]
    return Ancestor(claim.thread.head_id, claim.thread.head_depth, RUNNING, claim.messages, returned)


def _as_history(db: Database, steps: list[Ancestor], kept: Container[str]) -> tuple[Message, ...]:
    """The steps as a connector's messages. `kept` has the ids of the files that still exist."""

    def message(said: ThreadMessage) -> Message:
        attached = attachments(db, (file for file in said.files if file.id in kept))
        return Message(said.id or "", said.role, said.text, attached)

    history: list[Message] = []
    waiting: list[FunctionCall] = []  # the calls with which the last message ends
    for step in steps:
        counts, entries = step.status in HISTORY, step.journal or []
        asked = step.messages.asked if counts else step.messages.seeds
        returned = returned_outputs(entries)
        goes_on = bool(waiting and returned and not asked)
        if waiting and (counts or asked or step.status == RUNNING):
            results = (
                ToolResult(call.id, returned[call.id])
                if call.id in returned
                else ToolResult(call.id, error=NOT_RUN)
                for call in waiting
            )
            history[-1] = dataclasses.replace(history[-1], steps=(*history[-1].steps, *results))
            waiting = []
        history += map(message, asked)
        if step.status == "completed":
            waiting = [entry for entry in entries if type(entry) is FunctionCall]
        if counts and (step.messages.answer or waiting):
            answer = _answer(step, waiting)
            history.append(_joined(history.pop(), answer) if goes_on else answer)
    return tuple(history)


def _answer(step: Ancestor, calls: list[FunctionCall]) -> Message:
    answer = step.messages.answer
    steps = (*steps_of(step.journal or []), *(ToolCall(call.id, call.name, call.arguments) for call in calls))
    name = answer[0].id or "" if answer else item_id("msg", step.id, "0")
    text = BLANK_LINE.join(said.text for said in answer)
    return Message(name, "assistant", text, steps=steps, client_calls=frozenset(call.id for call in calls))


def _joined(first: Message, rest: Message) -> Message:
    """One answer, which the caller's tools parted. Models refuse two answers in a row, or an empty one."""
    text = BLANK_LINE.join(filter(None, [first.text, rest.text]))
    calls = first.client_calls | rest.client_calls
    return dataclasses.replace(first, text=text, steps=first.steps + rest.steps, client_calls=calls)


def attachments(db: Database, refs: Iterable[FileRef]) -> tuple[Attachment, ...]:
    return tuple(attachment(db, ref) for ref in refs)


def attachment(db: Database, file: FileRef) -> Attachment:
    async def chunks() -> AsyncIterator[bytes]:
        position = size = 0
        while size < file.size:
            chunk = await db.read(files.chunk, file.id, position)
            if chunk is None:
                raise StoreError(f"the file {file.id} was deleted while it was being read")
            position, size = position + 1, size + len(chunk)
            yield chunk

    return Attachment(file.filename, file.media_type, file.size, chunks)


def steps_of(entries: list[Entry]) -> tuple[turn.Step, ...]:
    """A journal's tool calls and results in their order, with the text between them joined."""
    steps: list[turn.Step] = []
    prose: list[str] = []

    def end_prose() -> None:
        if text := "".join(prose).strip("\n"):
            steps.append(Text(text))
        prose.clear()

    for entry in entries:
        match entry:
            case str():
                prose.append(entry)
            case Break():
                prose.append(BLANK_LINE)
            case ToolCall() | ToolResult():
                end_prose()
                steps.append(entry)
            case Reasoning() | Progress() | Pause() | Usage() | Withdrawn() | End():
                pass
            case FunctionCall() | Returned() | MessageKind() | Cited() | Made() | Noted() | Seam():
                pass
            case _:
                assert_never(entry)
    end_prose()
    return tuple(steps)
