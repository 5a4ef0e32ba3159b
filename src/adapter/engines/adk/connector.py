"""Google ADK's API server: a turn is one `/run_sse` call in a session that the adapter creates."""

import contextlib
import re
import uuid
from collections.abc import AsyncGenerator, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote

from cachetools import TTLCache

from adapter.config.agent import AgentSettings
from adapter.config.base import Name
from adapter.engines.adk import pauses
from adapter.engines.adk.stream import RunReader
from adapter.engines.base import Abilities, Engine, OwnedSession
from adapter.engines.body import Base64
from adapter.engines.errors import EngineError, HttpError, SessionLost
from adapter.engines.follow_up import resume_and_follow_up
from adapter.engines.link import Link
from adapter.engines.prompt_fallback import history_text
from adapter.model.events import Done, Event, Memo, Session, as_text
from adapter.model.turn import Attachment, Turn

ROOT_NAME_SECONDS = 300
NO_SUCH_APP = re.compile("Agent not found|No root_agent found")
# These keys are not the session's own, so they are not blanked when a thread stops sending them.
SCOPED = ("app:", "user:", "temp:")


class AdkSettings(AgentSettings, frozen=True, kw_only=True):
    authors: frozenset[Name] | None = None
    """The only agents whose text is the answer."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.authors is not None and not self.authors:
            raise ValueError("`authors` must name at least one agent")


class Adk(Engine[AdkSettings]):
    Settings = AdkSettings
    abilities = Abilities(
        history=True, files=True, vars=True, extra_fields=True, reserved_var_prefixes=("app:",)
    )

    def __init__(self, settings: AdkSettings) -> None:
        super().__init__(settings)
        self._base = settings.url.rstrip("/")
        self._app_url = f"{self._base}/apps/{quote(settings.name, safe='')}"
        self._root_names: TTLCache[str, str] = TTLCache(1, ROOT_NAME_SECONDS)

    async def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        run = partial(self._run, link=link)
        events = resume_and_follow_up(turn, run, pauses.takes_text) if turn.answers else run(turn)
        try:
            async with contextlib.aclosing(events):
                async for event in events:
                    yield event
        except HttpError as error:
            if error.status != 404:
                raise
            if "Session not found" in error.body and turn.session_id:
                raise SessionLost(str(error)) from None
            raise await self._no_such_app(link) from None
        yield Done(turn.notes.get("cut_off"))

    async def cancel(self, turn: Turn, link: Link) -> None:
        """Closing the connection stopped the run. A session in which none started is known to nobody."""
        if session := turn.notes.pop("unnamed", None):
            await self.delete_session(OwnedSession(session, turn.key, turn.user), link)

    async def delete_session(self, session: OwnedSession, link: Link) -> None:
        await link.call("DELETE", f"{self._sessions_url(session)}/{quote(session.id, safe='')}")

    async def _run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        root = await self._root_name(link)
        session = OwnedSession(turn.session_id or str(uuid.uuid4()), turn.key, turn.user)
        if turn.session_id is None:
            seed = {"sessionId": session.id, "events": _seed(turn, root)}
            async with link.open("POST", self._sessions_url(session), json=seed, harmless=True):
                turn.notes["unnamed"] = session.id
        memo: dict[str, Any] = (turn.session_id and turn.memo) or {"vars": [], "speaker": root}
        body = {
            "appName": self.settings.name,
            "userId": _user_id(session),
            "sessionId": session.id,
            "streaming": True,
            "newMessage": {"role": "user", "parts": _new_parts(turn)},
            "stateDelta": dict.fromkeys(memo["vars"]) | turn.vars,  # state outlasts the turn that set it
        }
        if turn.extra_fields:
            body["customMetadata"] = turn.extra_fields
        reader = RunReader(root, memo["speaker"], self.settings.authors)
        async with link.open("POST", f"{self._base}/run_sse", json=body) as reply:
            turn.notes.pop("unnamed", None)
            turn.memo = memo = memo | {"vars": [name for name in turn.vars if not name.startswith(SCOPED)]}
            yield Session(session.id)
            yield Memo(memo)
            async for _, data in reply.frames(only_json=True):
                for event in reader.read(data):
                    yield event
                if reader.speaker != memo["speaker"]:
                    turn.memo = memo = memo | {"speaker": reader.speaker}
                    yield Memo(memo)
        for event in reader.end():
            yield event
        turn.notes["cut_off"] = reader.cut_off

    async def _root_name(self, link: Link) -> str:
        app = self.settings.name
        if (root := self._root_names.get(app)) is None:
            try:
                root = (await link.call("GET", f"{self._app_url}/app-info", harmless=True))["rootAgentName"]
            except HttpError as error:
                if error.status == 404 and NO_SUCH_APP.search(error.body):
                    raise
                return app  # older servers have no such route, and the two names are often the same
            self._root_names[app] = root
        return str(root)

    async def _no_such_app(self, link: Link) -> EngineError:
        """In place of the server's own words, which hold a path on its disk."""
        message = f"HTTP 404: the server has no app named {self.settings.name!r}"
        with contextlib.suppress(EngineError):
            apps = await link.call("GET", f"{self._base}/list-apps", harmless=True)
            message += f"; it has {as_text(apps)}"
        return EngineError(message)

    def _sessions_url(self, session: OwnedSession) -> str:
        return f"{self._app_url}/users/{quote(_user_id(session), safe='')}/sessions"


def _user_id(session: OwnedSession) -> str:
    """All sessions of a `userId` share its `user:` state, so callers who name no user get one each."""
    return session.id if session.user is None else session.engine_user


def _seed(turn: Turn, root: str) -> list[dict[str, Any]]:
    """Under any name but the agent's own, the model reads its answers as a quotation of someone else."""
    speakers = {"user": ("user", "user"), "assistant": (root, "model")}
    return [
        {
            "author": speakers[message.role][0],
            "invocationId": message.id,
            "content": {"role": speakers[message.role][1], "parts": parts},
        }
        for message in turn.history
        if (parts := _parts(message.text, message.attachments))
    ]


def _new_parts(turn: Turn) -> list[dict[str, Any]]:
    if turn.answers:
        return [pauses.response_part(answer) for answer in turn.answers]
    parts = _parts(turn.prompt, turn.attachments)
    if turn.session_id and turn.history:  # only a new session can be given events
        files = [file for message in turn.history for file in message.attachments]
        return _parts(history_text(turn.history), files) + parts
    return parts


def _parts(text: str, files: Sequence[Attachment]) -> list[dict[str, Any]]:
    inline = (
        {"inlineData": {"mimeType": file.media_type, "displayName": file.filename, "data": Base64(file)}}
        for file in files
    )
    return [*([{"text": text}] if text else []), *inline]
