"""Turns the stream of one run into plain events. It does no I/O."""

import re
from collections.abc import Iterator

from adapter.config.agent import AgentSettings
from adapter.engines.connectors.agno import waiting
from adapter.engines.connectors.agno.server import Description
from adapter.engines.toolkit.inline_files import made_file
from adapter.engines.toolkit.loose_json import Json, as_object, objects, string
from adapter.engines.toolkit.running_text import RunningText
from adapter.model.events import (
    Citation,
    Data,
    Done,
    Event,
    Failure,
    MadeFile,
    Reasoning,
    ToolCall,
    ToolResult,
    Usage,
    arguments_text,
    as_text,
    token_count,
)

_BASE64 = re.compile(r"[A-Za-z0-9+/]*=*")
_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "reasoning_tokens")
_SKIPPED_STEP = "Step skipped due to error: "


class RunReader:
    """A team's members, a workflow's steps and the agents within a tool all write to the same stream.

    Their tool calls and tokens count, but only one run, the speaker, gives the answer.
    """

    def __init__(
        self, settings: AgentSettings, about: Description, run_id: str | None, *, refused: bool
    ) -> None:
        self.run_id = run_id
        self.ended: Done | Failure | None = None
        self.waiting: list[Json] = []
        self.session_state: Json = {}
        self._settings = settings
        self._about = about
        self._refused = refused
        self._is_workflow = about.kind == "workflows"
        self._speaker: str | None = None
        self._text = RunningText()
        self._thought = ""
        self._called: set[str] = set()
        self._workflows_end: Json | None = None

    def read(self, name: str, event: Json) -> Iterator[Event]:
        name = name.removeprefix("Team")
        if self._speaker and event.get("run_id") == self._speaker:
            yield from self._of_speaker(name, event)
        if name in ("RunStarted", "RunContinued"):
            self._begin(event)
        elif name in ("ToolCallStarted", "ToolCallCompleted"):
            yield from self._tool(as_object(event.get("tool")), has_ended=name == "ToolCallCompleted")
        elif name == "ModelRequestCompleted":
            if any(counts := [token_count(event.get(each)) for each in _TOKENS]):
                yield Usage(*counts)
        elif self._is_workflow:
            if name.startswith("Workflow") and not event.get("nested_depth"):
                yield from self._of_workflow(name, event)
        elif self._is_own(event):
            yield from self._of_run(name, event)

    def close(self) -> Iterator[Event]:
        """Gives a workflow's result. Its own agent may speak after the workflow has ended."""
        if self.ended or (end := self._workflows_end) is None:
            return
        if string(end.get("content")).startswith(_SKIPPED_STEP):
            self.ended = Failure(end["content"].removeprefix(_SKIPPED_STEP))
        else:
            *_, last_step = {}, *objects(end.get("step_results"))
            yield from self._result(last_step | end)

    def _begin(self, event: Json) -> None:
        if self._speaker or event.get("parent_run_id"):
            return
        if not self._is_workflow:
            self.run_id = event.get("run_id")
        elif event.get("nested_depth") or event.get("step_index", -1) != self._about.last_step:
            return
        self._speaker = event.get("run_id")
        self._text.step = string(event.get("agent_id") or event.get("team_id"))

    def _is_own(self, event: Json) -> bool:
        """Whether an event is of the run itself. An error of the server's own has no run id."""
        if self._speaker and event.get("run_id"):
            return bool(event["run_id"] == self._speaker)
        return not event.get("parent_run_id")

    def _of_speaker(self, name: str, event: Json) -> Iterator[Event]:
        thought = string(event.get("reasoning_content"))
        if name == "ReasoningStep" and not self._thought.startswith(thought):  # it has all the steps so far
            is_more = thought.startswith(self._thought)
            yield Reasoning(thought[len(self._thought) :] if is_more else f"\n\n{thought}")
            self._thought = thought
        elif thought and name in ("RunContent", "ReasoningContentDelta"):
            self._thought += thought
            yield Reasoning(thought)
        if name == "RunContent" and event.get("content_type") == "str":
            yield from self._text.more(string(event.get("content")), False)

    def _of_run(self, name: str, event: Json) -> Iterator[Event]:
        if name == "RunError":
            self.ended = Failure(as_text(event.get("content") or "an error with no message"))
        elif name == "RunCancelled":
            self.ended = Failure("the run was cancelled in Agno")
        elif name == "RunPaused":
            self.run_id = event.get("run_id")
            yield from self._pause(objects(event.get("requirements")))
        elif name == "RunCompleted":
            self.session_state = as_object(event.get("session_state"))
            yield from self._result(event)

    def _of_workflow(self, name: str, event: Json) -> Iterator[Event]:
        if name == "WorkflowStarted":
            self.run_id = event.get("run_id")
        elif name in ("WorkflowCompleted", "WorkflowAgentCompleted"):
            self._workflows_end = (
                event if event.get("content") or not self._workflows_end else self._workflows_end
            )
            self.run_id = self.run_id or event.get("run_id")
        elif name == "WorkflowError":
            self.ended = Failure(as_text(event.get("error") or "an error with no message"))
        elif name == "WorkflowCancelled" and self._refused:
            yield from self._result({"content": event.get("content") or event.get("reason")})
        elif name == "WorkflowCancelled":
            self.ended = Failure("the run was cancelled in Agno")
        elif name == "WorkflowPaused":
            steps = objects(event.get("step_requirements"))
            if steps and (reviewed := as_object(steps[-1].get("step_output")).get("content")):
                yield from self._text.closing(as_text(reviewed), False)
            yield from self._pause(steps)

    def _pause(self, requirements: list[Json]) -> Iterator[Event]:
        if pauses := waiting.pauses(self._about.kind, requirements):
            yield from pauses
            self.waiting, self.ended = requirements, Done()
        else:
            self.ended = Failure("the run is paused for something that AgentOS's API cannot answer")

    def _tool(self, call: Json, *, has_ended: bool) -> Iterator[Event]:
        if not (id := string(call.get("tool_call_id"))):
            return
        if id not in self._called:
            self._called.add(id)
            self._text.tool_call()
            yield ToolCall(id, string(call.get("tool_name")) or "tool", arguments_text(call.get("tool_args")))
        if has_ended:
            self._called.remove(id)  # some models give every call the same id
            result = "" if call.get("result") is None else as_text(call["result"])
            yield (
                ToolResult(id, error=result or "failed")
                if call.get("tool_call_error")
                else ToolResult(id, result)
            )

    def _result(self, event: Json) -> Iterator[Event]:
        if (content := event.get("content")) is not None:
            yield from self._text.result(as_text(content), False)
        if isinstance(content, dict):
            yield Data(content)
        sources = objects(as_object(event.get("citations")).get("urls"))
        yield from dict.fromkeys(
            Citation(string(each.get("url")), string(each.get("title"))) for each in sources
        )
        made = [file for kind in ("files", "images", "audio", "videos") for file in objects(event.get(kind))]
        for file in {file.get("id") or index: file for index, file in enumerate(made)}.values():
            if isinstance(file.get("content"), str):  # one that has only a URL is not fetched
                yield self._file(file)
        self.ended = Done()

    def _file(self, file: Json) -> MadeFile:
        """Reads a file. Agno sends a text file as it is, and any other in base64."""
        name, media_type = string(file.get("filename") or file.get("name")), string(file.get("mime_type"))
        if media_type.startswith("text/") or not _BASE64.fullmatch(file["content"]):
            return MadeFile(name, media_type, file["content"].encode())
        return made_file(self._settings, name, media_type, file["content"])
