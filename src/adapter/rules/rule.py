"""One rule, compiled: whom it covers, when it holds, and what it needs for its action."""

import re
from collections.abc import Callable
from typing import Any

from adapter.config.limits import Limits
from adapter.config.rules import RuleSettings, Side
from adapter.config.settings import Config
from adapter.engines.agent import Agent
from adapter.expressions.compiler import Compiler, at
from adapter.expressions.language import ExpressionError, Scope
from adapter.expressions.template import template, text_of
from adapter.model.errors import ApiError, ConfigError
from adapter.model.offer import strings_in
from adapter.rules import facts
from adapter.rules.guards.guard import Guard
from adapter.rules.hits import Witness
from adapter.rules.text.redaction import Redaction
from adapter.turns.planning.draft import RESERVED_FIELDS
from adapter.turns.stage import Draft

Change = Callable[[Draft, Scope], None]
# As in `headers.tenant`, `headers[?'x-tenant']` and `'x-tenant' in headers`.
_HEADER = re.compile(r"""\bheaders\s*[.\[][\s?'"]*([\w-]+)|(?<![\w-])([\w-]+)['"]\s*in\s+headers\b""")


def compiled_rules(config: Config, agents: dict[str, Agent], witness: Witness) -> "list[Rule]":
    compiler, rules = Compiler(facts.VARIABLES, {}), []
    for index, settings in enumerate(config.rules):
        with at(f"rules[{index}] ({settings.name})"):
            _check_fields(settings, agents)
            rules.append(Rule(settings, compiler, config.limits, witness))
    return rules


class Rule:
    def __init__(self, settings: RuleSettings, compiler: Compiler, limits: Limits, witness: Witness) -> None:
        self.settings = settings
        self.enforced = settings.mode == "enforce"
        self._witness = witness
        self._refusal = settings.reject or settings.guard
        compiler.read = set()
        with at(settings.action):
            self.redaction = Redaction(settings.redact) if settings.redact else None
            self.guard = Guard(settings, limits, witness) if settings.guard else None
            self.change = _change(settings, compiler)
        with at("when"):
            self.when = compiler.compile(settings.when, condition=True) if settings.when else None
        self.reads = frozenset(compiler.read)
        self.reads_answer = facts.ANSWER in self.reads
        if self.reads_answer and "output" not in settings.on:
            raise ConfigError('only a rule with "output" in `on` can read `answer`')
        written = [settings.when, settings.set_vars, settings.set_extra_fields, settings.add_instructions]
        self.headers_read = frozenset(map("".join, _HEADER.findall("\n".join(strings_in(written)))))

    def covers(self, key: str, agent: str) -> bool:
        keys, agents = self.settings.keys, self.settings.agents
        return (keys is None or key in keys) and (agents is None or agent in agents)

    def covers_turn(self, draft: Draft) -> bool:
        return self.covers(draft.request.caller.key, draft.agent.name)

    def holds(self, draft: Draft, side: Side, scope: Scope) -> bool:
        """Whether `when` holds. If that cannot be told, an enforced rule raises `ApiError`."""
        try:
            return self.when is None or self.when.holds(scope)
        except ExpressionError as error:
            self.fail(draft, side, error)
            return False

    def fired(self, draft: Draft, side: Side, action: str = "") -> None:
        self._witness.fired(draft, self.settings, side, action)

    def fail(self, draft: Draft, side: Side, error: ExpressionError) -> None:
        """Reports an expression that has no value. An enforced rule then raises `ApiError`."""
        self._witness.failed(draft, self.settings, side, str(error))
        if self.enforced:
            message = (
                f"The rule `{self.settings.name}` could not be evaluated for this request, so it is refused. "
                "The adapter's log has the cause, under this request's id."
            )
            raise ApiError(403, "rule_failed", message) from None

    @property
    def message(self) -> str:
        """What a caller is told in place of what the rule has refused."""
        return self._refusal.message if self._refusal else ""

    def refusal(self) -> ApiError:
        refusal = self._refusal
        assert refusal
        return ApiError(refusal.status, refusal.code, refusal.message, None, {"x-should-retry": "false"})


def _change(settings: RuleSettings, compiler: Compiler) -> Change | None:
    """The action of a rule that sets, removes or adds something."""
    verb, _, field = settings.action.partition("_")
    given = getattr(settings, settings.action)
    if verb == "add":
        return _add_instructions(given, compiler)
    if verb == "set":
        return _set(field, given, compiler)
    return _remove(field, frozenset(given)) if verb == "remove" else None


def _add_instructions(text: str, compiler: Compiler) -> Change:
    words = template(text, compiler)
    is_operators = compiler.read <= facts.OF_THE_CALLER

    def change(draft: Draft, scope: Scope) -> None:
        if is_operators:
            draft.operators |= {("added_instructions", len(draft.added_instructions))}
        draft.added_instructions.append(text_of(words(scope)))

    return change


def _set(field: str, values: dict[str, Any], compiler: Compiler) -> Change:
    renders, operators, read = {}, set(), set()
    for name, value in values.items():
        compiler.read = set()
        renders[name] = template(value, compiler)
        read |= compiler.read
        if compiler.read <= facts.OF_THE_CALLER:
            operators.add((field, name))
    compiler.read = read

    def change(draft: Draft, scope: Scope) -> None:
        rendered = {name: render(scope) for name, render in renders.items()}
        setattr(draft, field, getattr(draft, field) | rendered)
        draft.operators = draft.operators.difference((field, name) for name in renders) | operators

    return change


def _remove(field: str, names: frozenset[str]) -> Change:
    def change(draft: Draft, scope: Scope) -> None:
        kept = {name: value for name, value in getattr(draft, field).items() if name not in names}
        setattr(draft, field, kept)

    return change


def _check_fields(settings: RuleSettings, agents: dict[str, Agent]) -> None:
    for name in settings.agents or agents:
        reserved = RESERVED_FIELDS.union(agents[name].engine.abilities.reserved_fields)
        if taken := reserved.intersection(settings.set_extra_fields or ()):
            raise ConfigError(f"set_extra_fields: the adapter fills `{min(taken)}` for the agent {name}")
