"""Has an engine delete one thing that no thread uses any longer."""

import asyncio
import enum
from dataclasses import dataclass

import structlog
from msgspec.structs import replace

from adapter.engines.agent import Agent
from adapter.engines.backends import Backend
from adapter.engines.base import OwnedSession, delete_by_kind
from adapter.engines.errors import EngineError, EngineTimeout, NoDeleteCall, Unreachable
from adapter.engines.toolkit.logged_ids import without_name
from adapter.engines.transport.link import Link
from adapter.model.remains import MEMORIES, SESSION, UNNAMED, Remain
from adapter.store.removal import backlog, remote
from adapter.store.removal.backlog import Job
from adapter.store.removal.remote import Remote
from adapter.store.sql import Step

log = structlog.get_logger()
DELETE_SECONDS = 10
# For so long no other process tries a job that one has taken.
TAKEN_SECONDS = DELETE_SECONDS + 2
DELETES_AT_ONCE = 16
_IF_RETIRED = ". If you have wiped it, run `adapter store forget`"


class Fate(enum.Enum):
    DELETED = enum.auto()
    NO_CALL = enum.auto()
    """The engine has no way to delete it."""
    REFUSED = enum.auto()
    OUT_OF_REACH = enum.auto()


@dataclass(frozen=True, slots=True)
class Attempt:
    job: Job
    what: Remain
    fate: Fate
    detail: str = ""

    @property
    def has_failed(self) -> bool:
        return self.fate in (Fate.REFUSED, Fate.OUT_OF_REACH)

    @property
    def step(self) -> Step:
        """Notes the attempt in the list."""
        if self.has_failed:
            return backlog.postpone(self.job)
        return backlog.done(self.job) if self.fate is Fate.DELETED else remote.shelve(self.job, self.what)

    def log(self) -> None:
        its_id = without_name(self.what.id, remote.of(self.job).user)
        fields = {"agent": self.job.agent, "session_id": its_id, "detail": self.detail}
        fields |= {"backend": self.what.backend} if self.what.backend else {}
        fields |= {"kind": self.what.kind} if self.what.kind != SESSION else {}
        if self.has_failed:
            log.warning("session_not_deleted", **fields, tries=self.job.tries + 1)
        elif self.fate is Fate.NO_CALL:
            log.info("session_stays", **fields)


async def attempt(agent: Agent | None, job: Job, held: Remote) -> Attempt:
    what = held.what
    if agent is None:  # it may never have kept memories, and nothing can find out
        fate = Fate.DELETED if what.kind == MEMORIES else Fate.OUT_OF_REACH
        return Attempt(job, what, fate, f"the config has no such agent{_IF_RETIRED}")
    if what.kind == UNNAMED and (chosen := agent.engine.session_for(what.id)):
        what = replace(what, id=chosen, kind=SESSION)
    owned = OwnedSession(what.id, held.key, held.user, held.anonymous_id)
    try:
        for backend in _holders(agent, held.what):
            await _delete(agent, backend, what.kind, owned)
    except NoDeleteCall as error:
        return Attempt(job, what, Fate.NO_CALL, str(error))
    except Exception as error:  # a connector's own fault must not stop the other deletes
        fate = Fate.OUT_OF_REACH if isinstance(error, Unreachable | EngineTimeout) else Fate.REFUSED
        said = str(error) if isinstance(error, EngineError) else repr(error)
        return Attempt(job, what, fate, without_name(agent.redactor.for_log(said), held.user))
    return Attempt(job, what, Fate.DELETED)


def _holders(agent: Agent, what: Remain) -> list[Backend]:
    """The backends to ask. An id goes to no other server, where it could be someone else's."""
    if what.engine not in ("", agent.settings.engine):
        raise NoDeleteCall(f"it was made when the agent's `engine` was {what.engine}")
    if what.kind in (UNNAMED, MEMORIES) and not what.backend:
        return list(agent.backends)
    if backend := agent.backends.find(what.backend, by_plain_url=what.by_plain_url):
        return [backend]
    if agent.engine.can_delete_sessions:
        raise Unreachable(f"the config has no such backend{_IF_RETIRED}")
    raise NoDeleteCall


async def _delete(agent: Agent, backend: Backend, kind: str, owned: OwnedSession) -> None:
    try:
        async with asyncio.timeout(DELETE_SECONDS):
            await delete_by_kind(backend.engine, kind, owned, Link(agent.upstream))
    except TimeoutError:
        raise EngineTimeout(f"no reply within {DELETE_SECONDS} s") from None
