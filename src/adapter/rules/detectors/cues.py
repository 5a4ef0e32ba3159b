"""What the words before a number say about it."""

from adapter.expressions import patterns
from adapter.rules.detectors.base import CONTEXT


class Cue:
    """A pattern, in lower case, for how the text before a number ends."""

    def __init__(self, pattern: str) -> None:
        self._pattern = patterns.compiled(f"(?:{pattern})$")

    def precedes(self, text: str, position: int) -> bool:
        before = text[max(0, position - CONTEXT) : position]
        return self._pattern.search(before.lower().encode(errors="replace")) is not None


WORD_START = "(?:^|[^a-z])"
MARKS = r"""[\s:=#*_`"'|.(\[-]*"""  # between a label and its value, in prose, Markdown or JSON
NUMBER = rf"{MARKS}(?:numbers?|num|no|nr|id|code|nummer|#)"
IS = rf"(?:{MARKS}(?:is|was|ist|lautet|est|es))?{MARKS}"

_THINGS = (
    "order|invoice|parcel|package|shipment|ticket|case|booking|confirmation|transaction|receipt|part|item"
    "|product|model|build|trace|request|bestell|bestellung|rechnungs?|sendungs?|commande|facture|pedido"
)
_CODES = "tracking|waybill|awb|serial|sku|isbn|ean|gtin|upc|imei|timestamp|ups|usps|fedex|dhl"

# "order number is" and "order" label a number. "Use this for the order:" and "the order is" do not.
REFERENCE = Cue(
    rf"{WORD_START}(?:(?:{_THINGS}){NUMBER}{IS}|(?:{_THINGS}) |(?:{_CODES})(?:{NUMBER})?{IS})"
    rf"|(?:订单号|訂單號|单号|注文番号|追跡番号)[是为は]?{MARKS}"
)
