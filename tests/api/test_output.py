"""What callers see of an engine's events."""

import pytest

from tests.support.engine import DONE, Hold, text, tool
from tests.support.shop import Shop

THINK = {"type": "reasoning", "delta": "private thought"}


def test_reasoning_and_tools_are_hidden_by_default(shop, engine):
    engine.script(THINK, text("Before."), *tool(output="private row"), text("After."), DONE)
    events = shop.events()
    assert "private" not in str(events)
    assert shop.read(events[0]["response"]["id"]).texts == ["Before.\n\nAfter."]


def test_a_response_reads_the_same_after_the_config_changes(adapter, engine):
    engine.script(THINK, *tool(), DONE)
    said = Shop(adapter.http()).say()
    adapter.tables["agents"]["a"] |= {"show": ["reasoning", "tools"], "empty_reply": "-"}
    assert Shop(adapter.restart().http()).read(said.id).body == said.body


@pytest.mark.parametrize(
    ("events", "texts"),
    [([], ["Done."]), ([THINK], ["Done."]), ([text("Looking."), *tool()], ["Looking.", "Done."])],
)
def test_a_response_always_ends_with_text(serve, engine, events, texts):
    engine.script(*events, DONE)
    said = Shop(serve(agent={"show": ["reasoning", "tools"], "empty_reply": "Done."}).http()).say()
    assert (said.texts, said.output[-1]["type"]) == (texts, "message")


def test_tool_calls_can_overlap_fail_repeat_and_go_unanswered(serve, engine):
    (one, result), (two, _), (three, _) = tool("1"), tool("2"), tool("3")
    refused = {"type": "tool_result", "id": "2", "error": "no such city"}
    engine.script(one, two, one, refused, result, one, result, three, text("Hm."), DONE)
    calls = Shop(serve(agent={"show": ["tools"]}).http()).events()[-1]["response"]["output"][:-1]
    assert [(call["status"], call["output"], call["error"]) for call in calls] == [
        ("completed", "sunny", None),
        ("failed", None, {"type": "mcp_tool_execution_error", "content": "no such city"}),
        ("incomplete", None, None),
    ]


def test_a_tools_output_is_cut_at_32_kib(serve, engine):
    engine.script(*tool("1", output="x" * 32_768), *tool("2", output="é" * 16_385), DONE)
    whole, cut, _ = Shop(serve(agent={"show": ["tools"]}).http()).say().output
    assert whole["output"] == "x" * 32_768
    assert cut["output"].endswith("é\n[cut at 32 KiB]") and 32_760 < len(cut["output"].encode()) <= 32_768


def test_usage_adds_up_and_unknown_events_are_skipped(shop, engine):
    usage = {"type": "usage", "input_tokens": 2, "output_tokens": 5}
    engine.script(usage, {"type": "progress", "id": [1]}, text("ok"), usage, DONE, text("too late"))
    said = shop.say()
    assert (said.texts, said.body["usage"]["input_tokens"], said.body["usage"]["total_tokens"]) == (
        ["ok"],
        4,
        14,
    )


def test_a_stream_opens_before_the_engine_speaks_and_has_a_heartbeat(serve, engine):
    engine.script(hold := Hold(), text("ok"), DONE)
    http = serve(server={"heartbeat_seconds": 0.05}).http()
    with http.stream("POST", "/responses", json={"model": "a", "input": "hi", "stream": True}) as reply:
        lines = (line for line in reply.iter_lines() if line and not line.startswith("data:"))
        start = [next(lines) for _ in range(4)]
        hold.release()
        assert [*lines][-1] == "event: response.completed"
    assert start == ["event: response.created", "event: response.in_progress", ": keep-alive", ": keep-alive"]
    assert reply.headers["content-type"].startswith("text/event-stream")


def test_a_very_long_delta_comes_as_several(shop, engine):
    said = "x" * 600_000 + "💡"
    engine.script(text(said), DONE)
    deltas = [event["delta"] for event in shop.events() if "delta" in event]
    assert "".join(deltas) == said and list(map(len, deltas)) == [262_144, 262_144, 75_713]


def test_a_client_that_does_not_read_holds_up_nothing(shop, engine):
    engine.script(*[text("x" * 100_000)] * 60, DONE)
    with shop.running() as turn:
        assert shop.replay(turn.id, starting_after=1000) == []
        assert shop.read(turn.id).status == "completed"
