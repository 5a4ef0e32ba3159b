"""Mends characters that an engine cut in two. JavaScript, Java and .NET cut strings between UTF-16 units."""

import json
import re
from typing import Any

import msgspec

_LONE_HALF = re.compile(
    rb"\\u[dD](?:[89abAB]..(?!\\u[dD][c-fC-F])|(?<![^\\]\\u[dD][89abAB]..\\u[dD])[c-fC-F])", re.DOTALL
)
_MOST_WAITING = 16
_Place = tuple[str, ...]

has_lone_half = _LONE_HALF.search


class Surrogates:
    """Moves a half that ends a JSON string to the same place in a later frame of the same kind.

    A half with no partner is dropped. Replaced, it would make the deltas differ from the whole text.
    """

    def __init__(self) -> None:
        self._waiting: dict[_Place, str] = {}

    def mend(self, name: str, data: bytes) -> bytes:
        """What is not JSON comes back as it is."""
        try:
            value = json.loads(data.decode())
            kind = value.get("type") or value.get("event") if isinstance(value, dict) else None
            return msgspec.json.encode(self._mended(value, (name, str(kind))))
        except (ValueError, RecursionError):
            return data

    def _mended(self, value: Any, place: _Place) -> Any:
        if isinstance(value, dict):
            return {_whole(key): self._mended(each, (*place, key)) for key, each in value.items()}
        if isinstance(value, list):
            return [self._mended(each, place) for each in value]
        if not isinstance(value, str) or not value:
            return value
        if "\udc00" <= value[0] <= "\udfff":
            value = self._waiting.pop(place, "") + value
        if "\ud800" <= value[-1] <= "\udbff":
            if len(self._waiting) == _MOST_WAITING:
                del self._waiting[next(iter(self._waiting))]
            self._waiting[place] = value[-1]
        return _whole(value)


def _whole(text: str) -> str:
    return text if text.isascii() else text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "ignore")
