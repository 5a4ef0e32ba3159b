"""What this process has learnt of the server at an agent's URL."""

from adapter.engines.connectors.ag_ui import dialects
from adapter.engines.connectors.ag_ui.dialects.plain import Dialect
from adapter.engines.connectors.ag_ui.memory import Memory
from adapter.engines.connectors.ag_ui.settings import AgUiSettings
from adapter.engines.toolkit.agentcore_session import session_headers
from adapter.engines.toolkit.loose_json import Json
from adapter.engines.transport.link import Link
from adapter.model.turn import Turn


class Server:
    def __init__(self, settings: AgUiSettings) -> None:
        self.settings = settings
        self.dialect: type[Dialect] | None = None
        """None until a run has ended, or has shown one."""
        self.names_its_runs = False
        """It gives a run an id of its own, in place of the one that it is sent."""
        self.learnt: Json = {}
        """The dialect's own notes."""

    def headers(self, turn: Turn) -> dict[str, str]:
        return {"accept": "text/event-stream"} | session_headers(self.settings.url, turn.thread_id)

    async def dialect_for(self, turn: Turn, memory: Memory, link: Link) -> type[Dialect]:
        """The server's dialect. It is asked only if that is unknown, and a history is about to go to it."""
        if turn.answers and (own := dialects.of_pause(turn.answers[0].pause)) is not Dialect:
            return own
        if known := dialects.named(memory.server) or self.dialect:
            return known
        if not turn.history or turn.answers or memory.server is not None:
            return Dialect
        if self.settings.history_via or self.settings.replay is False:
            return Dialect
        return await dialects.found_at(self.settings.url, link, self.headers(turn)) or Dialect
