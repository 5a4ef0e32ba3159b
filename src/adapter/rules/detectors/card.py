"""Finds payment card numbers by their grouping, their issuer's prefix and the Luhn check."""

import re
from collections.abc import Iterator

from stdnum import ean, luhn

from adapter.rules.detectors.base import Detector, Span, merged
from adapter.rules.detectors.characters import DASH, DIGIT, SPACE, digits_of, plain
from adapter.rules.detectors.cues import IS, NUMBER, REFERENCE, WORD_START, Cue

_GAP = rf"(?:{SPACE}{{1,3}}|{SPACE}?(?:{DASH}|\r?\n){SPACE}?|[.+_\t]|%20)"
_STRETCH = rf"{DIGIT}(?:{_GAP}?{DIGIT}){{12,}}(?:/|[A-Za-z]{{1,4}})?"

_ISSUED = re.compile(
    r"""4(?:\d{12}|\d{15}|\d{17,18})                   # Visa
    | (?:2(?:2[2-9]|[3-6]\d|7[0-2]))\d{13}             # Mastercard's 2-series
    | [56]\d{15,18}                                    # Mastercard, Maestro, Discover, UnionPay, Elo, Verve
    | 3[47]\d{13}                                      # American Express
    | 3[0689]\d{12}(?:\d{2,5})? | 3[135]\d{14,17}      # Diners Club, JCB
    | (?:2131|1800)\d{11}                              # JCB's old ranges
    | (?:220[0-5]|8[12]\d\d)\d{12,15}                  # Mir, UnionPay, RuPay
    | (?:8600|9704|9792|9860)\d{12}                    # Uzcard, Napas, Troy, Humo
    """,
    re.VERBOSE,
)
_LAYOUTS = {
    *((length,) for length in range(13, 20)),
    *((4, 4, 4, last) for last in range(1, 8)),
    *((4, 4, 4, 4, last) for last in range(1, 4)),
    *((4, 6, 5), (4, 6, 4), (4, 5, 6), (4, 4, 5), (4, 3, 3, 3), (4, 4, 8), (8, 8), (6, 10), (6, 13)),
}
_LAYOUT_STARTS = {layout[:count] for layout in _LAYOUTS for count in range(1, len(layout) + 1)}

_CARD = (
    rf"(?:card|karte|{WORD_START}(?:cc|pan|visa|amex|maestro|discover|diners|jcb|unionpay|uatp|carte|carta"
    "|tarjeta|cartão|kaart)|карт[аыуе]|卡号?|カード(?:番号)?|카드)"
)
_LABELLED_AS_CARD = Cue(rf"{_CARD}n?(?:{NUMBER})?[是为は]?{IS}")
_TALK_OF_PAYING = Cue(rf"(?s:(?:{_CARD}|{WORD_START}(?:pay|paid|charge|credit|debit|bill)).*)")

_GROUP = re.compile("[0-9]+")
_ODDLY_GROUPED = re.compile(r"\d{1,9}([ -])(?:\d{1,9}\1){0,17}\d{1,9}(?![ -]?\d)")
_AMAZON_ORDER = re.compile(r"\d{3}-\d{7}-\d{7}")
_USPS_PARCEL = re.compile(r"(?<!\d)(?<!\d{4} )9[1-5]\d\d(?: \d{4}){4,5} \d\d(?![\d/]| \d{4})")
_GLUED_BEFORE = re.compile(r"[A-Za-z0-9]+\Z")
_GLUED_AFTER = re.compile("[A-Za-z]+")
_CODE = re.compile(r"\A(?:[a-f]+|[A-Z]+|\D*+\d.*)")  # unlike a word, which has only lost its space
_CARD_WORDS = {"cc", "pan", "card", "visa", "amex", "exp", "cvv", "cvc"}


def _find(stretch: str, before: str) -> Iterator[Span]:
    text = _USPS_PARCEL.sub(lambda parcel: "#" * len(parcel[0]), plain(before + stretch))
    return merged(_cards(text, len(before)), len(before))


def _cards(text: str, offset: int) -> Iterator[Span]:
    if (odd := _ODDLY_GROUPED.match(text, offset)) and _is_oddly_grouped_card(text, odd):
        yield odd.span()
    for start, end, digits in _laid_out_as_cards(text, offset):
        # Only the first number of a stretch can have a label.
        known = _ISSUED.fullmatch(digits) or (start == offset and _LABELLED_AS_CARD.precedes(text, start))
        if known and luhn.is_valid(digits) and not _is_something_else(text, start, end, digits):
            yield start, end


def _is_oddly_grouped_card(text: str, number: re.Match[str]) -> bool:
    digits = digits_of(number[0])
    if not 13 <= len(digits) <= 19 or _AMAZON_ORDER.match(number[0]) or not luhn.is_valid(digits):
        return False
    spelt_out = len(number[0]) == 2 * len(digits) - 1  # digit by digit, as a transcript of speech has it
    return bool(spelt_out and _ISSUED.fullmatch(digits)) or _LABELLED_AS_CARD.precedes(text, number.start())


def _laid_out_as_cards(text: str, offset: int) -> Iterator[tuple[int, int, str]]:
    """Gives each run of whole groups that has a card's layout, whatever numbers stand around it."""
    groups = _GROUP.findall(text, offset)
    sizes = tuple(map(len, groups))
    starts = [group.start() for group in _GROUP.finditer(text, offset)]
    for first, start in enumerate(starts):
        for last in range(first, len(groups)):
            layout = sizes[first : last + 1]
            if layout not in _LAYOUT_STARTS:
                break
            if layout in _LAYOUTS:
                yield start, starts[last] + sizes[last], "".join(groups[first : last + 1])


def _is_something_else(text: str, start: int, end: int, digits: str) -> bool:
    if end - start > len(digits):  # grouped as a card is, so no label spares it
        in_a_column = text.count("\n", start, end) > 1
        return in_a_column or _runs_past_a_card(text, end, digits)
    if start >= 2 and text[start - 1] == "." and text[start - 2].isdigit():  # decimal places
        return True
    if _is_part_of_a_code(text, start, end):
        return True
    ambiguous = (len(digits) == 13 and ean.is_valid(digits)) or REFERENCE.precedes(text, start)
    return ambiguous and not _TALK_OF_PAYING.precedes(text, start)


def _runs_past_a_card(text: str, end: int, digits: str) -> bool:
    """Whether 16 digits are the card, and the rest is the month of "12/27" or numbers the next line."""
    extra = len(digits) - 16
    if extra not in (1, 2) or not luhn.is_valid(digits[:16]):
        return False
    return text.startswith("/", end) or text[end - extra - 1] == "\n"


def _is_part_of_a_code(text: str, start: int, end: int) -> bool:
    left = text[start - 1 : start].isalpha() and _GLUED_BEFORE.search(text, max(0, start - 12), start)
    glued = [side[0] for side in (left, _GLUED_AFTER.match(text, end)) if side]
    return any(_CODE.fullmatch(side) and side.lower() not in _CARD_WORDS for side in glued)


DETECTOR = Detector(_STRETCH, _find)
