"""The many ways to write a digit, a space or a dash, and their reduction to ASCII."""

import re

_ZEROS = "\uff10\u0660\u06f0\u0966"  # full-width, Arabic, Persian and Devanagari
_SPACES = "\u00a0\u2002\u2003\u2007\u2009\u200a\u200b\u202f\u2060\u3000"
_DASHES = "\u00ad\u2010\u2011\u2012\u2013\u2014\u2212\u30fc\uff0d"

# Classes for the patterns of stretches.
DIGIT = "[0-9" + "".join(f"{zero}-{chr(ord(zero) + 9)}" for zero in _ZEROS) + "]"
SPACE = f"[ {_SPACES}]"
DASH = rf"[\-{_DASHES}]"

_TO_ASCII = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},  # the full-width forms
    **{ord(zero) + value: ord("0") + value for zero in _ZEROS for value in range(10)},
    **dict.fromkeys(map(ord, _SPACES), ord(" ")),
    **dict.fromkeys(map(ord, _DASHES), ord("-")),
}
_ESCAPE = re.compile(r"\\[nrt]|%(?:0[9AaDd]|2[02Cc]|3[AaCcDd])")
_NOT_DIGITS = re.compile("[^0-9]+")


def plain(text: str) -> str:
    """Gives the text with ASCII digits, spaces and dashes, and each character in its old place.

    What JSON and URLs write for a separator becomes spaces, or it would seem glued to what follows.
    """
    if not text.isascii():
        text = text.translate(_TO_ASCII)
    if "%" in text or "\\" in text:
        text = _ESCAPE.sub(blank, text)
    return text


def blank(match: re.Match[str]) -> str:
    return " " * len(match[0])


def digits_of(text: str) -> str:
    return _NOT_DIGITS.sub("", text)
