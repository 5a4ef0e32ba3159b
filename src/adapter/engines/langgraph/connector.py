"""LangGraph's Agent Server: a session is one of its threads, and a turn is a streamed run."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import partial
from typing import Any, Literal
from urllib.parse import quote

from cachetools import TTLCache

from adapter.config.agent import AgentSettings
from adapter.config.base import Name
from adapter.engines.base import Abilities, Engine, OwnedSession
from adapter.engines.errors import EngineError, HttpError
from adapter.engines.follow_up import resume_and_follow_up
from adapter.engines.langgraph import interrupts, request
from adapter.engines.langgraph.shape import answering_nodes
from adapter.engines.langgraph.stream import RunReader
from adapter.engines.link import Link, decode
from adapter.model.events import Done, Event, Failure, Memo, Session
from adapter.model.turn import Turn

SHAPE_SECONDS = 60
# The stream can end a moment before the run's status is written.
STATUS_WAITS = (0, 0.05, 0.15, 0.4, 1)
# The server copies `context` into the run's config, where these names pick a thread or an identity.
CONFIG_KEYS = ("thread_id", "checkpoint_", "run_id", "assistant_id", "graph_id", "langgraph_", "__")


class LangGraphSettings(AgentSettings, frozen=True, kw_only=True):
    nodes: frozenset[Name] | None = None
    """The only nodes whose text is the answer."""
    user_var: Name = "user_id"
    text_on_interrupt: Literal["resume", "refuse"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nodes is not None and not self.nodes:
            raise ValueError("`nodes` must name at least one node")


class LangGraph(Engine[LangGraphSettings]):
    Settings = LangGraphSettings
    abilities = Abilities(
        instructions=True,
        history=True,
        files=True,
        vars=True,
        extra_fields=True,
        reserved_fields=frozenset({"messages"}),
    )

    def __init__(self, settings: LangGraphSettings) -> None:
        super().__init__(settings)
        self.abilities = replace(self.abilities, reserved_var_prefixes=(*CONFIG_KEYS, settings.user_var))
        self._base = settings.url.rstrip("/")
        self._shapes: TTLCache[str, frozenset[str]] = TTLCache(1, SHAPE_SECONDS)

    async def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        run = partial(self._run, link=link)
        takes_text = partial(interrupts.takes_text, setting=self.settings.text_on_interrupt)
        events = resume_and_follow_up(turn, run, takes_text) if turn.answers else run(turn)
        async with contextlib.aclosing(events):
            async for event in events:
                yield event
        yield Done()

    async def cancel(self, turn: Turn, link: Link) -> None:
        if run_url := turn.notes.get("run_url"):
            await _unless_gone(link, "POST", f"{run_url}/cancel?wait=true&action=interrupt")
        await self._drop_unnamed_thread(turn, link)

    async def delete_session(self, session: OwnedSession, link: Link) -> None:
        await _unless_gone(link, "DELETE", self._thread_url(session.id))

    async def _run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        if turn.answers and interrupts.stays_at_breakpoint(turn.answers):
            return
        reader = RunReader(await self._streaming_nodes(link), self.settings.nodes, bool(turn.answers))
        thread = turn.session_id or str(uuid.uuid4())
        if turn.session_id is None:
            turn.notes["unnamed"] = thread
        runs_url, lost = f"{self._thread_url(thread)}/runs", (404,) if turn.session_id else ()
        body, memo = self._body(turn, thread)
        named = False
        async with link.open("POST", f"{runs_url}/stream", json=body, lost=lost) as reply:
            if turn.session_id and memo != (turn.memo or ""):
                yield Memo(request.UNSURE)  # the run can stop before any node shows that its input was taken
            async for name, data in reply.frames(only_json=True):
                if name == "metadata":
                    turn.notes["run_url"] = f"{runs_url}/{quote(decode(data)['run_id'], safe='')}"
                elif name == "error":
                    await self._drop_unnamed_thread(turn, link)
                    yield Failure(_error_text(decode(data)))
                    return
                elif name in ("messages", "updates"):
                    if not named:  # a node has run, so the thread holds what was sent
                        named = True
                        turn.notes.pop("unnamed", None)
                        turn.memo = memo
                        yield Session(thread)
                        yield Memo(memo)
                    for event in reader.message(data) if name == "messages" else reader.update(data):
                        yield event
        await _check_success(turn, link)
        for event in reader.end():
            yield event

    def _body(self, turn: Turn, thread: str) -> tuple[dict[str, Any], Any]:
        # Callers who name no user must not share one id, under which a graph would keep memories.
        user = thread if turn.user is None else turn.engine_user
        body: dict[str, Any] = {
            "assistant_id": self.settings.name,
            "context": {self.settings.user_var: user, **turn.vars},
            "stream_mode": ["messages-tuple", "updates"],
            "on_disconnect": "cancel",
        }
        if turn.session_id is None:  # on later turns it would hide a lost thread
            body["if_not_exists"] = "create"
        if turn.answers:
            fields, memo = request.resuming(turn, self.settings.text_on_interrupt)
        else:
            fields, memo = request.starting(turn)
        return body | fields, memo

    async def _streaming_nodes(self, link: Link) -> frozenset[str]:
        if self.settings.nodes:
            return self.settings.nodes
        name = self.settings.name
        if (nodes := self._shapes.get(name)) is None:
            try:
                url = f"{self._base}/assistants/{quote(name, safe='')}/graph"
                nodes = answering_nodes(await link.call("GET", url, harmless=True))
            except HttpError:  # with no shape to go by, the answer is still right, but comes in one piece
                return frozenset()
            self._shapes[name] = nodes
        return nodes

    async def _drop_unnamed_thread(self, turn: Turn, link: Link) -> None:
        """Nobody else knows the id of a thread whose first run got nowhere, yet it holds the prompt."""
        if (thread := turn.notes.pop("unnamed", None)) and link.reached:
            with contextlib.suppress(HttpError):
                await link.call("DELETE", self._thread_url(thread))

    def _thread_url(self, thread: str) -> str:
        return f"{self._base}/threads/{quote(thread, safe='')}"


async def _check_success(turn: Turn, link: Link) -> None:
    """The stream has no end event, and ends just as cleanly when someone else cancels the run."""
    if "run_url" not in turn.notes:
        raise EngineError("the reply named no run")
    for seconds in STATUS_WAITS:
        await asyncio.sleep(seconds)
        status = (await link.call("GET", turn.notes["run_url"]))["status"]
        if status not in ("pending", "running"):
            del turn.notes["run_url"]
            break
    if status != "success":
        raise EngineError(f"the stream ended, but the run's status is {status!r}")


async def _unless_gone(link: Link, method: str, url: str) -> None:
    try:
        await link.call(method, url)
    except HttpError as error:
        if error.status != 404:
            raise


def _error_text(error: Any) -> str:
    return f"{error.get('error')}: {error.get('message')}" if isinstance(error, dict) else str(error)
