"""What the adapter sends as content: a run's new message, and the events of a seeded session."""

from collections.abc import Iterator, Sequence

from adapter.engines.connectors.adk import callers_tools, meanings, pauses
from adapter.engines.prompt_fallback import history_text
from adapter.engines.toolkit.loose_json import Json, as_object, json_in
from adapter.engines.transport.body import Base64
from adapter.model.events import as_text
from adapter.model.rounds import Use, rounds
from adapter.model.turn import Attachment, Message, Turn


def new_parts(turn: Turn, news: Sequence[Message]) -> list[Json]:
    """The new message's parts. `news` are messages that the session was not given as events.

    ADK refuses text beside a function's response, but takes files.
    """
    answers = filter(pauses.can_answer, turn.answers)
    if responses := [*map(pauses.response_part, answers), *callers_tools.response_parts(turn)]:
        return responses + _parts("", turn.attachments if turn.results else ())
    parts = _parts(turn.prompt, turn.attachments)
    if news:
        files = [file for message in news for file in message.attachments]
        return _parts(history_text(news), files) + parts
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
    if not message.steps:
        yield "user" if message.role == "user" else "model", _parts(message.text, message.attachments)
    for each in rounds(message.steps):
        # The server refuses ADK's own calls in a seed.
        uses = [use for use in each.uses if not use.call.name.startswith(callers_tools.ADKS_OWN)]
        code = [part for use in uses if _is_code(use) for part in _code_parts(use)]
        uses = [use for use in uses if not _is_code(use)]
        yield "model", [*_parts(each.text, ()), *code, *map(_call_part, uses)]
        yield "user", [_response_part(use, use.call.id in message.client_calls) for use in uses]


def _call_part(use: Use) -> Json:
    call = use.call
    return {"functionCall": {"id": call.id, "name": call.name, "args": as_object(json_in(call.arguments))}}


def _response_part(use: Use, is_callers: bool) -> Json:
    """ADK wraps what a tool returns in `result`, unless that is an object."""
    result = use.result
    if result.error is not None:
        response = {"error": result.error}
    else:
        returned = None if is_callers or not result.output.startswith("{") else json_in(result.output)
        response = returned if isinstance(returned, dict) else {"result": result.output}
    return {"functionResponse": {"id": use.call.id, "name": use.call.name, "response": response}}


def _is_code(use: Use) -> bool:
    """Whether an executor ran it. As a function call it would teach the model a tool that it has not."""
    return use.call.name == meanings.CODE and "code" in as_object(json_in(use.call.arguments))


def _code_parts(use: Use) -> list[Json]:
    code = {"language": "PYTHON", "code": as_text(json_in(use.call.arguments)["code"])}
    outcome = "OUTCOME_OK" if use.result.error is None else "OUTCOME_FAILED"
    return [{"executableCode": code}, {"codeExecutionResult": {"outcome": outcome, "output": use.output}}]


def _parts(text: str, files: Sequence[Attachment]) -> list[Json]:
    inline = (
        {"inlineData": {"mimeType": file.media_type, "displayName": file.filename, "data": Base64(file)}}
        for file in files
    )
    return [*([{"text": text}] if text else []), *inline]
