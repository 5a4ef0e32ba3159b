"""A workflow's step that waits for a person: how it is asked, and answered."""

from adapter.engines.connectors.agno import fields
from adapter.engines.connectors.agno.tool_pauses import Resolved
from adapter.engines.toolkit.loose_json import Json, string
from adapter.model.events import Pause
from adapter.model.turn import Answer


def is_open(step: Json) -> bool:
    return step.get("confirmed") is None and not (step.get("user_input") or step.get("selected_choices"))


def pause(step: Json) -> Pause:
    if step.get("requires_route_selection"):
        choices = " / ".join(step.get("available_choices") or ())
        question = string(step.get("user_input_message")) or f"Please choose: {choices}"
        question += (
            "" if all(each in question for each in step.get("available_choices") or ()) else f" ({choices})"
        )
    elif step.get("requires_user_input"):
        lead = string(step.get("user_input_message")) or "Please give:"
        question = f"{lead}\n{fields.asking_for(step.get('user_input_schema'))}".strip()
    else:
        question = string(step.get("output_review_message") or step.get("confirmation_message"))
    return Pause(step["step_id"], string(step.get("step_name")) or "step", question=question)


def resolve(step: Json, answer: Answer) -> Resolved | None:
    """Answers a step. None if the person agrees, but has not given the input or choice that it needs."""
    given = _input(step, answer)
    if given is not None:
        return Resolved(step | given | {"confirmed": True if step.get("requires_confirmation") else None})
    if answer.approve:
        return None
    # A message starts the whole workflow again, so only one that is about something else follows as such.
    return Resolved(
        rejected(step, answer), took_words=answer.approve is False or step.get("on_reject") == "retry"
    )


def rejected(step: Json, answer: Answer) -> Json:
    """Rejects a step as a confirmation, the one kind that Agno can reject. Its `on_reject` then decides."""
    return step | {
        "requires_confirmation": True,
        "requires_user_input": False,
        "requires_route_selection": False,
        "confirmed": False,
        "rejection_feedback": answer.further_words or None,
    }


def _input(step: Json, answer: Answer) -> Json | None:
    """What the reply adds to a step that may go on."""
    if step.get("requires_route_selection"):
        may_choose = answer.typed or answer.approve
        choices = fields.chosen(answer.text, step.get("available_choices") or []) if may_choose else []
        fits = len(choices) == 1 or (choices and step.get("allow_multiple_selections"))
        return {"selected_choices": choices} if fits else None
    if answer.approve is False:
        return None
    if not step.get("requires_user_input"):
        return {} if answer.approve else None
    schema = step.get("user_input_schema") or [{"name": "input"}]
    values = fields.values_for(schema, answer)
    return None if values is None else {"user_input": values}
