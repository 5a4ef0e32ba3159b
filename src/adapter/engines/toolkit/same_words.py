"""Compares texts whose white space may differ, as where an engine joins its messages in its own way."""

import re

_WORD = re.compile(r"\S+")


def squeezed(text: str) -> str:
    return "".join(text.split())


def after(text: str, count: int) -> str:
    """What follows the first `count` characters that are not white space."""
    if count <= 0:
        return text
    for word in _WORD.finditer(text):
        count -= word.end() - word.start()
        if count <= 0:
            return text[word.end() + count :]
    return ""


def rest_of(said: str, whole: str) -> str | None:
    """What `whole` adds to `said`, or None if it does not begin with the same words."""
    if whole.startswith(said):
        return whole[len(said) :]
    if not squeezed(whole).startswith(start := squeezed(said)):
        return None
    rest = after(whole, len(start))
    return rest.lstrip() if said[-1:].isspace() or rest.isspace() else rest
