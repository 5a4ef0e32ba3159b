"""What a run is given. Each function also returns the memo: a digest of the instructions in the thread."""

import hashlib
from collections.abc import Sequence
from typing import Any

from adapter.engines.body import Base64
from adapter.engines.langgraph import interrupts
from adapter.model.turn import Attachment, Turn

INSTRUCTIONS_ID = "responses-adapter-instructions"
UNSURE = "unsure"
"""A memo that is no digest: the thread may hold any instructions, or none."""


def starting(turn: Turn) -> tuple[dict[str, Any], str]:
    # With ids, history that is sent again after a failure replaces itself.
    earlier = [
        {"role": message.role, "id": message.id, "content": _content(message.text, message.attachments)}
        for message in turn.history
        if message.text or message.attachments
    ]
    messages = [*_instructions(turn), *earlier]
    if turn.prompt or turn.attachments:
        messages.append({"role": "user", "content": _content(turn.prompt, turn.attachments)})
    return {"input": {**turn.extra_fields, "messages": messages}}, _digest(turn)


def resuming(turn: Turn, text_on_interrupt: str | None) -> tuple[dict[str, Any], str]:
    update, memo = dict(turn.extra_fields), turn.memo or ""
    # A new message between a tool call and its result is an error to most models.
    if _digest(turn) != memo and (memo or not interrupts.call_waits(turn.answers)):
        update["messages"], memo = _instructions(turn), _digest(turn)
    command = {"resume": interrupts.resume_values(turn.answers, text_on_interrupt), "update": update}
    command = {name: value for name, value in command.items() if value}
    return ({"command": command} if command else {"input": None}), memo


def _instructions(turn: Turn) -> list[dict[str, Any]]:
    """A system message would stay in the thread, so each turn replaces or removes the one before."""
    message = {"role": "system", "id": INSTRUCTIONS_ID, "content": turn.instructions}
    if turn.instructions:
        return [message]
    if turn.memo and turn.session_id:
        # Removing an id that the graph has trimmed away is an error, so it is written first.
        return [message, {"role": "remove", "id": INSTRUCTIONS_ID, "content": ""}]
    return []


def _digest(turn: Turn) -> str:
    return turn.instructions and hashlib.sha256(turn.instructions.encode()).hexdigest()[:16]


def _content(text: str, files: Sequence[Attachment]) -> str | list[dict[str, Any]]:
    if not files:
        return text
    return [*([{"type": "text", "text": text}] if text else []), *map(_block, files)]


def _block(file: Attachment) -> dict[str, Any]:
    if file.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": Base64(file, data_url=True)}}
    return {"type": "file", "base64": Base64(file), "mime_type": file.media_type, "filename": file.filename}
