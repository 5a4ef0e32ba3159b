"""`limits.output_bytes` also bounds an engine that keeps rewriting its answer, or never ends a call."""

import pytest

from adapter.config.limits import Limits
from adapter.engines import Citation, Done, EngineError, FunctionCall, Text, Tool, WholeText
from adapter.engines.answer.budget import MOST_EVENTS
from tests.engines.replay import Connector, sse

LIMITS = Limits(output_bytes=100_000)


def answer_to(events, **settings):
    async def run(turn, link):
        for event in (*events, Done()):
            yield event

    connector = Connector("workflow", limits=LIMITS, **settings)
    connector.agent.engine.run = run
    connector.run(streamed=False)
    return connector.answer


def test_a_rewrite_counts_only_for_what_it_adds():
    versions = [WholeText("m", letter * 60_000) for letter in "abcdef"]
    assert answer_to(versions) == "f" * 60_000


def test_a_think_block_that_is_said_again_counts_once():
    said = f"<think>{'t' * 45_000}</think>{'a' * 45_000}"
    assert answer_to([Text(said, "m"), WholeText("m", said)], think_tags=True) == "a" * 45_000


def test_a_think_block_that_is_left_out_leaves_no_room_for_text():
    """The journal keeps the reasoning, whatever becomes of its message."""
    events = [WholeText("m", f"<think>{'t' * 60_000}</think>"), WholeText("m", "a" * 60_000)]
    with pytest.raises(EngineError, match="output is larger"):
        answer_to(events, think_tags=True)


DELTAS = [*[Text("x", "second")] * 1000, WholeText("second")]
SOURCES = [WholeText("second", "x" * 1000), *[Citation("u", "", 0, 1, "second")] * 1000]


def rewritten(second, times):
    first, *rewrites = (WholeText("first", str(number % 10)) for number in range(times + 1))
    return [first, *second, WholeText("third", "End."), *rewrites]


@pytest.mark.parametrize("second", [DELTAS, SOURCES], ids=["deltas", "citations"])
def test_what_follows_a_rewritten_message_is_not_given_again_without_end(second):
    assert answer_to(rewritten(second, 9)) == f"9\n\n{'x' * 1000}\n\nEnd."
    with pytest.raises(EngineError, match="rewritten its answer"):
        answer_to(rewritten(second, MOST_EVENTS // 1000 + 1))


def chat_call(fragments):
    def chunk(**function):
        return {"choices": [{"delta": {"tool_calls": [{"index": 0, "id": "c", "function": function}]}}]}

    ending = {"choices": [{"finish_reason": "tool_calls"}]}
    return [chunk(name="find"), *(chunk(arguments=each) for each in fragments)], ending


def responses_call(fragments):
    item = {"type": "function_call", "name": "find", "call_id": "c"}
    more = ({"type": "response.function_call_arguments.delta", "delta": each} for each in fragments)
    return [{"type": "response.output_item.added", "item": item}, *more], {"type": "response.completed"}


def ag_ui_call(fragments):
    start = {"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "find"}
    more = ({"type": "TOOL_CALL_ARGS", "delta": each} for each in fragments)
    return [start, *more], {"type": "RUN_FINISHED"}


@pytest.mark.parametrize(
    ("engine", "call"),
    [("chat-completions", chat_call), ("responses", responses_call), ("ag-ui", ag_ui_call)],
)
def test_arguments_count_before_their_call_is_whole(engine, call):
    def run(*events):
        connector = Connector(
            engine, limits=Limits(output_bytes=2000, upstream_event_bytes=100_000), client_tools=True
        )
        connector.routes.post().mock(return_value=sse(*events, piece_bytes=4096))
        return connector.run(tools=(Tool("find", "", {}),))

    fitting = ['{"q":"', *["x" * 100] * 18, '"}']
    events, ending = call(fitting)
    assert [each.arguments for each in run(*events, ending) if type(each) is FunctionCall] == [
        "".join(fitting)
    ]
    with pytest.raises(EngineError, match=r"connector holds .* limits.output_bytes"):
        run(*call(["x" * 10_000] * 300)[0])
