"""JSON in pieces is the JSON that msgspec gives."""

import json
import random

import msgspec
import pytest

from adapter.model import pieces
from adapter.model.events import ToolCall
from adapter.model.journal import End, Header
from adapter.wire.frames import DONE, frames
from adapter.wire.responses.stream import ResponseStream
from tests.support import strict


class Tagged(msgspec.Struct, tag="tagged", omit_defaults=True, rename={"inner": "in"}):
    inner: object
    usual: int = 0


def any_value(rng, depth=4):
    if not depth or rng.random() < 0.2:
        words = "".join(rng.choices('ab"\\\n\u2028é💡', k=rng.choice([0, 3, 200])))
        return rng.choice([words, pieces.LongText([words[:1], words[1:]]), None, True, 0, -1.5, 10**30])
    inner = [any_value(rng, depth - 1) for _ in range(rng.randrange(5))]
    named = {rng.choice(["", "é\n", "k" * 50]) + str(rng.randrange(9)): value for value in inner}
    return rng.choice([inner, tuple(inner), named, Tagged(inner), dict(enumerate(inner))])


@pytest.mark.parametrize("seed", range(5))
def test_pieces_are_whole_characters_and_add_up(monkeypatch, seed):
    monkeypatch.setattr(pieces, "PIECE_SIZE", 16)
    rng = random.Random(seed)
    for value in (any_value(rng) for _ in range(100)):
        said = "".join(piece.decode() for piece in pieces.json_pieces(value))
        assert said == msgspec.json.encode(value, enc_hook=str).decode()


def test_a_long_text_comes_in_short_pieces():
    parts = ["é" * 1_000_000, *["a\n"] * 100_000]
    made = list(pieces.json_pieces(Tagged([pieces.text_of(parts)])))
    assert b"".join(made) == msgspec.json.encode(Tagged(["".join(parts)]))
    assert max(map(len, made)) < 5 * pieces.PIECE_SIZE


LONG = "é" * 300_000
HEADER = Header("01a2b738-0689-777d-a9d4-f0beb5bc9cfa", "t", 1.0, "m", "none")


@pytest.mark.parametrize(
    "entries",
    [[LONG], ["é" * 1000] * 300, [ToolCall("c", "find", f'{{"q":"{LONG}"}}')]],
    ids=["a delta", "many deltas", "a call"],
)
def test_a_stream_comes_in_short_pieces_whatever_its_engine_makes_long(entries):
    stream = ResponseStream(msgspec.structs.replace(HEADER, show_tools=True))
    written = list(frames(stream.render([*entries, End("completed", 2.0)]), DONE))

    assert max(map(len, written)) < 6 * pieces.PIECE_SIZE
    assert LONG in json.dumps(strict.read_events(b"".join(written))[-1], ensure_ascii=False)
