"""The `input` of a run. DevUI ignores `instructions`, and reads a workflow's input by its first step."""

from typing import Any

import msgspec

from adapter.engines.connectors.openai_style.base import is_text, quoted
from adapter.engines.connectors.responses.devui import pauses
from adapter.engines.connectors.responses.devui.entity import Entity
from adapter.engines.connectors.responses.items import message_item
from adapter.engines.errors import BadAttachment
from adapter.engines.prompt_fallback import history_text, inert, instructions_text
from adapter.engines.toolkit.loose_json import Json
from adapter.model.turn import Message, Turn


def decisions(turn: Turn, entity: Entity) -> list[Json]:
    if entity.is_workflow:
        return _responses({answer.pause.id: pauses.response(answer) for answer in turn.answers})
    return [{"type": "message", "role": "user", "content": list(map(pauses.tool_decision, turn.answers))}]


async def users_turn(turn: Turn, instructions: str, request_id: str) -> list[Json]:
    """The turn's messages, for a hand-off that waits for them."""
    said = [pauses.message("system", instructions)] if instructions else []
    said += [pauses.message(message.role, await _as_text(message)) for message in _messages(turn)]
    return _responses({request_id: said})


async def new_run(turn: Turn, instructions: str, entity: Entity, *, shows_tools: bool) -> Any:
    messages = _messages(turn)
    if entity.takes != "messages" and (instructions or turn.history):
        preamble = [instructions_text(instructions)] if instructions else []
        preamble += [history_text(turn.history, agents_tools=shows_tools)] if turn.history else []
        text = "\n\n".join([*preamble, inert(turn.prompt)])
        files = tuple(file for message in messages for file in message.attachments)
        messages, instructions = [Message("", "user", text, files)], ""
    # One item would not become a list, but text that opens with a brace is read as a message's fields.
    is_plain = len(messages) == 1 and not (instructions or messages[0].attachments)
    is_plain &= not messages[0].text.lstrip().startswith("{")
    if entity.takes == "text" or (entity.is_workflow and is_plain):
        # A string is read as JSON first, where a caller's text could pose as a response to a request.
        return msgspec.json.encode(await _as_text(messages[0])).decode()
    system = [{"type": "message", "role": "system", "content": instructions}] if instructions else []
    return system + [await message_item(message) for message in messages]


def _messages(turn: Turn) -> list[Message]:
    earlier = [message for message in turn.history if message.text or message.attachments]
    has_own = turn.prompt or turn.attachments or not earlier
    return [*earlier, Message("", "user", turn.prompt, turn.attachments)] if has_own else earlier


async def _as_text(message: Message) -> str:
    if other := next((file for file in message.attachments if not is_text(file)), None):
        raise BadAttachment(f"This workflow takes only text here, and {other.filename!r} is no text file.")
    return "\n\n".join(filter(None, [message.text, *[await quoted(file) for file in message.attachments]]))


def _responses(values: Json) -> list[Json]:
    """Wraps each answer. DevUI unwraps them, so an object with a `response` of its own stays whole."""
    wrapped = {request_id: {"response": value} for request_id, value in values.items()}
    part = {"type": "workflow_hil_response", "responses": wrapped}
    return [{"type": "message", "role": "user", "content": [part]}]
