"""Tools, reasoning and usage, which A2A lacks, as Google's ADK marks them in metadata."""

import operator
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import astuple

from adapter.engines.connectors.a2a.dialects import Dialect
from adapter.engines.connectors.a2a.shapes import Content, Part
from adapter.engines.connectors.adk import meanings
from adapter.engines.connectors.adk.pauses import pause as pause_of
from adapter.engines.connectors.adk.pauses import response_part
from adapter.engines.toolkit.loose_json import Json, as_object
from adapter.model.events import CutOff, Event, Pause, ToolResult, Usage, as_text
from adapter.model.turn import Answer


def is_thought(part: Part) -> bool:
    return bool(part.metadata and part.metadata.get("adk_thought"))


def is_step(part: Part) -> bool:
    """Whether the part tells of the agent's inner work, and so is no part of the answer."""
    return bool(part.metadata and part.metadata.get("adk_type"))


def wrote(content: Content, about: Json) -> bool:
    """ADK's text parts are a model's, which are cut anywhere."""
    return "adk_author" in about or "adk_author" in (content.metadata or ())


def is_error(message: Content) -> bool:
    """ADK tells of an error as progress, since the run may yet get over it."""
    return _error_code(message) is not None and all(part.text for part in message.parts or ())


def cut_off(message: Content) -> CutOff | None:
    return meanings.cut_off(_error_code(message))


class Marks:
    """Reads the marks of one task."""

    def __init__(self, dialect: Dialect) -> None:
        self.tools_answer = ""
        """A task that ends with the results of tools has skipped their summarization."""
        self._dialect = dialect
        self._counted: dict[str, Usage] = {}
        self._steering: set[str] = set()
        self._code_runs = 0

    def events(self, content: Content, about: Json) -> Iterator[Event]:
        """`about` is the metadata of the update that holds the content."""
        about = {**about, **content.metadata} if content.metadata else about
        if content.parts:
            self.tools_answer = ""
        for part in filter(is_step, content.parts or ()):
            yield from self._step(part, as_object(about.get("adk_actions")), is_result=not content.role)
        for usage in meanings.usage(about.get("adk_usage_metadata")):
            event = as_text(about.get("adk_event_id") or content.artifact_id or "")
            before, self._counted[event] = self._counted.get(event, Usage()), usage
            if usage != before:  # the pieces of one reply each count all of it so far
                yield Usage(*map(operator.sub, astuple(usage), astuple(before)))

    def _step(self, part: Part, actions: Json, *, is_result: bool) -> Iterator[Event]:
        step, kind = as_object(self._dialect.incoming(part.data)), as_object(part.metadata).get("adk_type")
        call_id = meanings.call_id(step)
        if kind == "executable_code":
            self._code_runs += 1
            yield meanings.code_call(f"code-{self._code_runs}", step)
        elif kind == "code_execution_result":
            yield meanings.code_result(f"code-{self._code_runs}", step)
        elif not isinstance(step.get("name"), str) or _waits(part):
            return
        elif kind == "function_call":
            if step["name"] != meanings.STRUCTURED_REPLY:
                yield meanings.tool_call(step)
        # A call that waits for a confirmation first gets a false result that asks for one.
        elif kind == "function_response" and call_id not in as_object(
            actions.get("requestedToolConfirmations")
        ):
            if actions.get("escalate") or actions.get("transferToAgent"):
                self._steering.add(call_id)
            if is_result and call_id not in self._steering:
                self.tools_answer = "\n\n".join(
                    filter(None, [self.tools_answer, meanings.returned_text(step)])
                )
            yield ToolResult(call_id, as_text(step.get("response", "")))


def pauses(parts: list[Part], question: str, token: Json, dialect: Dialect) -> Iterator[Pause]:
    """One for each call that waits for its result."""
    for part in filter(_waits, parts):
        pause = pause_of(as_object(dialect.incoming(part.data)))
        yield msgspec.structs.replace(
            pause, question=question or pause.question, token={**token, **pause.token, "adk": True}
        )


def answers_function(answer: Answer) -> bool:
    return "adk" in answer.pause.token


def function_response(answer: Answer, dialect: Dialect) -> Json:
    """The part that answers one of `pauses`."""
    part = dialect.data(response_part(answer)["functionResponse"])
    return {**part, "metadata": {"adk_type": "function_response"}}


def _error_code(message: Content) -> Any:
    return as_object(message.metadata).get("adk_error_code")


def _waits(part: Part) -> bool:
    return bool(part.metadata and part.metadata.get("adk_is_long_running"))
