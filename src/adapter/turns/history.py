"""Stored messages and files, as a connector gets them."""

import itertools
from collections.abc import AsyncIterator, Iterable

from adapter.model import turn
from adapter.model.events import Break, Text, ToolCall, ToolResult
from adapter.model.journal import Entry
from adapter.model.request import Caller
from adapter.model.transcript import FileRef, Said
from adapter.model.turn import Attachment, Message
from adapter.store import files, threads
from adapter.store.database import Database
from adapter.store.errors import StoreError
from adapter.store.records import HISTORY, Step
from adapter.store.turns import Claim
from adapter.wire.output import BLANK_LINE


async def unseen(db: Database, claim: Claim, seen_depth: int) -> tuple[Message, ...]:
    """The thread's messages below `seen_depth`, up to this turn's prompt."""
    thread = claim.thread
    steps: list[Step] = []
    if claim.parent_id and seen_depth < thread.head_depth - 1:
        steps = await db.read(threads.path, claim.parent_id, below=seen_depth, with_tools=True)
    steps.append(Step(thread.head_id, thread.head_depth, thread.status, claim.messages))
    named = files.refs(message for step in steps for message in step.history)
    owner = Caller(thread.key_name, thread.end_user, frozenset())
    kept = await db.read(files.readable, named, owner) if named else {}

    def message(said: Said) -> Message:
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
    steps: list[turn.Step] = []
    for is_tool, group in itertools.groupby(entries, lambda entry: isinstance(entry, ToolCall | ToolResult)):
        if is_tool:
            steps += (entry for entry in group if isinstance(entry, ToolCall | ToolResult))
            continue
        prose = (entry for entry in group if isinstance(entry, str | Break))
        text = "".join(entry if isinstance(entry, str) else BLANK_LINE for entry in prose).strip("\n")
        if text:
            steps.append(Text(text))
    return tuple(steps)
