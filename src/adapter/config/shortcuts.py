"""The everyday part of CEL, evaluated in place.

A call into the CEL library copies its variables and lets other threads in, which costs far more than a
comparison does. A shortcut answers only where the types are plainly right. All else is left to the library,
which has also checked the source before it comes here.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from adapter.config import patterns

Values = Mapping[str, Any]
Step = Callable[[Values], Any]

LOOP_ITEMS = 100
"""Longer lists go to the library, which counts their steps against its limit."""

# Spelled as Python, this part of CEL has the same grammar. `a.?b` becomes `a[..., "b"]`.
_TOKEN = re.compile(
    r"""(?P<foreign>'''|"{3}|//)
    | [rR](?P<raw>'(?!'')[^'\n]*'|"(?!"")[^"\n]*") | (?P<plain>'[^'\\\n]*'|"[^"\\\n]*")
    | \.\?(?P<optional>\w+) | (?<![\w.])(?:true|false|null)\b | && | \|\| | !(?!=) | \[\? | ['"`]""",
    re.VERBOSE,
)
_SPELLING = {
    "true": "True",
    "false": "False",
    "null": "None",
    "&&": " and ",
    "||": " or ",
    "!": "~",  # `not` would bind too loosely
    "[?": "[..., ",
}
_ORDER = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_TEXT_TESTS = {"startsWith": str.startswith, "endsWith": str.endswith, "contains": str.__contains__}
_LOOPS = {"exists": any, "all": all}
_LISTS = (list, tuple)


class Undecided(Exception):
    """Only the library can say."""


class Absent(Exception):
    """Holds the key or index that is not there."""


def shortcut(source: str, variables: frozenset[str]) -> Step | None:
    """For valid CEL. The step may raise `Undecided` or `Absent`."""
    try:
        return _step(ast.parse(f"({_TOKEN.sub(_as_python, source)})", mode="eval").body, variables)
    except (Undecided, SyntaxError, ValueError):
        return None


def _as_python(token: re.Match[str]) -> str:
    if quoted := token["raw"] or token["plain"]:
        return repr(quoted[1:-1])
    if token["optional"]:
        return f"[..., {token['optional']!r}]"
    if token[0] not in _SPELLING:
        raise Undecided
    return _SPELLING[token[0]]


def _step(node: ast.expr, names: frozenset[str]) -> Step:
    match node:
        case ast.Constant():
            constant = _constant(node)
            return lambda _: constant
        case ast.UnaryOp(ast.Invert(), operand):
            inner = _typed(_step(operand, names), bool)
            return lambda values: not inner(values)
        case ast.BoolOp(op, operands):
            return _joined([_operand(operand, names) for operand in operands], isinstance(op, ast.Or))
        case ast.Compare(left, [ast.Eq()], [ast.Constant(str() as word)]):
            # Mappings ask this of every event, so it gets the shortest way.
            inner = _step(left, names)
            return lambda values: inner(values) == word
        case ast.Compare(left, [ast.In()], [ast.List(items)]):
            inner, listed = _typed(_step(left, names), str, type(None)), [_constant(item) for item in items]
            return lambda values: inner(values) in listed
        case ast.Compare(left, [relation], [right]):
            return _relation(relation, _step(left, names), _step(right, names))
        case ast.Call(ast.Name("size"), [sized]) | ast.Call(ast.Attribute(sized, "size"), []):
            inner = _typed(_step(sized, names), str, dict, *_LISTS)
            return lambda values: len(inner(values))
        case ast.Call(ast.Name("has"), [ast.Attribute(holder, key)]):
            inner = _typed(_step(holder, names), dict)
            return lambda values: key in inner(values)
        case ast.Call(ast.Attribute(target, method), arguments):
            return _method(target, method, arguments, names)
    return _path(node, names)


def _constant(node: ast.expr) -> Any:
    if isinstance(node, ast.Constant) and isinstance(node.value, str | int | None):
        return node.value
    raise Undecided


def _path(node: ast.expr, names: frozenset[str]) -> Step:
    keys = _keys(node, names)

    def follow(value: Any) -> Any:
        try:
            for key in keys:
                if type(value) is str:
                    raise KeyError
                value = value[key]
        except (LookupError, TypeError):
            raise Absent(key) from None
        return value

    return follow


def _keys(node: ast.expr, names: frozenset[str]) -> tuple[str | int, ...]:
    match node:
        case ast.Name(name) if name in names:
            return (name,)
        case ast.Attribute(holder, name):
            return (*_keys(holder, names), name)
        case ast.Subscript(holder, ast.Constant(str() | int() as key)) if type(key) is not bool:
            return (*_keys(holder, names), key)
    raise Undecided


def _typed(step: Step, *kinds: type) -> Step:
    def checked(values: Values) -> Any:
        if type(value := step(values)) not in kinds:
            raise Undecided
        return value

    return checked


def _verdict(step: Step, values: Values) -> bool:
    """One operand of several. In CEL a later one can outvote its error."""
    try:
        if type(value := step(values)) is bool:
            return value
    except Absent:
        pass
    raise Undecided


def _operand(node: ast.expr, names: frozenset[str]) -> Step:
    """One that needs the library costs nothing if an earlier one settles the result."""
    try:
        return _step(node, names)
    except Undecided:
        return _undecided


def _undecided(_: Values) -> Any:
    raise Undecided


def _joined(steps: list[Step], deciding: bool) -> Step:
    def join(values: Values) -> bool:
        for step in steps:
            if _verdict(step, values) is deciding:
                return deciding
        return not deciding

    return join


def _relation(relation: ast.cmpop, left: Step, right: Step) -> Step:
    match relation:
        case ast.Eq():
            return lambda values: _equal(left(values), right(values))
        case ast.NotEq():
            return lambda values: not _equal(left(values), right(values))
        case ast.In():
            text, holder = _typed(left, str), _typed(right, dict, *_LISTS)
            return lambda values: text(values) in holder(values)
    order, left, right = _ORDER[type(relation)], _typed(left, int), _typed(right, int)
    return lambda values: order(left(values), right(values))


def _equal(left: Any, right: Any) -> bool:
    """Not for mixed numbers and containers: to Python, 1 is true."""
    kind = type(right)
    if kind is str or right is None or type(left) is str or (kind is type(left) and kind in (bool, int)):
        return bool(left == right)
    raise Undecided


def _method(target: ast.expr, method: str, arguments: list[ast.expr], names: frozenset[str]) -> Step:
    match target, arguments:
        case _, [ast.Constant(str() as part)] if method in _TEXT_TESTS:
            text, test = _typed(_step(target, names), str), _TEXT_TESTS[method]
            return lambda values: test(text(values), part)
        case _, [ast.Constant(str() as pattern)] if method == "matches":
            text, search = _typed(_step(target, names), str), patterns.compiled(pattern).search
            return lambda values: search(text(values).encode()) is not None
        case ast.Subscript(holder, ast.Tuple([_, ast.Constant(str() as key)])), [given] if (
            method == "orValue"
        ):
            table, default = _typed(_step(holder, names), dict), _constant(given)
            return lambda values: table(values).get(key, default)
        case _, [ast.Name(name), condition] if method in _LOOPS and not _has_loop(condition):
            items = _typed(_step(target, names), *_LISTS)
            return _loop(_LOOPS[method], items, name, _step(condition, names | {name}))
    raise Undecided


def _has_loop(node: ast.expr) -> bool:
    return any(isinstance(inner, ast.Attribute) and inner.attr in _LOOPS for inner in ast.walk(node))


def _loop(combine: Callable[[Any], bool], items: Step, name: str, condition: Step) -> Step:
    def run(values: Values) -> bool:
        if len(each := items(values)) > LOOP_ITEMS:
            raise Undecided
        return combine(_verdict(condition, {**values, name: item}) for item in each)

    return run
