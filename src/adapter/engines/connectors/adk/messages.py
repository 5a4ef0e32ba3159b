"""What the adapter sends as content: a run's new message, and the events of a seeded session."""

import itertools
from collections.abc import Iterator, Sequence

import msgspec

from adapter.engines.connectors.adk import callers_tools, pauses
from adapter.engines.prompt_fallback import history_text
from adapter.engines.toolkit.loose_json import Json
from adapter.engines.transport.body import Base64
from adapter.model.events import Text, ToolCall
from adapter.model.turn import Attachment, Message, Step, Turn


def new_parts(turn: Turn) -> list[Json]:
    """The new message's parts. ADK refuses text beside a function's response, but takes files."""
    answers = filter(pauses.can_answer, turn.answers)
    if responses := [*map(pauses.response_part, answers), *callers_tools.response_parts(turn)]:
        return responses + _parts("", turn.attachments if turn.results else ())
    parts = _parts(turn.prompt, turn.attachments)
    if turn.session_id and turn.history:  # only a new session can be given events
        files = [file for message in turn.history for file in message.attachments]
        return _parts(history_text(turn.history), files) + parts
    return parts


def seed(history: Sequence[Message], root: str) -> list[Json]:
    """The history as events of the root agent. Under another name, its answers would read as quotations."""
    return [
        {
            "author": "user" if message.role == "user" else root,
            "invocationId": message.id,
            "content": {"role": role, "parts": parts},
        }
        for message in history
        for role, parts in _contents(message)
        if parts
    ]


def _contents(message: Message) -> Iterator[tuple[str, list[Json]]]:
    if message.client_calls:
        for is_result, parts in itertools.groupby(_steps(message.steps), lambda p: "functionResponse" in p):
            yield "user" if is_result else "model", list(parts)
    else:
        yield "user" if message.role == "user" else "model", _parts(message.text, message.attachments)


def _steps(steps: Sequence[Step]) -> Iterator[Json]:
    names: dict[str, str] = {}
    for step in steps:
        if isinstance(step, Text):
            yield from _parts(step.delta, ())
        elif isinstance(step, ToolCall):
            if not step.name.startswith(callers_tools.ADKS_OWN):  # the server refuses those in a seed
                names[step.id] = step.name
                arguments = msgspec.json.decode(step.arguments)
                yield {"functionCall": {"id": step.id, "name": step.name, "args": arguments}}
        elif step.id in names:
            response = {"result": step.output} if step.error is None else {"error": step.error}
            yield {"functionResponse": {"id": step.id, "name": names[step.id], "response": response}}


def _parts(text: str, files: Sequence[Attachment]) -> list[Json]:
    inline = (
        {"inlineData": {"mimeType": file.media_type, "displayName": file.filename, "data": Base64(file)}}
        for file in files
    )
    return [*([{"text": text}] if text else []), *inline]
