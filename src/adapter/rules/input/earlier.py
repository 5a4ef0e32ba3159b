"""Messages that a client sends again as history. A rule does to each what it did when that was the prompt.

A refusal stores nothing, so only the rule itself can tell which of them it has refused.
"""

from collections.abc import Collection

from adapter.expressions.language import ExpressionError, Scope
from adapter.model.errors import ApiError
from adapter.model.memory import memory_of
from adapter.rules import facts
from adapter.rules.hits import LEAVE_OUT
from adapter.rules.rule import Rule
from adapter.turns.stage import Draft, PlanAgain

# The turn's other facts are read again for each message.
MOST_BYTES_REREAD = 256 << 20


def as_prompts(rule: Rule, draft: Draft) -> list[int]:
    """Where the history has a user's message for which `when` holds, or fails, if that is the prompt."""
    if not (draft.history and rule.when and rule.when.variables & {"prompt", "attachments"}):
        return []
    others = facts.of_the_turn(draft, rule.when.variables - facts.OF_A_MESSAGE)
    asked = [(index, said) for index, said in enumerate(draft.history) if said.role == "user"]
    if len(asked) * memory_of([others.get(name) for name in rule.when.variables]) > MOST_BYTES_REREAD:
        message = "The history is too long for the rules to check. Send `previous_response_id` in its place."
        raise ApiError(413, "request_too_large", message, "input")
    found = []
    for index, said in asked:
        try:
            if rule.when.holds(Scope(others | facts.of_a_message(said))):
                found.append(index)
        except ExpressionError:
            found.append(index)
    return found


def leave_out(rule: Rule, draft: Draft, refused: Collection[int]) -> PlanAgain:
    """Has the turn planned without these messages, and without any refusal that a chat UI kept after one."""
    rule.fired(draft, "input", LEAVE_OUT)
    echoes = [
        index + 1
        for index in refused
        for after in draft.sent_history[index + 1 : index + 2]
        if after.role == "assistant" and rule.message in after.text
    ]
    return PlanAgain(draft.sent_history[index].gist for index in (*refused, *echoes))
