"""Redacts a text that comes in pieces, with the same result wherever it is cut."""

from adapter.rules.text.edits import Edit, shifted
from adapter.rules.text.json_text import is_json, may_become_json
from adapter.rules.text.redaction import CONTEXT_BYTES, Redaction

# A longer wait than this is read again only once it has grown by an eighth, to stay linear.
SHORT = 1024
# So much is read again at the end of a message all the same, lest the tool call after it wait.
MESSAGE_END_BYTES = 16 * 1024


class Scanner:
    """Says how much of the text is settled, and gives the edits for that. Offsets count characters.

    A message that may be JSON is settled only at its end, so that it can be kept valid.
    """

    def __init__(self, redaction: Redaction, start: int = 0) -> None:
        self.settled = start
        self._redaction = redaction
        self._data = bytearray()  # some of what is settled, then the rest
        self._start = 0  # of the rest
        self._data_due = 0
        self._json: list[str] | None = []  # the message so far, unless it is known to be prose
        self._json_due = 0

    def add(self, text: str) -> list[Edit]:
        if self._json is not None:
            self._json.append(text)
            self._json_due -= len(text)
            if self._json_due > 0:
                return []
            if may_become_json(text := "".join(self._json)):
                self._begin_message(text)
                return []
            self._json = None
        self._data += text.encode()
        return self._scan() if len(self._data) >= self._data_due else []

    def end_message(self, gap: str) -> list[Edit]:
        """A match in prose can span the `gap` that callers see between two messages."""
        edits = self._end_message()
        self._data += gap.encode()
        is_due = len(self._data) >= self._data_due or len(self._data) <= MESSAGE_END_BYTES
        return edits + self._scan() if is_due else edits

    def end(self) -> list[Edit]:
        return self._end_message() + self._scan(is_over=True)

    def forget_from(self, offset: int) -> None:
        """Drops the text from an offset on, which is not settled."""
        prose, keep = self._data[self._start :].decode(), offset - self.settled
        self._begin_message("".join(self._json or ())[: max(keep - len(prose), 0)])
        self._data[self._start :] = prose[:keep].encode()
        self._data_due = 0

    def _begin_message(self, so_far: str) -> None:
        self._json = [so_far]
        self._json_due = _growth_due(len(so_far))

    def _end_message(self) -> list[Edit]:
        text = "".join(self._json or ())
        self._begin_message("")
        if not is_json(text):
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
        self._data_due = len(data) + _growth_due(len(data) - cut)
        return edits


def _growth_due(waiting: int) -> int:
    return waiting // 8 if waiting > SHORT else 0
