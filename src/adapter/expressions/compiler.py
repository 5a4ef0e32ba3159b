"""Compiles the expressions of the rules, or of one part of a mapping, and checks the names that they read."""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from adapter.expressions.language import Expression, Language
from adapter.model.errors import ConfigError


@contextlib.contextmanager
def at(place: str) -> Iterator[None]:
    """Adds where a mistake is to its message."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{place}: {error}") from None


class Compiler:
    def __init__(
        self, variables: Iterable[str], members: Mapping[str, Collection[str]], *, quick_forms: bool = False
    ) -> None:
        """`members` has the keys of those variables whose keys are known before any turn."""
        self._language = Language(variables, quick_forms=quick_forms)
        self._members = members
        self.read: set[str] = set()
        """The variables that its expressions have read so far, and their members as `variable.member`."""

    def compile(self, source: str, *, condition: bool = False) -> Expression:
        if source.lstrip().startswith("{{"):
            raise ConfigError(f"{source!r}: a rule's values are bare CEL, with no {{{{ }}}}")
        expression = self._language.compile(source, condition=condition)
        self.read |= expression.variables
        for variable in expression.variables & self._members.keys():
            known = self._members[variable]
            for member in re.findall(rf"(?<![\w.]){variable}\.\??(\w+)\b(?!\()", source):
                if member not in known:
                    has = ", ".join(sorted(known)) or "nothing"
                    raise ConfigError(f"there is no {variable}.{member}; `{variable}` has {has}")
                self.read.add(f"{variable}.{member}")
        return expression
