"""`GET /threads/{id}/items`, and what a listed thread says of itself."""

import pytest

from tests.api.removing.steps import with_file
from tests.support.adapter import BASES
from tests.support.engine import DONE, failure, pause, text, tool
from tests.support.shop import Shop, assistant, refusal, user

LOCATE = {"type": "function", "name": "locate", "parameters": {"type": "object"}}
REFUND = {"type": "tool_call", "id": "p1", "name": "refund", "arguments": {"amount": 5}}
PAID = {"type": "tool_result", "id": "p1", "output": "paid"}


@pytest.fixture
def adapter(serve):
    return serve(agent={"show": ["tools", "reasoning", "files"], "client_tools": True})


def items(shop, thread, **query):
    reply = shop.get(f"/threads/{thread}/items", **{"order": "asc", "limit": 100} | query)
    return reply.raise_for_status().json()["data"]


def kinds(found):
    return [item.get("role", item["type"]) for item in found]


def decision(paused, approve=True, **more):
    request = {"approval_request_id": paused.output[-1]["id"], "approve": approve}
    return [{"type": "mcp_approval_response", **request, **more}]


def status(shop, thread):
    (listed,) = (each for each in shop.get("/threads").json()["data"] if each["id"] == thread)
    assert listed == shop.get(f"/threads/{thread}").json()
    return listed["status"]


def whole_conversation(shop, engine):
    cited = {"type": "citation", "url": "https://example.com/a", "title": "A", "start": 0, "end": 5}
    engine.script({"type": "reasoning", "delta": "Hm"}, *tool(), text("Sunny."), cited, DONE)
    first = shop.say([assistant("Welcome"), *with_file("Weather?")])
    engine.script({"type": "function_call", "id": "f1", "name": "locate", "arguments": {}}, DONE)
    asked = shop.say("Where?", first.id, tools=[LOCATE])
    engine.script(REFUND, pause(question="Refund?"), DONE)
    paused = shop.say(
        [{"type": "function_call_output", "call_id": asked.output[0]["call_id"], "output": "Oslo"}]
    )
    engine.script(PAID, text("Done."), DONE)
    approved = shop.say(decision(paused, reason="fine"), paused.id)
    engine.script(text("Let me"), failure())
    return first, asked, paused, approved, shop.fail("More", approved.id)


@pytest.mark.parametrize("base", BASES)
def test_a_thread_is_read_whole(adapter, engine, base):
    shop = Shop(adapter.http(base), "ann")
    first, asked, paused, approved, failed = turns = whole_conversation(shop, engine)

    found = items(shop, first.thread)

    by_turn = [[item for item in found if item["response_id"] == said.id] for said in turns]
    assert [item for turn in by_turn for item in turn] == found
    assert list(map(kinds, by_turn)) == [
        ["assistant", "user", "reasoning", "mcp_call", "assistant"],
        ["user", "function_call"],
        ["function_call_output", "assistant", "mcp_approval_request"],
        ["mcp_approval_response", "mcp_call", "assistant"],
        ["user", "assistant"],
    ]
    marks = {"response_id": first.id, "response_status": "completed", "response_error": None}
    assert (
        by_turn[0][2:] == [item | marks for item in first.output]
        and first.output[-1]["content"][0]["annotations"]
    )
    assert shop.get(f"/files/{by_turn[0][1]['content'][1]['file_id']}/content").content == b"zebrafile"
    assert (by_turn[2][0]["call_id"], by_turn[2][0]["output"]) == (asked.output[0]["call_id"], "Oslo")
    answer, call, _ = by_turn[3]
    assert answer.items() >= decision(paused, reason="fine")[0].items()
    assert (call["approval_request_id"], call["output"]) == (paused.output[-1]["id"], "paid")
    assert approved.output[0]["approval_request_id"] == call["approval_request_id"]
    assert {(it["response_status"], it["response_error"]["code"]) for it in by_turn[4]} == {
        ("failed", "upstream_error")
    }
    assert by_turn[4][1]["content"][0]["text"] == failed.texts[0] == "Let me"


@pytest.mark.parametrize("order", ["asc", "desc"])
@pytest.mark.parametrize("limit", [1, 4])
def test_pages_give_each_item_once(shop, engine, order, limit):
    thread = whole_conversation(shop, engine)[0].thread
    pages = [shop.get(f"/threads/{thread}/items", order=order, limit=limit).json()]
    while pages[-1]["has_more"]:
        pages.append(
            shop.get(f"/threads/{thread}/items", order=order, limit=limit, after=pages[-1]["last_id"]).json()
        )
    whole = items(shop, thread)
    assert [item for page in pages for item in page["data"]] == (whole if order == "asc" else whole[::-1])
    assert len({item["id"] for item in whole}) == len(whole) and pages[-1]["data"]
    assert shop.get(f"/threads/{thread}/items").json()["data"] == whole[::-1]


@pytest.mark.parametrize(
    ("reply", "told", "calls"),
    [
        ("approve", [PAID], ["completed"]),
        ("approve", [REFUND, PAID], ["completed"]),
        ("approve", [], ["incomplete"]),
        ("yes", [PAID], ["completed"]),
        ("refuse", [], []),
        ("no", [], []),
        ("refuse", [{"type": "tool_result", "id": "p1", "error": "refused"}], ["failed"]),
    ],
)
def test_a_call_that_waited_for_a_person_is_one_item_at_most(shop, engine, reply, told, calls):
    engine.script(REFUND, pause(), DONE)
    paused = shop.say()
    assert "mcp_call" not in kinds(items(shop, paused.thread))
    engine.script(*told, text("So."), DONE)
    shop.say(reply if reply in ("yes", "no") else decision(paused, reply == "approve"), paused.id)
    found = [item for item in items(shop, paused.thread) if item["type"] == "mcp_call"]
    assert [(it["status"], it["approval_request_id"]) for it in found] == [
        (s, paused.output[-1]["id"]) for s in calls
    ]


def test_a_later_call_of_the_same_tool_has_no_approval_request(shop, engine):
    engine.script(REFUND, pause(), DONE)
    paused = shop.say()
    engine.script(PAID, *tool("p1", "refund"), text("Twice."), DONE)
    shop.say(decision(paused), paused.id)
    found = [item["approval_request_id"] for item in items(shop, paused.thread) if item["type"] == "mcp_call"]
    assert found == [paused.output[-1]["id"], None]


def test_only_what_show_allows_is_listed(shop, engine):
    engine.script({"type": "reasoning", "delta": "secret"}, *tool(output="secret"), text("Sunny."), DONE)
    found = items(shop, shop.say(model="b").thread)
    assert kinds(found) == ["user", "assistant"] and "secret" not in str(found)


def test_a_fork_has_its_ancestors_and_no_deleted_turn(shop):
    first = shop.say("1")
    second = shop.say([assistant("seed"), user("zebra")], first.id)
    shop.say("3", second.id)
    fork = shop.say("3b", second.id)
    shop.delete(second.id)
    found = items(shop, fork.thread)
    assert [item["content"][0]["text"] for item in found] == ["1", "re: 1", "seed", "3b", "re: 3b"]
    assert (found[2]["response_id"], found[2]["response_status"]) == (second.id, "deleted")


def test_a_running_turn_has_its_text_so_far(shop, engine):
    hold = engine.hold()
    with shop.running() as turn:
        _, answer = items(shop, turn.thread)
        assert (answer["content"][0]["text"], answer["response_status"]) == ("so far", "in_progress")
        assert status(shop, turn.thread) == "running"
        hold.release()
        turn.finish()
    assert status(shop, turn.thread) == "idle"


def test_a_thread_says_whether_it_waits_or_last_failed(shop, engine):
    engine.script(pause(), DONE)
    thread = shop.say().thread
    assert status(shop, thread) == "waiting"
    engine.script({"type": "function_call", "id": "f1", "name": "locate"}, DONE)
    shop.say("yes", thread=thread, tools=[LOCATE])
    assert status(shop, thread) == "waiting"
    engine.script(failure())
    failed = shop.fail(thread=thread)
    assert status(shop, thread) == "failed"
    shop.delete(failed.id)
    assert status(shop, thread) == "idle"


def test_the_items_can_be_sent_back_as_a_history(shop, engine):
    engine.script(*tool(), text("Sunny."), DONE)
    first = shop.say()
    assert shop.say([*items(shop, first.thread), user("And then?")]).thread == first.thread
    assert (engine.session, engine.history) == ("s1", [])


def test_only_its_owner_reads_it_and_a_cursor_must_be_its_own(adapter):
    ann = Shop(adapter.http(), "ann")
    path, other = f"/threads/{ann.say().thread}/items", ann.say()
    for stranger in (
        Shop(adapter.http(), "bob"),
        Shop(adapter.http()),
        Shop(adapter.http(secret="other"), "ann"),
    ):
        assert refusal(stranger.get(path)) == (404, "thread_not_found")
    for after in ("x", other.output[0]["id"], ann.get(path).json()["last_id"] + "7"):
        assert refusal(ann.get(path, after=after)) == (400, "invalid_value")
