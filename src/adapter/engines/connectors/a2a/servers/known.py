"""Tells which framework's server an agent runs on, from its card or else from its replies."""

from adapter.engines.connectors.a2a.card import Card, Endpoint
from adapter.engines.connectors.a2a.memory import ThreadMemo
from adapter.engines.connectors.a2a.servers.adk import Adk
from adapter.engines.connectors.a2a.servers.ag2 import Ag2
from adapter.engines.connectors.a2a.servers.agent_framework import AgentFramework
from adapter.engines.connectors.a2a.servers.agno import Agno
from adapter.engines.connectors.a2a.servers.base import Server
from adapter.engines.connectors.a2a.servers.langgraph import LangGraph
from adapter.engines.connectors.a2a.servers.openai_agents import OpenAIAgents
from adapter.engines.connectors.a2a.servers.pydantic_ai import PydanticAi
from adapter.engines.connectors.a2a.servers.strands import Strands
from adapter.engines.connectors.a2a.settings import A2ASettings
from adapter.engines.connectors.a2a.shapes import Result
from adapter.model.turn import Turn

SERVERS: tuple[type[Server], ...] = (
    LangGraph,
    Ag2,
    Agno,
    Adk,
    Strands,
    PydanticAi,
    OpenAIAgents,
    AgentFramework,
)


def by_card(card: Card) -> type[Server]:
    return next((kind for kind in SERVERS if kind.wrote(card)), Server)


class Recogniser:
    """Holds the server of one message, which is the plain one until a reply shows otherwise."""

    def __init__(self, settings: A2ASettings, endpoint: Endpoint, turn: Turn, memo: ThreadMemo) -> None:
        kind = by_card(endpoint.card)
        if kind is Server and turn.answers:
            kind = next((each for each in SERVERS if each.made(turn.answers[0].pause)), Server)
        self.server = kind(settings, endpoint, turn, memo)
        self._others = [each(settings, endpoint, turn, memo) for each in SERVERS] if kind is Server else []

    def hear(self, result: Result) -> Server:
        for other in self._others:
            if other.sent(result):
                self.server, self._others = other, []
                break
        return self.server

    def see(self, task: Result) -> Server:
        """Like `hear`, for a task that is joined."""
        if found := next((other for other in self._others if other.kept(task)), None):
            self.server, self._others = found, []
        return self.server

    @property
    def may_forget(self) -> bool:
        """Whether it may yet turn out to be the server that only the order of a stream's events shows."""
        return any(isinstance(other, AgentFramework) and other.may_be for other in self._others)


def by_name(name: str) -> type[Server]:
    return next((kind for kind in SERVERS if kind.name == name), Server)
