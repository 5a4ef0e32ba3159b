"""One turn is one message to the agent, and the task that it starts or resumes."""

import contextlib
from collections.abc import AsyncGenerator, Mapping

from cachetools import TTLCache

from adapter.engines.base import Abilities, Engine, OwnedSession
from adapter.engines.connectors.a2a.card import Endpoint, discover
from adapter.engines.connectors.a2a.client import Client
from adapter.engines.connectors.a2a.conversation import Conversation
from adapter.engines.connectors.a2a.memory import TaskCheck, ThreadMemo
from adapter.engines.connectors.a2a.servers import known
from adapter.engines.connectors.a2a.servers.base import USER_KEY
from adapter.engines.connectors.a2a.settings import A2ASettings
from adapter.engines.connectors.a2a.shapes import OTHER_VERSION
from adapter.engines.connectors.a2a.stopping import stop_tasks
from adapter.engines.connectors.a2a.trail import Trail
from adapter.engines.errors import EngineError, HttpError, NoDeleteCall, RunNotFound, SessionLost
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

    def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        turn.notes["trail"] = Trail(turn, is_whole=True)
        return self._converse(turn, link, rejoins=False)

    def rejoin(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        return self._converse(turn, link, rejoins=True)

    async def cancel(self, turn: Turn, link: Link) -> None:
        client = turn.notes.get("client") or await self._client(turn, link)
        server = known.by_card(client.endpoint.card)(
            self.settings, client.endpoint, turn, ThreadMemo.of(turn.memo)
        )
        await stop_tasks(client, server, Trail.of(turn))

    async def _converse(self, turn: Turn, link: Link, *, rejoins: bool) -> AsyncGenerator[Event, None]:
        client = turn.notes["client"] = await self._client(turn, link)
        conversation = Conversation(self.settings, client, self._check, turn, rejoins=rejoins)
        try:
            async with contextlib.aclosing(conversation.run()) as events:
                async for event in events:
                    if conversation.error and conversation.error.code in OTHER_VERSION:
                        self._endpoints.clear()
                    yield event
        except HttpError as error:
            self._endpoints.clear()  # the agent may have moved
            if error.status < 500 and error.status != 429 and Trail.of(turn).places:
                raise EngineError(str(error)) from error  # only this request was refused: the task goes on
            raise
        except SessionLost as error:
            if rejoins and not Trail.of(turn).sent:
                raise RunNotFound(str(error)) from error
            raise

    async def _client(self, turn: Turn, link: Link) -> Client:
        headers = session_headers(self.settings.url, turn.thread_id)
        return Client(await self._endpoint(link, headers), link, headers)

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
