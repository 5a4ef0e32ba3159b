"""Finds e-mail addresses."""

import itertools
import re
from collections.abc import Iterator

from adapter.rules.detectors.base import Detector, Span, merged
from adapter.rules.detectors.characters import plain

# Only scripts that put spaces between words. In the others nothing shows where an address begins,
# and a stream would have to hold back whole paragraphs.
_LETTERS = (
    "A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u1e00-\u1eff"  # Latin
    "\u0300-\u052f"  # combining accents, Greek and Cyrillic
    "\u05d0-\u05ea\u0620-\u0652\u0900-\u0963"  # Hebrew, Arabic and Devanagari
)
_FULL_WIDTH = "０-９Ａ-Ｚａ-ｚ．＿＋－"
_PART = rf"[{_LETTERS}{_FULL_WIDTH}0-9._%+&'’\\\-]+"
_STRETCH = f"{_PART}(?:(?:[@＠]|%40){_PART})+"

_AT = re.compile("@|%40")
_DOMAIN = re.compile(rf"(?:[{_LETTERS}0-9_-]+\\?\.)+(?:[Xx][Nn]--[A-Za-z0-9-]+|[{_LETTERS}]{{2,}})")
# Up to an escape or an ellipsis, then opening marks. Markdown's \_ and JSON's \u00e9 are in the address.
_BEFORE_MAILBOX = re.compile(r"(?:.*(?: |\.\.\.|\\(?![_.+-]|u[0-9a-fA-F]{4}|$)))?[.&'’-]*")
_VERSION = re.compile(r"v?\d+\.\d+(?:\.\d+[.-]|-)")
_FILE = re.compile(r"\.(?:png|jpe?g|gif|svg|webp|avif|js|css|json|service|socket|timer)\Z", re.IGNORECASE)


def _find(stretch: str, before: str) -> Iterator[Span]:
    return merged(_addresses(plain(before[-1:] + stretch), len(before[-1:])), len(before[-1:]))


def _addresses(text: str, offset: int) -> Iterator[Span]:
    signs = (sign.span() for sign in _AT.finditer(text, offset))
    for (_, previous), (at, after) in itertools.pairwise(itertools.chain([(offset, offset)], signs)):
        domain = _DOMAIN.match(text, after)
        if not domain or _VERSION.match(domain[0]) or _FILE.search(domain[0]):
            continue
        opening = _BEFORE_MAILBOX.match(text, previous, at)
        start = opening.end() if opening else previous
        if text[start:at] not in ("", "git"):  # git@host is how every clone over SSH begins
            yield start, domain.end()


DETECTOR = Detector(_STRETCH, _find)
