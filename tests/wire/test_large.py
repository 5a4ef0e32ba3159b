"""A large body reads as a small one would, however its slices fall."""

import base64
import json
import random
import tracemalloc
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapter.config.limits import Limits
from adapter.model.errors import ApiError
from adapter.wire.reading import large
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


@seeded
@given(st.dictionaries(KEYS.filter(lambda key: key != "input"), VALUES), st.booleans())
def test_outside_the_items_every_string_comes_back_as_it_was(body, ascii_only):
    with mock.patch.object(large, "LONG_BYTES", 1):
        outline = large.Outline(json.dumps(body, ensure_ascii=ascii_only).encode())
    decoded = json.loads(outline.text)
    outline.fill(decoded)

    assert decoded == body


@seeded
@given(VALUES, st.booleans(), st.sampled_from([8, 10, 16]))
def test_values_are_counted_and_the_punctuation_of_strings_is_not(value, ascii_only, slice_bytes):
    text = json.dumps(value, ensure_ascii=ascii_only).encode()

    with mock.patch.object(large, "SLICE_BYTES", slice_bytes):
        assert large.has_more_values(text, count(value) - 1) and not large.has_more_values(text, count(value))


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("slice_bytes", [64, 66, 1000, large.SLICE_BYTES])
def test_a_long_file_is_read_in_any_spelling(spelling, slice_bytes):
    data = random.Random(1).randbytes(300_001)
    body = body_with(SPELLINGS[spelling]("data:image/png;base64," + base64.b64encode(data).decode()))

    with mock.patch.object(large, "SLICE_BYTES", slice_bytes):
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
