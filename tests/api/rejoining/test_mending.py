"""A run whose connection breaks is joined again, and its caller notices nothing."""

import itertools
import random

import pytest

from adapter.engines import (
    Break,
    Citation,
    ConnectionLost,
    Done,
    EngineError,
    HttpError,
    MadeFile,
    Progress,
    Reasoning,
    RunNotFound,
    Session,
    SessionLost,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    WholeText,
)
from tests.api.rejoining.lasting import FOUND, deltas, shown
from tests.support.serving import events_of

BROKE = ConnectionLost("reset")
EVERYTHING = {"show": ["tools", "reasoning", "progress", "files"]}
WORDS = ["lamp ", "brass", " is ", "é", "7\n", "lamp ", "\n\n", "ok."]


def random_run(chance):
    """Its parts, of which the texts are still to be cut."""
    parts = []
    for number in range(chance.randint(1, 4)):
        text = "a" + "".join(chance.choices(WORDS, k=chance.randint(0, 6)))
        parts += [Reasoning(f"thought {number}."), Text(text), Usage(3, 2)][chance.randint(0, 1) :]
        parts += chance.choice(
            [
                [Break()],
                [Citation("https://example.com", "Shop", 0, 1), Break()],
                [ToolCall(f"c{number}", "look"), Progress("Looking"), ToolResult(f"c{number}", "found")],
            ]
        )
    return [*parts, Text("The end.")]


def cut(parts, chance):
    for part in parts:
        if isinstance(part, Text | Reasoning):
            stops = sorted({*chance.choices(range(len(part.delta)), k=3), 0, len(part.delta)})
            yield from (type(part)(part.delta[a:b]) for a, b in itertools.pairwise(stops))
        else:
            yield part


def essence(response):
    messages = [item["content"][0] for item in response["output"] if item["type"] == "message"]
    return response["status"], shown(response), [each["annotations"] for each in messages], response["usage"]


def test_wherever_it_breaks_and_however_it_is_cut_again_the_response_is_the_same(lasting, monkeypatch):
    monkeypatch.setattr("adapter.engines.toolkit.rejoining.FIRST_WAIT_SECONDS", 0)
    shop, chance = lasting.start(agent=EVERYTHING), random.Random(24)
    for _ in range(150):
        parts = random_run(chance)
        lasting.scripts = [[*parts, Done()]]
        wanted = shop.post().json()
        readings = [list(cut(parts, chance)) for _ in range(chance.randint(2, 4))]
        broken = [[FOUND, *each[: chance.randint(0, len(each))], BROKE] for each in readings[1:]]
        lasting.scripts = [*broken, [*readings[0], Done()]]

        events = list(events_of(shop.post(stream=True)))

        assert essence(events[-1]["response"]) == essence(wanted), broken
        assert deltas(events) == "".join(words for kind, words in shown(wanted) if kind == "message")


def test_an_engine_that_has_kept_only_the_text_loses_no_call_and_no_tokens(lasting):
    first = [Text("Looking."), ToolCall("c", "look"), ToolResult("c", "found"), Usage(5, 5), Text("It is")]
    again = [WholeText("1", "Looking.\n"), WholeText("2", "It is brass."), Done()]
    shop = lasting.start([FOUND, *first, BROKE], again, agent=EVERYTHING)

    response = list(events_of(shop.post(stream=True)))[-1]["response"]

    assert shown(response) == [
        ("message", "Looking."),
        ("mcp_call", "look: found"),
        ("message", "It is brass."),
    ]
    assert response["usage"]["total_tokens"] == 10


@pytest.mark.parametrize("seen", ["Look", "Looking.", "Looking.\n"])
def test_a_call_that_the_engine_lists_ahead_of_all_its_text_comes_in_its_place(lasting, seen):
    calls = [ToolCall("c", "look"), ToolResult("c", "found")]
    again = [*calls, WholeText("1", "Looking."), WholeText("2", "It is brass."), Done()]
    shop = lasting.start([FOUND, Text(seen), BROKE], again, agent=EVERYTHING)

    items = [(kind, words.strip()) for kind, words in shown(shop.post().json())]

    assert items == [("message", "Looking."), ("mcp_call", "look: found"), ("message", "It is brass.")]


@pytest.mark.parametrize("answer", ["It is steel.", "It is"])
def test_text_that_differs_is_withdrawn_from_the_start_of_its_message(lasting, answer):
    start = [Text("Looking."), ToolCall("c", "look"), ToolResult("c", "found")]
    scripts = [FOUND, *start, Text("It "), Text("is brass"), BROKE], [*start, Text(answer), Done()]
    shop = lasting.start(*scripts, agent=EVERYTHING)

    assert shown(shop.post().json()) == [
        ("message", "Looking."),
        ("mcp_call", "look: found"),
        ("message", answer),
    ]

    lasting.scripts = list(scripts)
    assert list(events_of(shop.post(stream=True)))[-2]["code"] == "answer_rewritten"


def test_a_draft_that_was_withdrawn_before_the_break_stays_withdrawn(lasting):
    draft = [Text("Hello.", "1"), WholeText("1"), Text("A draft", "2"), WholeText("2", "Final")]
    shop = lasting.start([FOUND, *draft, BROKE], [*draft, WholeText("2", "Final words."), Done()])

    assert shop.say().texts == ["Hello.\n\nFinal words."]


def test_a_file_is_kept_once(lasting):
    file = MadeFile("a.txt", "text/plain", b"words")
    shop = lasting.start([FOUND, file, BROKE], [file, Text("Here."), Done()], agent=EVERYTHING)

    [citation] = shop.post().json()["output"][0]["content"][0]["annotations"]

    assert shop.get(f"/files/{citation['file_id']}/content").content == b"words"


@pytest.mark.parametrize("error", [BROKE, HttpError(500, ""), HttpError(503, ""), HttpError(429, "")])
def test_an_engine_that_is_away_for_a_while_is_waited_for(lasting, error):
    shop = lasting.start([FOUND, Text("a"), error], [error], [error], [Text("ab"), Done()])

    assert shop.say().texts == ["ab"]
    assert lasting.calls == ["run", "rejoin", "rejoin", "rejoin"]
    assert lasting.turns[-1].bookmark == FOUND.value


def test_an_engine_that_stays_away_fails_the_turn_with_its_text_and_is_told_to_stop(lasting):
    shop = lasting.start([FOUND, Text("a"), BROKE], [BROKE], seconds=0.3)

    assert shop.fail().texts == ["a"]
    assert lasting.calls[-2:] == ["rejoin", "cancel run-1"]


@pytest.mark.parametrize("then", [BROKE, RunNotFound("none")])
def test_a_run_that_is_not_known_to_exist_is_looked_for_once(lasting, then):
    lasting.start([Text("a"), BROKE], [then]).fail()

    assert lasting.calls == ["run", "rejoin", "cancel None"]


@pytest.mark.parametrize("error", [EngineError("garbage"), HttpError(400, "")])
def test_a_fault_of_the_run_itself_is_not_mended(lasting, error):
    lasting.start([FOUND, Text("a"), error]).fail()

    assert lasting.calls == ["run", "cancel run-1"]


def test_a_session_that_is_lost_meanwhile_does_not_run_the_turn_again(lasting):
    shop = lasting.start([Session("s"), Text("a"), Done()], [FOUND, BROKE], [SessionLost("gone")])

    shop.fail(after=shop.say().id)

    assert lasting.calls == ["run", "run", "rejoin", "cancel run-1"]
