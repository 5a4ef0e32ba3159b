"""A long JSON string that is still a view of its body, and is read a slice at a time."""

import hashlib
from collections.abc import Iterator

import msgspec

from adapter.model.pieces import joined

SLICE_BYTES = 256 * 1024
_LONGEST_CHARACTER = len(r"\ud83d\ude00")


class LongString:
    """It is without its quotes."""

    __slots__ = ("_raw",)

    def __init__(self, raw: memoryview) -> None:
        self._raw = raw

    def whole(self) -> str:
        return joined(self.pieces())

    def pieces(self) -> Iterator[str]:
        """Raises `ValueError` at text that is not valid."""
        at = 0
        while at < len(self._raw):
            piece, at = self._piece(at)
            yield piece

    def digest(self) -> str:
        return hashlib.sha256(self._raw).hexdigest()

    def _piece(self, start: int) -> tuple[str, int]:
        """The next piece, and its end. If it is cut inside a character, it is tried a byte longer."""
        end = start + SLICE_BYTES
        while True:
            try:
                return msgspec.json.decode(b'"%s"' % self._raw[start:end], type=str), end
            except ValueError:
                if end >= min(len(self._raw), start + SLICE_BYTES + _LONGEST_CHARACTER):
                    raise
            end += 1
