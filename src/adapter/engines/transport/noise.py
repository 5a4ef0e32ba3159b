"""Tells the frames that carry nothing from those that may. What is not known to be noise is not."""

import re

ERROR_NAMES = frozenset({"error", "Error", "ERROR", "exception"})
_PING = r"ping|pong|keep[-_ ]?alive|heart[-_ ]?beat"
PING_NAMES = frozenset(
    spelling
    for name in ("ping", "pong", "keepalive", "keep-alive", "keep_alive", "heartbeat")
    for spelling in (name, name.title(), name.upper())
)
_CHATTER_NAMES = frozenset({"comment", "status", "progress", "open", "connected"})
_NOTHING = re.compile(
    # A comment that a proxy has wrapped, an empty value, or a word of greeting with or without a time.
    rf""":.*|null|\[\s*\]|["\[]?(?:{_PING}|alive|ok|connected|processing)?[-\d\s:.+TZ]*["\]]?""".encode(),
    re.IGNORECASE | re.DOTALL,
)
_EMPTY_OBJECT = re.compile(rb"\{\s*\}")
_PAGE = re.compile(rb"\s*<(?:!doctype|html|head|body|h1)\b", re.IGNORECASE)
_ERROR_LINE = re.compile(
    rb"""^\W*error\b(?!"?:\s*(?:null|$))|^\{.*"error"(?!:\s*null)|^traceback \("""
    rb"|internal server error|bad gateway|service unavailable|gateway time-?out",
    re.IGNORECASE,
)
_LOOKED_AT = 200


def is_noise(name: str, data: bytes) -> bool:
    """Whether a frame of a JSON stream carries nothing. `{}` can give its name a meaning, so that stays."""
    if name in ERROR_NAMES:
        return False
    data = data.strip()
    if name in PING_NAMES or (name in _CHATTER_NAMES and not data.startswith((b"{", b"["))):
        return True
    if _EMPTY_OBJECT.fullmatch(data):
        return name in ("", "message")
    return len(data) <= _LOOKED_AT and data != b"[" and _NOTHING.fullmatch(data) is not None


def is_page(data: bytes) -> bool:
    """Whether it starts as HTML does, such as a gateway's error page."""
    return _PAGE.match(data) is not None


def is_error_line(line: bytes) -> bool:
    """Whether a line of an SSE stream that is neither a field nor a comment tells of an error."""
    return is_page(line) or _ERROR_LINE.search(line[:_LOOKED_AT]) is not None
