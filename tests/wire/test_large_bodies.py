"""A large body reads as a small one would, wherever its inline files are."""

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
from adapter.wire.reading import attachments, inline_files
from adapter.wire.reading import body as bodies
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
    reader = Attachments(Limits())
    file = reader.file(decode_object(body, Limits(text_bytes=100))[0]["input"][0], "part")
    return file, reader.inline[file.id]


def count(value):
    inner = [*value, *value.values()] if isinstance(value, dict) else value
    return sum(map(count, inner)) + max(len(inner), 1) if isinstance(inner, list) else 0


def as_if_large(text):
    """Decodes a short text, in which any string of two bytes may be a file."""
    with mock.patch.object(bodies, "PIECE_SIZE", 0), mock.patch.object(inline_files, "SHORTEST_FILE", 2):
        return decode_object(text, Limits())[0]


@seeded
@given(st.dictionaries(KEYS, VALUES), st.booleans())
def test_all_but_long_files_comes_back_as_it_was(body, ascii_only):
    text = json.dumps(body, ensure_ascii=ascii_only)

    assert json.dumps(as_if_large(text.encode()), ensure_ascii=ascii_only) == text


def verdict(decode, *arguments):
    try:
        return repr(decode(*arguments))
    except (ValueError, ApiError):
        return "refused"


@pytest.mark.parametrize("seed", range(4))
def test_damaged_text_is_refused_or_read_as_the_decoder_does(seed):
    rng, read = random.Random(seed), 0
    whole = r"""{"a":[1,[],{"url":"x,]\\","c":{}},[3,4]],"url":"\"é\ud83d\ude00",  """
    whole += '"a":[{"a":5,"b":6},[7,8]],"":0}'
    for _ in range(1500):
        text = bytearray(whole.encode())
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(text))
            text[at : at + rng.randrange(2)] = rng.choices(b'[]{},:"\\ 1', k=rng.randrange(2))
        expected = verdict(msgspec.json.decode, text)
        assert verdict(as_if_large, text) == expected, text
        read += expected != "refused"
    assert 300 < read < 1200


@seeded
@given(VALUES, st.booleans(), st.sampled_from([1, 2, 3, 8, 17, 40]))
def test_values_are_counted_and_the_punctuation_of_strings_is_not(value, ascii_only, piece_size):
    text = json.dumps({"a": value}, ensure_ascii=ascii_only).encode()
    most = count({"a": value})

    with mock.patch.multiple(bodies, PIECE_SIZE=piece_size, MOST_VALUES=most):
        decode_object(text, Limits())
    with (
        mock.patch.multiple(bodies, PIECE_SIZE=piece_size, MOST_VALUES=most - 1),
        pytest.raises(ApiError, match="JSON values"),
    ):
        decode_object(text, Limits())


@pytest.mark.parametrize("padding", [0, 30_000, 200_000])
def test_a_large_body_nests_as_deep_as_a_small_one(padding):
    def nested(depth):
        return b'{"a":%s%s0%s}' % (b"[0," * (depth - 1), b"0," * padding, b"]" * (depth - 1))

    assert decode_object(nested(64), Limits())[0] == json.loads(nested(64))
    with pytest.raises(ApiError, match="deeper than 64"):
        decode_object(nested(65), Limits())


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("characters", [64, 66, 1000, attachments.CHUNK_CHARACTERS])
def test_a_long_file_is_read_in_any_spelling(spelling, characters):
    data = random.Random(1).randbytes(300_001)
    body = body_with(SPELLINGS[spelling]("data:image/png;base64," + base64.b64encode(data).decode()))

    with mock.patch.object(attachments, "CHUNK_CHARACTERS", characters):
        file, chunks = read_file(body)
        assert (file.media_type, file.size, b"".join(chunks)) == ("image/png", len(data), data)


@pytest.mark.parametrize("flaw", ["!", "é", "\\ud83d", "\\x", "\\\\" * 200_000, "=="], ids=range(6))
def test_a_flaw_deep_in_a_long_file_is_found(flaw):
    with pytest.raises(ApiError, match="not valid base64"):
        read_file(body_with("QUJD" * 100_000 + flaw + "QUJD" * 100_000))


def test_no_more_than_one_file_is_copied_at_a_time():
    body = b'{"input": [%s]}' % b",".join([b'{"file_data": "%s"}' % (b"QUJD" * (1 << 18))] * 16)
    reader = Attachments(Limits())
    tracemalloc.start()
    try:
        for part in decode_object(body, Limits())[0]["input"]:
            reader.file(part, "part")
        size = sum(len(chunk) for chunks in reader.inline.values() for chunk in chunks)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert size == 12 << 20 and peak < len(body) / 4
