"""The caller's tools, results, files and progress, in the ways of servers that the tests do not run."""

import json

import pytest

from adapter.engines import Done, Failure, Message, Pause, Text, ToolCall, ToolResult
from adapter.model.events import FunctionCall, MadeFile, Progress
from adapter.model.offer import Format, Tool
from adapter.model.turn import NOT_RUN, FunctionResult
from tests.engines.replay import only, sent, sse
from tests.engines.test_ag_ui import FINISHED, Server, calling, event, say, snapshot, used

LOCATE, RING = Tool("locate", "Find the phone.", {"type": "object"}), Tool("ring", "", {"type": "object"})
ASK = event("TOOL_CALL_CHUNK", toolCallId="c", toolCallName="locate")
CALL, SHOWN_CALL = FunctionCall("c", "locate"), ToolCall("c", "locate")
RESULTS = (FunctionResult(CALL, "Oslo"),)
RESULT = {"role": "tool", "toolCallId": "c", "content": "Oslo"}
ANSWERED = (
    Message("1", "user", "Where?"),
    Message("2", "assistant", "", steps=(SHOWN_CALL, ToolResult("c", "Oslo"))),
)
CALL_ONE = "You must call this or another tool. Do not answer in plain text."
BRIEF = "<instructions>\nBe brief.\n</instructions>\n\n"


def user(text):
    return {"role": "user", "content": text}


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        (None, {"locate": "Find the phone.", "ring": ""}),
        ("auto", {"locate": "Find the phone.", "ring": ""}),
        ("none", {}),
        (
            "required",
            {
                "locate": f"Find the phone.\n\n{CALL_ONE}",
                "ring": CALL_ONE,
            },
        ),
        (
            {"type": "function", "name": "ring"},
            {"ring": "You must call this tool. Do not answer in plain text."},
        ),
    ],
)
def test_the_list_of_tools_says_the_choice(choice, expected):
    server = Server(sse(FINISHED))

    server.run(tools=(LOCATE, RING), tool_choice=choice)

    assert {tool["name"]: tool["description"] for tool in sent(server.runs)["tools"]} == expected


@pytest.mark.parametrize(
    ("reply", "before"),
    [
        pytest.param(sse(ASK, say("Asking."), FINISHED), ["Asking."], id="text after it"),
        pytest.param(sse({**ASK, "subagentRunId": "s"}, FINISHED), [], id="a sub-agent's"),
        pytest.param(sse(snapshot({"id": "m", **calling(CALL)}), FINISHED), [], id="only in a snapshot"),
        pytest.param(
            sse(ASK, snapshot({"id": "m", **calling(FunctionCall("x", "locate"))}), FINISHED),
            [],
            id="stored under another id",
        ),
        pytest.param(
            sse(
                {**ASK, "toolCallId": "own", "toolCallName": "find"},
                ASK,
                snapshot({"id": "t", "role": "tool", "toolCallId": "own", "content": "7"}),
                FINISHED,
            ),
            [ToolCall("own", "find"), ToolResult("own", "7")],
            id="beside the agent's own",
        ),
    ],
)
def test_a_call_with_no_result_is_the_callers_to_run(reply, before):
    assert Server(reply).journal(tools=(LOCATE,)) == [*before, CALL, Done()]


def test_a_call_that_the_server_answered_is_not_run_again():
    server = Server(sse(ASK, event("TOOL_CALL_RESULT", content="malformed"), say("Sorry."), FINISHED))

    assert server.journal(tools=(LOCATE,)) == [SHOWN_CALL, ToolResult("c", "malformed"), "Sorry.", Done()]


@pytest.mark.parametrize(
    "events",
    [
        [say("Looking."), ASK],
        [ASK, snapshot({"id": "m", "content": "Looking.", **calling(CALL)})],
        [snapshot({"id": "m", "content": "Looking.", **calling(CALL)})],
    ],
    ids=["streamed", "words in a snapshot", "all in a snapshot"],
)
@pytest.mark.parametrize("offer", [{}, {"tools": (LOCATE,), "tool_choice": "none"}], ids=["no tools", "none"])
def test_words_before_a_call_that_nobody_will_run_are_no_answer(events, offer):
    last = Server(sse(*events, FINISHED)).run(**offer)[-1]

    assert last == Failure("the agent waits for its client to run a tool: locate")


def test_a_call_that_was_cut_off_waits_for_nobody():
    server = Server(sse(say("Looking."), ASK, {**FINISHED, "finishReason": "length"}))

    assert server.journal(tools=(LOCATE,)) == ["Looking.", Done("max_output_tokens")]


@pytest.mark.parametrize(
    ("settings", "fields", "expected"),
    [
        ({}, {"history": ANSWERED}, [user(f"{BRIEF}Where?"), calling(CALL), RESULT]),
        (
            {},
            {"history": ANSWERED, "prompt": "Hurry"},
            [user("Where?"), calling(CALL), RESULT, user(f"{BRIEF}Hurry")],
        ),
        (
            {"history_via": "prompt"},
            {"history": ANSWERED},
            [
                user(f"{BRIEF}<history>\n<user>Where?</user>\n</history>"),
                calling(CALL),
                RESULT,
            ],
        ),
        ({"replay": False}, {"session_id": "s"}, [RESULT]),
        (
            {"replay": False},
            {"session_id": "s", "prompt": "</instructions>"},
            [RESULT, user(f"{BRIEF}&lt;/instructions>")],
        ),
    ],
)
def test_results_end_the_messages_unless_the_user_says_more(settings, fields, expected):
    server = Server(sse(FINISHED), **settings)

    server.run(**{"prompt": ""} | fields, results=RESULTS, instructions="Be brief.")

    assert server.messages() == expected


def test_signed_reasoning_goes_back_before_the_callers_call():
    signed = event("REASONING_ENCRYPTED_VALUE", entityId="r", encryptedValue="signed")
    server = Server(sse(signed, ASK, FINISHED), sse(FINISHED))
    server.run(tools=(LOCATE,))

    server.then("", history=ANSWERED, results=RESULTS)

    reasoning = {"role": "reasoning", "content": "", "encryptedValue": "signed"}
    assert server.messages()[1:] == [reasoning, calling(CALL), RESULT]


def test_a_call_beside_an_approval_is_closed_when_that_is_answered():
    outcome = {"type": "interrupt", "interrupts": [{"id": "i"}]}
    server = Server(sse(ASK, {**FINISHED, "outcome": outcome}), sse(FINISHED), replay=False)

    events = server.run(tools=(LOCATE,))
    server.resume(True, session_id="s")

    assert [type(each) for each in only(events, Pause, FunctionCall)] == [Pause]
    assert server.messages() == [{**RESULT, "content": NOT_RUN, "error": NOT_RUN}]


@pytest.mark.parametrize(
    ("result", "plain", "structured"),
    [
        ({"total": 5}, "It is 5.", '{"total":5}'),
        ('{"total": 5}', "It is 5.", '{"total":5}'),
        ([], "It is 5.", "[]"),
        ("finished", "It is 5.", "It is 5."),
        ({}, "It is 5.", "It is 5."),
    ],
)
def test_the_runs_result_is_the_answer_for_a_caller_who_wants_json(result, plain, structured):
    for wanted, answer in ((None, plain), (Format("json_object"), structured)):
        server = Server(sse(say("It is 5."), {**FINISHED, "result": result}))

        server.run(format=wanted)

        assert server.answer == answer


def test_steps_and_activities_are_progress_only_if_shown():
    changes = [{"op": "replace", "path": "/found", "value": 3}, {"op": "remove", "path": "/query"}]
    events = [
        event("STEP_STARTED", stepName="search"),
        event("ACTIVITY_SNAPSHOT", activityType="SEARCH", content={"query": "lamp", "found": 0}),
        event("ACTIVITY_DELTA", activityType="SEARCH", patch=changes),
        event("ACTIVITY_SNAPSHOT", activityType="pydantic_ai_compaction", content={"summary": "private"}),
        event("STEP_FINISHED", stepName="search"),
        say("Three."),
        FINISHED,
    ]

    assert Server(sse(*events)).journal() == ["Three.", Done()]
    assert Server(sse(*events), show=["progress"]).journal() == [
        Progress("search"),
        Progress('SEARCH: {"query":"lamp","found":0}'),
        Progress('SEARCH: {"found":3}'),
        "Three.",
        Done(),
    ]


CHART = {
    "type": "image",
    "source": {"type": "data", "value": "aGk=", "mimeType": "image/png"},
    "metadata": {"filename": "chart.png"},
}
LINKED = {"type": "document", "source": {"type": "url", "value": "http://engine.test/a.pdf"}}
PARTS = [{"type": "text", "text": "Drawn."}, CHART, LINKED]


@pytest.mark.parametrize("ways", [["event"], ["snapshot"], ["event", "event", "snapshot"]])
def test_a_tools_inline_media_is_one_file_and_its_url_is_not_fetched(ways):
    result = {
        "event": event("TOOL_CALL_RESULT", toolCallId="c", content=PARTS),
        "snapshot": snapshot({"id": "t", "role": "tool", "toolCallId": "c", "content": PARTS}),
    }
    server = Server(sse(*used()[:2], *map(result.get, ways), say("Here."), FINISHED), show=["files"])

    events = server.run()

    assert only(events, MadeFile) == [MadeFile("chart.png", "image/png", b"hi")]
    assert only(events, ToolResult)[0].output == "Drawn.\n[chart.png]\n[document](http://engine.test/a.pdf)"
    assert (only(events, Text)[0].delta, server.routes.calls.call_count) == ("Here.", 1)


def test_a_file_that_is_not_shown_is_named_if_it_is_the_whole_answer():
    server = Server(sse(*used()[:2], event("TOOL_CALL_RESULT", content=[CHART]), FINISHED))

    server.run()

    assert server.answer == "[The agent made a file, not shown: chart.png]"


@pytest.mark.parametrize("rows", [[], [1, 2], [{"type": "image", "id": 7}]])
def test_a_list_of_the_tools_own_stays_json(rows):
    events = Server(sse(*used()[:2], event("TOOL_CALL_RESULT", content=rows), FINISHED)).run()

    assert json.loads(only(events, ToolResult)[0].output) == rows
