"""All that a paused run waits for: the pauses that a caller sees, and the form that continues the run."""

from collections.abc import Sequence
from dataclasses import dataclass

from adapter.engines.connectors.agno import step_pauses, tool_pauses
from adapter.engines.connectors.agno.server import Kind
from adapter.engines.connectors.agno.tool_pauses import Resolved
from adapter.engines.toolkit.loose_json import Json, objects
from adapter.model.events import Pause
from adapter.model.turn import Answer


@dataclass(frozen=True, slots=True)
class Continuation:
    form: Json | None
    """None if the run cannot be told of a refusal, and must be left as it is."""
    unheard: frozenset[str]
    """The pauses whose answers have words that the form does not carry."""


def pauses(kind: Kind, waiting: list[Json]) -> list[Pause]:
    """The pauses of a run's requirements, or of a workflow's steps, of which only the last counts."""
    if _is_step(kind, waiting):
        return [step_pauses.pause(step) for step in waiting[-1:] if step_pauses.is_open(step)]
    return [tool_pauses.pause(each) for each in _calls(kind, waiting) if tool_pauses.is_open(each)]


def continuation(kind: Kind, waiting: list[Json], answers: Sequence[Answer]) -> Continuation | None:
    """What goes on with the run. None if the person must be asked again."""
    by_id = {answer.pause.id: answer for answer in answers}
    if _is_step(kind, waiting):
        attempts = {answers[0].pause.id: step_pauses.resolve(waiting[-1], answers[0])}
    else:
        calls = (each for each in _calls(kind, waiting) if each["id"] in by_id)
        attempts = {each["id"]: tool_pauses.resolve(each, by_id[each["id"]]) for each in calls}
    resolved = {id: each for id, each in attempts.items() if each}
    if len(resolved) < len(attempts):
        return None
    unheard = frozenset(id for id, each in resolved.items() if not each.took_words)
    return Continuation(_form(kind, waiting, resolved, by_id), unheard)


def _form(
    kind: Kind, waiting: list[Json], resolved: dict[str, Resolved], answers: dict[str, Answer]
) -> Json | None:
    given = [each.requirement for each in resolved.values()]
    rewritten = next((answers[id] for id, each in resolved.items() if each.is_rewritten), None)
    if kind == "agents":
        return {"tools": [each["tool_execution"] for each in given]}
    if kind == "teams":
        return None if rewritten else {"requirements": given}
    *earlier, step = waiting
    if _is_step(kind, waiting):
        [step] = given
    elif rewritten and step.get("executor_type") != "agent":
        step = step_pauses.rejected(step, rewritten) | {"on_reject": "cancel"}
    else:
        calls = [
            resolved[each["id"]].requirement if each["id"] in resolved else each
            for each in _calls(kind, waiting)
        ]
        step = step | {"executor_requirements": calls}
    return {"step_requirements": [*earlier, step]}


def _is_step(kind: Kind, waiting: list[Json]) -> bool:
    return kind == "workflows" and not (waiting and waiting[-1].get("requires_executor_input"))


def _calls(kind: Kind, waiting: list[Json]) -> list[Json]:
    return objects(waiting[-1].get("executor_requirements")) if kind == "workflows" else waiting
