"""One rule: when it applies to an upstream event, and what it then says."""

import functools
from collections.abc import Callable
from typing import Any

import msgspec

from adapter.engines.errors import EngineError
from adapter.engines.mapped.output import MappedEvents
from adapter.engines.mapped.schema import RuleTable, Source
from adapter.expressions.compiler import Compiler, at
from adapter.expressions.language import Expression, ExpressionError, Missing, Scope
from adapter.model.errors import ConfigError

Action = Callable[[Scope, MappedEvents], None]

_TEXT = frozenset({"replace_text", "text", "text_so_far", "final_text", "closing_text", "result"})
# A turn must not pass for complete when its answer is not where the mapping looks for it.
_REQUIRED = _TEXT | {"reasoning", "reasoning_so_far", "data"}
_NO_ACTIONS = frozenset({"name", "when", "each", "save", "tentative"})
_NAMES = frozenset({"tool.id", "pause.id", "pause.name", "function_call.id", "function_call.name"})
_NEVER_NULL = _NAMES | {"file.base64", "file.text", "file.ref"}


def matches(condition: Expression, scope: Scope) -> bool:
    """Events differ in shape, so a condition on a key that is not there is false."""
    try:
        return condition.holds(scope)
    except Missing:
        return False


class Condition:
    """A table's condition on a turn's values. One that is not written holds."""

    def __init__(self, name: str, source: str | None, compiler: Compiler) -> None:
        self._name = name
        with at(name):
            self._expression = compiler.compile(source, condition=True) if source else None

    def holds(self, values: dict[str, Any]) -> bool:
        try:
            return self._expression is None or matches(self._expression, Scope(values))
        except ExpressionError as error:
            raise EngineError(f"the mapping's {self._name}: {error}") from None


class MappingRule:
    def __init__(self, label: str, table: RuleTable, compiler: Compiler, each_compiler: Compiler) -> None:
        """`each_compiler` also knows `item` and `index`."""
        self.label = label
        self.pauses = table.pause is not None
        with at("when"):
            self.when = None if table.when is None else compiler.compile(table.when, condition=True)
        self._each = None if table.each is None else _value("each", table.each, compiler)
        if self._each:
            compiler = each_compiler
        self._saves = {name: _value(f"save.{name}", source, compiler) for name, source in table.save.items()}
        self._actions = _actions(table, compiler)

    def apply(self, values: dict[str, Any], scope: Scope, output: MappedEvents) -> None:
        if not self._each:
            self._apply_once(values, scope, output)
            return
        items = self._each(scope)
        if not isinstance(items, list | None):
            raise ExpressionError("`each` must give a list")
        for index, item in enumerate(items or ()):
            if not output.ended:
                values["index"], values["item"] = index, item
                self._apply_once(values, Scope(values), output)

    def _apply_once(self, values: dict[str, Any], scope: Scope, output: MappedEvents) -> None:
        if self._saves:
            found = {name: got for name, value in self._saves.items() if (got := value(scope)) is not None}
            values["saved"] = values["saved"] | found
            scope = Scope(values)
        for action in self._actions:
            action(scope, output)
        values["has_text"] = output.has_text


def _actions(table: RuleTable, compiler: Compiler) -> list[Action]:
    """A rule's actions, in the order of the table's fields, whatever order they were written in."""
    if sum([table.done, table.error is not None, table.pause is not None]) > 1:
        raise ConfigError("a rule can have only one of `done`, `error` and `pause`")
    if table.tentative and not any(getattr(table, field) for field in _TEXT):
        raise ConfigError("`tentative` is said of text, and this rule gives none")
    return [
        _action(field, written, compiler, table.tentative and field in _TEXT)
        for field, written in msgspec.structs.asdict(table).items()
        if field not in _NO_ACTIONS and written is not None and written is not False
    ]


def _action(field: str, written: Any, compiler: Compiler, tentative: bool) -> Action:
    say = getattr(MappedEvents, field)
    if tentative:
        say = functools.partial(say, tentative=True)
    if written is True:
        return lambda _, output: say(output)
    if isinstance(written, msgspec.Struct):
        given = {name: part for name, part in msgspec.structs.asdict(written).items() if part is not None}
        flags = {name: part for name, part in given.items() if isinstance(part, bool)}
        parts = {
            name: _value(f"{field}.{name}", given[name], compiler) for name in given if name not in flags
        }
        return lambda scope, output: say(output, **flags, **{name: get(scope) for name, get in parts.items()})
    value = _value(field, written, compiler)

    def act(scope: Scope, output: MappedEvents) -> None:
        if (found := value(scope)) is not None or field == "error":
            say(output, found)

    return act


def _value(field: str, source: Source, compiler: Compiler) -> Callable[[Scope], Any]:
    with at(field):
        choices = [compiler.compile(one) for one in ([source] if isinstance(source, str) else source)]
    if len(choices) == 1 and field in _REQUIRED:
        return choices[0].evaluate

    def first_present(scope: Scope) -> Any:
        missing = []
        for choice in choices:
            try:
                if (found := choice.evaluate(scope)) is not None:
                    return found
            except Missing as error:
                missing.append(str(error))
        if field in _NEVER_NULL or (field in _REQUIRED and len(missing) == len(choices)):
            raise ExpressionError("; ".join(missing) or f"`{field}` is null")
        return None

    return first_present
