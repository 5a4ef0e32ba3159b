"""A run's steps as its checkpoints have them, for when the server no longer has its events."""

import functools
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from adapter.engines.connectors.langgraph.checkpoints import Checkpoints, id_of, metadata_of
from adapter.engines.connectors.langgraph.messages import GraphMessage, messages_in
from adapter.engines.connectors.langgraph.settings import MESSAGES
from adapter.engines.connectors.langgraph.turn_runs import TurnRuns
from adapter.engines.errors import EngineError
from adapter.engines.toolkit.loose_json import Json, as_object, objects, string
from adapter.engines.toolkit.rejoining import may_pass
from adapter.engines.transport.link import Link


@dataclass(frozen=True, slots=True)
class Step:
    """What a run's stream would have said of one node's work, but for its tokens."""

    namespace: str
    updates: Json
    number: int = 0
    made: tuple[GraphMessage, ...] = ()
    """The messages that the state did not have before."""

    @property
    def ends_with_answer(self) -> bool:
        return any(last.role == "assistant" and not last.calls for last in self.made[-1:])


@dataclass(frozen=True, slots=True)
class _Task:
    step: Step | None
    """None if it has not ended."""
    namespace: str
    subgraph: str
    """Where the checkpoints of its own graph are, if it is one."""


@dataclass(frozen=True, slots=True)
class _Checkpoint:
    """Without the state, which each repeats."""

    id: str
    tasks: list[_Task]
    interrupts: list[Json] | None
    keys: frozenset[str]


class Steps:
    def __init__(self, base_url: str, link: Link, runs: TurnRuns, run_id: str, *, resumes: bool) -> None:
        """A run that `resumes` begins with the tasks of the checkpoint before its own."""
        self._thread = runs.thread
        self._checkpoints = functools.partial(Checkpoints, base_url, runs.thread.id, link)
        self._run_id = run_id
        self._later_runs = runs.later
        self._resumes = resumes
        self._read: set[str] = set()
        self._is_unreadable = False
        self._from_last_answer: list[Step] = []  # they wait, since the final state may add to that one

    async def new(self, *, is_over: bool) -> AsyncIterator[Step]:
        """Yields those that have ended since the last call. Once the run is over, also its interrupts."""
        checkpoints = await self._unread("", "")
        self._is_unreadable |= checkpoints is None
        if is_over and (self._is_unreadable or not checkpoints):
            yield await self._all_in_one()
            return
        for checkpoint in (checkpoints or [])[: None if is_over else -1]:
            self._read.add(checkpoint.id)
            async for step in self._steps_of(checkpoint):
                if step.made:
                    while self._from_last_answer:
                        yield self._from_last_answer.pop(0)
                if self._from_last_answer or step.ends_with_answer:
                    self._from_last_answer.append(step)
                else:
                    yield step
        if is_over and checkpoints:
            for step in await self._last_steps(checkpoints[-1]):
                yield step

    async def _last_steps(self, last: _Checkpoint) -> list[Step]:
        """Some keys are in no checkpoint, such as JavaScript's structured result. They go with the answer."""
        steps = self._from_last_answer
        if last.interrupts is not None:
            return [*steps, Step("", {"__interrupt__": last.interrupts})]
        values = {} if self._later_runs else as_object((await self._thread.result() or {}).get("values"))
        if not (untracked := {key: value for key, value in values.items() if key not in last.keys}):
            return steps
        for step in steps[:1]:
            for writes in step.updates.values():
                if isinstance(writes, list):
                    writes.append(untracked)
        return [*steps, Step("", {"": untracked})]

    async def _steps_of(self, checkpoint: _Checkpoint) -> AsyncIterator[Step]:
        for task in checkpoint.tasks:
            for inner in (task.subgraph and await self._unread(task.subgraph, task.namespace)) or ():
                self._read.add(inner.id)
                async for step in self._steps_of(inner):
                    yield step
            if task.step:
                yield task.step

    async def _unread(self, subgraph: str, namespace: str) -> list[_Checkpoint] | None:
        """The run's checkpoints of one graph, oldest first. None if the server does not give them."""
        found: list[_Checkpoint] = []
        try:
            async for state in self._checkpoints(subgraph).newest_first():
                run_id = metadata_of(state).get("run_id")
                if run_id in self._later_runs:
                    continue
                checkpoint, is_own = _reduced(state, namespace), run_id == self._run_id
                if checkpoint.id not in self._read and (is_own or self._resumes):
                    found.append(checkpoint)
                if checkpoint.id in self._read or not is_own:
                    break
        except EngineError as error:
            if may_pass(error) and getattr(error, "status", None) != 500:  # a reducer can refuse a step
                raise
            return None
        return found[::-1]

    async def _all_in_one(self) -> Step:
        """The last state as the work of one nameless node. Its calls are those after the last prompt."""
        state = await self._thread.state()
        if "values" not in state:
            raise EngineError("the server has neither the run's events nor its thread's state")
        values = as_object(state["values"])
        messages = messages_in(values.get(MESSAGES))
        start = max((at + 1 for at, each in enumerate(messages) if each.role == "user"), default=0)
        if self._resumes:  # the turn that paused has had those up to its last call
            start = next((at for at in range(start, len(messages)) if messages[at].role == "tool"), start)
        updates: Json = {"": values | {MESSAGES: [each.fields for each in messages[start:]]}}
        if (interrupts := _interrupts(state)) is not None:
            updates["__interrupt__"] = interrupts
        return Step("", updates, 0, tuple(messages[start:]))


def _reduced(state: Json, namespace: str) -> _Checkpoint:
    known = {message.id for message in messages_in(as_object(state.get("values")).get(MESSAGES))}
    number, tasks = metadata_of(state).get("step") or 0, []
    for task in objects(state.get("tasks")):
        name, result, step = string(task.get("name")), task.get("result"), None
        if result is not None and name != "__start__":
            writes = _writes(result)
            written = (each for write in objects(writes) for each in messages_in(write.get(MESSAGES)))
            made = tuple(each for each in written if each.id and each.id not in known)
            step = Step(namespace, {name: writes if isinstance(result, dict) else result}, number, made)
        inner = "|".join(filter(None, [namespace, f"{name}:{task.get('id')}"]))
        tasks.append(_Task(step, inner, string(as_object(task.get("checkpoint")).get("checkpoint_ns"))))
    return _Checkpoint(id_of(state), tasks, _interrupts(state), frozenset(as_object(state.get("values"))))


def _writes(result: Any) -> list[Json]:
    """A task's result as updates give it. Several writes to one key are listed under `$writes`."""
    once = {key: value for key, value in as_object(result).items() if "$writes" not in as_object(value)}
    several = [
        {key: each}
        for key, value in as_object(result).items()
        for each in as_object(value).get("$writes", ())
    ]
    return [once, *several] if once else several


def _interrupts(state: Json) -> list[Json] | None:
    """None if the graph has ended. A breakpoint has no interrupts."""
    waiting = [
        task for task in objects(state.get("tasks")) if task.get("result") is None or task.get("interrupts")
    ]
    found = [each for task in waiting for each in objects(task.get("interrupts"))]
    return found if found or state.get("next") else None
