"""Texts that cost a detector the most, each a short unit repeated, and the time that they take."""

import time

from tests.rules.detector_set.scoring import spans

PROSE = "Thanks for your order of 3 items on 4 March. It is on its way, and should be with you by 10 am. "
UNITS = (
    *("1 ", "1", "4111 ", "4111 1111 1111 1111, ", "4111111111111111,", "1234567,", "01 ", "(0", "1.", "+1 "),
    *("+49 ", "0049 ", "+14155552671 ", "415-555-2671 ", "tel 1234567 ", "020 7946 0958, ", "１ "),
    "001" + " 1" * 14 + " ",
    *("a@", "a", "a.", "a@b.co ", "a@b.", "%40", "DE89", "DE89 ", "GB82 WEST ", "DE89370400440532013000,"),
)


def seconds(name, unit, size):
    """Gives the processor time for a text of `size` bytes."""
    text = unit * (size // len(unit.encode()))
    started = time.process_time()
    spans(name, text)
    return time.process_time() - started
