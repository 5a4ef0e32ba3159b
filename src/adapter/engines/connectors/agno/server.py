"""What an AgentOS says of itself and of its sessions. A question that it does not answer fails no turn."""

import asyncio
import time
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote, urlencode

from adapter.engines.connectors.agno.settings import AgnoSettings
from adapter.engines.errors import CannotConnect, EngineError, HttpError, NoCredentials
from adapter.engines.toolkit.deleting import listed
from adapter.engines.toolkit.loose_json import Json, as_object, objects, string
from adapter.engines.transport.link import Link

Kind = Literal["agents", "teams", "workflows"]
KINDS: tuple[Kind, ...] = ("agents", "teams", "workflows")
ASK_SECONDS = 10
DESCRIPTION_SECONDS = 60
# After an exception uvicorn closes the connection unannounced. The run must not be sent on it meanwhile.
CLOSE_SECONDS = 0.1
NO_REPLY = 0
MEMORIES_AT_ONCE = 100
_WAYS_TO_REMEMBER = ("add_history_to_context", "enable_session_summaries", "search_past_sessions")


@dataclass(frozen=True, slots=True)
class Description:
    """Of the agent, team or workflow. Where the server does not tell, it is taken to keep its sessions."""

    kind: Kind
    auth_mode: str
    db_id: str = ""
    remembers: bool = True
    may_leave_history_out: bool = False
    """It has a database, and the server does not tell whether its model is shown what is there."""
    takes_text: bool = True
    """False for one with an input schema, whose message must be JSON and so cannot carry history."""
    last_step: int | None = None
    """The index of a workflow's last step, if that is one agent or team."""


class Server:
    def __init__(self, settings: AgnoSettings) -> None:
        self._settings = settings
        self._base, _, self._query = settings.url.partition("?")
        self._description: Description | None = None
        self._described_at = 0.0

    def url(self, *steps: str, **query: str) -> str:
        path = "/".join([self._base.rstrip("/"), *(quote(step, safe="") for step in steps)])
        given = urlencode({name: value for name, value in query.items() if value})
        return "?".join(filter(None, [path, "&".join(filter(None, [given, self._query]))]))

    async def describe(self, link: Link) -> Description:
        if self._description and time.monotonic() - self._described_at < DESCRIPTION_SECONDS:
            return self._description
        info_status, info = await self._ask(link, self.url("info"))
        kind, status, config = await self._find(link)
        if status >= 500:  # as when its instructions are a function of the run
            listed = objects((await self._ask(link, self.url("config")))[1].get(kind))
            config = next((each for each in listed if each.get("id") == self._settings.name), {})
        is_whole = status == 200 and not config.get("is_factory")
        description = _described(kind, string(info.get("auth_mode")), config, is_whole=is_whole)
        if NO_REPLY in (info_status, status):
            return self._description or description
        self._description, self._described_at = description, time.monotonic()
        return description

    async def run(self, link: Link, about: Description, session_id: str, run_id: str) -> Json | None:
        """The stored run: None if the server says that it has none, and empty if it does not tell."""
        url = self.url(about.kind, self._settings.name, "runs", run_id, session_id=session_id)
        status, run = await self._ask(link, url)
        return None if status == 404 and "Run not found" in string(run.get("detail")) else run

    async def session(self, link: Link, about: Description, session_id: str) -> Json:
        status, session = await self._ask(link, self.url("sessions", session_id, db_id=about.db_id))
        return session if status == 200 else {}

    async def delete_session(self, link: Link, about: Description, session_id: str) -> None:
        if not (about.db_id or about.remembers):  # it has no database
            return
        await link.delete(self.url("sessions", session_id, db_id=about.db_id))

    async def delete_memories(self, link: Link, about: Description, user: str) -> None:
        """Deletes a user's memories. Each one's owner is checked, as a token can make it list another's."""
        listing = self.url("memories", user_id=user, db_id=about.db_id, limit=str(MEMORIES_AT_ONCE))
        while about.db_id or about.remembers:
            found = objects(as_object(await listed(link, "GET", listing)).get("data"))
            if ids := [memory["memory_id"] for memory in found if memory.get("user_id") == user]:
                body = {"memory_ids": ids, "user_id": user}
                await link.delete(self.url("memories", db_id=about.db_id), json=body)
            if len(ids) < MEMORIES_AT_ONCE:
                return

    async def _find(self, link: Link) -> tuple[Kind, int, Json]:
        kinds: tuple[Kind, ...] = ("teams",) if self._settings.params.team else KINDS
        for kind in kinds:
            status, config = await self._ask(link, self.url(kind, self._settings.name))
            if status != 404:
                return kind, status, config if status == 200 else {}
        return kinds[0], 404, {}

    async def _ask(self, link: Link, url: str) -> tuple[int, Json]:
        """The status and the reply. A refusal's text is its `detail`."""
        try:
            async with asyncio.timeout(ASK_SECONDS):
                return 200, as_object(await link.call("GET", url, harmless=True))
        except HttpError as error:
            if error.status >= 500:
                await asyncio.sleep(CLOSE_SECONDS)
            return error.status, {"detail": error.body}
        except (CannotConnect, NoCredentials):
            raise
        except (EngineError, TimeoutError):
            return NO_REPLY, {}


def _described(kind: Kind, auth_mode: str, config: Json, *, is_whole: bool) -> Description:
    # An agent of another framework has a memory of its own, and no model that Agno knows of.
    if not config or (kind != "workflows" and is_whole and not config.get("model")):
        return Description(kind, auth_mode, string(config.get("db_id")))
    db_id, steps = string(config.get("db_id")), objects(config.get("steps"))
    takes_text = bool(config.get("is_factory") or not config.get("input_schema"))
    has_model = [] if config.get("workflow_agent") else [bool(s.keys() & {"agent", "team"}) for s in steps]
    # A step's agent never reads the session. A first step that is code would be misled by history.
    reads_sessions = (
        not any(has_model[:1]) if kind == "workflows" else not is_whole or _reads_sessions(config)
    )
    return Description(
        kind,
        auth_mode,
        db_id,
        remembers=bool(db_id and reads_sessions) or not takes_text,
        may_leave_history_out=bool(db_id) and kind != "workflows" and not is_whole,
        takes_text=takes_text,
        last_step=len(steps) - 1 if any(has_model[-1:]) else None,
    )


def _reads_sessions(config: Json) -> bool:
    sessions, tools = as_object(config.get("sessions")), as_object(config.get("default_tools"))
    own = any(map(sessions.get, _WAYS_TO_REMEMBER)) or tools.get("read_chat_history")
    return bool(own) or any(map(_reads_sessions, objects(config.get("members"))))
