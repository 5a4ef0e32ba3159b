"""The groupings that mark a national phone number, and those that mark some other number.

The numbering plans cannot decide this: nearly any ten digits are a valid number in some country.
"""

import re

from adapter.rules.detectors.characters import digits_of

_DAY, _MONTH, _YEAR = r"(?:0?[1-9]|[12]\d|3[01])", "(?:0?[1-9]|1[0-2])", r"(?:19|20)\d\d"
_BYTE = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_TIME = r"[0-2]?\d\.[0-5]\d"
_OTHER_NUMBER = re.compile(
    rf"""(?<![\d.])(?<!\+\d[ -])(?<!\+\d\d[ -])(?<!\+\d\d\d[ -])(?:
      {_YEAR}(?P<a>[-./]){_MONTH}(?P=a){_DAY}
    | {_DAY}(?P<b>[-./]){_DAY}(?P=b){_YEAR}
    | (?<!\d-){_DAY}(?P<c>[./]){_DAY}(?P=c)\d\d
    | (?:{_MONTH}[./])?{_YEAR}\ ?-\ ?(?:{_MONTH}[./])?{_YEAR}
    | {_TIME}\ ?-\ ?{_TIME}
    | {_BYTE}(?:\.{_BYTE}){{3}}
    | \d{{3}}-\d{{7}}-\d{{7}}                                # an order at Amazon
    | (?<!\+)(?!00)\d{{4}}(?:\ \d{{4}}){{3,}}(?:\ \d{{1,3}})?  # a card, an IBAN or a parcel
    )(?!\.?\d)""",
    re.VERBOSE,
)

_DISTINCTIVE = re.compile(
    r"""(?:
      (?:1[ .-]?)?(?:\(\d{3}\)[ -]?\d{3}[ .-]?\d{4}                 # North America
                    |\d{3}(?:[./-]|\ -\ )\d{3}(?:[.-]|\ -\ )\d{4}
                    |[2-9]\d\d[ -]\d{3}[ -]\d{4})
    | (?:8\ ?)?\(\d{3,4}\)\ ?\d{2,3}[ -]\d\d[ -]\d\d                # Russia and its neighbours
    | 8[ -]\d{3,4}[ -]\d{2,3}[ -]\d\d[ -]\d\d
    | \([1-9]\d\)\ ?(?:9\ ?)?\d{3,4}[ -]?\d{4}                      # Brazil, Mexico
    | 1[3-9]\d(?P<gap>[ -])\d{4}(?P=gap)\d{4}                       # a mobile in China
    | (?<!\d\ )[6-9]\d{4}[ -]\d{5}(?!\ \d{5}\b(?!\ \d{5}))          # a mobile in India
    | (?<!\d\ )[6-9]\d\d\ \d\d\ \d\d\ \d\d                          # Spain
    )(?!\d)""",
    re.VERBOSE,
)
# Most of the world dials a 0 before the area code.
_AREA = re.compile(r"\(0\d{1,5}\)[ -]?|0[1-9]\d{0,4}(?:\ ?[/-]\ ?|[ .]|\ ?\((?=\d{1,4}\)))")
_GROUP = re.compile(r"(\d{2,8})(?!\d)(?:\) ?|[ .-])?")
_NOT_A_PHONE = re.compile(r"\d{5}-\d{4}|\d+\.\d+|\d{3}-\d\d-\d{4}|\d+[/-](?:19|20)\d\d[/-]\d{5,}")
_SECOND_NUMBER = re.compile(r"0\d(?: \d\d){4}(?! [1-9]\d\b)")


def without_other_numbers(text: str) -> str:
    """Covers dates, addresses and the like, so that no part of one is read as a phone number."""
    return _OTHER_NUMBER.sub(lambda other: "~" * len(other[0]), text)


def national_shape_end(text: str, start: int, *, next_in_a_list: bool) -> int | None:
    """Gives the end of the national number that begins at `start`, if one does."""
    if distinctive := _DISTINCTIVE.match(text, start):
        return distinctive.end()
    if not (area := _AREA.match(text, start)):
        return None
    end, position, count = None, area.end(), len(digits_of(area[0]))
    while (group := _GROUP.match(text, position)) and (count := count + len(group[1])) <= 12:
        position = group.end()
        if count >= 9:
            end = group.end(1)
    if not end or _NOT_A_PHONE.fullmatch(text, start, end):
        return None
    return end if next_in_a_list or not _is_part_of_a_row(text, start, end) else None


def _is_part_of_a_row(text: str, start: int, end: int) -> bool:
    """Tells a piece of "1 050 000 000" or of "03 11 24 35 41 49" from "06 12 34 56 78"."""
    groups = text[start:end].split(" ")
    if len(groups) < 3 or len(groups[0]) != len(groups[1]):
        return False
    after_digits = text[max(0, start - 2) : start].rstrip(" ")[-1:].isdigit()
    return after_digits or (len(groups) == 6 and not _SECOND_NUMBER.match(text, end - 2))
