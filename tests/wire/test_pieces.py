"""JSON in pieces is the JSON that msgspec gives."""

import json
import random

import msgspec
import pytest

from adapter.model import pieces
from adapter.model.journal import End, Header
from adapter.wire.responses.render import CreatorFields
from adapter.wire.responses.stream import ResponseStream
from tests.support import strict


class Tagged(msgspec.Struct, tag="tagged", omit_defaults=True, rename={"inner": "in"}):
    inner: object
    usual: int = 0


def any_value(rng, depth=4):
    if not depth or rng.random() < 0.2:
        words = "".join(rng.choices('ab"\\\n\u2028é💡', k=rng.choice([0, 3, 200])))
        return rng.choice([words, words, None, True, 0, -1.5, 10**30])
    inner = [any_value(rng, depth - 1) for _ in range(rng.randrange(5))]
    named = {rng.choice(["", "é\n", "k" * 50]) + str(rng.randrange(9)): value for value in inner}
    return rng.choice([inner, tuple(inner), named, Tagged(inner), dict(enumerate(inner))])


@pytest.mark.parametrize("seed", range(5))
def test_pieces_are_whole_characters_and_add_up(monkeypatch, seed):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 16)
    rng = random.Random(seed)
    for value in (any_value(rng) for _ in range(100)):
        said = "".join(piece.decode() for piece in pieces.json_pieces(value))
        assert said == msgspec.json.encode(value).decode()


def test_a_long_text_comes_in_short_pieces():
    parts = ["é" * 1_000_000, *["a\n"] * 100_000]
    made = list(pieces.json_pieces(Tagged([pieces.text_of(parts)])))
    assert b"".join(made) == msgspec.json.encode(Tagged(["".join(parts)]))
    assert max(map(len, made)) < 3 * pieces.PIECE_BYTES


def test_sorted_pieces_give_the_fingerprint_of_the_whole():
    value = [{"b": {"é": 1, "z": 2, "💡": 3, "\uffff": 4}, "a": "x" * 100_000}]
    assert b"".join(pieces.json_pieces(value, sort=True)) == msgspec.json.encode(value, order="sorted")


LONG = "é" * 300_000
HEADER = Header("01a2b738-0689-777d-a9d4-f0beb5bc9cfa", "t", 1.0, "m", "none")


@pytest.mark.parametrize(
    ("metadata", "instructions", "entries"),
    [({}, None, [LONG]), ({}, None, ["é" * 1000] * 300), ({}, LONG, ["hi"]), ({"a": LONG}, None, ["hi"])],
    ids=["a delta", "many deltas", "the instructions", "the header"],
)
def test_a_stream_comes_in_short_pieces_whatever_makes_it_long(metadata, instructions, entries):
    header = msgspec.structs.replace(HEADER, metadata=metadata)
    stream, written = ResponseStream(header, CreatorFields(instructions)), []
    for entry in [*entries, End("completed", 2.0)]:
        frames = stream.render([entry])
        written += [frames] if isinstance(frames, bytes) else frames

    assert max(map(len, written)) < 4 * pieces.PIECE_BYTES
    assert LONG in json.dumps(strict.read_events(b"".join(written))[-1], ensure_ascii=False)
