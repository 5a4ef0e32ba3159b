"""What each kind of client is told of a turn's end. `tests/clients/` shows that it then does not retry."""

import pytest

from adapter.model.journal import End, Header, Withdrawn
from adapter.wire.chat.render import ChatStream
from adapter.wire.frames import DONE, frames
from adapter.wire.habits import CODEX, LIVEKIT, PYDANTIC_AI, USUAL, habits_of
from adapter.wire.responses.socket import SocketStream, message_of
from adapter.wire.responses.stream import ResponseStream
from tests.support import strict

ID = "01a2cee3-4128-7533-9f9d-f276cc47359e"
HEADER = Header(ID, ID, 1.0, "a", "(no reply)")
RAN = [
    "upstream_error", "upstream_timeout", "invalid_output", "turn_interrupted", "store_unavailable",
    "internal_error", "context_length_exceeded", "insufficient_quota", "answer_rewritten",
]  # fmt: skip
NEVER_RAN = ["upstream_unreachable", "upstream_rate_limited", "server_busy"]
VOICE = {"user-agent": "AsyncOpenAI/Python 3.77.0", "x-stainless-read-timeout": "10.0"}
STREAMED = {"input": [], "stream": True, "tools": []}


def ending_in(code):
    if code == "answer_rewritten":
        return [["Oops"], [Withdrawn(0), End("completed", 2.0)]]
    return [[End("failed", 2.0, code, "It failed.")]]


def rendered(stream, batches):
    events = strict.read_events(
        b"".join(frames([event for batch in batches for event in stream.render(batch)], DONE))
    )
    strict.check_events(events)
    return events


def responses(habits, batches):
    events = rendered(ResponseStream(HEADER, habits=habits), batches)
    strict.check_stream(events)
    return events


def chat(habits, batches):
    return rendered(ChatStream(HEADER, habits, include_usage=False), batches)


@pytest.mark.parametrize(
    ("body", "headers", "habits"),
    [
        (STREAMED, {"originator": "codex_vscode"}, CODEX),
        (STREAMED, {"originator": "some-editor", "x-codex-turn-metadata": "{}"}, CODEX),
        ({}, {"user-agent": "LiveKit Agents/1.8.10 (python 3.11.7)"}, LIVEKIT),
        (STREAMED, VOICE, LIVEKIT),
        (STREAMED, VOICE | {"user-agent": "pydantic-ai/2.82.0"}, PYDANTIC_AI),
        (STREAMED, VOICE | {"user-agent": "OpenAI/Python 3.77.0"}, USUAL),
        (STREAMED, VOICE | {"x-stainless-read-timeout": "600"}, USUAL),
        (STREAMED, VOICE | {"x-stainless-read-timeout": "9" * 5000}, USUAL),
        (STREAMED, VOICE | {"x-stainless-read-timeout": "²"}, USUAL),
        (STREAMED | {"stream": False}, VOICE, USUAL),
        ({"input": "hi", "stream": True}, VOICE, USUAL),
        ({"messages": [], "stream": True, "tools": []}, VOICE, USUAL),
        (STREAMED, {}, USUAL),
    ],
)
def test_a_client_is_known_by_its_request(body, headers, habits):
    assert habits_of(body, headers) is habits


@pytest.mark.parametrize("code", RAN)
def test_a_failure_is_final_for_each_and_has_the_numbers_of_a_replay(code):
    *before, error, failed = responses(USUAL, ending_in(code))
    assert (error["error"]["code"], failed["response"]["error"]["code"]) == (code, "server_error")
    assert "error" not in failed

    codex = responses(CODEX, ending_in(code))
    assert (codex[:-1], codex[-1]["response"]["error"]["code"]) == ([*before, error], "invalid_prompt")
    socket = SocketStream(HEADER, habits=CODEX)
    *_, last = (event for batch in ending_in(code) for event in socket.render(batch))
    assert b"".join(message_of(last, None)).startswith(b'{"type":"error","status":400,')

    nested = error.pop("error")
    assert responses(LIVEKIT, ending_in(code)) == [*before, error, failed | {"error": nested}]
    *said, space, raised = chat(LIVEKIT, ending_in(code))
    assert space["choices"][0]["delta"] == {"content": " "}
    assert chat(USUAL, ending_in(code)) == [*said, raised]


@pytest.mark.parametrize("code", NEVER_RAN)
@pytest.mark.parametrize("habits", [CODEX, LIVEKIT])
@pytest.mark.parametrize("front", [responses, chat])
def test_a_turn_that_ran_nothing_is_told_as_usual(front, habits, code):
    assert front(habits, ending_in(code)) == front(USUAL, ending_in(code))


@pytest.mark.parametrize(
    ("end", "code", "without_text"),
    [
        (End("cancelled", 2.0), "turn_cancelled", [CODEX, LIVEKIT, PYDANTIC_AI]),
        (End("incomplete", 2.0, cut_off="content_filter"), "answer_incomplete", [CODEX, LIVEKIT]),
    ],
)
def test_an_unfinished_turn_fails_only_for_those_who_would_mistake_it(end, code, without_text):
    for habits in (USUAL, CODEX, LIVEKIT, PYDANTIC_AI):
        for entries, failing in (([end], without_text), (["Half", end], [CODEX])):
            *_, error, last = responses(habits, [entries])
            told = error["code"] if last["type"] == "response.failed" else last["response"]["status"]
            assert told == (code if habits in failing else end.status)
