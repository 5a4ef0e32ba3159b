"""Finds the agent or workflow that `name` stands for, and learns what it takes and what it keeps."""

import re
from typing import Any, Literal

import msgspec

from adapter.engines.errors import EngineError
from adapter.engines.toolkit.loose_json import Json, as_object, objects, string
from adapter.model.events import as_text

# The framework's own first steps that take a list of messages. DevUI calls their input "Message".
_TAKE_A_LIST = frozenset(
    {"AgentExecutor", "HandoffAgentExecutor", "_InputToConversation", "_DispatchToAllParticipants"}
    | {"GroupChatOrchestrator", "AgentBasedGroupChatOrchestrator"}
)
_AGENT_STEP = re.compile(r'"type":"\w*Agent\w*Executor"')


class Entity(msgspec.Struct, frozen=True):
    """An agent or a workflow of DevUI. It is stored in a thread's memo."""

    id: str
    is_workflow: bool = False
    takes: Literal["messages", "message", "text"] = "messages"
    has_agents: bool = True
    """Agents keep their messages: by conversation, or in a workflow for as long as the server runs."""


def id_among(listed: Any, name: str) -> str:
    """An entity that was passed to `serve` gets a new id at each start, so its name counts too."""
    entities = objects(as_object(listed).get("entities"))
    for matches in (
        [each for each in entities if each.get("id") == name],
        [each for each in entities if _plain(string(each.get("name"))) == _plain(name)],
        entities,
    ):
        if len(matches) == 1:
            return string(matches[0].get("id"))
    names = ", ".join(string(each.get("name")) for each in entities)[:500]
    raise EngineError(f"DevUI has no single entity named {name!r}; set `name` to one of: {names}")


def described(entity_id: str, info: Json) -> Entity:
    if info.get("type") != "workflow":
        return Entity(entity_id)
    steps = as_object(as_object(info.get("workflow_dump")).get("executors"))
    first = as_object(steps.get(string(info.get("start_executor_id")))).get("type")
    has_agents = _AGENT_STEP.search(as_text(steps)) is not None
    match info.get("input_type_name"), as_object(info.get("input_schema")):
        case "list", {"type": "string", **more} if not more:
            return Entity(entity_id, True, "messages", has_agents)
        case "Message", _:
            return Entity(entity_id, True, "messages" if first in _TAKE_A_LIST else "message", has_agents)
    return Entity(entity_id, True, "text", has_agents)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()
