"""Finds phone numbers with no region set: by a country code, by their grouping, or by the words before."""

import re
from collections.abc import Iterator

import phonenumbers

from adapter.rules.detectors.base import Detector, Span, merged
from adapter.rules.detectors.characters import DASH, DIGIT, SPACE, digits_of, plain
from adapter.rules.detectors.cues import REFERENCE
from adapter.rules.detectors.phone_cues import says_phone
from adapter.rules.detectors.phone_shapes import national_end, without_other_numbers

_OPENING = f"(?:[(（]?(?:[+＋]|%2[Bb]){SPACE}?)?[(（]?"
_GAP = f"(?:{SPACE}|{DASH}|[./()+．（）＋]|%20)"
_EXTENSION = rf",?{SPACE}?(?:[Ee]xt\.?|extension|x){SPACE}?{DIGIT}+"
_STRETCH = f"{_OPENING}{DIGIT}(?:{_GAP}{{0,3}}{DIGIT}){{6,}}(?:{_EXTENSION}|[A-Za-z]{{1,2}}|[:%])?"

# A number begins the stretch, follows a space or a slash, or opens with a mark of its own.
_START = re.compile(
    r"(?:(?<![\d+(])(?<!\d[.)-])(?<!\+ )|(?<=\D)(?=\(?\+))(?=(?:[ ./()+-]{0,3}\d){7})"
    r"(?:\((?=\+?\d{1,6}\)|\+\d{1,3} \d{1,4}\))|\(?(?P<inner>)(?=[+\d]))"
)
_PREFIX = re.compile(r"\(?(?:(?P<plus>\+) ?\(?|(?:00|011[ -])[ -]?)(?=[1-9])")
_GROUP = re.compile(r"[ ./()-]{0,3}(\d+)")
_EXTENSION_AFTER = re.compile(r",? ?(?:[Ee]xt\.?|extension|x) ?\d{1,6}(?!\d)")
_DECIMAL = re.compile(r"\d+\.\d+")
_CODE_BEFORE = re.compile(r"(?:[A-Za-z0-9][-_]?|[#$€£¥₹] ?|\d[.:])\Z")
_CODE_AFTER = re.compile(r"[-.]?\d|[A-Za-z%]")
_AMOUNT_BEFORE = re.compile(r"[$€£¥₹] ?\Z")
_MOST_DIGITS = 17  # E.164 allows 15, but some plans go beyond it, and people add "(0)"


def _find(stretch: str, before: str) -> Iterator[Span]:
    text = plain(before + stretch).replace("%2B", "  +").replace("%2b", "  +")
    offset = len(before)
    return merged(_numbers(text[:offset] + without_other_numbers(text[offset:]), offset), offset)


def _numbers(text: str, offset: int) -> Iterator[Span]:
    reached = -1  # the end of the last number found
    for index, opening in enumerate(_START.finditer(text, offset)):
        start = opening.start() if opening["inner"] is None else opening.end()
        end = _international_end(text, start)
        if not end and not _CODE_BEFORE.search(text, max(0, start - 2), start):
            end = national_end(text, start, follows_a_number=start <= reached + 3)
            if end and (_CODE_AFTER.match(text, end) and not _EXTENSION_AFTER.match(text, end)):
                end = None
            if end and REFERENCE.precedes(text, start):
                end = None
        if not end and (index == 0 or reached < start <= reached + 3):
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
    if not prefix["plus"] and _CODE_BEFORE.search(text, max(0, start - 2), start):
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
        if prefix["plus"] or not (_CODE_AFTER.match(text, end) or REFERENCE.precedes(text, start)):
            return end
    return None


def _labelled_end(text: str, start: int) -> int | None:
    if _AMOUNT_BEFORE.search(text, max(0, start - 2), start) or not says_phone(text, start):
        return None
    for end, _ in _endings(text, start + text.startswith("+", start)):
        whole = not _CODE_AFTER.match(text, end) or _EXTENSION_AFTER.match(text, end)
        if whole and not _DECIMAL.fullmatch(text, start, end) and len(digits_of(text[start:end])) <= 15:
            return end
    return None


DETECTOR = Detector(_STRETCH, _find)
