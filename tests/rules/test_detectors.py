"""The built-in detectors: the named cases, the figures in the manual, and what a stream needs of them."""

import subprocess
import sys
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapter.expressions import patterns, prefixes
from adapter.rules.detectors import NAMES, detector
from tests.rules.detector_set import speed, values
from tests.rules.detector_set.samples import PARTS, samples, written
from tests.rules.detector_set.scoring import false_hits, misses, spans

# The figures of docs/detectors.md, by part, detector and source. All others are 0.
MOST_MISSES = {
    ("tuning", "phone", "national, cue"): 17,
    ("tuning", "phone", "national, no cue"): 108,
    ("held_out", "card", "written"): 1,
    ("held_out", "email", "written"): 1,
    ("held_out", "phone", "written"): 3,
    ("held_out", "phone", "international"): 1,
    ("held_out", "phone", "national, cue"): 17,
    ("held_out", "phone", "national, no cue"): 119,
    ("held_out", "phone", "Faker, no cue"): 48,
}
MOST_FALSE_HITS = {("held_out", "phone", "written"): 1}
PIECES = [
    *"0149 -./()+@%\\\n,xＡ４\u00a0é卡",
    "4111 ",
    "4111111111111111",
    "DE89",
    "%20",
    "%2B",
    "%40",
    "a.co",
]
PIECES += ["370400440532013000", "tel ", "card ", "415-555-2671", "+44 20 7946 0958", "\n\n", "\r\n"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


def stretches(name, text):
    return [match[0].decode() for match in patterns.compiled(detector(name).stretch).finditer(text.encode())]


@pytest.mark.parametrize("sample", written("tuning"), ids=lambda sample: sample.text)
def test_a_named_case_is_found_exactly_or_left_alone(sample):
    names = {name for name, _, _ in sample.labels} or NAMES
    assert [(name, *span) for name in names for span in spans(name, sample.text)] == sample.labels


@pytest.mark.parametrize("number", values.TEST_CARDS)
def test_published_test_cards(number):
    for text in (number, values.in_fours(number), values.in_fours(number, "-")):
        assert spans("card", text) == [(0, len(text))]


def test_no_number_before_or_after_a_card_uncovers_a_part_of_it():
    random = Random(1)
    for _ in range(500):
        card = values.card(random)
        text = values.filled(random, "#### ") + card + values.filled(random, " #### ###")
        assert any(start <= 5 and 5 + len(card) <= end for start, end in spans("card", text)), text


@pytest.mark.parametrize("part", PARTS)
def test_the_figures_in_the_manual_are_ceilings(part):
    texts = samples(part)
    for name in NAMES:
        for count, most in ((misses, MOST_MISSES), (false_hits, MOST_FALSE_HITS)):
            for source, wrong in count(name, texts).items():
                assert sum(wrong) <= most.get((part, name, source), 0), (name, count.__name__, source)


@pytest.mark.parametrize("name", NAMES)
@settings(deadline=None)
@given(text=TEXTS)
def test_spans_are_in_order_and_within_their_stretch(name, text):
    for stretch in stretches(name, text):
        edges = [edge for span in detector(name).find(stretch, text[:64]) for edge in span]
        assert edges == sorted(set(edges)) and all(0 <= edge <= len(stretch) for edge in edges)
        assert "\n\n" not in stretch.replace("\r", "").replace(" ", "")


@pytest.mark.parametrize("name", NAMES)
def test_prose_has_no_stretch(name):
    assert stretches(name, speed.PROSE + "ご注文は3日に発送しました。") == []


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "prose",
    [
        speed.PROSE,
        "Send DE89 3704 0044 0532 0130 00 to me if it is ok by you and we can all go on to the next one",
        "It is 12 or so and we do not yet know if it is to be any more than that at all",
        "ご注文は3日に発送しましたのでもうしばらくお待ちください" * 3,
        "您的订单已经发货请耐心等待" * 5,
        "คำสั่งซื้อของคุณถูกจัดส่งแล้ว" * 3,
    ],
)
def test_a_stream_holds_back_little_prose(name, prose):
    unfinished = patterns.compiled(prefixes.beginnings(detector(name).stretch) + r"\z")
    held = [unfinished.search(prose[:end].encode())[0].decode() for end in range(len(prose))]
    assert max(sum(map(str.isalpha, tail)) for tail in held) <= 20


@pytest.mark.parametrize("name", NAMES)
def test_time_is_linear(name):
    for unit in speed.UNITS:
        short, long = (speed.seconds(name, unit, size) for size in (2_000, 20_000))
        assert long < 30 * short + 0.05, unit


def test_a_detector_loads_only_its_own_library():
    script = "import sys; from adapter.rules.detectors import *; detector('email'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "adapter.rules.detectors.email" in loaded and not {"phonenumbers", "stdnum"} & set(loaded)


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match="there are card, iban, email, phone"):
        detector("base")
