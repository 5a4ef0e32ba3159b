"""Finds IBANs by their country's length and format in the IBAN registry, and by their check digits."""

import itertools
import re
import string
from collections.abc import Iterator

from stdnum import iban, numdb

from adapter.rules.detectors.base import Detector, Span, merged
from adapter.rules.detectors.characters import DASH, DIGIT, SPACE, plain


def _account_lengths() -> Iterator[tuple[str, int]]:
    """Gives how many characters follow the check digits in each country. "8!n10!n" makes 18."""
    registry = numdb.get("iban")
    for country in map("".join, itertools.product(string.ascii_uppercase, repeat=2)):
        if fields := registry.info(country)[0][1].get("bban"):
            yield country, sum(map(int, re.findall(r"\d+", fields)))


_LENGTHS = dict(_account_lengths())
_COUNTRY = "|".join(f"[{a}{a.lower()}][{b}{b.lower()}]" for a, b in map(tuple, _LENGTHS))

# A stretch goes on while digits keep coming, so it ends within a few short words of prose.
_GAP = rf"(?:{SPACE}{{1,2}}|{SPACE}?\r?\n|{DASH}|[.+]|%20)"
_ANY = f"(?:[A-Za-z]|{DIGIT})"
_LETTERS = f"(?:{_GAP}[A-Za-z]{{1,4}})"
_MORE = f"(?:{_LETTERS}{{0,3}}{_GAP}[A-Za-z]*{DIGIT}{_ANY}*)"
_STRETCH = f"(?:{_COUNTRY}){SPACE}?{DIGIT}{{2}}(?:{_ANY}{{11,}}{_MORE}*|{_ANY}*{_MORE}+){_LETTERS}{{0,3}}"

_START = re.compile(r"([A-Za-z]{2}) ?[0-9]{2}")
_ACCOUNT = {length: re.compile(rf"(?:[\s.+-]{{0,3}}[A-Za-z0-9]){{{length}}}") for length in _LENGTHS.values()}
_SEPARATORS = re.compile(r"[\s.+-]+")
_GLUED = re.compile("[A-Za-z0-9]")


def _find(stretch: str, before: str) -> Iterator[Span]:
    return merged(_ibans(plain(before + stretch), len(before)), len(before))


def _ibans(text: str, offset: int) -> Iterator[Span]:
    for head in _START.finditer(text, offset):
        length = _LENGTHS.get(head[1].upper())
        if not length or not (account := _ACCOUNT[length].match(text, head.end())):
            continue
        start, end = head.start(), account.end()
        inside_a_code = start and _GLUED.match(text, start - 1) and _GLUED.match(text, end)
        if inside_a_code or text[end : end + 1].isdigit():
            continue
        # A few countries have further checks. An account at a bank that the library lacks fails them.
        if iban.is_valid(_SEPARATORS.sub("", text[start:end]), check_country=False):
            yield start, end


DETECTOR = Detector(_STRETCH, _find)
