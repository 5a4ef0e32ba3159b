"""Redacts a text that comes in pieces, with the same result wherever it is cut."""

import re

from adapter.rules.text.edits import Edit, shifted
from adapter.rules.text.redaction import CONTEXT_BYTES, Redaction

# More unsettled bytes than these are read again only once they have grown by an eighth, to stay linear.
SHORT_BYTES = 1024
# So much is read again at the end of a message all the same, lest the tool call after it wait.
MESSAGE_END_BYTES = 16 * 1024
_OPENS_JSON = re.compile(r'\s*(?:\{\s*"|\[\s*(?:[{\["]|(?:-?[\d.]+|true|false|null)\s*,|-?\d{4}))')
_MAY_OPEN_JSON = re.compile(r"\s{0,64}(?:\{\s{0,64}|\[\s{0,64}[-.\w]{0,16}\s{0,64})?")


class Scanner:
    """Says how much of the text is settled, and gives the edits for that. Offsets count characters."""

    def __init__(self, redaction: Redaction, start: int = 0, *, is_json: bool = False) -> None:
        """A message that `is_json`, or opens like JSON, is settled only at its end, so as to stay valid."""
        self.settled = start
        self._redaction = redaction
        self._is_json = is_json
        self._data = bytearray()  # some of what is settled, then the rest
        self._start = 0  # of the rest
        self._due = 0
        self._message: list[str] | None = []  # unless it is known to be prose
        self._is_held = is_json

    def add(self, text: str) -> list[Edit]:
        if self._message is not None:
            self._message.append(text)
            if self._is_held:
                return []
            text = "".join(self._message)
            self._is_held = bool(_OPENS_JSON.match(text))
            if self._is_held or _MAY_OPEN_JSON.fullmatch(text):
                return []
            self._message = None
        self._data += text.encode()
        return self._scan() if len(self._data) >= self._due else []

    def end_message(self, gap: str) -> list[Edit]:
        """A match can span the `gap` that callers see between two messages."""
        edits = self._end_message()
        self._data += gap.encode()
        is_due = len(self._data) >= self._due or len(self._data) <= MESSAGE_END_BYTES
        return edits + self._scan() if is_due else edits

    def end(self) -> list[Edit]:
        return self._end_message() + self._scan(is_over=True)

    def forget_from(self, offset: int) -> None:
        """Drops the text from an offset on, which is not settled."""
        prose = self._data[self._start :].decode()
        keep = offset - self.settled
        kept = "".join(self._message or ())[: max(keep - len(prose), 0)]
        self._message, self._is_held = [kept], self._is_json or bool(_OPENS_JSON.match(kept))
        self._data[self._start :] = prose[:keep].encode()
        self._due = 0

    def _end_message(self) -> list[Edit]:
        text, is_held = "".join(self._message or ()), self._is_held
        self._message, self._is_held = [], self._is_json
        if not (is_held and text):
            self._data += text.encode()
            return []
        edits = self._scan(is_over=True) + shifted(self._redaction.edits(text), self.settled)
        self.settled += len(text)
        self._data, self._start = bytearray(), 0
        return edits

    def _scan(self, *, is_over: bool = False) -> list[Edit]:
        data, start = self._data, self._start
        cut, edits = self._redaction.settled(data, start, is_over=is_over)
        if edits:
            edits = shifted(edits, self.settled)
        if cut > start:
            self.settled += len(data[start:cut].decode())
            if cut > 2 * CONTEXT_BYTES:
                del data[: cut - CONTEXT_BYTES]
                cut = CONTEXT_BYTES
            self._start = cut
        left = len(data) - cut
        self._due = len(data) + left // 8 if left > SHORT_BYTES else 0
        return edits
