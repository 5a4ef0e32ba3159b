"""Asks the server what a graph is like, and checks the agent's settings against that."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from adapter.engines.errors import EngineError, HttpError
from adapter.engines.langgraph.settings import LangGraphSettings
from adapter.engines.langgraph.shape import Shape
from adapter.engines.langgraph.speakers import Speakers
from adapter.engines.link import Link

MOST_ASSISTANTS = 200


@dataclass(frozen=True, slots=True)
class Graph:
    shape: Shape
    speakers: Speakers
    keys_checked: bool
    """If the server gave no schemas, only a run's final state can show that a key is wrong."""


async def describe(settings: LangGraphSettings, link: Link) -> Graph:
    """A server that keeps a graph's drawing to itself still gives the right answer, in one piece."""
    assistants = f"{settings.url.rstrip('/')}/assistants"
    shape = await _shape(assistants, settings.name, link)
    if (
        shape.nodes
        and not shape.functional
        and (unknown := (settings.nodes or frozenset[str]()) - shape.paths)
    ):
        raise EngineError(
            f"`nodes` names {_listed(unknown)}, but the graph's nodes are {_listed(shape.paths)}"
        )
    # The JavaScript server compiles the graph's source to find its schemas, which can take a minute.
    schemas = await _schemas(assistants, settings.name, link) if shape.nodes and not shape.javascript else {}
    inputs = _keys(schemas.get("input_schema"))
    if inputs and settings.input_key not in inputs:
        raise wrong_key("input_key", settings.input_key, inputs)
    outputs = set() if shape.functional else _keys(schemas.get("output_schema"))
    outputs |= _keys(schemas.get("state_schema")) if outputs else set()
    if outputs and settings.output_key not in outputs and not (settings.nodes and not settings.output_field):
        raise wrong_key("output_key", settings.output_key, outputs)
    return Graph(shape, Speakers(shape, settings), bool(inputs and outputs))


def wrong_key(setting: str, key: str, keys: Collection[str]) -> EngineError:
    return EngineError(f"the graph has no key {key!r}. Set `{setting}` to one of its keys: {_listed(keys)}")


async def _shape(assistants: str, name: str, link: Link) -> Shape:
    url = f"{assistants}/{quote(name, safe='')}/graph"
    for query in ("?xray=true", ""):  # some graphs cannot be drawn with their subgraphs
        try:
            return Shape(await link.call("GET", url + query, harmless=True))
        except HttpError as error:
            if error.status in (404, 422):
                await _check_name(assistants, name, link)
            if error.status not in (400, 424, 500):
                break
    return Shape({"nodes": [], "edges": []})


async def _check_name(assistants: str, name: str, link: Link) -> None:
    found = await _search(assistants, link, limit=MOST_ASSISTANTS)
    known = any(name in (each["graph_id"], each["assistant_id"]) for each in found)
    if not known and 0 < len(found) < MOST_ASSISTANTS:
        graphs = _listed({each["graph_id"] for each in found})
        raise EngineError(f"the server has no graph or assistant {name!r}. Set `name` to one of: {graphs}")


async def _schemas(assistants: str, name: str, link: Link) -> dict[str, Any]:
    """This route takes an assistant's id, and no graph's name."""
    found = await _search(assistants, link, graph_id=name, metadata={"created_by": "system"}, limit=1)
    url = f"{assistants}/{quote(found[0]['assistant_id'] if found else name, safe='')}/schemas"
    with contextlib.suppress(HttpError):
        return dict(await link.call("GET", url, harmless=True))
    return {}


async def _search(assistants: str, link: Link, **query: Any) -> list[dict[str, Any]]:
    with contextlib.suppress(HttpError):
        return list(await link.call("POST", f"{assistants}/search", json=query, harmless=True))
    return []


def _keys(schema: Any) -> set[str]:
    """Empty if the schema does not list them all."""
    if not isinstance(schema, dict) or schema.get("additionalProperties"):
        return set()
    return set(schema.get("properties") or ())


def _listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, sorted(names)))
