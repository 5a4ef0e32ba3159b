"""CEL, the expression language of mappings and rules. The library is imported by the first `Language`."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from adapter.expressions import patterns
from adapter.expressions.quick_forms import Absent, Undecided, quick_form
from adapter.model.errors import ConfigError

_NAME = re.compile(r"(?<![\w.])(?<!\.\?)\w+")
_LITERAL = re.compile(r"""//.*|('''|"{3}|['"])(?s:\\.|[^\\])*?\1""")  # or a comment
# The library's `matches` compiles its pattern at each call, so such calls go to one that keeps patterns.
_MATCHES = re.compile(rf"""{_LITERAL.pattern}|(?P<call>\.matches)(?=\(r?['"])""")
_MISSING = re.compile("Key not found|Index error|SELECT to non-message|Invalid container type")
_MISSING_KEY = re.compile(r'Key not found in map : "(\w+)"')
_STATUS = re.compile(r"^[A-Z_]+: (?:ERROR: <input>:)?| \(in container ''\)| \[[A-Z_]+\]$|(?<=matches)_")
# Where the library's errors quote a value, which may be a var's. Its single quotes hold names of types.
_RE2_QUOTE = re.compile(r"(?s)(valid RE2: [^:]*): .*")
_QUOTED = re.compile(r'(?s)(?<=Key not found in map : ).*|(?<=regular expression: ).*|".*"|-?\b\d+')

# The library cuts a string at NUL, so NUL goes through it as a noncharacter.
_NUL, _ESCAPE = "\ufdd0", "\ufdd1"
_HIDE = str.maketrans({"\0": _NUL, _NUL: _ESCAPE + _NUL, _ESCAPE: _ESCAPE * 2})
_HIDDEN = re.compile(f"{_ESCAPE}?[{_NUL}{_ESCAPE}]")
_SHOWN = {hidden: chr(code) for code, hidden in _HIDE.items()}

Wide = dict[float, int | None]
"""Integers beyond 64 bits, by the double that stands for each in the library. None if it stands for two."""


class ExpressionError(Exception):
    """An expression that has no value for these variables."""


class Missing(ExpressionError):
    """An expression reads a key or an index that is not there."""


class Language:
    """CEL over these variables, with its string, list and optional extensions and `json(text)`."""

    def __init__(self, variables: Iterable[str], *, quick_forms: bool = False) -> None:
        """With `quick_forms`, the simplest expressions are answered without the library."""
        try:
            from cel_expr_python import cel
            from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings
        except ModuleNotFoundError:
            raise ConfigError(
                "rules, mappings and presets need the package cel-expr-python, "
                "which is installed only on Python 3.11 to 3.14"
            ) from None

        self.variables = frozenset(variables)
        self.quick_forms = quick_forms
        self._error = cel.Type.ERROR
        self._conditions = (cel.Type.BOOL, cel.Type.DYN)
        parse = cel.Overload("json_string", cel.Type.DYN, [cel.Type.STRING], impl=_parse_json)
        strings = [cel.Type.STRING] * 2
        matches = cel.Overload("matches_kept", cel.Type.BOOL, strings, is_member=True, impl=_matches)
        self._env = cel.NewEnv(
            variables=dict.fromkeys(self.variables, cel.Type.DYN),
            functions=[cel.FunctionDecl("json", [parse]), cel.FunctionDecl("matches_", [matches])],
            extensions=[
                ext_strings.ExtStrings(),
                ext_lists.ExtLists(),
                ext_optional.ExtOptional(),
                ext_bindings.ExtBindings(),
            ],
        )

    def compile(self, source: str, *, condition: bool = False) -> "Expression":
        """Raises `ConfigError` with the cause; the caller adds the setting's name."""
        try:
            program = self._env.compile(source)
        except RuntimeError as error:
            cause = _STATUS.sub("", str(error).partition("\n")[0])
            if "undeclared reference" in cause:
                cause += f"; the variables here are {', '.join(sorted(self.variables))}"
            elif "'_?_:_'" in cause:
                cause += "; where the two results differ in type, wrap one in dyn()"
            raise ConfigError(f"{source.strip()!r} is not valid CEL: {cause}") from None
        if condition and program.return_type() not in self._conditions:
            raise ConfigError(f"{source.strip()!r} must give true or false")
        quicker = _MATCHES.sub(lambda found: found[0] + "_" * bool(found["call"]), source)
        return Expression(source, program if quicker == source else self._env.compile(quicker), self)


class Scope:
    """JSON values for the variables. One scope serves any number of expressions of one language."""

    __slots__ = ("_activation", "_loaded", "_wide", "values")

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values
        self._loaded: dict[str, Any] = {}
        self._activation: Any = None
        self._wide: Wide = {}

    def _with(self, names: frozenset[str], env: Any) -> Any:
        """The library's view of the values. Only variables that some expression names are copied."""
        if self._activation is None or not self._loaded.keys() >= names:
            wanted = (names & self.values.keys()) - self._loaded.keys()
            self._loaded |= {name: _for_cel(self.values[name], self._wide) for name in wanted}
            self._activation = env.Activation(self._loaded)
        return self._activation


class Expression:
    __slots__ = ("_language", "_program", "_quick", "source", "variables")

    def __init__(self, source: str, program: Any, language: Language) -> None:
        self.source = source
        self._program = program
        self._language = language
        self.variables = language.variables.intersection(_NAME.findall(_LITERAL.sub(" ", source)))
        """The variables that it reads."""
        self._quick = quick_form(source, language.variables) if language.quick_forms else None

    def evaluate(self, scope: Scope) -> Any:
        """The result as a plain JSON value. Raises `Missing` or another `ExpressionError`."""
        if self._quick:
            try:
                return self._quick(scope.values)
            except Absent as absent:
                raise self._lacks(absent.args[0]) from None
            except Undecided:
                pass
        return self._run(scope)

    def holds(self, scope: Scope) -> bool:
        """The result of a condition. Anything but true or false is an `ExpressionError`."""
        result = self.evaluate(scope)
        if type(result) is not bool:
            raise ExpressionError(f"{self.source.strip()!r} must give true or false")
        return result

    def _lacks(self, key: object) -> Missing:
        return Missing(f"{self.source.strip()!r} reads {key!r}, which is not there")

    def _run(self, scope: Scope) -> Any:
        language = self._language
        try:
            result = self._program.eval(scope._with(self.variables, language._env))
            value = result.plain_value()
            if type(value) is not str or result.type() != language._error:
                return _from_cel(value, scope._wide)
            cause = value
        except (RuntimeError, TypeError) as error:  # RecursionError is a RuntimeError
            cause = str(error)
        if (key := _MISSING_KEY.search(cause)) and key[1] in self.source:
            raise self._lacks(key[1])
        kind = Missing if _MISSING.search(cause) else ExpressionError
        cause = _RE2_QUOTE.sub(r"\1", _STATUS.sub("", cause))
        raise kind(f"{self.source.strip()!r} failed: {_QUOTED.sub('…', cause)}")


def _matches(text: str, pattern: str) -> bool:
    return patterns.compiled(pattern).search(_from_cel(text, {}).encode()) is not None


def _parse_json(text: str) -> Any:
    try:
        return _for_cel(msgspec.json.decode(_from_cel(text, {})), {})
    except (msgspec.DecodeError, RecursionError):
        return None


def _for_cel(value: Any, wide: Wide) -> Any:
    kind = type(value)
    if kind is str:
        return value.translate(_HIDE) if "\0" in value or _NUL in value or _ESCAPE in value else value
    if kind is dict:
        return {_for_cel(key, wide): _for_cel(inner, wide) for key, inner in value.items()}
    if kind is list or kind is tuple:
        return [_for_cel(inner, wide) for inner in value]
    if kind is int and not -(2**63) <= value < 2**64:  # it would make the whole variable unreadable
        double = float(value) if value.bit_length() < 1024 else math.inf if value > 0 else -math.inf
        wide[double] = value if wide.get(double, value) == value else None
        return double
    return value


def _from_cel(value: Any, wide: Wide) -> Any:
    kind = type(value)
    if kind is str:
        return _HIDDEN.sub(lambda hidden: _SHOWN[hidden[0]], value)
    if kind is dict:  # the library's own order differs from run to run
        return {_from_cel(key, wide): _from_cel(value[key], wide) for key in sorted(value, key=str)}
    if kind is list:
        return [_from_cel(inner, wide) for inner in value]
    if kind is float:
        return wide.get(value) or value
    if value is None or kind in (bool, int):
        return value
    raise TypeError(f"a {kind.__name__} is not a JSON value; wrap it in string()")
