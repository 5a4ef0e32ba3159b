"""Stored messages and files, as a connector gets them."""

from collections.abc import AsyncIterator, Container, Iterable
from typing import assert_never

from adapter.model import turn
from adapter.model.events import Break, Pause, Reasoning, Text, ToolCall, ToolResult, Usage
from adapter.model.journal import End, Entry, Withdrawn
from adapter.model.request import Caller
from adapter.model.transcript import FileRef, ThreadMessage
from adapter.model.turn import Attachment, Message
from adapter.store.database import Database
from adapter.store.errors import StoreError
from adapter.store.queries import files, threads
from adapter.store.queries.lifecycle import Claim
from adapter.store.records import HISTORY, Ancestor
from adapter.store.sql import Transaction
from adapter.wire.output import BLANK_LINE


async def unseen(db: Database, claim: Claim, seen_depth: int) -> tuple[Message, ...]:
    """The thread's messages below `seen_depth`, up to this turn's prompt."""
    thread = claim.thread
    if not (claim.messages.seeds or (claim.parent_id and seen_depth < thread.head_depth - 1)):
        return ()
    if claim.parent_id or claim.is_large or files.refs(claim.messages.seeds):
        return await db.read(_read_unseen, db, claim, seen_depth)
    return _as_history(db, [_own_step(claim)], ())


def _read_unseen(tx: Transaction, db: Database, claim: Claim, seen_depth: int) -> tuple[Message, ...]:
    thread = claim.thread
    steps: list[Ancestor] = []
    if claim.parent_id and seen_depth < thread.head_depth - 1:
        steps = threads.path(tx, claim.parent_id, below=seen_depth, with_tools=True)
    steps.append(_own_step(claim))
    named = files.refs(message for step in steps for message in step.history)
    owner = Caller(thread.key_name, thread.end_user, frozenset())
    return _as_history(db, steps, files.readable(tx, named, owner))


def _own_step(claim: Claim) -> Ancestor:
    return Ancestor(claim.thread.head_id, claim.thread.head_depth, claim.thread.status, claim.messages)


def _as_history(db: Database, steps: list[Ancestor], kept: Container[str]) -> tuple[Message, ...]:
    """`kept` has the ids of the files that still exist."""

    def message(said: ThreadMessage) -> Message:
        attached = attachments(db, (file for file in said.files if file.id in kept))
        return Message(said.id or "", said.role, said.text, attached)

    history: list[Message] = []
    for step in steps:
        counts = step.status in HISTORY
        history += map(message, step.messages.asked if counts else step.messages.seeds)
        if counts and (answer := step.messages.answer):
            text = BLANK_LINE.join(said.text for said in answer)
            history.append(Message(answer[0].id or "", "assistant", text, steps=_steps(step.journal or [])))
    return tuple(history)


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


def _steps(entries: list[Entry]) -> tuple[turn.Step, ...]:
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
            case Reasoning() | Pause() | Usage() | Withdrawn() | End():
                pass
            case _:
                assert_never(entry)
    end_prose()
    return tuple(steps)
