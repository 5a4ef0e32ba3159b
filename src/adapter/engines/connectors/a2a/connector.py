"""One turn is one message to the agent, and the task that it starts or resumes."""

import contextlib
from collections.abc import AsyncGenerator, Mapping

from cachetools import TTLCache

from adapter.engines.base import Abilities, Engine, OwnedSession
from adapter.engines.connectors.a2a.card import Endpoint, discover
from adapter.engines.connectors.a2a.client import Client
from adapter.engines.connectors.a2a.conversation import Conversation
from adapter.engines.connectors.a2a.memory import TaskCheck
from adapter.engines.connectors.a2a.servers import known
from adapter.engines.connectors.a2a.servers.base import USER_KEY
from adapter.engines.connectors.a2a.settings import A2ASettings
from adapter.engines.connectors.a2a.shapes import OTHER_VERSION, TASK_NOT_CANCELABLE, TASK_NOT_FOUND
from adapter.engines.errors import EngineError, HttpError, NoDeleteCall
from adapter.engines.toolkit.agentcore_session import is_agentcore, session_headers
from adapter.engines.transport.link import Link
from adapter.model.events import Event
from adapter.model.turn import Turn

CARD_SECONDS = 300


class A2A(Engine[A2ASettings]):
    Settings = A2ASettings
    abilities = Abilities(files=True, vars=True, extra_fields=True, reserved_var_prefixes=(USER_KEY,))

    def __init__(self, settings: A2ASettings) -> None:
        super().__init__(settings)
        self._endpoints: TTLCache[str, Endpoint] = TTLCache(1, CARD_SECONDS)
        self._check = TaskCheck()

    async def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        headers = session_headers(self.settings.url, turn.thread_id)
        client = Client(await self._endpoint(link, headers), link, headers)
        conversation = turn.notes["conversation"] = Conversation(self.settings, client, self._check, turn)
        try:
            async with contextlib.aclosing(conversation.run()) as events:
                async for event in events:
                    if conversation.error and conversation.error.code in OTHER_VERSION:
                        self._endpoints.clear()
                    yield event
        except HttpError:
            self._endpoints.clear()  # the agent may have moved
            raise

    async def cancel(self, turn: Turn, link: Link) -> None:
        conversation: Conversation | None = turn.notes.get("conversation")
        if conversation and (reader := conversation.reader) and reader.task_id:
            error = (await conversation.client.cancel(reader.task_id, reader.context_id)).error
            if error and error.code not in (TASK_NOT_FOUND, TASK_NOT_CANCELABLE):
                raise EngineError(f"the task was not cancelled: {error}")

    @property
    def can_delete_sessions(self) -> bool:
        """False, since the protocol has no call for it, and only a card could tell of a server's own."""
        return False

    async def delete_session(self, session: OwnedSession, link: Link) -> None:
        if is_agentcore(self.settings.url):  # there even a card would start a machine
            raise NoDeleteCall
        endpoint = await self._endpoint(link, {})
        await known.by_card(endpoint.card).delete_context(endpoint, session.id, link)

    async def delete_unnamed(self, response_id: str, link: Link) -> None:
        raise NoDeleteCall

    async def _endpoint(self, link: Link, headers: Mapping[str, str]) -> Endpoint:
        url = self.settings.url
        if (endpoint := self._endpoints.get(url)) is None:
            offered = await discover(url, self.settings.card_url, link, headers)
            endpoint = self._endpoints[url] = known.by_card(offered.card).amend(offered)
        return endpoint
