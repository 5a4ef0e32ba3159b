"""One turn is one upstream response."""

from collections.abc import AsyncGenerator, Iterator
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from adapter.engines.base import Abilities, OwnedSession
from adapter.engines.connectors.openai_style.base import (
    END_MARK,
    OpenAiStyle,
    OpenAiStyleSettings,
    definition,
    is_own_event,
    is_text,
    quoted,
)
from adapter.engines.connectors.openai_style.calls import Round, outputs_outside_history, replayed
from adapter.engines.connectors.responses.reader import ResponsesReader
from adapter.engines.connectors.responses.sequence import Sequence
from adapter.engines.connectors.responses.shapes import Response, Sent
from adapter.engines.errors import EngineError, HttpError, SessionLost
from adapter.engines.toolkit.loose_json import Json
from adapter.engines.transport.body import Base64
from adapter.engines.transport.link import Link, decode
from adapter.model.events import Done, Event, Session, as_text
from adapter.model.turn import Answer, Attachment, Message, Turn

_SENT = msgspec.json.Decoder(Sent)
_RESPONSE = msgspec.json.Decoder(Response)
# What servers answer when they have no such call, or nothing left to do.
NOTHING_TO_DO = frozenset({400, 404, 405, 409, 501})


class ResponsesSettings(OpenAiStyleSettings, frozen=True, kw_only=True):
    replay: bool = True
    """On by default, since many servers accept `previous_response_id` and ignore it."""


S = TypeVar("S", bound=ResponsesSettings)


class Responses(OpenAiStyle[S]):
    Settings = ResponsesSettings
    Reader = ResponsesReader
    path = "/responses"
    format_field = "text"
    needed_fields = frozenset(
        {"model", "input", "instructions", "previous_response_id", "conversation", "background"}
    )
    optional_fields = frozenset({"stream", "store", "user", "metadata"})

    def __init__(self, settings: S) -> None:
        super().__init__(settings)
        text = settings.options.get("text")
        self.abilities = Abilities(
            instructions=True,
            history=True,
            files=True,
            vars="metadata" not in settings.omit,
            extra_fields=True,
            client_tools=True,
            format=self.may_send_format and not (isinstance(text, dict) and "format" in text),
            # With `tools` or `prompt` a caller could use the operator's account to reach other data.
            reserved_fields=self.own_fields | {"tools", "prompt", *settings.options},
            session_per_turn=True,
        )

    async def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        body = await self._request(turn)
        reader = turn.notes["reader"] = self.Reader(self.settings, turn, link.upstream.limits.output_bytes)
        try:
            async with link.open("POST", self.url(), json=body) as reply:
                if reply.framing is None:
                    for event in self._with_session(_whole(await reply.read(), reader), reader):
                        yield event
                    return
                sequence, marked = Sequence(), False
                async for name, data in reply.frames(reply.framing, only_json=True):
                    if marked := data.strip() == END_MARK:
                        break
                    if is_own_event(name, data):
                        continue
                    for frame in sequence.take(name, decode(data, _SENT), data):
                        for event in self._with_session(reader.read(*frame), reader):
                            yield event
                for frame in sequence.rest():
                    for event in reader.read(*frame):
                        yield event
                if marked:
                    for event in self._with_session(reader.at_end_mark(), reader):
                        yield event
        except HttpError as error:
            if turn.session_id and _names_lost_response(error, turn.session_id):
                raise SessionLost(str(error)) from error
            raise

    async def cancel(self, turn: Turn, link: Link) -> None:
        """Model servers stop when the connection closes; one that runs on has this call."""
        if (reader := turn.notes.get("reader")) and reader.response_id:
            await _try(link, "POST", self.url(quote(reader.response_id, safe=""), "cancel"))

    async def delete_session(self, session: OwnedSession, link: Link) -> None:
        await _try(link, "DELETE", self.url(quote(session.id, safe="")))

    async def _request(self, turn: Turn) -> Json:
        body = self.body(
            turn,
            input=await self._input(turn),
            instructions=turn.instructions or None,
            metadata={name: as_text(value) for name, value in turn.vars.items()} or None,
            previous_response_id=turn.session_id,
            store=not self.settings.replay,
        )
        self.offer(body, [{"type": "function", **definition(tool)} for tool in turn.tools], turn.tool_choice)
        if turn.format and isinstance(text := body.get("text", {}), dict):
            body["text"] = {"format": msgspec.to_builtins(turn.format), **text}
        return body

    def _with_session(self, events: Iterator[Event], reader: ResponsesReader) -> Iterator[Event]:
        """The next turn can only go on from a response that ended well."""
        for event in events:
            if isinstance(event, Done) and reader.response_id and not self.settings.replay:
                yield Session(reader.response_id)
            yield event

    async def _input(self, turn: Turn) -> list[Json]:
        waiting = outputs_outside_history(turn) if turn.session_id else []
        items = [_output(call.token or call.id, output) for call, output in waiting]
        for said in replayed(turn):
            items += await _round(said) if isinstance(said, Round) else [await _message(said)]
        if turn.session_id is None:
            items += map(_approval_request, turn.answers)
        items += map(_approval_response, turn.answers)
        # Plain text that answers a pause travels as the reason.
        prompt = turn.prompt.removesuffix(turn.answers[0].text).rstrip() if turn.answers else turn.prompt
        if prompt or turn.attachments:
            items.append(await _message(Message("", "user", prompt, turn.attachments)))
        return items


def instructions_into_input(body: Json, role: str) -> None:
    """For a server that has no field for them, or refuses it."""
    if instructions := body.pop("instructions", None):
        body["input"].insert(0, {"type": "message", "role": role, "content": instructions})


def _whole(body: bytes, reader: ResponsesReader) -> Iterator[Event]:
    response = decode(body, _RESPONSE)
    if response.output is None and not (response.output_text or response.status or response.error):
        raise EngineError(f"the reply is no response: {body[:200]!r}")
    return reader.end(response, "completed")


def _names_lost_response(error: HttpError, response_id: str) -> bool:
    words = error.body.lower().replace(" ", "_")
    named = response_id in error.body or "previous_response" in words
    return error.status in (404, 410) or (error.status == 400 and named and "not_found" in words)


async def _try(link: Link, method: str, url: str) -> None:
    try:
        async with link.open(method, url):
            pass
    except HttpError as error:
        if error.status not in NOTHING_TO_DO:
            raise


def _approval_request(answer: Answer) -> Json:
    pause = answer.pause
    call = {"server_label": pause.token, "name": pause.name, "arguments": pause.arguments}
    return {"type": "mcp_approval_request", "id": pause.id, **call}


def _approval_response(answer: Answer) -> Json:
    item = {"type": "mcp_approval_response", "approval_request_id": answer.pause.id}
    return {**item, "approve": answer.approve is True, **({"reason": answer.text} if answer.text else {})}


def _output(call_id: str, output: str) -> Json:
    return {"type": "function_call_output", "call_id": call_id, "output": output}


async def _round(said: Round) -> list[Json]:
    items = [await _message(Message("", "assistant", said.text))] if said.text else []
    items += (
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        for call, _ in said.calls
    )
    return items + [_output(call.id, output) for call, output in said.calls]


async def _message(message: Message) -> Json:
    content: Any = message.text
    if message.attachments:
        content = [{"type": "input_text", "text": message.text}] if message.text else []
        content += [await _part(file) for file in message.attachments]
    return {"type": "message", "role": message.role, "content": content}


async def _part(file: Attachment) -> Json:
    if is_text(file):
        return {"type": "input_text", "text": await quoted(file)}
    if file.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": Base64(file, data_url=True), "detail": "auto"}
    return {"type": "input_file", "filename": file.filename, "file_data": Base64(file, data_url=True)}
