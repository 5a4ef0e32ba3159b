import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapter.expressions.language import ExpressionError, Language, Missing, Scope
from adapter.model.errors import ConfigError

LANGUAGE = Language(["a", "b"])
TEXT = st.text("ab01\0\ufdd0\ufdd1é😀", max_size=4)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("xy") | TEXT, inner),
    max_leaves=6,
)


def evaluate(source, **values):
    return LANGUAGE.compile(source).evaluate(Scope(values))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("c.x", "undeclared reference to 'c.x'; the variables here are a, b"),
        ("a ==", "Syntax error"),
        ("a ? null : 'x'", "wrap one in dyn"),
        ("'yes'", "must give true or false"),
    ],
)
def test_mistakes_fail_at_load(source, cause):
    with pytest.raises(ConfigError, match=cause):
        LANGUAGE.compile(source, condition=True)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(JSON)
def test_any_value_comes_back_whole(value):
    assert evaluate("[a]", a=value) == [value]


def test_a_noncharacter_does_not_pass_for_other_text():
    assert evaluate("dyn(a).contains('0') || a.contains('1')", a="\ufdd0\ufdd1") is False


def test_text_after_nul_is_seen():
    for a in ("a", "dyn(a)"):
        assert evaluate(rf"{a}.matches(r'x\x00s') && size({a}) == 8", a="x\0secret") is True
        assert evaluate(f"{a}.contains('secret')", a="x\0secret") is True
    assert evaluate("json(a).x + '!'", a='{"x": "a\\u0000b"}') == "a\0b!"


@pytest.mark.parametrize("huge", [2**64, 10**400])
def test_a_huge_integer_compares_and_leaves_its_neighbours_readable(huge):
    assert evaluate("a.x > 5 && a.low < -5 && a.y == 1", a={"x": huge, "low": -huge, "y": 1}) is True
    assert evaluate("a.x", a={"x": huge}) == huge


def test_deep_json_is_whole_or_an_error():
    def nested(depth):
        value = 1
        for _ in range(depth):
            value = [value]
        return value

    assert evaluate("dyn(a)", a=nested(200)) == nested(200)
    with pytest.raises(ExpressionError, match="recursion"):
        evaluate("dyn(a)", a=nested(100_000))


@pytest.mark.parametrize("source", ["a + 1", "a.?x", "timestamp(1)", "lists.range(20000).all(n, n >= 0)"])
def test_other_failures_are_errors_but_not_missing(source):
    with pytest.raises(ExpressionError) as raised:
        evaluate(source, a={})
    assert not isinstance(raised.value, Missing)


def test_a_condition_gives_only_true_or_false():
    with pytest.raises(ExpressionError, match="true or false"):
        LANGUAGE.compile("a", condition=True).holds(Scope({"a": "yes"}))


def test_json_of_other_text_is_null():
    assert evaluate("json(a)", a="{oops") is None


def test_one_scope_serves_many_expressions():
    scope = Scope({"a": 1, "b": (2,)})
    assert [LANGUAGE.compile(source).evaluate(scope) for source in ("a + 1", "b[0] + a", "7")] == [2, 3, 7]


@pytest.mark.parametrize(
    ("source", "names"),
    [("a.b + a.?b.orValue('b')", "a"), (r"r'\d' + b + 'it\'s a' // a", "b"), ("'''a ' a''' + b + a", "ab")],
)
def test_an_expression_knows_its_variables(source, names):
    assert LANGUAGE.compile(source).variables == set(names)


def test_the_library_is_not_imported_until_it_is_used():
    code = "import sys, adapter.expressions.language; sys.exit('cel_expr_python' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("pattern", ["^a", "(?i)B$", "^.é.$", r"\d\b", r"^\pL+$", "^$"])
@given(st.text("ab01é😀", max_size=4))
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
def test_a_kept_pattern_matches_as_the_librarys_own_does(pattern, text):
    assert evaluate(f"dyn(a).matches(r'{pattern}')", a=text) is evaluate("a.matches(b)", a=text, b=pattern)


def test_matches_inside_a_string_is_text_and_its_mistakes_are_named():
    assert evaluate("\"a.matches('b')\"") == "a.matches('b')"
    with pytest.raises(ExpressionError, match="not valid RE2: missing"):
        evaluate("a.matches('(')", a="x")
    with pytest.raises(ExpressionError, match=r"\(int64\)\.matches\(string\)"):
        evaluate("a.matches('x')", a=5)
