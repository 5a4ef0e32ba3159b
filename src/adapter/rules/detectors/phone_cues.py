"""The words that make a phone number of bare or oddly grouped digits."""

from adapter.rules.detectors.cues import IS, MARKS, REFERENCE, WORD_START, Cue

_NOUNS = (
    r"(?:tele|cell|home|work|mobile|contact)?phones?|t[eé]l|tlf|t[eé]l[eé](?:phone|fono?|foon|fone)"
    "|mobile?|mob|cell|landline|fax|hotline|whatsapp|sms|msisdn|handy|portable|m[oó]vil|celular|cellulare"
    "|ruf|ph|callback"
)
_UNSPACED = "电话|電話|手机|手機|携帯|連絡先|전화|휴대폰|연락처|โทร|телефон|тел[.:]|هاتف|फ़ोन|फोन|मोबाइल"
_VERBS = "call|called|calling|ring|dial|text|texted|reach|reached|contact|anrufen|appelez|llam[ae]r?|llámame"
_LISTED = r"""(?:[0-9 ()+.-]{7,20}(?:[,;/"' ]|or|and)+)*"""  # the numbers before this one, in a list

_PHONE = Cue(
    "(?:"
    rf"{WORD_START}(?:{_NOUNS})(?:number|nummer|no|nr)?(?:[^a-z0-9]+[a-z'’]+){{0,5}}[0-9]?[^a-z0-9]{{0,8}}"
    rf"|(?:{_UNSPACED})[^0-9\n]{{0,10}}"
    rf"|{WORD_START}(?:{_VERBS})(?: (?:me|us|him|her|them|back))*"
    rf"(?:(?: [^ ]+){{0,4}} (?:at|on|au|al))?{MARKS}"
    rf"|{WORD_START}(?:my|his|her|our|their|your|contact|new|home|work|office)[ _]?number{IS}"
    f"){_LISTED}"
)
# "The phone costs", "the mobile app has".
_SOMETHING_ELSE = Cue(
    rf"{WORD_START}(?:costs?|price|sold|has|have|had|about|over|total|version|account|id|ord|inv){IS}"
)


def says_phone(text: str, position: int) -> bool:
    return (
        _PHONE.precedes(text, position)
        and not REFERENCE.precedes(text, position)
        and not _SOMETHING_ELSE.precedes(text, position)
    )
