"""A mapping's quick forms give what the CEL library gives, and rules do without them."""

import itertools

import pytest

from adapter.expressions.language import ExpressionError, Language, Scope
from adapter.expressions.quick_forms import quick_form

QUICK, LIBRARY = Language(["a", "b"], quick_forms=True), Language(["a", "b"])
LEAVES = ["x", "", "é\0x", None, 0, 1, 1.0, 2**63, True, False, [], {}]
SHAPES = [lambda v: v, lambda v: {"x": v}, lambda v: [v], lambda v: ("x", {"x": v})]
VALUES = [shape(leaf) for shape in SHAPES for leaf in LEAVES]
PATHS = ["a", "a.x", "a[0]", "a[1].x"]
ENDINGS = ["", " == 'x'", '=="" ', " == 'x' && b", " == 'x'\n && b.?x.orValue(1) == 1 && b[0]"]


def outcome(expression, **values):
    try:
        return repr(expression.evaluate(Scope(values))).replace("(", "[").replace(")", "]")
    except ExpressionError as error:
        return type(error)


@pytest.mark.parametrize("source", [path + ending for path in PATHS for ending in ENDINGS])
def test_each_form_agrees_with_the_library_on_every_type(source):
    assert quick_form(source, QUICK.variables)
    quick, library = QUICK.compile(source), LIBRARY.compile(source)
    for a, b in itertools.product(VALUES, VALUES if "b" in source else [None]):
        assert outcome(quick, a=a, b=b) == outcome(library, a=a, b=b), (a, b)


@pytest.mark.parametrize(
    "source",
    [
        "a == 'x' && b || true",
        "a == 'x' && b ? 1 : 2",
        "a == 'x' || b",
        "a == 'x' == false",
        r"a == '\x78'",
        "a == '''x'''",
        "a == b'x'",
        "a == 'x' // it's",
        "a[010]",
        "a[-1]",
        "a.size()",
        "true",
        "string",
    ],
)
def test_what_only_looks_like_one_goes_to_the_library(source):
    LIBRARY.compile(source)
    assert quick_form(source, QUICK.variables) is None


def test_a_rule_is_decided_by_the_library(serve, monkeypatch):
    monkeypatch.setattr("adapter.expressions.language.quick_form", lambda *_: lambda _: False)
    adapter = serve(rules=[{"name": "r", "when": "prompt == 'hi'", "reject": {}}])
    assert adapter.http().post("/responses", json={"model": "a", "input": "hi"}).status_code == 403


@pytest.mark.parametrize(
    ("source", "items"), [("a.all(n, n == 0)", 20_000), ("a.all(n, a.all(m, m == n) && true)", 100)]
)
def test_the_limit_on_loop_steps_holds(source, items):
    with pytest.raises(ExpressionError, match="budget"):
        QUICK.compile(source).evaluate(Scope({"a": [0] * items}))
