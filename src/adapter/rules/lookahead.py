"""Finds the next rule whose condition holds, with one call into CEL for a whole run of rules.

A call costs far more than a condition does: it copies its variables, and lets other threads in.
"""

import contextlib
import itertools
import json

from adapter.config.expressions import Expression, ExpressionError, Scope
from adapter.engines.mapped.compiler import Compiler
from adapter.model.errors import ConfigError
from adapter.rules.rule import Rule

RUN_LENGTH = 12


class Lookahead:
    def __init__(self, rules: list[Rule], compiler: Compiler) -> None:
        self._chains = [_chain(rules, start, compiler) for start in range(len(rules))]

    def skip(self, position: int, scope: Scope) -> tuple[int, bool]:
        """The first position from here on whose rule may fire, and whether its condition is known to hold."""
        while position < len(self._chains) and (chain := self._chains[position]):
            try:
                position, holds = chain.evaluate(scope)
            except ExpressionError:  # one by one, the rule at fault shows itself
                break
            if holds:
                return position, True
        return position, False


def _chain(rules: list[Rule], start: int, compiler: Compiler) -> Expression | None:
    """As `a ? [0, true] : b ? [1, true] : [2, false]`, which keeps the order and stops at the first."""
    run = list(itertools.takewhile(lambda rule: rule.when, rules[start : start + RUN_LENGTH]))
    if len(run) < 2:
        return None
    steps = (f"{_condition(rule)} ? [{position}, true] : " for position, rule in enumerate(run, start))
    with contextlib.suppress(ConfigError):  # together they may be deeper than CEL allows
        return compiler.compile(f"{''.join(steps)}[{start + len(run)}, false]")
    return None


def _condition(rule: Rule) -> str:
    scopes = {"key": rule.settings.keys, "agent": rule.settings.agents}
    narrowed = (
        f"{name} in {json.dumps(names, ensure_ascii=False)} && " for name, names in scopes.items() if names
    )
    return f"{''.join(narrowed)}({rule.settings.when}\n)"  # it may end in a comment
