"""Reads one run's events.

The root agent and any agent that is handed the conversation are streamed. Other authors are steps of
a workflow: the text of each is held, and only the last on each branch is the answer.
"""

from typing import Any

import msgspec

from adapter.engines.adk import pauses
from adapter.engines.errors import EngineError
from adapter.engines.link import decode
from adapter.model.events import (
    Break,
    Event,
    Failure,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    arguments_text,
    as_text,
)


class _Part(msgspec.Struct, rename="camel", gc=False):
    text: str | None = None
    thought: bool | None = None
    function_call: dict[str, Any] | None = None
    function_response: dict[str, Any] | None = None


class _Content(msgspec.Struct, gc=False):
    parts: list[_Part] = []


class _Actions(msgspec.Struct, rename="camel", frozen=True, gc=False):
    transfer_to_agent: str | None = None
    skip_summarization: bool | None = None
    requested_tool_confirmations: dict[str, Any] | None = None


class _Sent(msgspec.Struct, rename="camel", gc=False):
    author: str = ""
    branch: str | None = None
    partial: bool | None = None
    content: _Content | None = None
    actions: _Actions = _Actions()
    long_running_tool_ids: list[str] | None = None
    usage_metadata: dict[str, Any] | None = None
    error_code: str | None = None
    error_message: str | None = None
    error: Any = None


_SENT = msgspec.json.Decoder(_Sent)


class RunReader:
    def __init__(self, root: str, speaker: str, allowed: frozenset[str] | None) -> None:
        self.speaker = speaker
        """The agent that has the conversation. It keeps it in the next turn."""
        self._allowed = allowed
        self._streaming = set(allowed or (root, speaker))
        self._open: str | None = None
        """The author whose partial text is going out. Parallel agents must not write into it."""
        self._queued: list[Event] = []
        self._partial: dict[str, bool] = {}
        """For each author in the middle of a reply, whether its partial text goes out."""
        self._steps: dict[str, tuple[str, list[Event]]] = {}
        """For each branch, its last workflow step and what that said."""
        self._long_running: dict[str, dict[str, Any]] = {}
        self._more_is_due = True

    def read(self, data: bytes) -> list[Event]:
        sent = decode(data, _SENT)
        parts = sent.content.parts if sent.content else []
        if sent.error or sent.error_code:
            return [*_usage(sent), Failure(as_text(sent.error or f"{sent.error_code}: {sent.error_message}"))]
        if sent.partial:
            return self._delta(sent, parts)
        if not parts and not sent.usage_metadata and not sent.actions.transfer_to_agent:
            # A change of state can come in the middle of a reply, or be all that an agent does.
            self._more_is_due = self._more_is_due and bool(self._partial)
            return []
        if sent.actions.transfer_to_agent and not self._allowed:
            self.speaker = sent.actions.transfer_to_agent
            self._streaming.add(self.speaker)
            self._release_steps()
        self._more_is_due = False
        if not self._partial.pop(sent.author, False):  # else the whole event repeats its partials
            self._whole_text(sent, _spoken(parts))
        self._tools(sent, parts)
        if self._open == sent.author:
            self._open = None
        return [*_usage(sent), *(() if self._open else self._take())]

    def end(self) -> list[Event]:
        """There is no end event, so only what is still missing tells that the stream was cut."""
        if self._partial or (self._more_is_due and not self._long_running):
            raise EngineError("the stream ended in the middle of the run")
        self._release_steps()
        return [*self._take(), *map(pauses.pause, self._long_running.values())]

    def _delta(self, sent: _Sent, parts: list[_Part]) -> list[Event]:
        spoken = _spoken(parts)
        if spoken and sent.author not in self._partial:
            live = self._partial[sent.author] = sent.author in self._streaming and self._open is None
            if live:
                self._open = sent.author
                self._overtake_steps(sent)
                return [Break(), *spoken]
        return spoken if self._partial.get(sent.author) else []

    def _whole_text(self, sent: _Sent, spoken: list[Event]) -> None:
        if not spoken:
            return
        self._overtake_steps(sent)
        if sent.author in self._streaming:
            self._queued += (Break(), *spoken)
        elif not self._allowed:
            self._steps.setdefault(sent.branch or "", (sent.author, []))[1].extend((Break(), *spoken))

    def _overtake_steps(self, sent: _Sent) -> None:
        """Whoever speaks later on the same branch, or where branches have joined, makes a step inner."""
        mine = f"{sent.branch}." if sent.branch else ""
        self._steps = {
            branch: step
            for branch, step in self._steps.items()
            if step[0] == sent.author or not (f"{branch}.".startswith(mine) or _above(branch, mine))
        }

    def _release_steps(self) -> None:
        self._queued += (event for _, said in self._steps.values() for event in said)
        self._steps.clear()

    def _tools(self, sent: _Sent, parts: list[_Part]) -> None:
        for part in parts:
            if call := part.function_call:
                self._more_is_due = True
                if call["id"] in (sent.long_running_tool_ids or ()):
                    self._long_running[call["id"]] = call
                else:
                    self._queued.append(_call(call))
            elif result := part.function_response:
                self._more_is_due = not sent.actions.skip_summarization
                if result["id"] in (sent.actions.requested_tool_confirmations or ()):
                    continue  # a stand-in; the true result comes after the answer
                if call := self._long_running.pop(result["id"], None):  # it answered, so nobody is asked
                    self._queued.append(_call(call))
                self._queued.append(_result(result))

    def _take(self) -> list[Event]:
        events, self._queued = self._queued, []
        return events


def _above(branch: str, other: str) -> bool:
    return not branch or other.startswith(f"{branch}.")


def _spoken(parts: list[_Part]) -> list[Event]:
    return [(Reasoning if part.thought else Text)(part.text) for part in parts if part.text]


def _call(call: dict[str, Any]) -> ToolCall:
    return ToolCall(call["id"], call["name"], arguments_text(call.get("args")))


def _result(result: dict[str, Any]) -> ToolResult:
    """ADK wraps what is not an object in `result`, and reports a failure as `error`."""
    response = result.get("response") or {}
    if response.keys() == {"error"}:
        return ToolResult(result["id"], error=as_text(response["error"]))
    return ToolResult(
        result["id"], as_text(response["result"] if response.keys() == {"result"} else response)
    )


def _usage(sent: _Sent) -> list[Event]:
    if not (counts := sent.usage_metadata):
        return []
    read = counts.get("promptTokenCount", 0) + counts.get("toolUsePromptTokenCount", 0)
    return [Usage(read, counts.get("candidatesTokenCount", 0) + counts.get("thoughtsTokenCount", 0))]
