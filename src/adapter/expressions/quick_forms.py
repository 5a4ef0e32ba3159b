"""The few forms of CEL that a mapping evaluates on every delta, answered without the library.

They are a path, a path compared with a word, and such a comparison before `&&`. A call into the library
costs about twenty times as much. Rules never come here: policy is the library's alone.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

QuickForm = Callable[[Mapping[str, Any]], Any]

_PATH = r"[A-Za-z_]\w*(?:\.\w+|\[(?:0|[1-9][0-9]{0,8})\])*"
_WORD = r"""(?:'[^'\\\n]*'|"[^"\\\n]*")"""
_FORM = re.compile(
    rf"\s*(?P<path>{_PATH})\s*(?:==\s*(?P<word>{_WORD})\s*(?:&&(?P<rest>.*))?)?", re.DOTALL | re.ASCII
)
_ONE_OF = re.compile(
    rf"\s*(?P<path>{_PATH})\s+in\s*\[(?P<word>\s*{_WORD}\s*(?:,\s*{_WORD}\s*)*)\]\s*(?:&&(?P<rest>.*))?",
    re.DOTALL | re.ASCII,
)
# These bind more loosely than `&&`, so the comparison would not settle the whole.
_LOOSER = re.compile(r"\|\||(?<![.\[])\?")


class Undecided(Exception):
    """A quick form gives up, since only the library can say."""


class Absent(Exception):
    """Holds the key or index that is not there."""


def quick_form(source: str, variables: frozenset[str]) -> QuickForm | None:
    """The quick form of CEL that the library has accepted, if any. It may raise `Undecided` or `Absent`."""
    form = _FORM.fullmatch(source)
    if form is None or _LOOSER.search(form["rest"] or ""):
        return None
    keys = tuple(int(key) if key.isdigit() else key for key in re.findall(r"\w+", form["path"]))
    if keys[0] not in variables:
        return None
    path = _path(keys)
    if form["word"] is None:
        return path
    word = form["word"][1:-1]
    return _guard(path, word) if form["rest"] else lambda values: path(values) == word


def required_words(source: str) -> tuple[str, list[str]] | None:
    """A path and some words, if the condition is false whenever that path holds another string."""
    form = _FORM.fullmatch(source) or _ONE_OF.fullmatch(source)
    if form is None or form["word"] is None or _LOOSER.search(form["rest"] or ""):
        return None
    return form["path"], [word[1:-1] for word in re.findall(_WORD, form["word"])]


def _path(keys: tuple[str | int, ...]) -> QuickForm:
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


def _guard(path: QuickForm, word: str) -> QuickForm:
    """A form that is False for the many events that are not of the kind, whatever follows the `&&`."""

    def settle(values: Mapping[str, Any]) -> bool:
        try:
            if path(values) != word:
                return False
        except Absent:  # in CEL, what follows can still outvote the error
            pass
        raise Undecided

    return settle
