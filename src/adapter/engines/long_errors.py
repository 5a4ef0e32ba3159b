"""Shortens an error's text. Both ends stay: a message begins with its cause, and a traceback ends with it."""

import string

CUT = "\n[... the middle of this error is cut ...]\n"
UNREAD = "\n[... the rest of this error was not read ...]"
# What is held of each end until secrets are hidden in it, and what is kept of each after that.
HELD_END = 32 * 1024
KEPT_END = 4096
_IN_A_SECRET = string.ascii_letters + string.digits + "-._~+/=%"
_BETWEEN_VALUES = '"{}[],:<>\n'


def shortened(text: str, each_end: int) -> str:
    if len(text) <= 2 * each_end + len(CUT):
        return text
    return _whole_words(text[:each_end]) + CUT + _whole_words(text[: -each_end - 1 : -1])[::-1]


def held(body: bytes, *, is_whole: bool = True) -> str:
    """An error that an engine sent, as far as an exception holds it."""
    text = body.decode(errors="replace")
    return shortened(text if is_whole else _whole_words(text) + UNREAD, HELD_END)


def beginning(text: str | bytes, most: int = 200) -> str:
    """The start of what an engine sent. No value is cut, since a rule would miss half a match."""
    start = text[:most].decode(errors="replace") if isinstance(text, bytes) else text[:most]
    return start if len(text) <= most else start[: max(map(start.rfind, _BETWEEN_VALUES)) + 1] + "..."


def _whole_words(text: str) -> str:
    """Drops a last word that the cut may have split, since half a secret is not recognised as one."""
    return text.rstrip(_IN_A_SECRET) or text
