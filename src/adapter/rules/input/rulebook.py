"""The stage that runs rules on input, in their order. A guard has a stage of its own, since it must wait."""

import contextlib
import dataclasses

from adapter.engines.agent import Agent
from adapter.expressions.language import ExpressionError, Scope
from adapter.model.errors import ApiError
from adapter.model.request import Caller
from adapter.rules import facts
from adapter.rules.input import words
from adapter.rules.input.earlier import as_prompts
from adapter.rules.rule import Rule
from adapter.rules.text.redaction import Redaction
from adapter.turns.stage import Draft, Stage


class Rulebook(Stage):
    def __init__(self, rules: list[Rule]) -> None:
        self._rules = rules
        self._reads = frozenset().union(*(rule.reads for rule in rules))
        self.headers_read = frozenset().union(*(rule.headers_read for rule in rules))

    def apply(self, draft: Draft) -> None:
        """Runs the rules. Each sees what those before it have changed."""
        scope = None
        for rule in self._rules:
            if rule.covers_turn(draft):
                scope = scope or Scope(facts.of_the_turn(draft, self._reads))
                if _apply(rule, draft, scope):
                    scope = None

    def as_stored(self, text: str, caller: Caller, agent: Agent) -> str:
        """The text after the redactions that may have applied in an earlier turn of this caller."""
        for rule in self._rules:
            if rule.redaction and rule.enforced and _may_fire(rule, caller, agent.name):
                text = rule.redaction.text(text)
        return text


def _apply(rule: Rule, draft: Draft, scope: Scope) -> bool:
    """Whether the rule changed the draft."""
    if rule.redaction:
        target = draft if rule.enforced else dataclasses.replace(draft)
        return _redact(rule, rule.redaction, target, scope) and rule.enforced
    if not rule.holds(draft, "input", scope):
        return False
    rule.fired(draft, "input")
    if not rule.enforced:
        return False
    if rule.change is None:
        raise rule.refusal()
    try:
        rule.change(draft, scope)
    except ExpressionError as error:
        rule.fail(draft, "input", error)
    return True


def _redact(rule: Rule, redaction: Redaction, draft: Draft, scope: Scope) -> bool:
    """Whether there was a match."""
    found = False

    def redact(_: words.Kind, text: str) -> str:
        nonlocal found
        new = redaction.text(text)
        found |= new is not text
        return new

    unchangeable = None
    if rule.holds(draft, "input", scope):
        unchangeable = next((param for param, name in words.names(draft) if redaction.edits(name)), None)
        words.change_history(draft, redact, range(len(draft.history)))
        words.change_turn(draft, redact)
    else:
        words.change_history(draft, redact, as_prompts(rule, draft))
    if found or unchangeable:
        rule.fired(draft, "input")
    if unchangeable and rule.enforced:
        message = (
            f"A name in `{unchangeable}` holds text that the rule `{rule.settings.name}` keeps from the "
            "agent. A name cannot be redacted, so use another."
        )
        raise ApiError(400, "name_not_allowed", message, unchangeable)
    return found


def _may_fire(rule: Rule, caller: Caller, agent: str) -> bool:
    if not rule.covers(caller.key, agent):
        return False
    if rule.when and rule.when.variables <= facts.OF_THE_CALLER:
        with contextlib.suppress(ExpressionError):  # the turn itself is refused for it
            return rule.when.holds(Scope(facts.of_the_caller(caller, agent)))
    return True
