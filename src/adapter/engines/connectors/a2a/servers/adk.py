"""Google ADK's `to_a2a`. Its marks for tools, reasoning and usage are read from any server that has them."""

import operator
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import astuple

from adapter.engines.connectors.a2a.card import Card
from adapter.engines.connectors.a2a.client import Client
from adapter.engines.connectors.a2a.dialects import Dialect
from adapter.engines.connectors.a2a.servers.base import USER_KEY, Resumption, Server, with_token
from adapter.engines.connectors.a2a.shapes import Content, Part, Result, last_said
from adapter.engines.connectors.adk import meanings
from adapter.engines.connectors.adk.pauses import can_answer, response_part, takes_text
from adapter.engines.connectors.adk.pauses import pause as pause_of
from adapter.engines.errors import EngineError
from adapter.engines.toolkit.loose_json import Json, as_object, string
from adapter.model.events import CutOff, Event, Pause, ToolResult, Usage, as_text

_LAST_USAGE = "the last usage of a task that was joined"
_WORKFLOW = "graph_workflow"
_ROOT_KINDS = ("llm", "sequential_workflow", "parallel_workflow", "loop_workflow", "custom_agent", _WORKFLOW)


class Adk(Server):
    name = "adk"
    task_seconds = 3600
    tells_of_crashes = True
    takes_any_context = True

    @property
    def _is_workflow(self) -> bool:
        return self.endpoint.card.tags[:1] == [[_WORKFLOW]]

    @cached_property
    def forgets(self) -> bool | None:  # type: ignore[override]
        """Whether the agent forgets. A `Workflow`'s models see only their node's input, not its session."""
        if not self._is_workflow:
            return False
        return True if any("llm" in tags for tags in self.endpoint.card.tags) else None

    @classmethod
    def wrote(cls, card: Card) -> bool:
        root = as_object(card.skills[0]) if card.tags else {}
        is_stock = root.get("name") in ("model", "workflow", "custom")
        return is_stock and any(root.get("tags") == [kind] for kind in _ROOT_KINDS)

    @classmethod
    def made(cls, pause: Pause) -> bool:
        return "adk" in pause.token

    def sent(self, result: Result) -> bool:
        said = (result.status and result.status.message and result.status.message.parts) or ()
        return "adk_app_name" in (result.metadata or ()) or any(map(_waits, said))

    @property
    def carried_context(self) -> str | None:
        """A workflow that has written to its session's state gets that session again."""
        return self.memo.carried if self._is_workflow else None

    def read(self, result: Result) -> Iterator[Result | Event]:
        about = as_object(result.metadata)
        if user := string(about.get("adk_user_id")):
            self._check_user(user, result.context_id)
        if self._is_workflow and self.settings.replay is None:
            if "adk_usage_metadata" in about:  # a node may run an agent that the card does not list
                self.forgets = True
            if as_object(about.get("adk_actions")).get("stateDelta"):
                self.memo.carried = result.context_id
        if result.id and "adk_author" in about:
            _mark_again(result)
        yield result

    async def retell(self, client: Client, task: Result) -> list[Result]:
        """A task keeps only the last value of each mark, so only its last model call's tokens."""
        if self._is_workflow and self.settings.replay is None:  # any step may have written to the state
            self.memo.carried = task.context_id
        so_far, end = await super().retell(client, task)
        said = (part for message in last_said(task.history) for part in message.parts or ())
        if any(part.text or _kind(part) == "function_call" for part in said):
            end.metadata = {_LAST_USAGE: as_object(task.metadata).get("adk_usage_metadata")}
        return [so_far, end]

    def pauses(self, message: Content, question: str, token: Json) -> list[Pause]:
        """One for each call that waits for its result."""
        calls = (as_object(self.dialect.incoming(part.data)) for part in filter(_waits, message.parts or ()))
        found = (with_token(pause_of(call), {**token, "adk": True}) for call in calls)
        return [msgspec.structs.replace(each, question=question or each.question) for each in found]

    async def resumption(self, client: Client) -> Resumption | None:
        if not any(self.made(answer.pause) for answer in self.turn.answers):
            return None
        if not all(map(can_answer, self.turn.answers)):
            return Resumption([], takes_text)
        parts = (self.dialect.data(response_part(each)["functionResponse"]) for each in self.turn.answers)
        marked = [{**part, "metadata": {"adk_type": "function_response"}} for part in parts]
        return Resumption(marked, takes_text)

    def _check_user(self, user: str, context_id: str | None) -> None:
        """Refuses a server that takes all end users for one, as ADK does when a request is signed in."""
        turn = self.turn
        if self.settings.shared_user or user.endswith((context_id or user, turn.engine_user)):
            return
        is_taken = self.endpoint.users.setdefault(user, turn.engine_user) != turn.engine_user
        may_be_own = turn.user in (None, user) or self.settings.forward_headers or user in turn.vars.values()
        if is_taken or not may_be_own:
            raise EngineError(
                "the agent runs all end users as one ADK user, who would share `user:` state and memories. "
                f"Have its request converter take the user from `{USER_KEY}` in the metadata, "
                "or set `shared_user = true` if it keeps nothing for a user"
            )


def author(result: Result) -> str:
    return string(result.metadata.get("adk_author")) if result.metadata else ""


def is_thought(part: Part) -> bool:
    return bool(part.metadata and part.metadata.get("adk_thought"))


def is_step(part: Part) -> bool:
    """Whether the part tells of the agent's inner work, and so is no part of the answer."""
    return bool(part.metadata and part.metadata.get("adk_type"))


def wrote(content: Content, about: Json) -> bool:
    """Whether ADK wrote the content. Its text parts are a model's, which are cut anywhere."""
    return "adk_author" in about or "adk_author" in (content.metadata or ())


def is_error(message: Content) -> bool:
    """Whether progress tells of an error, as ADK's does while the run may yet get over it."""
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
        """Yields the steps in a content. `about` is the metadata of the update that holds it."""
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
        for usage in meanings.usage(about.get(_LAST_USAGE)):
            if usage not in self._counted.values():
                yield usage

    def _step(self, part: Part, actions: Json, *, is_result: bool) -> Iterator[Event]:
        step, kind = as_object(self._dialect.incoming(part.data)), _kind(part)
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


def _mark_again(task: Result) -> None:
    """A whole task has lost the marks of its updates. This restores those that change what is shown."""
    said = last_said(task.history) + ([task.status.message] if task.status and task.status.message else [])
    requests = (as_object(part.data) for message in said for part in message.parts or () if _waits(part))
    calls = (as_object(as_object(each.get("args")).get("originalFunctionCall")) for each in requests)
    actions = {"requestedToolConfirmations": dict.fromkeys(map(meanings.call_id, filter(None, calls)))}
    for message in said:
        message.metadata = {"adk_author": "", "adk_actions": actions, **(message.metadata or {})}
    for artifact in (task.artifacts or [])[-1:]:  # it repeats the last event
        artifact.metadata = {
            "adk_actions": as_object(task.metadata).get("adk_actions"),
            **(artifact.metadata or {}),
        }


def _kind(part: Part) -> Any:
    return as_object(part.metadata).get("adk_type")


def _error_code(message: Content) -> Any:
    return as_object(message.metadata).get("adk_error_code")


def _waits(part: Part) -> bool:
    return bool(part.metadata and part.metadata.get("adk_is_long_running"))
