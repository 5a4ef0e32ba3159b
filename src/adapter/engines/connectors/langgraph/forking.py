"""Gives a fork a thread of its own, with the state that its parent's had.

The server's own copy of a thread holds its later turns too, and only the production server can prune those.
So one checkpoint is read, and written to a new thread.
"""

import dataclasses
from typing import Any
from urllib.parse import quote

import structlog
from msgspec.structs import replace

from adapter.engines.connectors.langgraph.checkpoints import Checkpoints, NoCopy, id_of, metadata_of, misread
from adapter.engines.connectors.langgraph.instructions import INSTRUCTIONS_ID
from adapter.engines.connectors.langgraph.memo import ThreadMemo
from adapter.engines.connectors.langgraph.messages import messages_in
from adapter.engines.connectors.langgraph.next_turn import as_next_turn
from adapter.engines.connectors.langgraph.settings import MESSAGES, LangGraphSettings
from adapter.engines.connectors.langgraph.shape import START, Shape
from adapter.engines.connectors.langgraph.summary import with_summary_in_messages
from adapter.engines.connectors.langgraph.writers import Writers
from adapter.engines.errors import EngineError, HttpError, TooLarge
from adapter.engines.toolkit.copying import is_momentary
from adapter.engines.toolkit.loose_json import Json, as_object, objects, string
from adapter.engines.transport.link import Link
from adapter.model.turn import ForkPoint, Turn

MOST_COPIES = 5


async def forked(settings: LangGraphSettings, turn: Turn, thread_id: str, link: Link) -> Turn:
    """The turn as the next one of that new thread. It comes back unchanged if the state cannot be had."""
    if not (turn.fork and (following := as_next_turn(turn, turn.fork, settings))):
        return turn
    copy = _Copy(settings, turn.fork, thread_id, link)
    try:
        await copy.read()
        turn.remains.keep(thread_id)  # if the graph fails on it, the next fork finds that out from it
        await copy.write()
    except (HttpError, TooLarge, NoCopy) as error:
        if is_momentary(error):
            raise
        reason = f"HTTP {error.status}" if isinstance(error, HttpError) else str(error)
        structlog.get_logger().warning("fork_not_copied", graph=settings.name, reason=reason)
        await copy.undo()
        return turn
    turn.fork.note_copied()
    return dataclasses.replace(following, session_id=thread_id, memo=copy.memo.event.value)


class _Copy:
    def __init__(self, settings: LangGraphSettings, point: ForkPoint, thread_id: str, link: Link) -> None:
        self._settings = settings
        self._point = point
        self._thread_id = thread_id
        self._link = link
        self._writers = Writers({})
        self._last: Json = {}
        self._values: dict[str, Json] = {}
        """By scope. The graph's own come last, since a write sets the values that the thread shows."""
        self._is_begun = False

    @property
    def memo(self) -> ThreadMemo:
        memo, messages = ThreadMemo.of(self._point.memo), messages_in(self._values[""].get(MESSAGES))
        if memo.system and not any(message.id == INSTRUCTIONS_ID for message in messages):
            memo = replace(memo, system="")  # sent again, they would stand in mid-conversation
        return replace(memo, waits_at="", waits_in=memo.waits_at and _waiting_node(self._last), copied=True)

    async def read(self) -> None:
        drawing, source, turn = await self._read_drawing(), self._point.session_id, self._point.response_id
        shape, self._writers = Shape(drawing), Writers(drawing)
        if shape.functional or not shape.following(START):  # JavaScript draws an entrypoint with no start
            raise NoCopy("the server does not show what an entrypoint has saved")
        await self._check_earlier_copies()
        last = await self._checkpoints(source).last_of_turn(turn)
        if not (last and isinstance(last.get("values"), dict)):
            raise NoCopy("the thread has no checkpoint of that turn")
        self._last, run_id = last, metadata_of(last).get("run_id")
        # Only a subgraph with `checkpointer=True` has checkpoints under its bare name.
        # JavaScript draws one of a single step as a plain node.
        for scope in sorted(shape.paths if shape.javascript else shape.paths - shape.nodes):
            own = self._checkpoints(source, scope)
            found = await own.last()
            if found and id_of(found) > id_of(last):
                of_run = await own.last_with(run_id=run_id) if run_id else None
                found = of_run or await own.last_before(id_of(last))
            if found:
                self._values[scope] = with_summary_in_messages(as_object(found.get("values")))
        self._values[""] = with_summary_in_messages(last["values"])

    async def write(self) -> None:
        metadata = {
            "graph_id": metadata_of(self._last).get("graph_id") or self._settings.name,
            **self._origin,
        }
        thread = {"thread_id": self._thread_id, "metadata": metadata}
        await self._link.call("POST", self._url("threads"), json=thread, harmless=True)
        self._is_begun = True
        for scope, values in self._values.items():
            checkpoints, nodes = self._checkpoints(self._thread_id, scope), self._writers.of(scope)
            await checkpoints.restore(values, nodes)
            if not scope and (results := _finished_tools(self._last)):
                await checkpoints.write({MESSAGES: results}, nodes[-1])
            await checkpoints.come_to_rest()

    async def undo(self) -> None:
        """Clears the way for a reseed, whose thread has the same id."""
        if not self._is_begun:
            return
        try:
            await self._link.delete(self._url("threads", self._thread_id))
        except EngineError:
            if await self._checkpoints(self._thread_id).last():
                raise

    @property
    def _origin(self) -> Json:
        return {"forked_from": self._point.session_id}

    async def _read_drawing(self) -> Json:
        for query in ("?xray=true", ""):  # some graphs cannot be drawn with their subgraphs
            url = self._url("assistants", self._settings.name, "graph") + query
            if drawing := await self._unless_refused("GET", url):
                return as_object(drawing)
        raise NoCopy("the server does not draw the graph")

    async def _check_earlier_copies(self) -> None:
        """Nothing but a run shows that a state held instances of classes, which JSON does not keep."""
        query = {"metadata": self._origin, "select": ["thread_id", "status"], "limit": MOST_COPIES}
        for thread in objects(await self._unless_refused("POST", self._url("threads", "search"), json=query)):
            if thread.get("status") not in ("error", "busy"):  # a run's error comes before its status
                continue
            state = await self._unless_refused("GET", self._url("threads", thread["thread_id"], "state"))
            if misread(as_object(state)):
                raise NoCopy("the graph could not read an earlier copy of this state")

    async def _unless_refused(self, method: str, url: str, **options: Any) -> Any:
        try:
            return await self._link.call(method, url, harmless=True, **options)
        except HttpError as error:
            if is_momentary(error):
                raise
            return None

    def _checkpoints(self, thread_id: str, subgraph: str = "") -> Checkpoints:
        return Checkpoints(self._settings.url, thread_id, self._link, subgraph.replace(":", "|"))

    def _url(self, *parts: str) -> str:
        return "/".join([self._settings.url.rstrip("/"), *(quote(part, safe="") for part in parts)])


def _waiting_node(checkpoint: Json) -> str:
    """The one node that is due. A subgraph, or a node that was sent its own input, cannot be entered anew."""
    tasks = objects(checkpoint.get("tasks"))
    if len(tasks) != 1 or tasks[0].get("checkpoint") or "__pregel_pull" not in (tasks[0].get("path") or ()):
        return ""
    return string(tasks[0].get("name"))


def _finished_tools(checkpoint: Json) -> list[Json]:
    """The results of the tools that ended in a step which then broke off. No `values` have them."""
    written = (as_object(task.get("result")).get(MESSAGES) for task in objects(checkpoint.get("tasks")))
    return [message.fields for each in written for message in messages_in(each) if message.role == "tool"]
