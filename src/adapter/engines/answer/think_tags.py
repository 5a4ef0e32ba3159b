"""Tells a leading `<think>` block from the text after it, however the deltas cut its tags."""

OPEN, CLOSE = "<think>", "</think>"


class ThinkTags:
    """Reads one message."""

    def __init__(self) -> None:
        self._unsure = ""  # it may yet turn out to be part of a tag
        self._read = self._before

    def split(self, delta: str) -> tuple[str, str]:
        """The reasoning and the text that this delta adds."""
        delta, self._unsure = self._unsure + delta, ""
        return self._read(delta)

    def close(self) -> tuple[str, str]:
        """What was held back, now that no more comes."""
        unsure, self._unsure = self._unsure, ""
        return (unsure, "") if self._read == self._inside else ("", unsure)

    def _before(self, delta: str) -> tuple[str, str]:
        start = delta.lstrip()
        if start.startswith(OPEN):
            self._read = self._inside
            return self._inside(start.removeprefix(OPEN))
        if OPEN.startswith(start):
            self._unsure = start
            return "", ""
        self._read = self._after
        return "", delta

    def _inside(self, delta: str) -> tuple[str, str]:
        thought, closed, text = delta.partition(CLOSE)
        if closed:
            self._read = self._gap
            return thought, self._gap(text)[1]
        at = delta.rfind("<")
        if at >= 0 and CLOSE.startswith(delta[at:]):
            thought, self._unsure = delta[:at], delta[at:]
        return thought, ""

    def _gap(self, delta: str) -> tuple[str, str]:
        if text := delta.lstrip():
            self._read = self._after
        return "", text

    def _after(self, delta: str) -> tuple[str, str]:
        return "", delta
