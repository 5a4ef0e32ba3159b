"""Finds the rules that can apply to an event, so that a delta does not pay for those of other types."""

import itertools
from collections import Counter
from typing import Any

from adapter.engines.mapped.rule import MappingRule
from adapter.expressions.quick_forms import Absent, quick_form, required_words

# No rule can change these while an event is being read.
_OF_THE_EVENT = frozenset({"event", "event_name"})


class RuleIndex:
    """The event's type is at the path that most conditions begin by comparing with words."""

    def __init__(self, rules: list[MappingRule]) -> None:
        needs = [required_words(rule.when.source) if rule.when else None for rule in rules]
        paths = Counter(need[0] for need in needs if need and quick_form(need[0], _OF_THE_EVENT))
        path = max(paths, key=paths.__getitem__, default="")
        words = [need[1] if need and need[0] == path else [] for need in needs]
        self._all = rules
        self._type_of = quick_form(path, _OF_THE_EVENT)
        self._by_type = {
            kind: [rule for rule, asked in zip(rules, words, strict=True) if not asked or kind in asked]
            for kind in {None, *itertools.chain(*words)}
        }

    def rules_for(self, values: dict[str, Any]) -> list[MappingRule]:
        try:
            kind = self._type_of and self._type_of(values)
        except Absent:
            return self._all
        return (self._by_type.get(kind) or self._by_type[None]) if type(kind) is str else self._all
