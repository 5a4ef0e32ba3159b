"""One rule, compiled."""

from collections.abc import Callable
from typing import Any

from adapter.config.rules import RuleSettings
from adapter.expressions.compiler import Compiler, at
from adapter.expressions.language import Scope
from adapter.expressions.template import template, text_of
from adapter.model.errors import ApiError
from adapter.rules.redaction import Redaction
from adapter.turns.stage import Draft

Action = Callable[[Draft, Scope], None]


class Rule:
    def __init__(self, settings: RuleSettings, compiler: Compiler) -> None:
        self.settings = settings
        self.enforced = settings.mode == "enforce"
        with at("when"):
            self.when = compiler.compile(settings.when, condition=True) if settings.when else None
        with at(settings.action):
            self.redaction = Redaction(settings.redact) if settings.redact else None
            self.act = self._action(compiler)

    def covers(self, key: str, agent: str) -> bool:
        keys, agents = self.settings.keys, self.settings.agents
        return (keys is None or key in keys) and (agents is None or agent in agents)

    def holds(self, key: str, agent: str, scope: Scope) -> bool:
        """Raises `ExpressionError`."""
        return self.covers(key, agent) and (self.when is None or self.when.holds(scope))

    def _action(self, compiler: Compiler) -> Action:
        settings, redaction = self.settings, self.redaction
        if redaction:
            return lambda draft, _: redaction.apply(draft)
        if reject := settings.reject:

            def refuse(draft: Draft, scope: Scope) -> None:
                raise ApiError(reject.status, reject.code, reject.message, None, {"x-should-retry": "false"})

            return refuse
        if settings.add_instructions:
            words = template(settings.add_instructions, compiler)
            return lambda draft, scope: draft.added_instructions.append(text_of(words(scope)))
        verb, _, field = settings.action.partition("_")
        given = getattr(settings, settings.action)
        return _set(field, given, compiler) if verb == "set" else _remove(field, frozenset(given))


def _set(field: str, values: dict[str, Any], compiler: Compiler) -> Action:
    renders = {name: template(value, compiler) for name, value in values.items()}

    def act(draft: Draft, scope: Scope) -> None:
        rendered = {name: render(scope) for name, render in renders.items()}
        setattr(draft, field, getattr(draft, field) | rendered)

    return act


def _remove(field: str, names: frozenset[str]) -> Action:
    def act(draft: Draft, scope: Scope) -> None:
        kept = {name: value for name, value in getattr(draft, field).items() if name not in names}
        setattr(draft, field, kept)

    return act
