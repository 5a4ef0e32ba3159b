"""A thread belongs to one (key, user, agent), and a file to one (key, user)."""

import re
import uuid

import pytest

from adapter.api.router import BASE_ROUTES
from tests.support.adapter import AGENT, BASES, SECRET, STATEFUL
from tests.support.engine import DONE, pause
from tests.support.shop import Shop, refusal, user

ROUTES = [
    (method, re.sub(r"\{.*?\}", "x", path)) for path, methods in BASE_ROUTES.items() for method in methods
]


@pytest.mark.parametrize("base", BASES)
def test_every_route_needs_a_key(adapter, base):
    http = adapter.http(base, secret=None)
    for headers in (
        {},
        {"authorization": "Bearer no"},
        {"authorization": SECRET},
        {"authorization": "Bearer"},
    ):
        for method, path in ROUTES:
            assert refusal(http.request(method, path, headers=headers)) == (401, "invalid_api_key")


@pytest.mark.parametrize("base", [STATEFUL, AGENT])
def test_an_agent_that_is_not_granted_looks_unknown(serve, base):
    adapter = serve(key={"agents": ["a"]})
    ungranted, unknown = adapter.http(base, agent="b"), adapter.http(base, agent="nobody")
    for method, path in ROUTES:
        reply = ungranted.request(method, path)
        assert refusal(reply) == (404, "agent_not_found")
        assert reply.text == unknown.request(method, path).text
    assert refusal(Shop(adapter.http()).post(model="b")) == (404, "model_not_found")


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize("stranger", ["key", "user", "no user", "agent"])
def test_a_stranger_gets_the_404_of_an_id_that_never_existed(adapter, engine, stranger, running):
    owner = Shop(adapter.http(AGENT), "ann")
    other = {
        "key": Shop(adapter.http(AGENT, secret="other"), "ann"),
        "user": Shop(adapter.http(AGENT), "Ann"),
        "no user": Shop(adapter.http(AGENT)),
        "agent": Shop(adapter.http(AGENT, agent="b"), "ann"),
    }[stranger]

    def attempts(response_id, thread_id):
        path = f"/responses/{response_id}"
        reads = [other.get(path), other.get(path, stream="true"), other.get(f"{path}/input_items")]
        posts = [
            other.post(after=response_id),
            other.post(thread=thread_id),
            other.get("/threads", after=thread_id),
        ]
        return [*reads, other.cancel(response_id), other.delete(response_id), *posts]

    hold = engine.hold()
    with owner.running("secret words") as turn:
        if not running:
            hold.release()
            turn.finish()
        nothing = str(uuid.uuid4())
        for real, made_up in zip(attempts(turn.id, turn.thread), attempts(nothing, nothing), strict=True):
            assert (real.status_code, real.text) == (404, made_up.text)
            assert "`user`" in real.text and "x-thread-id" not in real.headers
        hold.release()
        assert turn.finish()["status"] == "completed"
    for path in ("/threads", "/search", "/usage"):
        assert other.get(path, q="secret").json()["data"] == [] != owner.get(path, q="secret").json()["data"]
    assert len(engine.requests) == 1


def test_a_strangers_item_ids_name_nothing(adapter, engine):
    engine.script(pause(question="Sure?"), DONE)
    said = Shop(adapter.http(), "ann").say("private")
    bob = Shop(adapter.http(), "bob")
    question, request = said.output
    own = bob.say([{"type": "item_reference", "id": question["id"]}, user("hi")])
    assert own.thread != said.thread and engine.history == []
    approval = {"type": "mcp_approval_response", "approval_request_id": request["id"], "approve": True}
    assert refusal(bob.post([approval])) == (400, "invalid_approval")


def test_under_v1_a_thread_cannot_move_to_another_agent(shop):
    said = shop.say()
    assert refusal(shop.post(model="b", after=said.id)) == (404, "response_not_found")
    assert refusal(shop.post(model="b", thread=said.thread)) == (404, "thread_not_found")


def test_a_workflow_run_is_the_user_when_there_is_none(shop, engine):
    run = {"x-workflow-run-id": "7"}
    said = shop.say(headers=run)
    assert engine.last["user"] == "wf:7"
    path = f"/responses/{said.id}"
    replies = [shop.http.get(path, headers=run), shop.get(path, user="wf:7"), shop.get(path)]
    assert [reply.status_code for reply in replies] == [200, 200, 404]
    shop.say(headers=run, user="ann")
    assert engine.last["user"] == "ann"


def test_a_user_has_at_most_256_characters(shop):
    assert shop.say(user="é" * 256).body["user"] == "é" * 256
    assert (
        refusal(shop.post(user="u" * 257))
        == refusal(shop.get("/threads", user="u" * 257))
        == (400, "invalid_user")
    )


def test_a_key_keeps_its_threads_when_its_secret_changes(adapter):
    said = Shop(adapter.http()).say()
    adapter.tables["keys"][0]["secret"] = "new"
    adapter.restart()
    assert Shop(adapter.http(secret="new")).read(said.id).texts == ["re: hi"]
    assert refusal(Shop(adapter.http()).post()) == (401, "invalid_api_key")
