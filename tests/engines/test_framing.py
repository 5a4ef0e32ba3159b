import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapter.engines import EngineError
from adapter.engines.transport.framing import JsonLines, Lines, ServerSentEvents

seeded = settings(derandomize=True, deadline=None, database=None)
CUTS = st.lists(st.integers(0, 150))


def frames(framer, body, cuts=()):
    edges = [0, *sorted(cuts), None]
    fed = [frame for start, end in itertools.pairwise(edges) for frame in framer.feed(body[start:end])]
    return fed + framer.close()


@seeded
@given(st.text("a\r\n\u2028\u0085\x0b\x0c\x1cé"), CUTS)
def test_only_cr_and_lf_end_a_line_wherever_the_bytes_are_cut(text, cuts):
    *lines, last = re.split(rb"\r\n|\r|\n", text.encode())

    assert frames(Lines(10_000), text.encode(), cuts) == lines + ([last] if last else [])


@seeded
@given(st.sampled_from(["\n", "\r", "\r\n"]), CUTS)
def test_sse_as_servers_send_it(line_end, cuts):
    body = (
        "\ufeffevent: first\ndata: a\u2028b\n\n"
        ": heartbeat\n\n"
        "event: empty\n\n"
        "id: 7\nretry: 5\ndata:tight\ndata:  indented\n\n\n"
        "data: no blank line"
    )

    assert frames(ServerSentEvents(100), body.replace("\n", line_end).encode(), cuts) == [
        ("first", "a\u2028b".encode()),
        ("", b"tight\n indented"),
        ("", b"no blank line"),
    ]


@seeded
@given(
    st.lists(st.sampled_from([b"data: a\n\n", b"data: data: \n", b"event: e\n", b"\n", b"\r", b":", b"b"]))
)
def test_whole_frames_read_as_they_do_a_byte_at_a_time(chunks):
    body, cuts = b"".join(chunks), list(itertools.accumulate(map(len, chunks)))
    slowly = frames(ServerSentEvents(10_000), body, range(len(body)))

    assert frames(ServerSentEvents(10_000), body, cuts) == frames(ServerSentEvents(10_000), body) == slowly


def test_a_frame_goes_out_without_waiting_for_the_lf_of_a_crlf():
    assert ServerSentEvents(100).feed(b"data: 1\r\n\r") == [("", b"1")]


def test_ndjson_skips_blank_lines_and_needs_no_last_line_end():
    assert frames(JsonLines(100), b"\xef\xbb\xbf1\r\n \n\n2", range(10)) == [("", b"1"), ("", b"2")]


@seeded
@given(CUTS)
def test_the_limit_is_on_one_line_however_it_is_cut(cuts):
    assert frames(Lines(20), (b"x" * 20 + b"\n") * 5, cuts) == [b"x" * 20] * 5
    with pytest.raises(EngineError, match=r"upstream_event_bytes \(20\)"):
        frames(Lines(20), b"short\n" + b"x" * 21 + b"\nshort\n", cuts)


@pytest.mark.parametrize("chunk", [b"x" * 10, b"data: xxx\n"], ids=["one line", "many lines"])
def test_an_endless_event_is_refused_before_it_ends(chunk):
    framer = ServerSentEvents(25)
    assert framer.feed(chunk * 2) == []

    with pytest.raises(EngineError, match="larger than"):
        framer.feed(chunk)
