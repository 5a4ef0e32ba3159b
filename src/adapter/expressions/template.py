"""Strings and tables with `{{ CEL }}` in them."""

from collections.abc import Callable
from typing import Any

from adapter.expressions.compiler import Compiler, at
from adapter.expressions.language import Expression, ExpressionError, Missing, Scope
from adapter.model.errors import ConfigError
from adapter.model.events import as_text

Render = Callable[[Scope], Any]
Parts = list[str | Expression]

MERGE = "..."


def split(text: str, compiler: Compiler) -> Parts:
    """Literal text and the expressions between."""
    parts: Parts = []
    while "{{" in text:
        literal, _, text = text.partition("{{")
        end = text.find("}}")
        while end >= 0 and text.count("{", 0, end) > text.count("}", 0, end) and "}}" in text[end + 1 :]:
            end = text.find("}}", end + 1)  # that was the end of a CEL map
        if end < 0:
            raise ConfigError("a `{{` has no `}}`")
        parts += (literal, compiler.compile(text[:end]))
        text = text[end + 2 :]
    return [part for part in (*parts, text) if part]


def text_of(value: Any) -> str:
    return "" if value is None else as_text(value)


def template(value: Any, compiler: Compiler) -> Render:
    """Compiles any TOML value. A string that is one `{{ }}` and nothing else keeps its result's type."""
    if isinstance(value, dict):
        return _table(value, compiler)
    if isinstance(value, list):
        items = [template(item, compiler) for item in value]
        return lambda scope: [item(scope) for item in items]
    if not isinstance(value, str) or "{{" not in value:
        return lambda _: value
    parts = split(value, compiler)
    if len(parts) == 1 and isinstance(parts[0], Expression):
        return parts[0].evaluate
    return lambda scope: "".join(
        part if isinstance(part, str) else text_of(part.evaluate(scope)) for part in parts
    )


def _table(table: dict[str, Any], compiler: Compiler) -> Render:
    merged: Render | None = None
    fields: list[tuple[Render, Render, bool]] = []
    for key, value in table.items():
        with at(key):
            if key == MERGE:
                merged = template(value, compiler)
            else:
                name = template(key.removesuffix("?"), compiler)
                fields.append((name, template(value, compiler), key.endswith("?")))

    def render(scope: Scope) -> dict[str, Any]:
        result = _merge(merged(scope)) if merged else {}
        for name, value, optional in fields:
            key = text_of(name(scope))
            result.pop(key, None)  # what is merged in never stands for one of the table's own keys
            try:
                given = value(scope)
            except Missing:
                if optional:
                    continue
                raise
            if not optional or given not in (None, "", [], {}):
                result[key] = given
        return result

    return render


def _merge(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {key: inner for item in value for key, inner in _merge(item).items()}
    if value is None or isinstance(value, dict):
        return dict(value or {})
    raise ExpressionError(f'"{MERGE}" takes a map or a list of maps, not {as_text(value)[:80]}')


def keys_beside(variable: str, value: Any) -> set[str]:
    """The keys, as written, of every table into which `variable` is merged."""
    if isinstance(value, list):
        return {key for item in value for key in keys_beside(variable, item)}
    if not isinstance(value, dict):
        return set()
    own = {key.removesuffix("?") for key in value if key != MERGE}
    inner = keys_beside(variable, list(value.values()))
    return inner | own if variable in str(value.get(MERGE)) else inner
