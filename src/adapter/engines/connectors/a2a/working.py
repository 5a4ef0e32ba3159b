"""The text of `working` statuses, kept in case the task completes with no other answer."""

_LONGEST_TOKEN = 8


class WorkingWords:
    def __init__(self, limit: int) -> None:
        """Past `limit` characters, only the last text is kept up to date."""
        self._room = limit
        self._texts: list[str] = []
        self._last = ""
        self._last_id: str | None = None
        self._count = self._longest = 0
        self._runs_on = self._grows = False

    def add(self, text: str, message_id: str | None) -> None:
        if self._last:
            same_message = message_id is not None and message_id == self._last_id
            self._runs_on |= same_message or text.startswith(" ") or self._last.endswith(" ")
            self._grows = len(text) > len(self._last) and text.startswith(self._last)
        self._last, self._last_id = text, message_id
        self._count, self._longest = self._count + 1, max(self._longest, len(text))
        if self._room >= 0:
            self._room -= len(text)
            self._texts.append(text)

    def answer(self) -> str:
        """The last text, or all of them if they are the pieces of one, which the protocol does not mark."""
        in_pieces = self._runs_on or (self._count > 2 and self._longest <= _LONGEST_TOKEN)
        return "".join(self._texts) if in_pieces and not self._grows else self._last
