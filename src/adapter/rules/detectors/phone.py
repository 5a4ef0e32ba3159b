"""Finds phone numbers with no region set: by a country code, by their grouping, or by the words before."""

import re
from collections.abc import Iterator

import phonenumbers

from adapter.rules.detectors.base import Detector, Span, merged
from adapter.rules.detectors.characters import DASH, DIGIT, SPACE, plain
from adapter.rules.detectors.cues import REFERENCE
from adapter.rules.detectors.phone_cues import says_phone
from adapter.rules.detectors.phone_shapes import national_shape_end, without_other_numbers

_OPENING = f"(?:[(（]?(?:[+＋]|%2[Bb]){SPACE}?)?[(（]?"
_GAP = f"(?:{SPACE}|{DASH}|[./()+．（）＋]|%20)"
_EXTENSION = rf",?{SPACE}?(?:[Ee]xt\.?|extension|x){SPACE}?{DIGIT}+"
_STRETCH = f"{_OPENING}{DIGIT}(?:{_GAP}{{0,3}}{DIGIT}){{6,}}(?:{_EXTENSION}|[A-Za-z]{{1,2}}|[:%])?"

# A number does not begin in the middle of digits that are joined by dots or dashes.
_START = re.compile(
    r"""(?=[\d(+])
    (?:(?<![\d+])(?<!\d[.)-])(?<!\+\ ) | (?<!\d)(?=\(?\+))
    (?=(?:[ ./()+-]{0,3}\d){7})
    (?:\((?=\+?\d[\d ]{0,6}\))\+?\d  # a bracket around an area code, not around the whole number
      |\+?\d|\+)""",
    re.VERBOSE,
)
_PREFIX = re.compile(r"\(?(?:(?P<plus>\+) {0,2}\(?|(?:00|011[ -])[ -]?)(?=[1-9])")
_GROUP = re.compile(r"[ ./()-]{0,3}(\d+)")
_EXTENSION_AFTER = re.compile(r",? ?(?:[Ee]xt\.?|extension|x) ?\d{1,6}(?!\d)")
_DECIMAL = re.compile(r"\d+\.\d+")
_CODE_BEFORE = re.compile(r"(?:[A-Za-z0-9][-_]?|[#$€£¥₹] ?|\d[.:])\Z")
_CODE_AFTER = re.compile(r"[-.]?\d|[A-Za-z%]")
_AMOUNT_BEFORE = re.compile(r"[$€£¥₹] ?\Z")
_MOST_DIGITS = 17  # E.164 allows 15, but some plans go beyond it, and people add "(0)"


def _find(stretch: str, before: str) -> Iterator[Span]:
    text = plain(before + stretch).replace("%2B", "+  ").replace("%2b", "+  ")
    offset = len(before)
    return merged(_numbers(text[:offset] + without_other_numbers(text[offset:]), offset), offset)


def _numbers(text: str, offset: int) -> Iterator[Span]:
    reached = 0  # the end of the last number found
    for index, opening in enumerate(_START.finditer(text, offset)):
        start = opening.start()
        next_in_a_list = reached > 0 and start <= reached + 3
        end = _international_end(text, start) or _national_end(text, start, next_in_a_list)
        if not end and (index == 0 or (next_in_a_list and start > reached)):
            end = _labelled_end(text, start)
        if end:
            extension = _EXTENSION_AFTER.match(text, end)
            reached = max(reached, extension.end() if extension else end)
            yield start, reached


def _endings(text: str, position: int) -> list[tuple[int, str]]:
    """Gives each place where a number could end, with its digits up to there. The longest is first."""
    endings, digits = [], ""
    while (group := _GROUP.match(text, position)) and len(digits := digits + group[1]) <= _MOST_DIGITS:
        position = group.end()
        if len(digits) >= 7:
            endings.append((position, digits))
    return endings[::-1]


def _international_end(text: str, start: int) -> int | None:
    if not (prefix := _PREFIX.match(text, start)):
        return None
    if not prefix["plus"] and _continues_a_code(text, start):
        return None
    for end, digits in _endings(text, prefix.end()):
        try:
            number = phonenumbers.parse(f"+{digits}")
        except phonenumbers.NumberParseException:
            continue
        # is_possible_number would also accept a number that lacks its area code.
        if phonenumbers.is_possible_number_with_reason(number) != phonenumbers.ValidationResult.IS_POSSIBLE:
            continue
        decimal = _DECIMAL.fullmatch(text, prefix.end(), end)
        if prefix["plus"] and len(digits) >= 10 and not decimal:
            return end  # even in a range that is newer than the library's data
        if not phonenumbers.is_valid_number(number) or (decimal and len(digits) < 11):
            continue
        if _can_end(text, end) and (prefix["plus"] or not REFERENCE.precedes(text, start)):
            return end
    return None


def _national_end(text: str, start: int, next_in_a_list: bool) -> int | None:
    end = national_shape_end(text, start, next_in_a_list=next_in_a_list)
    if not end or _continues_a_code(text, start) or not _can_end(text, end):
        return None
    return end if text[start] == "(" or not REFERENCE.precedes(text, start) else None


def _labelled_end(text: str, start: int) -> int | None:
    if _AMOUNT_BEFORE.search(text, max(0, start - 2), start) or not says_phone(text, start):
        return None
    for end, digits in _endings(text, start + text.startswith("+", start)):
        if len(digits) <= 15 and _can_end(text, end) and not _DECIMAL.fullmatch(text, start, end):
            return end
    return None


def _continues_a_code(text: str, start: int) -> bool:
    return text[start] != "(" and _CODE_BEFORE.search(text, max(0, start - 2), start) is not None


def _can_end(text: str, end: int) -> bool:
    return not _CODE_AFTER.match(text, end) or _EXTENSION_AFTER.match(text, end) is not None


DETECTOR = Detector(_STRETCH, _find)
