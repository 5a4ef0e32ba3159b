"""A large body reads as a small one would, however its slices fall."""

import base64
import json
import random
import tracemalloc
from unittest import mock

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapter.config.limits import Limits
from adapter.model.errors import ApiError
from adapter.wire.reading import large, long_string
from adapter.wire.reading.attachments import Attachments
from adapter.wire.reading.body import decode_object

seeded = settings(derandomize=True, deadline=None, database=None)
TRICKY = st.lists(st.sampled_from(['"', "\\", ",", "[", "{", "é", "😀", "\n", "a", '"url":"'])).map("".join)
KEYS = st.sampled_from(["url", "file_data", 'x"url', "input"]) | TRICKY
VALUES = st.recursive(
    TRICKY | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=12
)
SPELLINGS = {
    "plain": lambda text: text,
    "PHP": lambda text: text.replace("/", "\\/"),
    ".NET": lambda text: text.replace("+", "\\u002B"),
    "MIME": lambda text: "\\r\\n".join(text[at : at + 76] for at in range(0, len(text), 76)),
}


def body_with(data_url):
    return bytearray(b'{"input": [{"file_data": "%s"}]}' % data_url.encode())


def read_file(body):
    attachments = Attachments(Limits())
    file = attachments.file(decode_object(body, 64)["input"][0], "part")
    return file, attachments.inline[file.id]


def count(value):
    inner = list(value.values()) if isinstance(value, dict) else value
    return sum(map(count, inner)) + max(len(inner), 1) if isinstance(inner, list) else 0


def in_slices(text, slice_bytes, most_values=10**6, max_depth=64):
    with (
        mock.patch.object(large, "LONG_BYTES", slice_bytes),
        mock.patch.object(long_string, "SLICE_BYTES", 3),
    ):
        return large.decode_large(memoryview(text), most_values, max_depth)


SLICES = st.sampled_from([2, 3, 8, 17, 40])


@seeded
@given(st.dictionaries(KEYS.filter(lambda key: key != "input"), VALUES), st.booleans(), SLICES)
def test_outside_the_items_everything_comes_back_as_it_was(body, ascii_only, slice_bytes):
    text = json.dumps(body, ensure_ascii=ascii_only)

    assert json.dumps(in_slices(text.encode(), slice_bytes), ensure_ascii=ascii_only) == text


def verdict(decode, *arguments):
    try:
        return repr(decode(*arguments))
    except (ValueError, RecursionError):
        return "refused"


@pytest.mark.parametrize("seed", range(4))
def test_damaged_text_is_refused_or_read_as_the_decoder_does(seed):
    rng, read = random.Random(seed), 0
    whole = r"""{"a":[1,[],{"b":[2,"x,]\\"],"c":{}},[3,4]],"b":"\"é\ud83d\ude00",  """
    whole += '"a":[{"a":5,"b":6},[7,8]],"":0}'
    for _ in range(1500):
        text = bytearray(whole.encode())
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(text))
            text[at : at + rng.randrange(2)] = rng.choices(b'[]{},:"\\ 1', k=rng.randrange(2))
        expected = verdict(msgspec.json.decode, text)
        assert verdict(in_slices, text, rng.randrange(8, 30)) == expected, text
        read += expected != "refused"
    assert 300 < read < 1200


@seeded
@given(VALUES, st.booleans(), SLICES)
def test_values_are_counted_and_the_punctuation_of_strings_is_not(value, ascii_only, slice_bytes):
    text = json.dumps(value, ensure_ascii=ascii_only).encode()

    in_slices(text, slice_bytes, most_values=count(value))
    with pytest.raises(large.TooManyValues):
        in_slices(text, slice_bytes, most_values=count(value) - 1)


@pytest.mark.parametrize("padding", [0, 30_000, 200_000])
def test_a_large_body_nests_as_deep_as_a_small_one(padding):
    def nested(depth):
        return b'{"a":%s%s0%s}' % (b"[0," * (depth - 1), b"0," * padding, b"]" * (depth - 1))

    assert decode_object(nested(64), 64) == json.loads(nested(64))
    with pytest.raises(ApiError, match="deeper than 64"):
        decode_object(nested(65), 64)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("slice_bytes", [64, 66, 1000, long_string.SLICE_BYTES])
def test_a_long_file_is_read_in_any_spelling(spelling, slice_bytes):
    data = random.Random(1).randbytes(300_001)
    body = body_with(SPELLINGS[spelling]("data:image/png;base64," + base64.b64encode(data).decode()))

    with mock.patch.object(long_string, "SLICE_BYTES", slice_bytes):
        file, chunks = read_file(body)
        assert (file.media_type, file.size, b"".join(chunks)) == ("image/png", len(data), data)


@pytest.mark.parametrize("flaw", ["!", "é", "\\ud83d", "\\x", "\\\\" * 200_000, "=="], ids=range(6))
def test_a_flaw_deep_in_a_long_file_is_found(flaw):
    with pytest.raises(ApiError, match="not valid base64"):
        read_file(body_with("QUJD" * 100_000 + flaw + "QUJD" * 100_000))


def test_a_long_file_is_never_copied_whole():
    body = body_with("QUJD" * (4 << 20))
    tracemalloc.start()
    try:
        size = sum(map(len, read_file(body)[1]))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert size == 12 << 20 and peak < len(body) / 4
