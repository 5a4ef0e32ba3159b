"""An agent of Microsoft Foundry: the Responses API, with the agent in place of a model."""

import dataclasses
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Literal
from urllib.parse import quote, urlsplit

from adapter.config.base import Name
from adapter.engines.connectors.responses.connector import (
    Responses,
    ResponsesSettings,
    instructions_into_input,
)
from adapter.engines.connectors.responses.reader import ResponsesReader
from adapter.engines.connectors.responses.shapes import Response
from adapter.engines.toolkit.loose_json import Json
from adapter.engines.transport.link import Link
from adapter.model.errors import ConfigError
from adapter.model.events import Event, Memo
from adapter.model.turn import Turn


class FoundrySettings(ResponsesSettings, frozen=True, kw_only=True):
    agent_kind: Literal["prompt", "hosted"] = "prompt"
    """Foundry refuses a request's instructions, tools and schema for a prompt agent, which has its own."""
    version: Name | None = None


class FoundryReader(ResponsesReader):
    def end(self, response: Response, status: str) -> Iterator[Event]:
        if response.agent_session_id and isinstance(response.agent_session_id, str):
            yield Memo({"sandbox": response.agent_session_id})
        yield from super().end(response, status)


class Foundry(Responses[FoundrySettings]):
    Settings = FoundrySettings
    Reader = FoundryReader
    root_base = ""
    # With the last three a caller could reach another agent, or another thread's files.
    needed_fields = Responses.needed_fields | {"response_id", "agent", "agent_reference", "agent_session_id"}

    def __init__(self, settings: FoundrySettings) -> None:
        super().__init__(settings)
        parts = urlsplit(settings.url)
        path = parts.path.rstrip("/")
        self._is_own_endpoint = "/endpoint/protocols/" in path
        if self._is_own_endpoint and settings.version:
            raise ConfigError("version: an agent's own endpoint chooses the version itself")
        if path.rpartition("/")[0].endswith("/api/projects"):
            self.base_url = parts._replace(path=f"{path}/openai/v1").geturl()
        if settings.agent_kind == "prompt":
            # A stored response would keep the message that holds the instructions.
            self.abilities = dataclasses.replace(self.abilities, instructions=settings.replay, format=False)

    async def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        if turn.session_id:  # a hosted agent's server takes an id that it does not know for an empty history
            async with link.open(
                "GET", self.url(quote(turn.session_id, safe="")), lost=(404,), harmless=True
            ):
                pass
        async with aclosing(super().run(turn, link)) as events:
            async for event in events:
                yield event

    async def _request(self, turn: Turn) -> Json:
        if self.settings.agent_kind == "prompt":
            body = await super()._request(dataclasses.replace(turn, tools=()))
            instructions_into_input(body, "developer")
        else:
            body = await super()._request(turn)
            if sandbox := (turn.memo or {}).get("sandbox"):
                body["agent_session_id"] = sandbox
        del body["model"]
        if not self._is_own_endpoint:
            version = {"version": self.settings.version} if self.settings.version else {}
            body["agent_reference"] = {"type": "agent_reference", "name": self.settings.name, **version}
        return body
