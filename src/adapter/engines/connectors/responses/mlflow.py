"""MLflow's `ResponsesAgent`, as on Databricks: a stream is what the agent yields, then `[DONE]`."""

import dataclasses
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from urllib.parse import urlsplit

import msgspec

from adapter.config.agent import AgentSettings
from adapter.engines.base import OwnedSession, chosen_session_id
from adapter.engines.connectors.openai_style.base import failure, usage_of
from adapter.engines.connectors.responses.connector import Responses, ResponsesSettings
from adapter.engines.connectors.responses.items import instructions_into_input
from adapter.engines.connectors.responses.reader import ResponsesReader
from adapter.engines.connectors.responses.shapes import Response, Sent, SentItem
from adapter.engines.errors import EngineError, NoDeleteCall, SessionLost
from adapter.engines.toolkit.loose_json import Json
from adapter.engines.transport.link import Link
from adapter.model.events import Done, Event, Session
from adapter.model.turn import Turn


class MlflowReader(ResponsesReader):
    """The result is the items that were done, as MLflow itself has it.

    Some agents pass on their model's own events, so a run may hold several responses and fail after the last.
    """

    def __init__(self, settings: AgentSettings, turn: Turn) -> None:
        super().__init__(settings, turn)
        self._items: list[SentItem] = []
        self._last, self._status = Response(), "completed"

    def read(self, name: str, sent: Sent) -> Iterator[Event]:
        kind = (sent.type or name).removeprefix("response.")
        if (error := _error_of(sent, kind)) is not None:
            yield failure(error or "an error with no message")
        elif kind in ("completed", "incomplete", "failed", "cancelled"):
            self._last, self._status = sent.response or Response(), kind
            if usage := usage_of(self._last.usage):
                yield usage
        else:
            if kind == "output_item.done" and sent.item:
                self._items.append(sent.item)
            yield from super().read(name, sent)

    def at_end_mark(self) -> Iterator[Event]:
        whole = msgspec.structs.replace(self._last, output=self._items or self._last.output, usage=None)
        return self.end(whole, self._status)


class Mlflow(Responses[ResponsesSettings]):
    Reader = MlflowReader
    root_base = ""
    may_be_devui = False
    needed_fields = Responses.needed_fields | {"custom_inputs", "context"}
    optional_fields = frozenset({"stream", "user"})

    def __init__(self, settings: ResponsesSettings) -> None:
        super().__init__(settings)
        self.abilities = dataclasses.replace(
            self.abilities,
            instructions=settings.replays,  # an agent that remembers would keep the message that holds them
            extra_fields=False,  # the server drops every field that it does not know
            session_per_turn=False,
        )

    def url(self, *more: str) -> str:
        is_endpoint = urlsplit(self.settings.url).path.endswith("/invocations")
        return self.settings.url if is_endpoint else super().url()

    async def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        if not self.settings.replays:
            turn.notes["conversation"] = turn.session_id or self.session_for(turn.response_id)
            turn.ids.note_session(turn.notes["conversation"])
        elif turn.session_id:
            raise SessionLost("the thread began with `replay = false`")
        try:
            async with aclosing(super().run(turn, link)) as events:
                async for event in events:
                    if isinstance(event, Done) and not self.settings.replays:
                        yield Session(turn.notes["conversation"])
                    yield event
        except SessionLost as error:  # this server knows no session, so its 404 is about something else
            raise EngineError(str(error)) from error

    async def cancel(self, turn: Turn, link: Link) -> None:
        """Does nothing, since there is no call for it. The server stops when the connection closes."""

    def session_for(self, response_id: str) -> str | None:
        return None if self.settings.replays else chosen_session_id(response_id)

    @property
    def can_delete_sessions(self) -> bool:
        return False

    async def delete_session(self, session: OwnedSession, link: Link) -> None:
        raise NoDeleteCall

    def _note_remains(self, turn: Turn, response: Response) -> None:
        """The server stores no responses."""

    async def _check_session(self, turn: Turn, link: Link) -> None:
        """Does nothing, since there is no call for it."""

    async def _request(self, turn: Turn) -> Json:
        body = await super()._request(dataclasses.replace(turn, vars={}, extra_fields={}))
        instructions_into_input(body, "system")
        for name in ("previous_response_id", "store"):
            body.pop(name, None)
        body["context"] = {"user_id": turn.engine_user}
        if conversation := turn.notes.get("conversation"):
            body["context"]["conversation_id"] = conversation
        return body | {"custom_inputs": turn.vars}

    def _with_session(self, events: Iterator[Event], reader: ResponsesReader) -> Iterator[Event]:
        return events


def _error_of(sent: Sent, kind: str) -> object:
    """The error in an event, if any. An exception with no message is an empty `error`."""
    if isinstance(sent.databricks_output, dict) and (error := sent.databricks_output.get("error")):
        return error
    if sent.error_code:
        return {"message": sent.message or "an error with no message", "code": sent.error_code}
    return sent.error if kind in ("", "message") else None
