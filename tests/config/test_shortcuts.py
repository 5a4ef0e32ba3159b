"""A shortcut must give what the CEL library gives. `dyn(…)` changes no value, and has no shortcut."""

import itertools
import random
import re

import pytest

from adapter.config.expressions import ExpressionError, Language, Scope
from adapter.config.shortcuts import shortcut
from adapter.model.errors import ConfigError

LANGUAGE = Language(["a", "b"])
LEAVES = ["x", "", "é\0x", None, 0, 1, 1.0, 2**63, True, False, [], {}]
SHAPES = [lambda v: v, lambda v: {"x": v}, lambda v: [v], lambda v: ("x", {"x": v})]
VALUES = [shape(leaf) for shape in SHAPES for leaf in LEAVES]
ATOMS = ["a", "b", "a.x", "b[0]", "a['x']", "a[1].x", "'x'", '""', "0", "1", "true", "false", "null"]
FORMS = [
    *(f"@ {operator} @" for operator in ("==", "!=", "<", "<=", ">", ">=", "in", "&&", "||")),
    *(f"@.{method}('x')" for method in ("startsWith", "endsWith", "contains", "matches")),
    *("!@", "(@)", "size(@)", "@.size()", "has(@.x)", "@ in ['x', null, 1]", "@ in []"),
    *("@.?x.orValue('')", "@[?'x'].orValue(false)", "@.exists(b, @)", "@.all(a, @)"),
]


def outcome(expression, **values):
    try:
        return repr(expression.evaluate(Scope(values))).replace("(", "[").replace(")", "]")
    except ExpressionError as error:
        return type(error)


def agrees(source, pairs):
    """Whether there was a shortcut to compare."""
    try:
        quick, library = LANGUAGE.compile(source), LANGUAGE.compile(f"dyn({source}\n)")
    except ConfigError:
        return False
    for a, b in pairs:
        assert outcome(quick, a=a, b=b) == outcome(library, a=a, b=b), (source, a, b)
    return shortcut(source, LANGUAGE.variables) is not None


@pytest.mark.parametrize("form", FORMS + ATOMS)
def test_each_form_agrees_with_the_library_on_every_type(form):
    source = form.replace("@", "a", 1).replace("@", "b")
    assert agrees(source, itertools.product(VALUES, VALUES if "b" in source else [None]))
    assert shortcut(f"dyn({source})", LANGUAGE.variables) is None


@pytest.mark.parametrize("seed", range(4))
def test_forms_inside_one_another_agree_with_the_library(seed):
    draw = random.Random(seed)

    def source(depth):
        if depth == 0 or draw.random() < 0.3:
            return draw.choice(ATOMS)
        return re.sub("@", lambda _: source(depth - 1), draw.choice(FORMS))

    pairs = [draw.choices(VALUES, k=2) for _ in range(60)]
    assert sum(agrees(source(3), pairs) for _ in range(300)) > 100


@pytest.mark.parametrize(
    ("source", "settled"),
    [
        ("a == 'x' && json(b) != null", False),
        ("a != 'x' || b + 1 > 1", True),
        ("(a == 'x' && dyn(b)) || a == 'y'", True),
    ],
)
def test_an_early_operand_settles_it_without_the_library(source, settled):
    assert shortcut(source, LANGUAGE.variables)({"a": "y"}) is settled
    assert agrees(source, itertools.product(VALUES, VALUES))


@pytest.mark.parametrize(
    "source",
    [
        "a == '&& true || !null.?x'",
        r"a == '\x78'",
        r"a == R'\x78'",
        "a == '''x' || 'y'''",
        "a == r'''x'''",
        "a == b'x'",
        "a == 'x' // it's || true",
        "a == 'x'\r\n  || b == 'x'",
        "a == 'x' ? 1 : 2",
        "a.in_ == 'x' || a.from == 'x'",
        "a == 1u",
        "a == 010",
        "a < b == true",
        "a[true]",
        "a[-1]",
        "type(a) == string",
        "a.exists(True, True)",
        "a.?x.?x.orValue('y')",
    ],
)
def test_what_python_would_read_otherwise_keeps_its_meaning(source):
    LANGUAGE.compile(source)
    odd = ["x", "\\", r"\x78", "x' || 'y", "&& true || !null.?x", 1, 8, 10, [False, "x"], {"x": {"x": 1}}]
    agrees(source, itertools.product(odd, odd))


@pytest.mark.parametrize(
    ("source", "items"), [("a.all(n, n == 0)", 20_000), ("a.all(n, a.all(m, m == n) && true)", 100)]
)
def test_the_limit_on_loop_steps_holds(source, items):
    with pytest.raises(ExpressionError, match="budget"):
        LANGUAGE.compile(source).evaluate(Scope({"a": [0] * items}))
