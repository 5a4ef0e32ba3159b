"""The stage that runs a config's rules, in their order."""

import contextlib
import re

from adapter.config.rules import RuleSettings
from adapter.config.settings import Config
from adapter.engines.agent import Agent
from adapter.expressions.compiler import Compiler, at
from adapter.expressions.language import ExpressionError, Scope
from adapter.model.errors import ApiError, ConfigError
from adapter.model.offer import strings_in
from adapter.model.request import Caller
from adapter.rules import facts
from adapter.rules.policy import Witness
from adapter.rules.rule import Rule
from adapter.turns.planning.draft import RESERVED_FIELDS
from adapter.turns.stage import Draft, Stage

# As in `headers.tenant`, `headers[?'x-tenant']` and `'x-tenant' in headers`.
_HEADER = re.compile(r"""\bheaders\s*[.\[][\s?'"]*([\w-]+)|(?<![\w-])([\w-]+)['"]\s*in\s+headers\b""")


class Rulebook(Stage):
    def __init__(self, config: Config, agents: dict[str, Agent], witness: Witness) -> None:
        self._witness = witness
        compiler = Compiler(facts.VARIABLES, {})
        self._rules: list[Rule] = []
        for index, settings in enumerate(config.rules):
            with at(f"rules[{index}] ({settings.name})"):
                _check_fields(settings, agents)
                self._rules.append(Rule(settings, compiler))
        self._read = compiler.read
        written = [
            [rule.when, rule.set_vars, rule.set_extra_fields, rule.add_instructions] for rule in config.rules
        ]
        self.headers_read = frozenset(map("".join, _HEADER.findall("\n".join(strings_in(written)))))

    def apply(self, draft: Draft) -> None:
        """Runs the rules. Each sees what those before it have changed."""
        scope = None
        for rule in self._rules:
            scope = scope or Scope(facts.of_the_turn(draft, self._read))
            if _apply(rule, draft, scope, self._witness):
                scope = None

    def as_stored(self, text: str, caller: Caller, agent: Agent) -> str:
        """The text after the redactions that may have applied in an earlier turn of this caller."""
        for rule in self._rules:
            if rule.redaction and rule.enforced and _may_fire(rule, caller, agent.name):
                text = rule.redaction.text(text)
        return text


def _apply(rule: Rule, draft: Draft, scope: Scope, witness: Witness) -> bool:
    """Whether the rule changed the draft."""
    try:
        if not rule.holds(draft.request.caller.key, draft.agent.name, scope):
            return False
        if rule.redaction and not rule.redaction.finds(draft):
            return False
        witness(draft, rule.settings, "")
        if rule.enforced:
            rule.act(draft, scope)
    except ExpressionError as error:
        witness(draft, rule.settings, str(error))
        if rule.enforced:
            raise _failed(rule.settings.name) from None
    return rule.enforced


def _may_fire(rule: Rule, caller: Caller, agent: str) -> bool:
    if not rule.covers(caller.key, agent):
        return False
    if rule.when and rule.when.variables <= facts.OF_THE_CALLER:
        with contextlib.suppress(ExpressionError):  # the turn itself is refused for it
            return rule.when.holds(Scope(facts.of_the_caller(caller, agent)))
    return True


def _check_fields(settings: RuleSettings, agents: dict[str, Agent]) -> None:
    for name in settings.agents or agents:
        reserved = RESERVED_FIELDS.union(agents[name].engine.abilities.reserved_fields)
        if taken := reserved.intersection(settings.set_extra_fields or ()):
            raise ConfigError(f"set_extra_fields: the adapter fills `{min(taken)}` for the agent {name}")


def _failed(name: str) -> ApiError:
    message = (
        f"The rule `{name}` could not be evaluated for this request, so it is refused. "
        "The adapter's log has the cause, under this request's id."
    )
    return ApiError(403, "rule_failed", message)
