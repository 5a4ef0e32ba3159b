"""Reads a thread's earlier states, and writes a state so that it is known to have arrived as it was."""

import re
from collections.abc import AsyncIterator, Sequence
from typing import Any
from urllib.parse import quote

from adapter.engines.connectors.langgraph.shape import END
from adapter.engines.errors import EngineError, HttpError
from adapter.engines.toolkit.loose_json import Json, as_object, objects, string
from adapter.engines.transport.link import Link

_GRAPH_REFUSES = (400, 422, 500)
"""What the server answers if a reducer or a router raises."""
_NOT_AN_INSTANCE = re.compile(r"(?:AttributeError|TypeError)\(.*'(?:dict|list|str)\\?'|is not a function")


class NoCopy(EngineError):
    """A state cannot be read, or does not come back as it was written."""


class Checkpoints:
    """Those of a thread, or of one of its subgraphs. No call here starts a run."""

    def __init__(self, base_url: str, thread_id: str, link: Link, subgraph: str = "") -> None:
        self._url = f"{base_url.rstrip('/')}/threads/{quote(thread_id, safe='')}"
        self._link = link
        self._place = {"checkpoint": {"checkpoint_ns": subgraph}} if subgraph else {}

    async def last(self, **conditions: Any) -> Json | None:
        return next(iter(objects(await self._post("history", {"limit": 1, **conditions}))), None)

    async def last_with(self, **metadata: Any) -> Json | None:
        """A checkpoint has the metadata of the run that made it."""
        found = await self.last(metadata=metadata)
        if found and not metadata.items() <= metadata_of(found).items():
            raise NoCopy("the server gives another checkpoint than the one asked for")
        return found

    async def last_of_turn(self, response_id: str) -> Json | None:
        """Runs that others start inherit the metadata of the thread's first, so that goes by its id."""
        first = metadata_of(await self.last_with(step=-1) or {})
        if first.get("response_id") == response_id and first.get("run_id"):
            return await self.last_with(run_id=first["run_id"])
        return await self.last_with(response_id=response_id)

    async def last_before(self, checkpoint_id: str) -> Json | None:
        """Ids are in the order of time. Python's server wants one in a config, JavaScript's bare."""
        try:
            found = await self.last(before={"configurable": {"checkpoint_id": checkpoint_id}})
        except HttpError as error:
            if error.status not in (400, 422):
                raise
            found = await self.last(before=checkpoint_id)
        if found and id_of(found) >= checkpoint_id:
            raise NoCopy("the server gives a later checkpoint than the one asked for")
        return found

    async def newest_first(self) -> AsyncIterator[Json]:
        """One at a time, since each holds the whole state."""
        found = await self.last()
        while found:
            yield found
            found = await self.last_before(id_of(found)) if found.get("parent_checkpoint") else None

    async def restore(self, values: Json, nodes: Sequence[str]) -> None:
        """Gives a new thread these values, in the name of the nodes. Raises `NoCopy` if any differs then.

        Each passes its key's reducer first, since that is what makes messages of dicts. One that the reducer
        changes or refuses is then written past it.
        """
        wanted = {key: _portable(value) for key, value in values.items()}
        differing = dict(wanted)
        for node, overwrite in [*((node, False) for node in nodes), (nodes[-1], True)]:
            if differing:
                given = {k: {"__overwrite__": v} if overwrite else v for k, v in differing.items()}
                await self._write_what_is_taken(given, node)
                held = as_object((await self.last() or {}).get("values"))
                differing = {k: v for k, v in differing.items() if k not in held or _portable(held[k]) != v}
        if differing:
            raise NoCopy(f"these keys do not come back as they were written: {sorted(differing)}")

    async def write(self, values: Json | None, node: str) -> None:
        # The server drops a connection on which the graph has raised, under whichever turn has it next.
        await self._post("state", {"values": values, "as_node": node}, {"connection": "close"})

    async def come_to_rest(self) -> None:
        """Drops the steps that a write has made due, such as a tool whose call is open."""
        await self.write(None, END)
        if due := (await self.last() or {}).get("next"):
            raise NoCopy(f"these nodes are still due: {due}")

    async def _write_what_is_taken(self, values: Json, node: str) -> None:
        if not await self._try_to_write(values, node) and len(values) > 1:
            for key in sorted(values, key=lambda key: key != "messages"):  # most routers read those
                await self._try_to_write({key: values[key]}, node)

    async def _try_to_write(self, values: Json, node: str) -> bool:
        try:
            await self.write(values, node)
        except HttpError as error:
            if error.status not in _GRAPH_REFUSES:
                raise
            return False
        return True

    async def _post(self, route: str, body: Json, headers: dict[str, str] | None = None) -> Any:
        url, body = f"{self._url}/{route}", body | self._place
        return await self._link.call("POST", url, json=body, headers=headers, harmless=True)


def id_of(checkpoint: Json) -> str:
    return string(as_object(checkpoint.get("checkpoint")).get("checkpoint_id"))


def metadata_of(checkpoint: Json) -> Json:
    return as_object(checkpoint.get("metadata"))


def misread(state: Json) -> str | None:
    """The error of a thread's last step, if it shows that a node took plain JSON for an instance."""
    errors = (str(task.get("error") or "") for task in objects(state.get("tasks")))
    return next(filter(_NOT_AN_INSTANCE.search, errors), None)


def _portable(value: Any) -> Any:
    """A value without the fields of its messages that the server would put in the wrong place."""
    if not isinstance(value, list):
        return value
    return [_portable_message(each) if _is_answer(each) else each for each in value]


def _is_answer(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "ai" and "content" in value


def _portable_message(message: Json) -> Json:
    lost = (
        ("usage_metadata",) if message.get("invalid_tool_calls") else ("usage_metadata", "invalid_tool_calls")
    )
    return {name: field for name, field in message.items() if name not in lost}
