"""What a run is given. Each function also returns the memo that holds once the graph has taken that."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from adapter.engines.connectors.langgraph import interrupts
from adapter.engines.connectors.langgraph.client_tools import headless_results
from adapter.engines.connectors.langgraph.memo import ThreadMemo, digest
from adapter.engines.connectors.langgraph.messages import GraphMessage, only_appends
from adapter.engines.connectors.langgraph.repair import repairs
from adapter.engines.prompt_fallback import inert, instructions_text
from adapter.engines.transport.body import Base64
from adapter.model.turn import Attachment, Turn

INSTRUCTIONS_ID = "responses-adapter-instructions"
_INSTRUCTED = "-instructed"
_CLOSING = "</instructions>\n\n"

Request = tuple[dict[str, Any], ThreadMemo]


def starting(turn: Turn, memo: ThreadMemo, stored: list[GraphMessage], *, trims: bool) -> Request:
    """`stored` are the thread's messages, if they may need mending.

    A graph that trims would drop a system message before its model saw it, so there the instructions go
    in the prompt, once the conversation is long enough to trim.
    """
    if only_appends(stored):  # nothing in the thread can be replaced or removed
        trims, memo = False, ThreadMemo()
    has_prompt = bool(turn.prompt or turn.attachments)
    if turn.results and turn.instructions and memo.in_prompt and not (has_prompt or turn.history):
        # The prompt that led to the calls keeps its instructions.
        fields = {**turn.extra_fields, "messages": repairs(stored, turn)}
        return {"input": fields}, replace(memo, sound=False)
    in_prompt = bool(turn.instructions and has_prompt and trims and (turn.session_id or turn.history))
    system = "" if in_prompt else turn.instructions
    # With ids, history that is sent again after a failure replaces itself.
    earlier = [
        {"role": message.role, "id": message.id, "content": _content(message.text, message.attachments)}
        for message in turn.history
        if message.text or message.attachments
    ]
    messages = [*repairs(stored, turn), *_without_instructions(stored), *_system(system, memo), *earlier]
    if has_prompt:
        text = f"{instructions_text(turn.instructions)}\n\n{inert(turn.prompt)}" if in_prompt else turn.prompt
        prompt_id = turn.response_id + (_INSTRUCTED if in_prompt else "")
        messages.append({"role": "user", "id": prompt_id, "content": _content(text, turn.attachments)})
    after = ThreadMemo(digest(system), in_prompt, memo.trims)
    return {"input": {**turn.extra_fields, "messages": messages}}, after


def resuming(turn: Turn, memo: ThreadMemo, text_on_interrupt: str | None) -> Request:
    update, system = dict(turn.extra_fields), memo.system
    # A new message between a tool call and its result is an error to most models.
    call_waits = turn.results or interrupts.call_waits(turn.answers)
    has_place = not (memo.in_prompt or memo.trims) and (system or not call_waits)
    if digest(turn.instructions) != system and has_place:
        update["messages"], system = _system(turn.instructions, memo), digest(turn.instructions)
    values = interrupts.resume_values(turn.answers, text_on_interrupt) | headless_results(turn)
    command = {"resume": values, "update": update}
    command = {name: value for name, value in command.items() if value}
    return ({"command": command} if command else {"input": None}), replace(memo, system=system, sound=False)


def _system(instructions: str, memo: ThreadMemo) -> list[dict[str, Any]]:
    """A system message would stay in the thread, so each turn replaces or removes the one before."""
    message = {"role": "system", "id": INSTRUCTIONS_ID, "content": instructions}
    if instructions:
        return [message]
    if memo.system:
        # Removing an id that the graph has trimmed away is an error, so it is written first.
        return [message, {"role": "remove", "id": INSTRUCTIONS_ID, "content": ""}]
    return []


def _without_instructions(stored: list[GraphMessage]) -> list[dict[str, Any]]:
    """Earlier prompts as they were before instructions were put in them."""
    found = []
    for message in () if only_appends(stored) else stored:
        if message.id.endswith(_INSTRUCTED) and message.text.startswith("<instructions>"):
            content = message.fields["content"]
            first, *files = [{"text": content}] if isinstance(content, str) else content
            text = first.get("text", "").partition(_CLOSING)[2]
            blocks = [*_text_block(text), *files] if files else text
            found.append({"role": "user", "id": message.id, "content": blocks})
    return found


def _content(text: str, files: Sequence[Attachment]) -> str | list[dict[str, Any]]:
    return [*_text_block(text), *map(_block, files)] if files else text


def _text_block(text: str) -> list[dict[str, Any]]:
    return [{"type": "text", "text": text}] if text else []


def _block(file: Attachment) -> dict[str, Any]:
    if file.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": Base64(file, data_url=True)}}
    return {"type": "file", "base64": Base64(file), "mime_type": file.media_type, "filename": file.filename}
