"""A text is redacted the same wherever it is cut, and no more of it waits than could become a match."""

import itertools
import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from adapter.config.rules import Redact
from adapter.model.errors import ConfigError
from adapter.rules.text.edits import applied, edits_between, one_edit
from adapter.rules.text.redaction import Redaction
from adapter.rules.text.scanner import Scanner

ALL = ("card", "iban", "email", "phone")
ATOMS = [
    *"abé1 .",
    *(r"\d", r"\w", r"\s", r"\b", r"\B", "^", "$", r"\pL", r"\p{Nd}", r"\x61", r"\x{e9}", r"\141", r"\n"),
    *("[ab]", "[^a]", "[]a]", "[^]a]", r"[\]a]", "[[:digit:]b]", "[(|]", r"\Qa.\E", r"\(", "{", "a{,2}"),
]
PATTERNS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.one_of(
        st.lists(inner, min_size=2, max_size=4).map("".join),
        st.builds("(?:{}|{})".format, inner, inner),
        st.builds("({}){}".format, inner, st.sampled_from(["*", "+", "?", "+?", "{2}", "{1,3}", "{2,}"])),
        st.builds("{}{})".format, st.sampled_from(["(?i:", "(?s:", "(?m:", "(?P<n>", "((?U)"]), inner),
    ),
    max_leaves=6,
)
PIECES = st.lists(st.text("aabAé1 .\n](", min_size=1, max_size=4), max_size=14)
WORDS = ["4111", "1111", "1111 1111", " ", "-", "+44 20", " 7946 0958", "ann", "@", "example.com", "call "]
WORDS += [
    "DE89 3704 0044",
    " 0532 0130 00",
    "é",
    "。",
    ".",
    "\n",
    "order ",
    "4111111111111111",
    "(415) 555-2671",
]


def redaction(pattern=None, detect=()):
    return Redaction(Redact(pattern=pattern, detect=detect, replacement="<>"))


def streamed(redacting, pieces):
    """The result, and how much was waiting after each piece."""
    scanner, edits, waiting, seen = Scanner(redacting), [], [], 0
    for piece in pieces:
        edits += scanner.add(piece)
        assert not edits or edits[-1].end <= scanner.settled
        waiting.append((seen := seen + len(piece)) - scanner.settled)
    return applied("".join(pieces), edits + scanner.end()), waiting


@settings(max_examples=1500, derandomize=True, deadline=None)
@given(PATTERNS, PIECES)
def test_any_pattern_gives_in_pieces_what_it_gives_whole(pattern, pieces):
    try:
        redacting = redaction(pattern)
    except ConfigError:
        assume(False)
    assert streamed(redacting, pieces)[0] == redacting.text("".join(pieces))


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(WORDS), max_size=30), st.integers(1, 9), st.sampled_from([None, r"1 1|m\.+"]))
def test_the_detectors_give_in_pieces_what_they_give_whole(words, size, pattern):
    text, redacting = "".join(words), redaction(pattern, ALL)
    pieces = [text[at : at + size] for at in range(0, len(text), size)]
    assert streamed(redacting, pieces)[0] == redacting.text(text)


@pytest.mark.parametrize(
    "prose",
    [
        "Your brass lamp left our store on 4 January 2027, and should be with you in 2 to 3 days. " * 20,
        "真鍮のランプは一月四日に発送されました。二、三日でお手元に届く予定です。" * 20,
        "1. **Unpack** the lamp (carefully!)\n2. See https://example.com/care for more.\n" * 20,
    ],
)
def test_under_the_detectors_a_few_words_of_prose_wait(prose):
    result, waiting = streamed(redaction(detect=ALL), prose)
    assert result == prose and max(waiting) <= 32


@pytest.mark.parametrize(
    ("pattern", "text", "waits"),
    [
        (r"\d{13,}", "Some words, 12", "12"),
        ("(?i)project lumen", "The Project L", "Project L"),
        ("(?i)project lumen", "The Project X", ""),
        ("(?s)BEGIN.*END", "a BEGIN b END c", "BEGIN b END c"),
        ("x", '[1, 2] show "it"', ""),
        ("x", '{"so far": [1, tru', '{"so far": [1, tru'),
        ('"[^"]*"', 'a "b" and more', ""),
        pytest.param("a{1000}" * 300, "all of this", "all of this", id="too large to follow"),
    ],
)
def test_only_what_could_become_a_match_waits(pattern, text, waits):
    assert streamed(redaction(pattern), text)[1][-1] == len(waits)


def test_matches_that_overlap_leave_nothing_of_either():
    assert redaction("1111 and", ["card"]).text("4111 1111 1111 1111 and more") == "<> more"


def test_a_long_wait_is_not_read_again_for_each_piece():
    redacting, read = redaction("(?s)BEGIN.*END"), []
    settled = redacting.settled
    redacting.settled = lambda data, start, **how: read.append(len(data)) or settled(data, start, **how)
    assert streamed(redacting, ["BEGIN", *["word "] * 50_000, "END."])[0] == "<>."
    assert sum(read) < 12 * 250_000


@pytest.mark.parametrize(
    ("pattern", "given_json", "wanted"),
    [
        (None, '{"card": 4111111111111111, "n": 1.5}', {"card": "<>", "n": 1.5}),
        (None, "[1,4111111111111111,2]", [1, "<>", 2]),
        (None, " [1e21, null, 4111111111111111]\n", [1e21, None, "<>"]),
        (None, r'{"to": "Hi,\nann@example.com"}', {"to": "Hi,\n<>"}),
        (None, r'{"to": "ann\u0040example.com"}', {"to": "<>"}),
        (None, r'{"ann@example.com": "{\"card\": 4111111111111111}"}', {"<>": '{"card": "<>"}'}),
        (r'pin": "\d+', '{"pin": "1234", "a": 1}', {"<>": "<>", "a": 1}),
        (r"^\d{4}$", '["1234", "12345"]', ["<>", "12345"]),
        (r'n", "\\', r'["ann", "\tb"]', ["an<>", "<>tb"]),
    ],
)
def test_json_stays_json(pattern, given_json, wanted):
    redacting = redaction(pattern, ALL)
    assert json.loads(redacting.text(given_json)) == wanted
    assert json.loads(streamed(redacting, given_json)[0]) == wanted


def test_json_lines_stay_json():
    assert redaction(detect=ALL).text('{"a": 4111111111111111}\n[1]\n') == '{"a": "<>"}\n[1]\n'


def test_a_match_spans_a_message_that_only_opens_like_json():
    scanner, messages = Scanner(redaction("(?s)1.*END")), ("[0, 1", "more END.")
    edits = [
        *scanner.add(messages[0]),
        *scanner.end_message("\n\n"),
        *scanner.add(messages[1]),
        *scanner.end(),
    ]
    assert applied("\n\n".join(messages), edits) == "[0, <>."


def test_the_edits_of_a_long_and_repetitive_text_are_only_what_has_changed():
    old = "Ask Ann Lee, who has the lamp. " * 5000
    edits = edits_between(old, old.replace("Ann Lee", "<PERSON>"))
    assert {old[start:end] for start, end, _ in edits} == {"Ann Lee"} and len(edits) == 5000


def test_a_replacement_is_escaped_in_json():
    redacting = Redaction(Redact(pattern="x", replacement='"\\'))
    assert json.loads(redacting.text('["axb"]')) == ['a"\\b']


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.text("ab c.", min_size=1, max_size=12), st.text("ab c.", max_size=12))
def test_the_edits_between_two_texts_turn_one_into_the_other(old, new):
    edits = edits_between(old, new)
    assert applied(old, edits) == applied(old, [one_edit(old, new)]) == new
    assert all(start < end for start, end, _ in edits)
    assert all(a.end <= b.start for a, b in itertools.pairwise(edits))
