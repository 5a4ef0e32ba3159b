"""Edits a text that is JSON so that it still is."""

import re
from collections import deque
from collections.abc import Callable, Iterable

import msgspec

from adapter.rules.text.edits import Edit, applied, one_edit, shifted

_OPENING = re.compile(r"\A\s*+[{\[]")
_SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"?|-?[0-9][-+.0-9eE]*')
_BEGINNING = re.compile(
    r"""\s*+ (?: [{\[]
        (?: [\s{}\[\]:,] | [-+.0-9eE] | true | false | null | "(?:[^"\\]++|\\.)*+" )*+
        (?: "(?:[^"\\]++|\\.?)*+ | [a-z]{1,4} )? )?""",
    re.VERBOSE | re.DOTALL,
)
_decode_lines = msgspec.json.Decoder(msgspec.Raw).decode_lines
# An edit that spans several strings leaves its text in each, unless that is longer than this.
REPEATED_CHARACTERS = 64
Within = Callable[[str, int], str]
"""Changes one decoded name, string or number, which begins at this place in the whole."""


def is_json(text: str) -> bool:
    """Whether the text is an object or an array, or several, as in JSON Lines."""
    try:
        return bool(_OPENING.match(text) and _decode_lines(text))
    except (msgspec.DecodeError, RecursionError):
        return False


def may_become_json(text: str) -> bool:
    """Whether the text opens an object or an array, and has nothing but JSON's tokens so far."""
    return _BEGINNING.fullmatch(text) is not None


def json_edits(text: str, edits: Iterable[Edit], within: Within | None = None) -> list[Edit]:
    """Confines edits to the names, strings and numbers that they touch. A number becomes a string.

    `within` gets those that no edit touches, and those whose escapes may have misled the edits' maker.
    """
    waiting, found = deque(edits), []
    for scalar in _SCALAR.finditer(text):
        raw, is_string = scalar[0], scalar[0][0] == '"'
        start, end = scalar.start() + is_string, scalar.end() - is_string
        touching = _take_touching(waiting, start, end)
        inner = text[start:end]
        is_escaped = "\\" in inner and all(start <= each.start and each.end <= end for each in touching)
        if within and (is_escaped or not touching) and (value := _decoded(inner)) is not None:
            if (changed := within(value, start)) == value:
                continue
            new = _escaped(changed)
        elif touching:
            new = _with_edits(inner, shifted(touching, -start))
        else:
            continue
        if raw != (new := f'"{new}"'):
            found += shifted([one_edit(raw, new)], scalar.start())
    return found


def _take_touching(waiting: deque[Edit], start: int, end: int) -> list[Edit]:
    """The edits that reach into a span. One that goes on beyond it stays, for the next."""
    touching = []
    while waiting and start < end and (edit := waiting[0]).start < end:
        if edit.end > start:
            touching.append(edit)
        if edit.end > end:
            if touching and len(edit.text) > REPEATED_CHARACTERS:
                waiting[0] = edit._replace(text="")
            break
        waiting.popleft()
    return touching


def _with_edits(inner: str, edits: list[Edit]) -> str:
    """A string's inside after the edits. If they cut an escape in two, nothing of it stays."""
    new = applied(inner, (Edit(max(start, 0), end, _escaped(text)) for start, end, text in edits))
    return new if _decoded(new) is not None else _escaped(" ".join(edit.text for edit in edits))


def _escaped(text: str) -> str:
    return msgspec.json.encode(text).decode()[1:-1]


def _decoded(inner: str) -> str | None:
    try:
        return msgspec.json.decode(f'"{inner}"', type=str) if "\\" in inner else inner
    except msgspec.DecodeError:
        return None
