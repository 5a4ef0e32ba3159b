"""What a connector is."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from adapter.config.agent import AgentSettings
from adapter.engines.errors import NoDeleteCall, RunNotFound
from adapter.engines.transport.link import Link
from adapter.model.events import Event
from adapter.model.remains import MEMORIES, SESSION, UNNAMED
from adapter.model.turn import Turn, engine_user

S = TypeVar("S", bound=AgentSettings)
# LangGraph's own SDK tries for 17 s or more, to outlast a deploy of the server.
REJOIN_SECONDS = 25


@dataclass(frozen=True, slots=True, kw_only=True)
class Abilities:
    """What the engine has a field for. The adapter deals with the rest before `run` is called."""

    instructions: bool = False
    """If False, the instructions come in the prompt or in a var."""
    history: bool = False
    """If False, the history comes in the prompt or in a var."""
    files: bool = False
    """If False, a request with attachments is refused."""
    vars: bool = False
    """If False, a caller's vars are named in `x-adapter-ignored`."""
    extra_fields: bool = False
    """If False, a caller's `extra_fields` are named in `x-adapter-ignored`."""
    client_tools: bool = False
    """If False, an agent with `client_tools = true` is refused at the start."""
    format: bool = False
    """If False, the engine never sees a caller's schema, and its own result is used if that is JSON."""
    plain_user: bool = False
    """The engine is told `Turn.user` as the caller gave it. A third party's connector counts as doing so."""
    reserved_fields: frozenset[str] = frozenset()
    """Keys of `extra_fields` that the connector fills itself. They are refused."""
    reserved_var_prefixes: tuple[str, ...] = ()
    """A caller's vars that start so would reach past its own session. They are refused."""
    session_per_turn: bool = False
    """A session id names one turn, as a response id does. A turn that named none comes as history."""
    forks: bool = False
    """A new session can begin as another stood after one of its turns. See `Turn.fork`."""
    rejoin_seconds: float = REJOIN_SECONDS
    """For how long `rejoin` is tried again while the engine is down."""


@dataclass(frozen=True, slots=True)
class OwnedSession:
    id: str
    key: str
    user: str | None
    anonymous_id: str | None = None

    @property
    def engine_user(self) -> str:
        return engine_user(self.key, self.user, self.anonymous_id)


class Engine(ABC, Generic[S]):
    """One agent's connector. It is shared by all turns, so a turn's state belongs in `run` or `turn.notes`.

    The constructor does no network I/O, and raises `ConfigError` for settings that it cannot use.
    """

    Settings: ClassVar[type[AgentSettings]] = AgentSettings
    abilities: Abilities = Abilities()

    def __init__(self, settings: S) -> None:
        self.settings = settings

    @abstractmethod
    def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        """Yields the turn's events. It is closed at the first `Done` or `Failure`, or on a cancel."""

    def rejoin(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        """Yields the events of the run that `run` began, from its start, and never starts it again.

        It is called after a broken connection, and by the process that takes the turn over from another.
        There `turn.notes` is empty, in `cancel` too. The adapter leaves out what the caller has had.
        """
        raise RunNotFound("the engine's runs cannot be joined")

    @property
    def can_rejoin(self) -> bool:
        return type(self).rejoin is not Engine.rejoin

    async def cancel(self, turn: Turn, link: Link) -> None:
        """Stops the run in the engine, after its connection was closed. The default does no more."""

    def session_for(self, response_id: str) -> str | None:
        """The id that `run` gives a new session, if the connector chooses it. See `chosen_session_id`.

        It must follow from the turn's `response_id` alone, so that a session is found even after a crash.
        """
        return None

    @property
    def can_delete_sessions(self) -> bool:
        return type(self).delete_session is not Engine.delete_session

    # Each delete is called until it returns or raises `NoDeleteCall`, so it must be harmless to repeat.

    async def delete_session(self, session: OwnedSession, link: Link) -> None:
        """Removes a session that no thread uses any longer."""
        raise NoDeleteCall

    async def delete_other(self, kind: str, thing: OwnedSession, link: Link) -> None:
        """Removes what `run` has noted in `turn.remains` under a kind of its own."""
        raise NoDeleteCall

    async def delete_unnamed(self, response_id: str, link: Link) -> None:
        """Removes the session that a turn may have begun, if it broke off before the engine named one."""

    async def delete_memories(self, user: OwnedSession, link: Link) -> None:
        """Removes what the engine keeps under `user.engine_user`, outside any session. Only erasures do."""


async def delete_by_kind(engine: Engine[S], kind: str, thing: OwnedSession, link: Link) -> None:
    """Calls the connector's delete for that kind of thing."""
    if kind == SESSION:
        await engine.delete_session(thing, link)
    elif kind == UNNAMED:
        await engine.delete_unnamed(thing.id, link)
    elif kind == MEMORIES:
        await engine.delete_memories(thing, link)
    else:
        await engine.delete_other(kind, thing, link)


def chosen_session_id(response_id: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, response_id))
