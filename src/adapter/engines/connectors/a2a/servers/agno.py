"""The A2A interface of Agno's AgentOS. It streams messages in place of artifacts, and ends with the task."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property

from adapter.engines.connectors.a2a.card import Card, Endpoint
from adapter.engines.connectors.a2a.servers.base import Server, text_of
from adapter.engines.connectors.a2a.shapes import Content, Result
from adapter.engines.toolkit.deleting import delete_in_agent_os
from adapter.engines.toolkit.loose_json import Json, as_object, string
from adapter.engines.toolkit.same_words import squeezed
from adapter.engines.transport.link import Link
from adapter.model.events import (
    Event,
    Failure,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    WholeText,
    arguments_text,
    token_count,
)

STREAM = "/v1/message:stream"
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "reasoning_tokens")


class Agno(Server):
    name = "agno"
    forgets = False
    outlives_stream = False

    @cached_property
    def _chunks(self) -> list[str]:
        return []

    @classmethod
    def wrote(cls, card: Card) -> bool:
        return ["agno"] in card.tags and (card.url or "").endswith(STREAM)

    @classmethod
    def amend(cls, endpoint: Endpoint) -> Endpoint:
        dialect, url = endpoint.dialect, endpoint.url
        calls = {dialect.get: "/v1/tasks:get", dialect.cancel: "/v1/tasks:cancel"}
        return dataclasses.replace(endpoint, routes={key: url.replace(STREAM, calls[key]) for key in calls})

    @classmethod
    async def delete_context(cls, endpoint: Endpoint, context: str, link: Link) -> None:
        await delete_in_agent_os(link, endpoint.url, "/a2a/", context)

    def prepare(self, message: Json) -> None:
        """Names the end user, or else all of them would have one set of memories."""
        message["metadata"] = {**message["metadata"], "userId": self.turn.engine_user}

    def read(self, result: Result) -> Iterator[Result | Event]:
        about = as_object(result.metadata)
        if result.id and result.state == "completed":
            yield from self._end(result)
        elif result.status:
            yield from _tool(about)
            if result.state != "completed":  # the task that follows has the answer
                yield result
        elif about.get("agno_content_category") != "content":
            yield Reasoning(text_of(result))
        elif "/agents/" in self.endpoint.url:  # a team's members and a workflow's steps write unmarked
            self._chunks.append(text_of(result))
            yield Text(text_of(result))

    def _end(self, task: Result) -> Iterator[Result | Event]:
        last, task.history = (task.history or [Content()])[-1], None
        answer, counts = text_of(last), as_object(as_object(last.metadata).get("metrics"))
        if not (counts or (answer and "/workflows/" in self.endpoint.url)):
            yield Failure("the run failed or waits for a person, which Agno's A2A interface does not tell")
            return
        if not squeezed("".join(self._chunks)).endswith(squeezed(answer)):
            yield WholeText(None, answer)
        yield Usage(*(token_count(counts.get(name)) for name in _COUNTS))
        yield task


def _tool(about: Json) -> Iterator[Event]:
    kind, its_id = about.get("agno_event_type"), string(about.get("tool_call_id"))
    if kind == "tool_call_started":
        yield ToolCall(its_id, string(about.get("tool_name")), arguments_text(about.get("tool_args")))
    elif kind == "tool_call_completed":
        yield ToolResult(its_id)
