"""AG-UI. Closing the connection is the protocol's only way to stop a run."""

from collections.abc import AsyncGenerator

from adapter.engines.base import Abilities, Engine
from adapter.engines.connectors.ag_ui.exchange import Exchange
from adapter.engines.connectors.ag_ui.request import USER_KEYS
from adapter.engines.connectors.ag_ui.server import Server
from adapter.engines.connectors.ag_ui.settings import AgUiSettings
from adapter.engines.transport.link import Link
from adapter.model.events import Event
from adapter.model.turn import Turn


class AgUi(Engine[AgUiSettings]):
    Settings = AgUiSettings
    abilities = Abilities(
        instructions=True,
        history=True,
        files=True,
        vars=True,
        extra_fields=True,
        client_tools=True,
        reserved_fields=frozenset({*USER_KEYS, "command"}),
    )

    def __init__(self, settings: AgUiSettings) -> None:
        super().__init__(settings)
        self._server = Server(settings)

    def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        return Exchange(self._server, turn, link).events()
