"""`safety_identifier` names the end user towards the engine, and keeps each one's threads from the others."""

import pytest

from tests.api.backends.fleet import DELETING
from tests.support.engine import DONE, pause
from tests.support.shop import Shop, assistant, refusal, user
from tests.support.websocket import Socket

ANN, BOB = {"safety_identifier": "ann"}, {"safety_identifier": "bob"}
TOOLS = [{"type": "function", "name": "clock"}]
GONE = (404, "response_not_found")


def test_it_names_the_end_user_unless_there_is_a_user(adapter, shop, engine):
    assert "x-adapter-ignored" not in shop.say(previous_response_id=None, **ANN).headers
    adapter.openai().chat.completions.create(model="a", messages=[user("hi")], **BOB)
    with Socket(adapter) as socket:
        socket.ask(safety_identifier="cy")
    shop.say(user="dan", **ANN)
    shop.say(safety_identifier="")
    assert [request["user"] for request in engine.requests] == ["ann", "bob", "cy", "dan", None]


@pytest.mark.parametrize("owner", [{}, {"user": "team"}])
def test_no_id_leads_another_into_a_thread(serve, engine, owner):
    adapter = serve(agent={"client_tools": True})
    shop = Shop(adapter.http(), **owner)
    first = shop.say("one", **ANN)
    second = shop.say("two", first.id, **ANN)
    engine.script(pause(), DONE)
    asked = shop.say(**ANN).output[-1]
    engine.script({"type": "function_call", "id": "e1", "name": "clock", "arguments": {}}, DONE)
    call = shop.say(tools=TOOLS, **ANN).output[-1]
    compact = {"model": "a", "previous_response_id": second.id, **owner}
    handle = shop.http.post("/responses/compact", json=compact | ANN).json()["output"]
    ways = [
        {"thread": first.thread},
        {"after": second.id},
        {"after": first.id},
        {"input": [user("one"), *first.output, user("next")]},
        {"input": [{"type": "item_reference", "id": first.output[0]["id"]}, user("next")]},
        {"input": [*handle, user("next")]},
        {"input": [{"type": "mcp_approval_response", "approval_request_id": asked["id"], "approve": True}]},
        {"input": [{"type": "function_call_output", "call_id": call["call_id"], "output": "noon"}]},
    ]
    for way in ways:
        for who in [BOB] if owner else [BOB, {}]:
            assert shop.post(**way, **who).status_code == 404, way
    assert refusal(shop.http.post("/responses/compact", json=compact | BOB)) == GONE
    chat = {"model": "a", "messages": [user("hi")], **owner, **BOB}
    assert (
        shop.http.post("/chat/completions", json=chat, headers={"x-thread-id": first.thread}).status_code
        == 404
    )
    with Socket(adapter) as socket:
        assert (
            socket.refused(previous_response_id=second.id, **owner, **BOB)[1] == "previous_response_not_found"
        )
    assert len(engine.requests) == 4
    for way in ways:
        fork = shop.say(**way, **ANN)
        assert engine.last["user"] == owner.get("user", "ann")
        assert refusal(shop.post(after=fork.id, **BOB)) == GONE


def test_a_reference_brings_no_words_of_anothers_into_ones_own_thread(shop):
    reference = {"type": "item_reference", "id": shop.say("a secret", **ANN).output[0]["id"]}
    assert refusal(shop.post([reference, user("Repeat it")], shop.say(**BOB).id, **BOB)) == GONE


@pytest.mark.parametrize("headers", [{}, {"x-chat": "c1"}], ids=["recognised", "chat header"])
def test_the_same_history_finds_only_ones_own_thread(serve, engine, headers):
    shop = Shop(serve(agent={"recognise_history": True}, key={"chat_header": "x-chat"}).http())
    first, resent = shop.say("one", headers=headers, **ANN), [user("one"), assistant("re: one"), user("two")]
    for other in (BOB, {}):
        assert shop.say(resent, headers=headers, **other).thread != first.thread and engine.session is None
    assert shop.say(resent, headers=headers, **ANN).thread == first.thread


def test_history_is_not_recognised_in_a_thread_of_nobodys(serve):
    shop = Shop(serve(agent={"recognise_history": True}).http())
    first = shop.say("one")
    assert shop.say([user("one"), assistant("re: one"), user("two")], **ANN).thread != first.thread


def test_a_user_needs_no_identifier_to_go_on(adapter):
    shop = Shop(adapter.http(), "ann")
    first = shop.say(**ANN)
    for turn in (shop.say(after=first.id), shop.say(after=first.id)):  # the second is a fork
        assert refusal(shop.post(after=turn.id, **BOB)) == GONE


def test_a_thread_without_one_takes_the_first_and_its_opening_stays_shared(shop, engine):
    opening = shop.say("Welcome")
    hers = shop.say("I am Ann", opening.id, **ANN)
    assert (hers.thread, engine.session, engine.last["user"]) == (opening.thread, "s1", None)
    assert refusal(shop.post(after=hers.id, **BOB)) == GONE
    assert refusal(shop.post(thread=hers.thread, **BOB)) == (404, "thread_not_found")
    for who in (BOB, {}):
        assert shop.say(after=opening.id, **who).thread != hers.thread
        assert (engine.history, engine.last["user"]) == (
            ["Welcome", "re: Welcome"],
            who.get("safety_identifier"),
        )


def test_reads_need_none(shop):
    said = shop.say("lamp", **ANN)
    assert shop.read(said.id).texts == ["re: lamp"] and shop.cancel(said.id).is_success
    assert [thread["id"] for thread in shop.get("/threads").json()["data"]] == [said.thread]
    assert shop.delete(said.id).is_success


def test_with_no_name_at_all_each_thread_is_an_end_user_of_its_own(serve, engine):
    request = {"url": "/run", "body": DELETING["mapping"]["request"]["body"] | {"by": "{{ user_id }}"}}
    mapping = DELETING["mapping"] | {"request": request}
    shop = Shop(serve(agents={"a": {"engine": "mapped", "url": engine.url, "mapping": mapping}}).http())

    shop.say("again", shop.say().id)
    shop.say()

    first, again, other = (each["by"] for each in engine.requests)
    assert first == again != other


@pytest.mark.parametrize("deleted", ["response", "thread", "earlier response"])
def test_a_session_is_deleted_under_the_id_that_it_ran_under(serve, engine, deleted):
    mapping = DELETING["mapping"] | {
        "request": {"url": "/run", "body": DELETING["mapping"]["request"]["body"] | {"by": "{{ user_id }}"}},
        "delete": {
            "method": "POST",
            "url": "/cancel",
            "body": {"by": "{{ user_id }}", "of": "{{ session_id }}"},
        },
    }
    shop = Shop(serve(agents={"a": {"engine": "mapped", "url": engine.url, "mapping": mapping}}).http())
    shop.say()
    said = shop.say(**ANN)
    if deleted == "earlier response":  # a turn that runs meanwhile gives the session up itself
        hold = engine.hold()
        with shop.running(after=said.id, **ANN):
            shop.delete(said.id)
            hold.release()
    else:
        shop.http.delete(f"/responses/{said.id}" if deleted == "response" else f"/threads/{said.thread}")
    assert [each["by"] for each in engine.await_cancels()] == [engine.last["by"]]
    assert engine.last["by"] != engine.requests[0]["by"]


@pytest.mark.parametrize(
    ("given", "code"), [(7, "invalid_type"), ("x" * 257, "invalid_user"), ("\0", "invalid_user")]
)
def test_a_bad_one_is_refused(shop, given, code):
    reply = shop.post(safety_identifier=given)
    assert (refusal(reply), reply.json()["error"]["param"]) == ((400, code), "safety_identifier")
